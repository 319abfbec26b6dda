"""Names for which a translation has another."""

import itertools
from collections.abc import Iterator

import regex

from faithjax.checking.pair import Found, Pair, Sentence
from faithjax.language import english
from faithjax.language.spelling import CAPITAL_NOUNS, likeness
from faithjax.language.word_classes import FUNCTION, built_in_classes
from faithjax.tokenization.cleaning import Span

_ALIKE = 0.75
_REGRET = 7.0
_NAME, _MAYBE_NAME = 0.1, 0.6
"""The least link for what can only be a name, and for a common word with a capital."""
_STARTS_SENTENCE = regex.compile(r"(?r)(?:^|[.!?:•\p{Quotation_Mark}–—])\W*")


def wrong_names(pair: Pair) -> Iterator[Found]:
    """Linked capitalised words that are spelt like none of the other side, and cost much regret.

    A model copies a name with confidence, and knows the usual forms of others (Munich, München).
    """
    capitalised = (word for word in pair.sides[pair.written].words if word.text[0].isupper())
    if all(pair.regret(pair.written, word) <= _REGRET for word in capitalised):
        return  # Comparing the spellings takes far longer.
    runs = [_lone_runs(*sides) for sides in (pair.sides, pair.sides[::-1])]
    for both in itertools.product(*runs):
        limits = [
            limit for side, run in enumerate(both) if (limit := _limit(pair.sides[side], run))
        ]
        spans = [Span("", run[0].start, run[-1].end) for run in both]
        if not limits:
            continue
        regret = max(pair.regret(pair.written, word) for word in both[pair.written])
        if pair.link(0, *spans) >= min(limits) and regret > _REGRET:
            yield from (Found(side, span.start, span.end) for side, span in enumerate(spans))


def _limit(sentence: Sentence, run: list[Span]) -> float | None:
    """The least link, or None if the capitals of these words say nothing."""
    is_inside = len(run) > 1 or not _STARTS_SENTENCE.match(sentence.text, 0, run[0].start)
    if sentence.language != "en":
        return _MAYBE_NAME if is_inside and sentence.language not in CAPITAL_NOUNS else None
    if not all(english.is_common_word(word.text) for word in run):
        return _NAME
    return _MAYBE_NAME if is_inside or english.may_be_name(run[0].text) else None


def _lone_runs(sentence: Sentence, other: Sentence) -> list[list[Span]]:
    """Each run of capitalised words that the other side lacks. A shouted word is no name."""
    runs, classes = list[list[Span]](), built_in_classes(sentence.language)
    for word in sentence.words:
        text = word.text
        if len(text) < 2 or not text[0].isupper() or (text.isupper() and len(text) > 4):
            continue
        if not text.isupper() and classes.classify([text]) == [FUNCTION]:
            continue
        if all(likeness(text, facing.text) < _ALIKE for facing in other.words):
            if runs and sentence.text[runs[-1][-1].end : word.start] in (" ", "-"):
                runs[-1].append(word)
            else:
                runs.append([word])
    return runs
