"""Grouping sentences into a few static shapes, since each new shape is compiled anew."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Int


class Group(NamedTuple):
    """The sentences of one batch, and the rows, source length and target length to pad it to."""

    indices: Sequence[int]
    shape: tuple[int, int, int]


_Sizes: TypeAlias = tuple[int, int]

_COMPILATION = 15_000
"""The time to compile a new shape, in positions that t5-small processes meanwhile on a CPU."""

_SPARE = 1_500
"""The padding, in those positions, that a small job takes on to share its shape with others."""

_EXACT = 3
"""So many first shapes of a lone sentence have no padding, as few later ones would share them."""

_LONGEST_SHARED = 128
"""Beyond this, attention's cost grows too fast to pad one side to the other's length."""


def inference_groups(
    lengths: Sequence[_Sizes],
    *,
    tokens: int,
    passes: float | Sequence[float],
    known: dict[_Sizes, int],
    dealt: bool = False,
    stored: bool = False,
) -> list[Group]:
    """Batches of about `tokens` positions, in the shapes that waste the least time.

    Those with the most work come first, so that threads which share them end together.

    Args:
        lengths: Each source's and target's. A pair with an empty side is left out.
        tokens: The rows of a batch times its longer side.
        passes: The work for each position, which is weighed against compiling. It may be given
            for each pair.
        known: The rows of each shape that is compiled already. New shapes are added to it.
        dealt: A shape's sentences are dealt out in turn, to two batches at a time.
        stored: Programs are kept on disk, so even a first shape may serve many later jobs.
    """
    real = [index for index, sizes in enumerate(lengths) if all(sizes)]
    if not real:
        return []
    work = np.broadcast_to(passes, len(lengths))
    longest = _rounded(max(16, *(max(lengths[index]) for index in real)), 2)
    members = {_shared_shape(longest, work[real].sum(), known): real}
    if work[real].sum() * longest > _COMPILATION or longest > _LONGEST_SHARED:
        cells: dict[_Sizes, list[int]] = {}
        for index in real:
            source, target = (_rounded(max(8, -(-n // 4) * 4), 4) for n in lengths[index])
            cells.setdefault((source, target), []).append(index)
        if not stored and all(lengths[index] == lengths[real[0]] for index in real):
            cells = {_lone_shape(lengths[real[0]], next(iter(cells)), known): real}
        shapes = _cheapest_shapes(
            {cell: work[indices].sum() for cell, indices in cells.items()}, known
        )
        members = {}
        for sizes, indices in zip(shapes, cells.values(), strict=True):
            members.setdefault(sizes, []).extend(indices)

    groups = []
    for sizes, indices in sorted(members.items()):
        # The longest come first, so that the batch with empty rows is the quickest.
        indices.sort(key=lambda index: -lengths[index][sizes[0] > sizes[1]])
        batches = -(-len(indices) // max(1, tokens // max(sizes)))
        in_pairs = dealt and len(indices) * max(sizes) > tokens // 4
        batches += batches % 2 * in_pairs
        rows = _rounded(-(-len(indices) // batches), 4 if batches > 1 else 1)
        if rows > 2 * known.get(sizes, 0) or 8 * rows < known[sizes]:
            known[sizes] = rows
        starts = range(0, len(indices), rows := known[sizes])
        parts = [indices[start : start + rows] for start in starts]
        if dealt and len(parts) > 1:
            hands = min(len(parts) + len(parts) % 2, len(indices))
            parts = [indices[hand::hands] for hand in range(hands)]
        groups += [Group(part, (rows, *sizes)) for part in parts]
    costs = work * np.sum(lengths, axis=1)
    return sorted(groups, key=lambda group: -costs[list(group.indices)].sum())


def _shared_shape(longest: int, work: float, known: Collection[_Sizes]) -> _Sizes:
    """One length for both sides of a small job: a compiled one, or one that later jobs fit too."""
    roomy = max(32, longest)
    squares = sorted(source for source, target in known if source == target >= longest)
    size = next(
        side for side in (*squares, roomy, longest) if 2 * work * (side - longest) <= _SPARE
    )
    return size, size


def _lone_shape(exact: _Sizes, rounded: _Sizes, known: Collection[_Sizes]) -> _Sizes:
    """A compiled shape between the two, or else the one to compile."""
    between = (
        s for s in known if all(a <= b <= c for a, b, c in zip(exact, s, rounded, strict=True))
    )
    return min(between, default=exact if len(known) < _EXACT else rounded)


def _cheapest_shapes(work: Mapping[_Sizes, float], known: Collection[_Sizes]) -> list[_Sizes]:
    """The shape to pad each size to, by a local search over the time to run and compile.

    Each move adds one shape or replaces one, until no move lowers that time.
    """
    sides = ({sizes[side] for sizes in work} for side in (0, 1))
    shapes = sorted({*itertools.product(*sides), *known})
    fits = (np.array([*work])[:, None] <= np.array(shapes)[None]).all(axis=2)
    running = np.where(fits, np.outer([*work.values()], np.sum(shapes, axis=1)), np.inf)
    compiling = np.array([_COMPILATION * (sizes not in known) for sizes in shapes])

    def with_one_more(kept: list[int]) -> tuple[float, list[int]]:
        so_far = running[:, kept].min(axis=1, initial=np.inf, keepdims=True)
        totals = np.minimum(running, so_far).sum(axis=0) + compiling[kept].sum() + compiling
        return totals.min(), [*kept, int(totals.argmin())]

    cost, chosen = with_one_more([])
    while True:
        fewer = ([other for other in chosen if other != one] for one in chosen)
        best = min(map(with_one_more, [chosen, *fewer]))
        if best[0] >= cost:
            return [shapes[chosen[number]] for number in running[:, chosen].argmin(axis=1)]
        cost, chosen = best


def _rounded(size: int, steps: int) -> int:
    """Rounds up to a grid with `steps` equal steps between consecutive powers of two."""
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
