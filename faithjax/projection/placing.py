"""Choosing a place for each mark of a sentence. docs/project.md explains it."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from faithjax.fitted.weights import shipped_weights, weigh
from faithjax.formats.marks import Mark, Place
from faithjax.projection.candidates import (
    Candidates,
    Linked,
    LinkedParts,
    point_candidates,
    span_candidates,
)
from faithjax.storage.files import Json

WEIGHTS = "project"


class _Choice(NamedTuple):
    """The gaps around a mark in the source, and in the target."""

    source: tuple[int, int]
    first: int
    last: int
    confidence: float
    placed: bool

    def moved(self, gaps: int) -> "_Choice":
        return self._replace(first=self.first + gaps, last=self.last + gaps)


def place(
    marks: Sequence[Mark],
    pair: Linked | LinkedParts,
    threshold: float = 0.0,
    weights: Json | None = None,
) -> list[Place]:
    """Outer marks choose first, and among neighbours the best linked.

    A span has no place if that is likelier than any one place, or its confidence is below the
    threshold. In a paragraph, a mark chooses among the translations of the parts that it touches.
    """
    if isinstance(pair, Linked):
        pair = LinkedParts(pair.source, pair.target, [pair.links], pair.cuts)
    weights = weights or shipped_weights(WEIGHTS)
    gaps = [pair.source.covered(mark) for mark in marks]
    holds, apart = _relations(marks)
    depth, window = holds.sum(axis=0), functools.cache(pair.window)
    strongest = np.concatenate([links.max(axis=0, initial=0) for links in pair.links])
    linked = [strongest[first:last].mean() if first < last else 0 for first, last in gaps]
    has_words = bool(pair.target.words or not pair.source.words)
    whole = _Choice((0, len(pair.source.words)), 0, len(pair.target.words), 1.0, has_words)
    chosen: dict[int, _Choice] = {}
    for n in sorted(range(len(marks)), key=lambda n: (depth[n], -linked[n])):
        outer = [whole, *(choice for other, choice in chosen.items() if holds[other, n])]
        beside = [choice for other, choice in chosen.items() if apart[other, n]]
        parts = pair.parts_of(marks[n])
        (first, start), (last, end) = pair.bounds[list(parts)].tolist()
        room = np.clip([first, last], outer[-1].first, outer[-1].last).tolist()
        inner = _Choice((start, end), room[0], room[1], outer[-1].confidence, room[0] < room[1])
        choice = _follow(gaps[n], outer[-1]) or _follow(gaps[n], inner)
        if choice is None:
            alone, offset = window(*parts)
            mark = marks[n]._replace(
                start=max(marks[n].start - offset, 0), end=marks[n].end - offset
            )
            inner, *beside = (other.moved(-first) for other in (inner, *beside))
            choice = _choose(mark, alone, inner, beside, threshold, weights).moved(first)
        chosen[n] = choice._replace(source=gaps[n])
    return [_in_characters(mark, chosen[n], pair) for n, mark in enumerate(marks)]


def _relations(
    marks: Sequence[Mark],
) -> tuple[Bool[np.ndarray, "mark mark"], Bool[np.ndarray, "mark mark"]]:
    """Whether one mark holds another, and whether two lie apart. Of equal ones the first holds."""
    opens, closes = np.array([mark.order or (np.nan,) * 2 for mark in marks]).reshape(-1, 2).T
    holds = np.less_equal.outer(opens, opens) & np.greater_equal.outer(closes, closes)
    before = np.less_equal.outer(closes, opens)
    layers = np.array([mark.layer for mark in marks])
    holds, before = (related & np.equal.outer(layers, layers) for related in (holds, before))
    return holds & ~np.tril(holds.T), (before | before.T) & ~(holds | holds.T)


def _follow(gaps: tuple[int, int], outer: _Choice) -> _Choice | None:
    """A mark has no choice if it fills the one around it, or stands at one of its ends."""
    if not outer.placed:
        return _Choice(gaps, outer.first, outer.first, 0.0, False)
    if gaps == outer.source or gaps[0] == gaps[1] in outer.source:
        first, last = (outer.first if gap == outer.source[0] else outer.last for gap in gaps)
        return _Choice(gaps, first, last, outer.confidence, True)
    return None


def _choose(
    mark: Mark,
    pair: Linked,
    outer: _Choice,
    beside: Sequence[_Choice],
    threshold: float,
    weights: Json,
) -> _Choice:
    def scores(candidates: Candidates, kind: str) -> Float[np.ndarray, " candidate"]:
        first, last, features = candidates
        is_free = (outer.first <= first) & (last <= outer.last)
        for other in beside:
            is_free &= (last <= other.first) | (other.last <= first) | (not other.placed)
        return np.where(is_free, weigh(features, weights[kind]), -np.inf)

    gaps = pair.source.covered(mark)
    if is_span := gaps[0] < gaps[1]:
        spans, size = span_candidates(pair, *gaps), len(pair.links) + 1
        numbers = np.append(spans.first * size + spans.last, 0)  # No place is 0, and scores 0.
        chances = np.bincount(numbers, softmax(np.append(scores(spans, "span"), 0)))
        if (best := int(chances.argmax())) and chances[best] >= threshold:
            return _Choice(gaps, best // size, best % size, chances[best], True)
    chances = softmax(scores(point_candidates(pair, gaps[0], mark.start), "point").clip(-1e9))
    gap = int(chances.argmax())
    return _Choice(gaps, gap, gap, 0.0 if is_span else chances[gap], not is_span)


def _in_characters(mark: Mark, choice: _Choice, pair: LinkedParts) -> Place:
    """Each tag takes the side of the target's space that it has in the source."""
    source, gaps = pair.source, pair.target.gaps
    start, end = gaps[1, choice.first], gaps[0, choice.last]
    if choice.first < choice.last:
        start = start if source.hugs(mark.start)[1] else gaps[0, choice.first]
        end = end if source.hugs(mark.end)[0] else gaps[1, choice.last]
    else:
        left, right = source.hugs(mark.start)
        after_word, before_word = gaps[:, choice.first]
        if left and mark.start < len(source.text):
            start = end = after_word
        else:
            space = 1 + pair.target.text.startswith("\r\n", after_word)
            start = end = before_word if right else min(after_word + space, before_word)
    return Place(int(start), int(end), float(choice.confidence), choice.placed)
