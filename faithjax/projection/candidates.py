"""The candidate places of a tag or span in the target, and their features."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float, Int

from faithjax.formats.marks import Mark
from faithjax.tokenization.cleaning import Span

SPLIT = "parts"
"""The words between which a tag may stand."""

_SURE = 0.45
_QUOTES = str.maketrans(dict.fromkeys("'‘’‚“”„«»‹›「」", '"'))


@dataclasses.dataclass(frozen=True)
class Line:
    """A text and its words. Gap n lies before word n, and the last after all words."""

    text: str
    words: list[Span]

    @functools.cached_property
    def gaps(self) -> Int[np.ndarray, "2 gap"]:
        """Where each gap starts, and where it ends."""
        starts = [0, *(word.end for word in self.words)]
        return np.array([starts, [*(word.start for word in self.words), len(self.text)]])

    @functools.cached_property
    def closed(self) -> Bool[np.ndarray, " gap"]:
        """The gaps between two words that hold no space."""
        return np.pad((self.gaps[0] == self.gaps[1])[1:-1], 1)

    @functools.cached_property
    def signs(self) -> np.ndarray:
        """The line's start, each word's punctuation mark or else nothing, and the line's end."""
        signs = ("" if text[0].isalnum() else text.translate(_QUOTES) for text, _, _ in self.words)
        return np.array(["start", *signs, "end"])

    @functools.cached_property
    def small(self) -> Bool[np.ndarray, " word"]:
        return np.array([word.text[0].islower() for word in self.words])

    def covered(self, mark: Mark) -> tuple[int, int]:
        """The gaps around the words that a mark touches. They are one gap for a point."""
        first = int(np.searchsorted(self.gaps[0, 1:], mark.start, "right"))
        last = int(np.searchsorted(self.gaps[1, :-1], mark.end))
        return first, max(first, last) if mark.start < mark.end else first

    def excerpt(self, first: int, last: int) -> tuple["Line", int]:
        """The words between two gaps, and the offset at which their text begins."""
        start = int(self.gaps[1, first]) if first else 0
        end = self.gaps[0, last] if last < len(self.words) else len(self.text)
        words = [Span(text, a - start, b - start) for text, a, b in self.words[first:last]]
        return Line(self.text[start:end], words), start

    def hugs(self, offset: int) -> tuple[bool, bool]:
        """Whether there is no space before an offset, and none after it."""
        before, after = self.text[offset - 1 : offset], self.text[offset : offset + 1]
        return not before.isspace(), not after.isspace()


class Linked(NamedTuple):
    """A pair with each link's probability, and the offsets at which its target may be divided."""

    source: Line
    target: Line
    links: Float[np.ndarray, "target source"]
    cuts: Collection[int] | None = None


@dataclasses.dataclass(frozen=True)
class LinkedParts:
    """A pair whose words are linked within parts, which follow each other on both sides."""

    source: Line
    target: Line
    links: Sequence[Float[np.ndarray, "_target _source"]]
    cuts: Collection[int] | None = None

    @functools.cached_property
    def bounds(self) -> Int[np.ndarray, "bound 2"]:
        """The gaps of the target and of the source at which each part starts, and the last ends."""
        return np.cumsum([(0, 0), *(links.shape for links in self.links)], axis=0)

    def parts_of(self, mark: Mark) -> tuple[int, int]:
        """The range of parts that a mark touches. A point goes with the word that it stands at."""
        first, last = self.source.covered(mark)
        if first == last:
            is_end = last == len(self.source.words) or self.source.gaps[0, first] == mark.start
            first, last = (first - 1, last) if first and is_end else (first, last + 1)
        ends = self.bounds[1:, 1]
        start = min(int(np.searchsorted(ends, first, "right")), len(ends) - 1)
        return start, min(int(np.searchsorted(ends, last)) + 1, len(ends))

    def window(self, start: int, stop: int) -> tuple[Linked, int]:
        """A range of parts as a pair by itself, and the offset at which its source begins."""
        (target, shift), (source, offset) = (
            line.excerpt(*gaps)
            for line, gaps in zip(
                (self.target, self.source), self.bounds[[start, stop]].T, strict=True
            )
        )
        cuts = self.cuts and {c - shift for c in self.cuts if 0 <= c - shift <= len(target.text)}
        links = scipy.linalg.block_diag(*self.links[start:stop])
        return Linked(source, target, links, cuts), offset


class Candidates(NamedTuple):
    """For each place, the gaps of the target at which it starts and ends, and its features."""

    first: Int[np.ndarray, " candidate"]
    last: Int[np.ndarray, " candidate"]
    features: dict[str, np.ndarray]


