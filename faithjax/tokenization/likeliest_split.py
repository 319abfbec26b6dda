"""Splitting words into the subwords of a vocabulary whose merges are not known."""

import functools
import math
from collections.abc import Sequence

from faithjax.tokenization.vocabulary import CACHED_WORDS

_UNKNOWN_COST = 100.0


class LikeliestSplit:
    """Viterbi search under a unigram model (Kudo, 2018), with probabilities by Zipf's law.

    Args:
        pieces: The subwords, the most frequent first. Number n has a probability of 1 / (10 n).
        continues: What a subword ends with, unless it is the last of its word.
    """

    def __init__(self, pieces: Sequence[str], continues: str) -> None:
        self._costs = {piece: math.log(10 * rank) for rank, piece in enumerate(pieces, 1)}
        self._continues, self._longest = continues, max(map(len, pieces))
        self.split = functools.lru_cache(CACHED_WORDS)(self._split)

    def _split(self, word: str) -> list[str]:
        """A character that no subword holds stands alone."""
        best = [(0.0, 0)]  # For each start of the word, its cost and where its last subword begins.
        for end in range(1, len(word) + 1):
            mark, options = self._continues * (end < len(word)), []
            for start in range(max(end - self._longest, 0), end):
                unknown = _UNKNOWN_COST if end - start == 1 else math.inf
                cost = self._costs.get(word[start:end] + mark, unknown)
                options.append((best[start][0] + cost, start))
            best.append(min(options))
        parts, end = [], len(word)
        while end:
            parts.append(word[best[end][1] : end])
            end = best[end][1]
        return parts[::-1]
