"""Combining the links of two translation directions (Koehn, Och and Marcu, 2003)."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import TypeAlias

from faithjax.alignment.formats import Link, turned

_Rule: TypeAlias = Callable[[Iterable[bool]], bool]
"""`any` admits a link when either of its words is unaligned, and `all` only when both are."""

_Order: TypeAlias = Callable[[set[Link], list[Link]], Iterator[Link]]
"""One pass over the union's links that touch the growing set. Of two rivals, the first wins."""

_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


def _by_candidate(links: set[Link], union: list[Link]) -> Iterator[Link]:
    for i, j in union:
        if any((i + di, j + dj) in links for di, dj in _NEIGHBOURS):
            yield i, j


def _around_each_link(links: set[Link], union: list[Link]) -> Iterator[Link]:
    for i, j in union:
        if (i, j) in links:
            yield from ((i + di, j + dj) for di, dj in _NEIGHBOURS)


def _grow(
    order: _Order, grow: _Rule, forward: set[Link], backward: set[Link], final: _Rule | None = None
) -> set[Link]:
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
        for link in order(links, sorted(union)):
            admit(link, grow)
    if final:
        for link in [*sorted(forward), *sorted(backward)]:
            admit(link, final)
    return links


HEURISTICS: dict[str, Callable[[set[Link], set[Link]], set[Link]]] = {
    "intersection": set.intersection,
    "union": set.union,
    # As in fast_align's atools.
    "grow-diag": partial(_grow, _by_candidate, any),
    "grow-diag-final": partial(_grow, _by_candidate, any, final=any),
    "grow-diag-final-and": partial(_grow, _by_candidate, any, final=all),
    # As in the scripts of Zenkel et al. (2019), which Ding et al. follow.
    "strict-grow-diag": partial(_grow, _around_each_link, all),
    "strict-grow-diag-final": partial(_grow, _around_each_link, all, final=all),
}
DEFAULT_HEURISTIC = "strict-grow-diag"


def symmetrize(forward: Collection[Link], backward: Collection[Link], heuristic: str) -> list[Link]:
    """Combines source-target links with the reverse model's, which are target-source."""
    return sorted(HEURISTICS[heuristic](set(forward), set(turned(backward))))
