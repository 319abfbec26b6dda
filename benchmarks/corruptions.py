"""Good translations with a fault put in, so that it is known which words are at fault."""

import random
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from faithjax.alignment.formats import Link

KINDS = {"drop": 40, "insert": 12, "replace": 15, "word": 20, "all": 5, "repeat": 8}
"""How often each is drawn."""


class Corrupted(NamedTuple):
    """For each of the two sides, its words and whether each lacks support on the other."""

    kind: str
    side: int
    words: tuple[list[str], ...]
    wrong: tuple[list[bool], ...]


def corrupt(
    pair: Sequence[str], links: Collection[Link], other: Sequence[str], draws: random.Random
) -> Corrupted:
    """Changes one side of a pair. What it adds comes from `other`, an unrelated pair."""
    (kind,), side = draws.choices(list(KINDS), list(KINDS.values())), draws.randrange(2)
    own, facing, foreign = pair[side].split(), pair[1 - side].split(), other[side].split()
    start, end = _run(len(own), draws)
    added = foreign[slice(*_run(len(foreign), draws))]
    if kind == "drop":
        added = []
    elif kind == "insert":
        start = end
    elif kind == "all":
        start, end, added = 0, len(own), foreign
    elif kind == "repeat":
        start, added = end, own[max(start, end - 4) : end] * draws.randint(1, 4)
    elif kind == "word":
        start = max(range(len(own)), key=lambda n: _weight(own[n]) * draws.random())
        end, added = start + 1, [_other_word(own[start], foreign, draws)]
    wrong = [False] * start + [True] * len(added) + [False] * (len(own) - end)
    partners = [[link[side] for link in links if link[1 - side] == n] for n in range(len(facing))]
    lost = {n: all(start <= at < end for at in ats) for n, ats in enumerate(partners) if ats}
    orphans = [kind == "all" or _is_lost(n, lost) for n in range(len(facing))]
    order = -1 if side else 1
    words = own[:start] + added + own[end:], facing
    return Corrupted(kind, side, words[::order], (wrong, orphans)[::order])


def _run(length: int, draws: random.Random) -> tuple[int, int]:
    """Up to two thirds of the words, more often few, and often at one end."""
    size = max(1, round(length * 2 / 3 * draws.random() ** 1.5))
    start = draws.choice([0, length - size, *(draws.randint(0, length - size) for _ in range(2))])
    return start, start + size


def _weight(word: str) -> int:
    """Numbers and long words carry the meaning."""
    return 20 if re.search("[0-9]", word) else min(len(word), 8)


def _other_word(word: str, foreign: Sequence[str], draws: random.Random) -> str:
    if re.search("[0-9]", word):
        return re.sub("[0-9]+", lambda n: str(int(n[0]) + draws.randint(1, 400)), word, count=1)
    alike = [w for w in foreign if w[0].isupper() == word[0].isupper() and len(w) > 3 and w != word]
    return draws.choice(alike or foreign)


def _is_lost(word: int, lost: dict[int, bool]) -> bool:
    """A word without links goes with its nearest linked neighbours, if those agree."""
    before = [own for n, own in lost.items() if n <= word][-1:]
    after = [own for n, own in lost.items() if n >= word][:1]
    return bool(lost) and all(before + after)
