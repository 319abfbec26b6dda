"""Function words and part-of-speech tags for English."""

import functools
from collections.abc import Callable, Mapping, Sequence

_CLOSED_CLASSES = {
    "determiners": """a an the this that these those each every either neither some any no all
        both another other others such much many more most few fewer less least several enough""",
    "pronouns": """i me my mine myself you your yours yourself yourselves he him his himself she
        her hers herself it its itself we us our ours ourselves they them their theirs themselves
        oneself someone somebody something anyone anybody anything everyone everybody everything
        nobody nothing none there here""",
    "question words": """who whom whose which what when where why how whoever whichever whatever
        whenever wherever""",
    "prepositions": """aboard about above across after against along alongside amid amidst among
        amongst around as at atop before behind below beneath beside besides between beyond by
        despite down during except for from in inside into near of off on onto out outside over
        per since through throughout till to toward towards under underneath unlike until up upon
        versus via with within without""",
    "conjunctions": """and or but nor so yet if unless because although though while whilst
        whereas whether than""",
    "auxiliaries": """be am is are was were been being have has had having do does did will would
        shall should can cannot could may might must ought""",
    "particles and linking adverbs": "not also too very just only even then thus however therefore",
    # Moses writes "don 't" and the Penn Treebank "do n't".
    "contractions": """'s 're 'm 've 'll 'd 't n't don doesn didn isn aren wasn weren hasn haven
        hadn wouldn shouldn couldn mustn ain ca wo""",
}
FUNCTION_WORDS = frozenset(" ".join(_CLOSED_CLASSES.values()).split())

_PENN_TAGS = {
    "NOUN": "NN NNS NNP NNPS",
    "VERB": "VB VBD VBG VBN VBP VBZ MD",
    "ADJ": "JJ JJR JJS",
    "ADV": "RB RBR RBS WRB",
    "PRON": "PRP PRP$ WP WP$",
    "DET": "DT PDT WDT EX",
    "ADP": "IN",
    "NUM": "CD",
    "CONJ": "CC",
    "PRT": "RP TO POS",
    ".": ". , : ( ) `` '' \" # $",
}
PENN_TO_UNIVERSAL = {penn: tag for tag, group in _PENN_TAGS.items() for penn in group.split()}
"""Penn Treebank tags to the universal tags of Petrov et al. (2012). The rest are X."""


def tag(words: Sequence[str]) -> list[str]:
    """Universal tags from TextBlob's lexicon tagger, which needs no download."""
    words = [word.replace("’", "'") for word in words]
    for index, word in enumerate(words[1:], 1):
        if word == "'t" and words[index - 1].endswith("n"):  # To the Treebank's split.
            words[index - 1 : index + 1] = words[index - 1][:-1], "n't"
    tagged = _tagger()([word or "_" for word in words])
    return [PENN_TO_UNIVERSAL.get(penn.split("|")[0], "X") for _, penn in tagged]


def is_common_word(word: str) -> bool:
    """Whether the tagger's lexicon has the word in lower case, as other than a name or a loan."""
    return _lexicon().get(word.lower(), "FW") not in ("FW", "NNP", "NNPS")


def is_modifier(word: str) -> bool:
    """Whether the lexicon has the word as an adjective, a participle or an adverb."""
    return _lexicon().get(word) in ("JJ", "VBN", "RB")


def may_be_name(word: str) -> bool:
    """Whether the lexicon has the word, as it is written, as a proper noun."""
    return _lexicon().get(word) == "NNP"


@functools.cache
def _lexicon() -> Mapping[str, str]:
    from textblob.en import lexicon  # Slow to import.

    return dict(lexicon.items())


@functools.cache
def _tagger() -> Callable[[list[str]], list[list[str]]]:
    from textblob.en import parser  # Slow to import.

    return parser.find_tags
