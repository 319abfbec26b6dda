"""Combining the links of two translation directions (Koehn, Och and Marcu, 2003)."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TypeAlias

from faithjax.alignment.formats import Link, turned

_Rule: TypeAlias = Callable[[Iterable[bool]], bool]
"""`any` admits a link when either of its words is unaligned, and `all` only when both are."""

_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


def _grow(forward: set[Link], backward: set[Link], grow: _Rule, final: _Rule | None) -> set[Link]:
    """Grows the intersection into its neighbours in the union, then into the rest of the union."""
    links, union = forward & backward, forward | backward
    sources, targets = {i for i, _ in links}, {j for _, j in links}

    def admit(link: Link, rule: _Rule) -> None:
        if link in union and rule((link[0] not in sources, link[1] not in targets)):
            links.add(link)
            sources.add(link[0])
            targets.add(link[1])

    size = None
    while size != len(links):
        size = len(links)
        for i, j in sorted(union):
            for di, dj in _NEIGHBOURS if (i, j) in links else ():
                admit((i + di, j + dj), grow)
    if final:
        for link in [*sorted(forward), *sorted(backward)]:
            admit(link, final)
    return links


HEURISTICS: dict[str, Callable[[set[Link], set[Link]], set[Link]]] = {
    "intersection": set.intersection,
    "union": set.union,
    # As in Moses and fast_align.
    "grow-diag": partial(_grow, grow=any, final=None),
    "grow-diag-final": partial(_grow, grow=any, final=any),
    "grow-diag-final-and": partial(_grow, grow=any, final=all),
    # As in the scripts of Zenkel et al. (2019), which Ding et al. follow.
    "strict-grow-diag": partial(_grow, grow=all, final=None),
    "strict-grow-diag-final": partial(_grow, grow=all, final=all),
}
DEFAULT_HEURISTIC = "strict-grow-diag"


def symmetrize(forward: Collection[Link], backward: Collection[Link], heuristic: str) -> list[Link]:
    """Combines source-target links with the reverse model's, which are target-source."""
    return sorted(HEURISTICS[heuristic](set(forward), set(turned(backward))))
