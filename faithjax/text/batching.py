"""Grouping sentences into a few static shapes, since each new shape is compiled anew."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Int


class Group(NamedTuple):
    """The sentences of one batch, and the rows, source length and target length to pad it to."""

    indices: Sequence[int]
    shape: tuple[int, int, int]


_Sizes: TypeAlias = tuple[int, int]

_COMPILATION = 25_000
"""Compiling takes about as long as so many positions take to pass through a model on a CPU."""


def inference_groups(
    lengths: Sequence[_Sizes], *, tokens: int, passes: float, known: dict[_Sizes, int]
) -> list[Group]:
    """Batches of about `tokens` positions, in the shapes that waste the least time.

    Args:
        lengths: Each source's and target's. A pair with an empty side is left out.
        tokens: The rows of a batch times its longer side.
        passes: The work for each position, which is weighed against compiling.
        known: The rows of each shape that is compiled already. New shapes are added to it.
    """
    real = [index for index, sizes in enumerate(lengths) if all(sizes)]
    if not real:
        return []

    def cost(sizes: _Sizes, count: int) -> float:
        return count * sum(sizes) * passes + _COMPILATION * (sizes not in known)

    longest = _rounded(max(16, *(max(lengths[index]) for index in real)), 2)
    cells: dict[_Sizes, list[int]] = {(longest, longest): real}
    # A small job takes one of a few square shapes, which later small jobs are likely to share.
    if len(real) * 2 * longest * passes > 2 * _COMPILATION:
        cells = {sizes: [] for sizes in known}
        for index in real:
            source, target = (_rounded(max(8, -(-n // 4) * 4), 4) for n in lengths[index])
            cells.setdefault((source, target), []).append(index)
        _merge(cells, cost)

    groups = []
    for sizes, indices in sorted(cells.items()):
        if indices:
            indices.sort(key=lambda index: lengths[index][sizes[0] > sizes[1]])
            batches = -(-len(indices) // max(1, tokens // max(sizes)))
            rows = _rounded(-(-len(indices) // batches), 4 if batches > 1 else 1)
            if rows > 2 * known.get(sizes, 0) or 8 * rows < known[sizes]:
                known[sizes] = rows
            starts = range(0, len(indices), rows := known[sizes])
            groups += [Group(indices[start : start + rows], (rows, *sizes)) for start in starts]
    return groups


def _merge(cells: dict[_Sizes, list[int]], cost: Callable[[_Sizes, int], float]) -> None:
    """Joins the two shapes that save the most by sharing one, for as long as any do."""

    def joined(pair: tuple[_Sizes, ...]) -> _Sizes:
        return max(sizes[0] for sizes in pair), max(sizes[1] for sizes in pair)

    def saving(pair: tuple[_Sizes, ...]) -> float:
        parts = {*pair, joined(pair)} & cells.keys()
        apart = sum(cost(sizes, len(cells[sizes])) for sizes in parts)
        return apart - cost(joined(pair), sum(len(cells[sizes]) for sizes in parts))

    while len(cells) > 1 and saving(best := max(itertools.combinations(cells, 2), key=saving)) > 0:
        members = [index for sizes in best for index in cells.pop(sizes)]
        cells.setdefault(joined(best), []).extend(members)


def _rounded(size: int, steps: int) -> int:
    """Rounds up to one of so many even steps from a power of two to the next."""
    step = max(1, 2 ** (size.bit_length() - 1) // steps)
    return -(-size // step) * step


class TrainingSchedule:
    """The batch of every training step, as a function of the seed and the step alone.

    A resumed run therefore sees what an unbroken one sees. Each epoch holds every pair once.
    """

    def __init__(
        self,
        source_lengths: Int[np.ndarray, " pairs"],
        target_lengths: Int[np.ndarray, " pairs"],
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
