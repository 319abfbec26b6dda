"""The results of `check` as a table's rows, and its worst lines as text."""

import collections
import csv
import heapq
from collections.abc import Callable
from typing import TextIO

from faithjax.report.exports import inert
from faithjax.report.terminal import safe
from faithjax.storage.files import Json

MARKED = 0.5
"""A word with a higher score is marked."""

WORD_SCORES = {"source": "omitted", "target": "hallucinated"}
_FAULTS = ("hallucination", "omission")
_OF_THE_TARGET = ("untranslated", "language")
_COLORS = {"source": "\033[1;4;34m", "target": "\033[1;4;31m"}


class Worst:
    """Counts the flags, and keeps the `size` records with the highest scores."""

    def __init__(self, size: int) -> None:
        self.lines, self.flagged, self.flags = 0, 0, collections.Counter[str]()
        self._size, self._heap = size, list[tuple[bool, float, int, Json]]()

    def add(self, record: Json) -> None:
        found = record["check"]
        self.lines, self.flagged = self.lines + 1, self.flagged + bool(found["flags"])
        self.flags.update(found["flags"])
        heapq.heappush(self._heap, (bool(found["flags"]), badness(found), -self.lines, record))
        if len(self._heap) > self._size:
            heapq.heappop(self._heap)

    def records(self) -> list[Json]:
        """The flagged ones come first."""
        return [record for *_, record in sorted(self._heap, reverse=True)]

    def summary(self) -> str:
        kinds = ", ".join(f"{flag} {count:,}" for flag, count in sorted(self.flags.items()))
        return f"{self.flagged:,} of {self.lines:,} lines are flagged" + (kinds and f": {kinds}")


def badness(found: Json) -> float:
    """The higher of a line's two scores. A small fault has no score, and counts as 1."""
    return 1.0 if found["marks"] else max(found[fault] for fault in _FAULTS)


def describe(record: Json, *, color: bool) -> str:
    """A line with the scores, and one for each side with its marked words."""
    found = record["check"]
    scores = ", ".join(f"{fault} {found[fault]:.2f}" for fault in _FAULTS)
    flags = f" (flagged: {', '.join(found['flags'])})" if found["flags"] else ""
    name = f" (id {safe(record['id'])})" if "id" in record else ""
    lines = [f"Line {record['line']}{name}: {scores}{flags}"]
    for side in WORD_SCORES:
        text, done, parts = safe(record[side]["text"]), 0, list[str]()
        before, after = (_COLORS[side], "\033[0m") if color else "⟦⟧"
        for start, end in _united(marked_runs(record, side), record, side):
            parts += text[done:start], before, text[start:end], after
            done = end
        lines.append(f"  {side}: {''.join(parts)}{text[done:]}")
    lines += (f"  {fault}" for fault in small_faults(record))
    return "\n".join(lines)


def small_faults(record: Json) -> list[str]:
    """Each flag with its words in the source and in the target, as in `number: 2.5 → 25`."""
    words = collections.defaultdict[str, dict[str, list[str]]](lambda: {s: [] for s in WORD_SCORES})
    for mark in record["check"]["marks"]:
        text = safe(mark.get("code") or record[mark["side"]]["text"][mark["start"] : mark["end"]])
        words[mark["flag"]][mark["side"]].append(text)
    return [
        f"{flag}: " + " → ".join(", ".join(texts) or "∅" for texts in sides.values())
        if flag not in _OF_THE_TARGET
        else f"{flag}: " + ", ".join(sides["target"])
        for flag, sides in words.items()
    ]


def _united(runs: list[tuple[int, int]], record: Json, side: str) -> list[tuple[int, int]]:
    """The runs and the marks of a side's small faults, with those that overlap made one."""
    marks = [(m["start"], m["end"]) for m in record["check"]["marks"] if m["side"] == side]
    united = list[tuple[int, int]]()
    for start, end in sorted(runs + marks):
        if united and start <= united[-1][1]:
            united[-1] = united[-1][0], max(united[-1][1], end)
        else:
            united.append((start, end))
    return united


def marked_runs(record: Json, side: str) -> list[tuple[int, int]]:
    """The start and end, in characters, of each stretch of consecutive marked words."""
    runs, last = list[tuple[int, int]](), None
    for n, word in enumerate(record[side]["words"]):
        if record["check"][WORD_SCORES[side]][n] > MARKED:
            runs.append((runs.pop()[0] if last == n - 1 else word["start"], word["end"]))
            last = n
    return runs


def table_writer(file: TextIO, separator: str, has_ids: bool) -> Callable[[Json], None]:
    """Writes the header, and gives a function that writes a record's row."""
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    texts = ["flags", *WORD_SCORES, *WORD_SCORES.values(), "small_faults", *["id"] * has_ids]
    writer.writerow(["line", *_FAULTS, *texts])

    def write(record: Json) -> None:
        found, texts = record["check"], {side: safe(record[side]["text"]) for side in WORD_SCORES}
        marked = [" | ".join(texts[s][a:b] for a, b in marked_runs(record, s)) for s in texts]
        last = [" | ".join(small_faults(record)), *[safe(record.get("id", ""))] * has_ids]
        cells = map(inert, [" ".join(found["flags"]), *texts.values(), *marked, *last])
        writer.writerow([record["line"], *(found[fault] for fault in _FAULTS), *cells])

    return write
