"""Pairing the sentences of a paragraph with those of its translation.

As in Gale and Church (1993), a pairing is a path of beads, each of which takes the next few
sentences of both sides, and the cheapest path wins. A bead's cost is

    that of its shape + 2.5 log(1 + z² / 4) − 0.7 · the word beginnings that its sides share,

where z is the log of the ratio of the lengths, over its standard deviation. Lengths cannot tell a
sentence that was left out from one that was merged into its neighbour. So where several paths come
close, a model's links decide.
"""

import collections
import itertools
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Float

# The constants were chosen on paragraphs that benchmarks/paragraphs.py makes of dev sentences.
_SHAPES = {
    (1, 1): 0.0,
    **dict.fromkeys([(1, 0), (0, 1)], 4.5),
    **{shape: 1.5 + 1.5 * (n - 1) for n in range(2, 13) for shape in [(1, n), (n, 1)]},
    (2, 2): 7.0,
    **dict.fromkeys([(2, 3), (3, 2)], 9.0),
}
_SHARED = 0.7
_MARGIN = 5.0
"""A bead is a candidate if a path through it costs at most this much more than the best."""
_CANDIDATES_PER_SENTENCE = 2
_LINKED, _LINK_WEIGHT = 0.75, 0.8
"""A word with more support than the first speaks for its bead, and any other against it."""
_LEAST_BAND, _MOST_BAND = 8, 60
"""How many sentences a path may stray from the diagonal. The limit keeps the time linear."""

_KEY = regex.compile(r"\b\p{L}{4}|\d+")
_WIDE = regex.compile(r"\p{East_Asian_Width=Wide}")


class Bead(NamedTuple):
    """Sentences that translate each other, from and up to these numbers of the two sides."""

    start: tuple[int, int]
    stop: tuple[int, int]

    @property
    def sides(self) -> tuple[range, range]:
        """One of the two may be empty."""
        return range(self.start[0], self.stop[0]), range(self.start[1], self.stop[1])


class SentenceLinks(NamedTuple):
    """For each word of two sentences, its text and the chance that the other supports it."""

    words: tuple[Sequence[str], Sequence[str]]
    support: tuple[Float[np.ndarray, " _source"], Float[np.ndarray, " _target"]]


def candidates(
    sources: Sequence[str], targets: Sequence[str], fits: Callable[[Bead], bool]
) -> dict[Bead, float]:
    """The beads of the paths that come close to the best, each with its cost.

    `fits` says whether a model can read a bead of several sentences at once.
    """
    if not (sources[0].strip() and targets[0].strip()):  # The blank side goes with the first.
        stops = itertools.product(range(1, len(sources) + 1), range(1, len(targets) + 1))
        return {Bead(*ends): 0.0 for ends in itertools.pairwise([(0, 0), *stops])}
    costs = _costs(sources, targets, fits)
    before, after = _distances(costs), _distances(costs, backward=True)
    excess = {
        bead: before[bead.start] + cost + after[bead.stop] - after[0, 0]
        for bead, cost in costs.items()
    }
    most = _CANDIDATES_PER_SENTENCE * (len(sources) + len(targets))
    limit = min([_MARGIN, *sorted(excess.values())[most : most + 1]])
    return {bead: cost for bead, cost in costs.items() if excess[bead] <= limit + 1e-6}


def pairs_in_doubt(beads: Iterable[Bead]) -> list[tuple[int, int]]:
    """The pairs of sentences whose links decide between these candidates."""
    members = {bead: [(side, n) for side in (0, 1) for n in bead.sides[side]] for bead in beads}
    uses = collections.Counter(itertools.chain(*members.values()))
    rivals = (bead for bead, sentences in members.items() if any(uses[s] > 1 for s in sentences))
    return sorted({pair for bead in rivals for pair in itertools.product(*bead.sides)})


def best_path(
    costs: Mapping[Bead, float], links: Mapping[tuple[int, int], SentenceLinks]
) -> list[Bead]:
    """The cheapest path of candidates, when each has gained what the links say for it."""
    costs = {bead: cost - _LINK_WEIGHT * _gain(bead, links) for bead, cost in costs.items()}
    after, leaving = _distances(costs, backward=True), collections.defaultdict(list)
    for bead in costs:
        leaving[bead.start].append(bead)
    path, place = [], (0, 0)
    while leaving[place]:
        path.append(min(leaving[place], key=lambda bead: costs[bead] + after[bead.stop]))
        place = path[-1].stop
    return path


def _gain(bead: Bead, links: Mapping[tuple[int, int], SentenceLinks]) -> float:
    """The sum over its words of (support − 0.75). Short words count for less."""
    total = 0.0
    for side in (0, 1):
        for n in bead.sides[side]:
            pairs = (pair for pair in itertools.product(*bead.sides) if pair[side] == n)
            if found := [links[pair] for pair in pairs if pair in links]:
                weights = [min(sum(map(str.isalnum, word)), 6) / 6 for word in found[0].words[side]]
                support = np.max([pair.support[side] for pair in found], axis=0)
                total += (support - _LINKED) @ weights
    return total


def _costs(
    sources: Sequence[str], targets: Sequence[str], fits: Callable[[Bead], bool]
) -> dict[Bead, float]:
    """Each bead near the diagonal, in the order of their starts."""
    ends = [[0, *itertools.accumulate(map(_length, side))] for side in (sources, targets)]
    keys = [list(map(_keys, side)) for side in (sources, targets)]
    rows, columns = len(sources), len(targets)
    # A row's band must reach that of the next, even if one side has far more sentences.
    band = min(_LEAST_BAND + abs(rows - columns), _MOST_BAND) + columns // rows
    costs = {}
    for i in range(rows + 1):
        middle = i * columns // rows
        for j in range(max(middle - band, 0), min(middle + band, columns) + 1):
            for (down, right), cost in _SHAPES.items():
                if i + down > rows or j + right > columns:
                    continue
                first, second = ends[0][i + down] - ends[0][i], ends[1][j + right] - ends[1][j]
                if down + right > 2 and not 0.4 < first / second < 2.5:
                    continue
                bead = Bead((i, j), (i + down, j + right))
                if down and right:
                    if down + right > 2 and not fits(bead):
                        continue
                    z_squared = math.log(first / second) ** 2 / (0.03 + 4 / (first + second))
                    shared = set().union(*keys[0][i : i + down])
                    shared &= set().union(*keys[1][j : j + right])
                    cost += 2.5 * math.log1p(z_squared / 4) - _SHARED * len(shared)
                costs[bead] = cost
    return costs


def _distances(
    costs: Mapping[Bead, float], *, backward: bool = False
) -> collections.defaultdict[tuple[int, int], float]:
    """The least cost from the start to each place, or from each place to the end."""
    found = collections.defaultdict[tuple[int, int], float](lambda: math.inf)
    found[max(bead.stop for bead in costs) if backward else (0, 0)] = 0.0
    for bead in reversed(list(costs)) if backward else costs:
        here, there = (bead.stop, bead.start) if backward else (bead.start, bead.stop)
        found[there] = min(found[there], found[here] + costs[bead])
    return found


def _length(sentence: str) -> int:
    """A Chinese, Japanese or Korean character says as much as three letters."""
    return len(sentence) + 2 * len(_WIDE.findall(sentence))


def _keys(sentence: str) -> set[str]:
    letters = unicodedata.normalize("NFKD", sentence.lower())
    return set(_KEY.findall(regex.sub(r"\p{M}", "", letters)))
