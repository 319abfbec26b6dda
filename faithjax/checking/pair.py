"""A sentence pair as the checks of small faults see it: text, links and the model's regret."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from faithjax.language.spelling import letter_words
from faithjax.tokenization.cleaning import Span


class Stretch(Protocol):
    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


class Found(NamedTuple):
    """Characters at fault. Side 0 is the original, and side 1 its translation."""

    side: int
    start: int
    end: int


@dataclasses.dataclass(frozen=True)
class Sentence:
    """One side.

    Attributes:
        text: With spaces in place of what is no language, such as placeholders and addresses.
        language: Its short code.
        units: The start and end of each word that links count.
    """

    text: str
    language: str
    units: Int[np.ndarray, "unit 2"]

    @functools.cached_property
    def words(self) -> list[Span]:
        return letter_words(self.text)


@dataclasses.dataclass(frozen=True)
class Pair:
    """An original and its translation.

    Attributes:
        sides: The two, in this order.
        links: The probability of each link between their units.
        written: The side that the model writes.
        pieces: The start and end of each token of that side.
        regrets: For each, the log-probability of the model's own choice less that of the token.
    """

    sides: tuple[Sentence, Sentence]
    links: Float[np.ndarray, "original translation"]
    written: int
    pieces: Int[np.ndarray, "piece 2"]
    regrets: Float[np.ndarray, " piece"]

    def link(self, side: int, here: Stretch, there: Stretch | None = None) -> float:
        """The strongest link from characters of a side to some of the other, or to any."""
        row = self._links_of(side, here)
        chosen = row if there is None else row[_touched(self.sides[1 - side].units, there)]
        return float(chosen.max(initial=0))

    def partners(self, side: int, here: Stretch, least: float) -> Iterator[Span]:
        """The other side's words that are linked to these characters at least so strongly."""
        other = self.sides[1 - side]
        linked = other.units[self._links_of(side, here) >= least]
        return (word for word in other.words if _touched(linked, word).any())

    def regret(self, side: int, here: Stretch) -> float:
        """How much the model would rather write something else here, or for this.

        On the side that it reads, this is the regret at the best linked word.
        """
        if side != self.written:
            start, end = self.sides[self.written].units[self._links_of(side, here).argmax()]
            here = Span("", start, end)
        return float(self.regrets[_touched(self.pieces, here)].sum())

    def _links_of(self, side: int, here: Stretch) -> Float[np.ndarray, " other"]:
        rows = self.links.T if side else self.links
        return rows[_touched(self.sides[side].units, here)].max(axis=0, initial=0)


def _touched(spans: Int[np.ndarray, "span 2"], here: Stretch) -> Bool[np.ndarray, " span"]:
    return (spans[:, 0] < here.end) & (here.start < spans[:, 1])
