"""Text that is left in the original's language, or is in a third one."""

import itertools
import re
from collections.abc import Iterator, Sequence

from faithjax.checking.pair import Found, Pair
from faithjax.language import english
from faithjax.language.identification import language_scores, other_language_lead
from faithjax.language.spelling import CAPITAL_NOUNS
from faithjax.language.word_classes import FUNCTION, built_in_classes
from faithjax.tokenization.cleaning import Span

_WORD_LEAD, _NOUN_LEAD, _RUN_LEAD = 4.0, 12.0, 12.0
"""By how much the original's language must be likelier than the translation's, in nats."""
_REGRET = 5.0
_OTHER_LEAD, _OTHER_LEAD_PER_LETTER, _OTHER_REGRET_PER_LETTER = 18.0, 0.25, 0.7
_DECLINED = re.compile(r"(?:^|\s)(?:[Dd](?:er|ie|as)|[Ee]in|[Iiau]m|zu[mr]|[a-zäöü]\w+e[mnrs]?) $")
"""A German article or adjective, after which a capitalised word is a noun and seldom a name."""


def untranslated(pair: Pair) -> Iterator[Found]:
    """Words that are copied from the original and look like its language. Names and loans pass."""
    original, translation = pair.sides
    copies = {word.text.lower(): word for word in original.words}
    for is_copy, group in itertools.groupby(translation.words, lambda w: w.text.lower() in copies):
        run = list(group) if is_copy else []
        if run and _is_left_run(pair, run):
            yield Found(1, run[0].start, run[-1].end)
        else:
            alone = (word for word in run if _is_left_word(pair, word, copies[word.text.lower()]))
            # A small word among names is part of them, as in "Lord of the Rings".
            inside = run[1:-1] if run and run[0].text.istitle() and run[-1].text.istitle() else ()
            yield from (Found(1, word.start, word.end) for word in alone if word not in inside)


def wrong_language(pair: Pair) -> Iterator[Found]:
    """The translation's words, copies aside, are far likelier in another language."""
    original, translation = pair.sides
    copies = {word.text.lower() for word in original.words}
    words = [word for word in translation.words if word.text.lower() not in copies]
    text = " ".join(word.text for word in words)
    # A few words tell the identifier little, so there the model's regret may make up for it.
    is_odd = sum(pair.regret(1, word) for word in words) > _OTHER_REGRET_PER_LETTER * len(text)
    least = max(_OTHER_LEAD / (1 + is_odd), _OTHER_LEAD_PER_LETTER * len(text))
    if words and other_language_lead(text, translation.language) > least:
        yield Found(1, translation.words[0].start, translation.words[-1].end)


def _is_left_run(pair: Pair, run: Sequence[Span]) -> bool:
    """Several words that are mostly no names, or all that the translation has."""
    original, translation = pair.sides
    small = sum(not word.text[0].isupper() for word in run)
    if len(run) < len(translation.words):
        return len(run) >= 3 and 2 * small > len(run) and _lead(pair, run) > _RUN_LEAD
    if original.language == "en" and pair.written:
        is_common = 2 * sum(english.is_common_word(word.text) for word in run) > len(run)
        if is_common and max(pair.regret(1, word) for word in run) > _REGRET:
            return True
    has_name = len(run) > 1 and not small and not translation.text.isupper()
    return not has_name and _lead(pair, run) > _RUN_LEAD


def _is_left_word(pair: Pair, word: Span, copied: Span) -> bool:
    original, translation = pair.sides
    if len(word.text) < 3 or word.text.isupper():
        return False
    if translation.language == "en" and english.is_common_word(word.text):
        return False
    if pair.written and pair.regret(1, word) <= _REGRET:  # The model would copy it too.
        return False
    classes = [built_in_classes(side.language).classify([word.text])[0] for side in pair.sides]
    if classes[0] == FUNCTION != classes[1] and (word.text.islower() or not copied.start):
        return _lead(pair, [word]) > 0
    if not copied.text[0].isupper():
        return _lead(pair, [word]) > _WORD_LEAD
    if original.language not in CAPITAL_NOUNS or english.may_be_name(word.text):
        return False
    is_noun = _DECLINED.search(original.text, 0, copied.start)
    starts_name = re.match(r"[ -][A-ZÄÖÜ]", original.text[copied.end : copied.end + 2])
    return bool(is_noun and not starts_name) and _lead(pair, [word]) > _NOUN_LEAD


def _lead(pair: Pair, words: Sequence[Span]) -> float:
    scores = language_scores(f" {' '.join(word.text.lower() for word in words)} ")
    return scores[pair.sides[0].language] - scores[pair.sides[1].language]
