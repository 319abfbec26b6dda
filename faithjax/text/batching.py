"""Grouping sentences into a few static shapes, since each new shape is compiled anew."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int


class Group(NamedTuple):
    """The sentences of one batch, and the rows, source length and target length to pad it to."""

    indices: Sequence[int]
    shape: tuple[int, int, int]


def inference_groups(lengths: Sequence[int], tokens: int) -> Iterator[Group]:
    """Batches of at most about `tokens` positions. Sentences of length 0 are left out."""
    by_size: dict[int, list[int]] = {}
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if lengths[index]:
            by_size.setdefault(_padded(lengths[index]), []).append(index)
    for size, indices in by_size.items():
        rows = min(max(1, tokens // size), 4 ** math.ceil(math.log2(len(indices)) / 2))
        for start in range(0, len(indices), rows):
            yield Group(indices[start : start + rows], (rows, size, size))


def _padded(length: int) -> int:
    """The next of 16, 24, 32, 48, 64, 96, ..."""
    power = 2 ** math.ceil(math.log2(max(length, 16)))
    return power * 3 // 4 if 16 < length <= power * 3 // 4 else power


class TrainingSchedule:
    """The batch of every training step, as a function of the seed and the step alone.

    A resumed run therefore sees what an unbroken one sees. Each epoch holds every pair once.
    """

    def __init__(
        self,
        source_lengths: Sequence[int],
        target_lengths: Sequence[int],
        *,
        tokens: int,
        buckets: int,
        seed: Sequence[int],
    ) -> None:
        source, target = np.asarray(source_lengths), np.asarray(target_lengths)
        # One length for a pair: its longer side, after allowing for one language's wordiness.
        lengths = np.maximum(np.ceil(source * target.sum() / source.sum()).astype(int), target)
        bucket = np.searchsorted(_least_padding(lengths, buckets), lengths)
        self._buckets = []
        for number in np.unique(bucket):
            members = np.flatnonzero(bucket == number)
            sizes = int(source[members].max()), int(target[members].max())
            rows = min(max(1, tokens // sizes[1]), len(members))
            self._buckets.append((members, (rows, *sizes)))
        self._seed = seed
        self._epoch, self._groups = 0, self._shuffle(0)

    @property
    def steps_per_epoch(self) -> int:
        return len(self._groups)

    def __getitem__(self, step: int) -> Group:
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._groups = epoch, self._shuffle(epoch)
        return self._groups[position]

    def _shuffle(self, epoch: int) -> list[Group]:
        random = np.random.default_rng([*self._seed, epoch])
        groups = [
            Group(part.tolist(), shape)
            for members, shape in self._buckets
            for part in np.array_split(random.permutation(members), -(-len(members) // shape[0]))
        ]
        return [groups[index] for index in random.permutation(len(groups))]


def _least_padding(lengths: Int[np.ndarray, " pairs"], buckets: int) -> list[int]:
    """The upper bounds of at most `buckets` buckets that pad least, by dynamic programming."""
    sizes, counts = np.unique(lengths, return_counts=True)
    below = [0, *np.cumsum(counts).tolist()]
    # plans[n] is the cost and the bounds of the best plan for the n smallest sizes.
    plans: list[tuple[float, list[int]]] = [(0, []), *[(math.inf, [])] * len(sizes)]
    for _ in range(buckets):
        plans[1:] = [
            min(
                (cost + size * (below[end] - below[start]), [*bounds, size])
                for start, (cost, bounds) in enumerate(plans[:end])
            )
            for end, size in enumerate(sizes.tolist(), 1)
        ]
    return plans[-1][1]
