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
_NAME, _MAYBE_NAME = (0.1, 7.0), (0.6, 7.0)
"""The least link and regret for what can only be a name, and for a common word with a capital."""
_STARTS_SENTENCE = regex.compile(r"(?r)(?:^|[.!?:•\p{Quotation_Mark}–—])\W*")


def wrong_names(pair: Pair) -> Iterator[Found]:
    """Linked capitalised words that are spelt like none of the other side, and cost much regret.

    A model copies a name with confidence, and knows the usual forms of others (Munich, München).
    """
    runs = [_lone_runs(*sides) for sides in (pair.sides, pair.sides[::-1])]
    for both in itertools.product(*runs):
        limits = [
            limit for side, run in enumerate(both) if (limit := _limit(pair.sides[side], run))
        ]
        spans = [Span("", run[0].start, run[-1].end) for run in both]
        if not limits:
            continue
        least_link, least_regret = min(limits)
        regret = max(pair.regret(pair.written, word) for word in both[pair.written])
        if pair.link(0, *spans) >= least_link and regret > least_regret:
            yield from (Found(side, span.start, span.end) for side, span in enumerate(spans))


def _limit(sentence: Sentence, run: list[Span]) -> tuple[float, float] | None:
    """None if the capitals of these words say nothing."""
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