def span_candidates(pair: Linked, first: int, last: int) -> Candidates:
    """The runs of target words that might translate the source's words between two gaps.

    Where the target has tokens, each run is widened to whole tokens, so several may coincide.
    """
    source, target, links, cuts = pair
    a, b = np.triu_indices(len(links) + 1, 1)
    a, b = (gaps[b - a <= 3 * (last - first) + 8] for gaps in (a, b))
    of_span, around = links[:, first:last], np.pad(links, 1)
    inside = np.minimum(of_span.sum(axis=1), 1)
    outside = np.minimum(links.sum(axis=1) - of_span.sum(axis=1), 1)
    faint, free = _faint(inside), np.maximum(1 - inside - outside, 0)
    is_sign, source_sign = (line.signs[1:-1] != "" for line in (target, source))
    starts, ends = target.gaps[1, a], target.gaps[0, b]
    text = source.text[source.gaps[1, first] : source.gaps[0, last]]
    is_copy = ends - starts == len(text)
    is_copy[is_copy] = [target.text.startswith(text, start) for start in starts[is_copy]]

    def total(values: np.ndarray) -> Float[np.ndarray, " candidate"]:
        sums = np.append(0.0, np.cumsum(values))
        return sums[b] - sums[a]

    features = {
        "links from inside": total(inside),
        "sure links from inside": total(of_span.max(axis=1) > _SURE),
        "faint links from inside": total(faint),
        "links from outside": total(outside),
        "unlinked words": total(free * ~is_sign),
        "unlinked signs": total(free * is_sign),
        "share of the links": total((of_span / (of_span.sum(axis=0) + 0.1)).mean(axis=1)),
        "first word from inside": faint[a],
        "last word from inside": faint[b - 1],
        "first word from outside": outside[a],
        "last word from outside": outside[b - 1],
        "words before are linked": around[a, first],
        "words after are linked": around[b + 1, last + 1],
        "same sign before": _same_sign(target.signs[a], source.signs[first]),
        "same sign after": _same_sign(target.signs[b + 1], source.signs[last + 1]),
        "only one starts with a sign": is_sign[a] != source_sign[first],
        "only one ends with a sign": is_sign[b - 1] != source_sign[last - 1],
        "ends with a hyphen": (target.signs[b] == "-") & (source.signs[last] != "-"),
        "no space before": target.closed[a] & ~source.closed[first],
        "no space after": target.closed[b] & ~source.closed[last],
        "loses its capital": target.small[a] & ~source.small[first],
        "other length": np.abs(np.log((ends - starts + 2) / (len(text) + 2))),
        "same text": is_copy,
        "strongest link": np.full(len(a), of_span.max()),
        "share that is linked": np.full(len(a), of_span.max(axis=0).mean()),
    }
    if cuts is not None:
        offsets, (starts, ends) = sorted({0, *cuts, len(target.text)}), target.gaps
        at = np.flatnonzero(np.searchsorted(offsets, starts) < np.searchsorted(offsets, ends + 1))
        a, b = at[np.searchsorted(at, a, "right") - 1], at[np.searchsorted(at, b)]
    return Candidates(a, b, features)


def point_candidates(pair: Linked, gap: int, offset: int) -> Candidates:
    """The gaps of the target, for a point at this gap and offset of the source."""
    source, target, links, _ = pair
    gaps, around = np.arange(len(links) + 1), np.pad(links, 1)
    crossing = np.append(0, np.cumsum(links[:, gap:].sum(axis=1) - links[:, :gap].sum(axis=1)))
    before, after = around[gaps, gap], around[gaps + 1, gap + 1]
    left, right = source.hugs(offset)
    features = {
        "links that cross": np.log1p(crossing - crossing.min()),
        "words before are linked": before,
        "words after are linked": after,
        "faint links": _faint(before) + _faint(after),
        "its own word is linked": before * (left and not right) + after * (right and not left),
        "same sign before": _same_sign(target.signs[:-1], source.signs[gap]),
        "same sign after": _same_sign(target.signs[1:], source.signs[gap + 1]),
        "no space": target.closed & ~source.closed[gap],
        "distance": np.abs(gaps / len(links) - gap / len(source.words)),
    }
    return Candidates(gaps, gaps, features)


def _faint(links: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    """Link probabilities on a log scale from 0 to 1, so that weak links count too."""
    return np.log1p(100 * links) / np.log(101)


def _same_sign(signs: np.ndarray, sign: str) -> Bool[np.ndarray, " candidate"]:
    return (signs == sign) & (sign != "")
