"""Negations that a translation drops or adds."""

from collections.abc import Iterator

from faithjax.checking.pair import Found, Pair
from faithjax.language.negation import find_negations
from faithjax.tokenization.cleaning import Span

_LINKED, _SURE = 0.1, 0.5
_PHRASE = 4
_NATURAL, _ODD = 2.0, 8.0
"""With less regret than the first, the model would write the same. Above the second, hardly."""


def wrong_negations(pair: Pair) -> Iterator[Found]:
    """The side with more negations has some to account for: those least linked to the other's.

    One passes if it is linked to a word that holds a negation ("impossible"), or if the model would
    write the same. Such a word in turn is at fault if its translation has none, and is very odd.
    """
    found = [find_negations(side.text, side.words, side.language) for side in pair.sides]

    def link(side: int, word: Span, *others: Span) -> float:
        return max((pair.link(side, word, other) for other in others), default=0)

    for side in (0, 1):
        (plain, affixed, implied), here = found[1 - side], found[side]
        spare = len(here.plain) - len(plain)
        words = sorted(here.plain, key=lambda word: link(side, word, *plain))
        for word in words[: max(spare, 0)]:
            if link(side, word, *affixed, *implied) < _LINKED and not _is_natural(pair, side, word):
                yield Found(side, word.start, word.end)
        for word in here.affixed if spare >= 0 else ():
            is_odd = pair.link(side, word) > _SURE and pair.regret(side, word) > _ODD
            if is_odd and link(side, word, *plain, *affixed, *implied) < _LINKED:
                yield Found(side, word.start, word.end)


def _is_natural(pair: Pair, side: int, word: Span) -> bool:
    """Whether the model would write this negation, which may begin earlier, as at `ne` or `did`."""
    words = pair.sides[side].words
    phrase = [before for before in words if before.start < word.end][-_PHRASE:]
    return side == pair.written and all(pair.regret(side, part) < _NATURAL for part in phrase)
