"""A few lines that stand for a whole text."""

import heapq
import itertools
import zlib
from collections.abc import Iterable, Iterator

from faithjax.analysis.examine import Texts
from faithjax.analysis.pairs import MAX_PIECES, Pair
from faithjax.models.interface import target_room
from faithjax.storage.translator import Translator
from faithjax.tokenization.cleaning import clean_line


def clean_pairs(texts: Texts, *, swap: bool) -> Iterator[tuple[str, str]]:
    """The clean pairs with no empty side, in the model's direction. A missing target is ''."""
    targets = itertools.repeat("") if texts.targets is None else texts.targets
    for lines in zip(texts.sources, targets, strict=False):
        source, target = (clean_line(line, gaps=True) for line in lines)
        if source and (target or texts.targets is None):
            yield (target, source) if swap else (source, target)


def sample(pairs: Iterable[tuple[str, str]], count: int) -> list[tuple[str, str]]:
    """Up to `count` pairs with distinct sources: those whose sources have the lowest checksums.

    That is as good as a random draw from the whole text, and neither the order of the lines nor
    their repetition changes it.
    """

    def rank(pair: tuple[str, str]) -> tuple[int, str]:
        return zlib.crc32(pair[0].encode(errors="surrogatepass")), pair[0]

    kept: dict[str, str] = {}
    for source, target in pairs:
        kept[source] = min(target, kept.get(source, target))
        if len(kept) > 8 * count:  # Memory stays flat.
            kept = dict(heapq.nsmallest(count, kept.items(), rank))
    return heapq.nsmallest(count, kept.items(), rank)


def fits(translator: Translator, pair: Pair) -> bool:
    """Whether the model can read the pair. Refusing one is left to the analysis, which names it."""
    source, target = len(pair.source.pieces), len(pair.target.pieces)
    room = target_room(translator.model, source)
    return source > 0 and max(source, target) <= MAX_PIECES and (room is None or room > target)
