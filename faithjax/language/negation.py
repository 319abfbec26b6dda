"""The words that negate, for the languages of T5. The lists are model-written."""

import re
from typing import NamedTuple

from faithjax.language import english
from faithjax.language.spelling import folded
from faithjax.tokenization.cleaning import Span


class _Words(NamedTuple):
    """Patterns for folded words.

    Attributes:
        plain: They negate a sentence.
        affixed: They negate their own stem, as `impossible` does.
        implied: They may stand for either in another language, but need no counterpart.
    """

    plain: str
    affixed: str
    implied: str


_NEGATIONS = {
    "en": _Words(
        "not|no|never|cannot|nothing|nobody|none|nowhere|without|"
        "(?:do|does|did|is|was|are|were|ca|could|would|should|has|have)nt",
        r"(?:un(?!der)|in|im(?=[bmp])|il(?=l)|ir(?=r)|dis|non)(?P<stem>\w{4,})",
        "neither|nor|non|unless|hardly|barely|scarcely|rarely|seldom|instead|rather|only|just|"
        "until|yet|little|few|missing|except|still|against|bans?|banned|too|"
        r"\w*less(?:ly)?|\w*free|un\w+(?:able|ed|ing)|dis(?:agree|lik|allow|approv|regard)\w*|"
        r"(?:fail|lack|refus|reject|absen|den[iy]|avoid|prevent|prohibit|forbid|ignor|stop|ceas|"
        r"wrong|exclu|refrain|exempt)\w*",
    ),
    "de": _Words(
        "nicht|nichts|kein(?:e[mnrs]?|s|erlei|eswegs|esfalls)?|nie|niemals|niemand(?:e[mns])?|"
        r"nirgend\w*|ohne",
        r"(?:un(?!ter|ser|i[ovf]|fall|gar|gefahr)|in(?=a[kd]|kom|kor|kons|eff|off|dir|stab|tol)|"
        r"il(?=le|lo)|ir(?=rel|rat|reg)|nicht)\w{4,}",
        "weder|nein|kaum|statt|anstatt|anstelle|nur|erst|selten|noch|ausgeschlossen|egal|denn|"
        r"\w+(?:los|frei)(?:e[mnrs]?)?|\w*weiger\w+|gescheitert|(?:fehl|mangel|wenig|verbie|verbot|"
        r"untersag|verhinder|vermeid|verzicht|falsch|ausser|schlecht|scheiter|versaum|miss)\w*",
    ),
    "fr": _Words(
        "pas|jamais|rien|aucune?|aucunement|nulle?|nullement|sans",
        r"i[mn]\w{3,}[ai]bles?|(?:in(?=[aehu]|just|conn|cert|compl|corr|suff|dir|dep|val|terdi)|"
        r"im(?=par[ft]|prev)|il(?=le|li)|ir(?=re|ra))\w{4,}",
        "ne|n|ni|non|guere|faute|plutot|peu|peine|moins|sauf|hors|lieu|faux|fausses?|mal|tort|"
        r"(?:manqu|refus|rejet|absen|seul|evit|empech|cess|ignor|exempt|exclu|mauvais|rare|"
        r"desac|desap|depourv|mecon)\w*",
    ),
    "ro": _Words(
        r"nu|n|niciodata|nimic|nimeni|nimanui|nicaieri|niciun\w*|nicio|nicidecum|fara",
        r"i[mn]\w{3,}[ai]bil\w*|(?:ne(?!vo[ai]|ces|g[oarl]|am|vast)|in(?=[aeu]|just|cor|suf|dir)|"
        r"i(?=leg|rel))\w{4,}",
        r"nici|non|deloc|abia|doar|numai|dec[ai]t|(?:lips|refuz|putin|interz|evit|gresit|dez)\w*",
    ),
}
_CONCORD = ("fr", "ro")
"""Several negating words in one clause are one negation."""

_CLAUSE_END = re.compile(
    r"[,;:.!?]|\b(?:et|mais|que?|qui|si|și|şi|dar|iar|că|ca|să|sa|care)\b", re.IGNORECASE
)
_APOSTROPHE_BEFORE = re.compile(r"n\s*['’´]\s*$", re.IGNORECASE)
_NO_NEGATION = re.compile(
    r"no\s?\.?\s?\d|no\.\s*\d|n\s?[°º.]|not (?:only|just|least)\b|nicht (?:nur|allein|zuletzt)\b|"
    r"(?:pas|non) (?:seulement|uniquement)\b|nu (?:numai|doar)\b",
    re.IGNORECASE,
)


class Negations(NamedTuple):
    """The words of each kind of `_Words`. Of plain ones that negate together, the first counts."""

    plain: list[Span]
    affixed: list[Span]
    implied: list[Span]


def has_negations(language: str) -> bool:
    return language in _NEGATIONS


def find_negations(text: str, words: list[Span], language: str) -> Negations:
    """`words` are the text's `letter_words`."""
    patterns, found = _NEGATIONS[language], Negations([], [], [])
    for before, word in zip([None, *words], words, strict=False):
        letters = folded(word.text)
        if before and letters == "t" and _APOSTROPHE_BEFORE.search(text[before.start : word.start]):
            found.plain.append(Span(text[before.start : word.end], before.start, word.end))
        elif re.fullmatch(patterns.plain, letters):
            last = found.plain[-1].end if found.plain and language in _CONCORD else None
            is_further = last is not None and not _CLAUSE_END.search(text, last, word.start)
            is_idle = is_further or _NO_NEGATION.match(text, word.start)
            (found.implied if is_idle else found.plain).append(word)
        elif (match := re.fullmatch(patterns.affixed, letters)) and _has_stem(match):
            found.affixed.append(word)
        elif re.fullmatch(patterns.implied, letters):
            found.implied.append(word)
    return found


def _has_stem(match: re.Match[str]) -> bool:
    """In English the rest must be an adjective or an adverb, unlike that of `important`."""
    return "stem" not in match.groupdict() or english.is_modifier(match["stem"])
