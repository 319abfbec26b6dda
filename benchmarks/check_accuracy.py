"""Scores `check` with t5-small on three test sets, beside the ratio of the two sides' lengths.

    python -m benchmarks.check_accuracy $DATA WORKDIR > check.json

WORKDIR keeps each set's scores, so the study can be stopped and started again.
"""

import logging
import random
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import faithjax
from benchmarks.labelled import MODEL, auroc, read_set, share_cell
from benchmarks.small_faults import shares
from faithjax.analysis.resampling import RESAMPLES, interval
from faithjax.checking.scoring import FAULTS, HALLUCINATION, OMISSION
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.report.cells import Table, percent
from faithjax.storage.files import Json, read_json_lines, to_json, to_json_line, write_lines

_GUERREIRO, _HALOMI = "hallucinations/guerreiro.de-en.test", "hallucinations/halomi.en-de.test"
_SOUND_PARAGRAPHS = 250
_WORDS = {HALLUCINATION: ("target", "hallucinated"), OMISSION: ("source", "omitted")}


def checked(rows: Sequence[Json], path: Path, *, swap: bool = False) -> list[Json]:
    """Each row with its `check`, its words and its length ratio, but for those over the limit."""
    if not path.exists():
        model = faithjax.load(MODEL, languages="en-de", skip_long=True)
        texts = ([row[key] for row in rows] for key in ("src", "mt"))
        kept = (
            {
                "check": record["check"],
                **{side: record[side]["words"] for side in ("source", "target")},
            }
            for record in model.check_lazily(*texts, swap=swap)
        )
        write_lines(path, map(to_json_line, kept))
    ratios = np.log([len(row["src"]) / len(row["mt"]) for row in rows])
    return [
        row | checked | {HALLUCINATION + " ratio": abs(ratio), OMISSION + " ratio": ratio}
        for row, checked, ratio in zip(
            rows, read_json_lines(path), ratios - np.median(ratios), strict=True
        )
        if "unchecked" not in checked["check"]["flags"]
    ]


def by_sentence(rows: Sequence[Json], fault: str, labels: Sequence[bool]) -> Json:
    flagged, wrong = np.array([fault in row["check"]["flags"] for row in rows]), np.array(labels)
    found = _with_ratio(rows, fault, [[r["check"][fault]] for r in rows], [[n] for n in labels])
    right = int((flagged & wrong).sum())
    return found | {"precision": right / max(flagged.sum(), 1), "recall": right / wrong.sum()}


def by_word(rows: Sequence[Json], fault: str, spans: str) -> Json:
    """A word is at fault if a span touches it. Each has its sentence's length ratio."""
    side, key = _WORDS[fault]
    labels = [
        [any(a < word["end"] and word["start"] < b for a, b in row[spans]) for word in row[side]]
        for row in rows
    ]
    scores = [row["check"][key] for row in rows]
    marked, wrong = np.concatenate(scores) > 0.5, np.concatenate(labels)
    right = int((marked & wrong).sum())
    found = {"precision": right / max(marked.sum(), 1), "recall": right / wrong.sum()}
    return _with_ratio(rows, fault, scores, labels) | found


def guerreiro(data: Path, workdir: Path) -> Json:
    rows = read_set(data, _GUERREIRO)
    rows = checked(rows, workdir / "guerreiro.jsonl", swap=True)
    rest = [row for row in rows if not row[HALLUCINATION]]
    return {
        f"Guerreiro de-en: {name}": by_sentence(subset, fault, [bool(row[fault]) for row in subset])
        for name, fault, subset in (
            ("hallucinations", HALLUCINATION, rows),
            ("omissions, among the rest", OMISSION, rest),
        )
    }


def halomi(data: Path, workdir: Path) -> Json:
    rows = checked(read_set(data, _HALOMI), workdir / "halomi.jsonl")
    rest = [row for row in rows if row["class_hall"] == 1]
    found = {
        "hallucinations": by_sentence(rows, HALLUCINATION, [r["class_hall"] > 1 for r in rows]),
        "omissions, among the rest": by_sentence(
            rest, OMISSION, [r["class_omit"] > 1 for r in rest]
        ),
        "hallucinated words": by_word(rows, HALLUCINATION, "hall_spans"),
        "omitted words": by_word(rows, OMISSION, "omit_spans"),
    }
    return {f"HalOmi en-de: {name}": task for name, task in found.items()}


def mqm(data: Path, workdir: Path) -> Json:
    chosen, found = _mqm_rows(data, workdir), {}
    for fault, name in zip(FAULTS, ("addition", "omission"), strict=True):
        clear = [row for row in chosen if row[f"{name}_votes"] != 1]
        labels = [row[f"{name}_votes"] > 1 for row in clear]
        found[f"MQM en-de paragraphs: {name}s"] = by_sentence(clear, fault, labels)
        if fault == HALLUCINATION:
            clear = list(map(_with_added_marks, clear))
            found["The same, with `punctuation`"] = by_sentence(clear, fault, labels)
    return found


def sound_lines(data: Path, workdir: Path) -> Json:
    """The false alarms on each set's rows with no label. The others have been scored already."""
    labels = ("hallucination", "omission", "repetitions", "named_entities")
    first = checked(read_set(data, _GUERREIRO), workdir / "guerreiro.jsonl", swap=True)
    second = checked(read_set(data, _HALOMI), workdir / "halomi.jsonl")
    return {
        "Guerreiro de-en": shares([r for r in first if not any(r[label] for label in labels)]),
        "HalOmi en-de": shares([r for r in second if r["class_hall"] == r["class_omit"] == 1]),
        "MQM en-de paragraphs": shares([r for r in _mqm_rows(data, workdir) if not _votes(r)]),
    }


def table(results: Json) -> Table:
    rows = [
        [
            name,
            f"{task['positives']:,} of {task['size']:,}",
            *(share_cell(task[key]) for key in ("check", "length_ratio")),
            *(percent(task[key]) for key in ("precision", "recall")),
        ]
        for name, task in results["tasks"].items()
    ]
    header = ["Set", "At fault", "`check`", "Length ratio", "Precision", "Recall"]
    return Table(
        "AUROC with 95% intervals, and precision and recall at 0.5, in percent", header, rows
    )


def signal_table(results: Json) -> Table:
    rows = [
        [name, *(percent(shares[f]) for f in FAULTS)] for name, shares in results["signals"].items()
    ]
    return Table(
        "AUROC on the dev set, in percent", ["Signals", "Hallucinations", "Omissions"], rows
    )


def corruption_table(results: Json) -> Table:
    rows = [
        [name, *(percent(shares[f]) for f in FAULTS)] for name, shares in results["flagged"].items()
    ]
    header = ["Pairs", "As a hallucination", "As an omission"]
    return Table("Dev pairs that are flagged, in percent", header, rows)


def _mqm_rows(data: Path, workdir: Path) -> list[Json]:
    """The paragraphs in which two of three raters saw a fault, and a sample where none did."""
    rows = read_set(data, "hallucinations/mqm-wmt23.en-de.test")
    chosen = [row for row in rows if _votes(row) > 1]
    chosen += random.Random(0).sample([row for row in rows if not _votes(row)], _SOUND_PARAGRAPHS)
    return checked(chosen, workdir / "mqm.jsonl")


def _with_added_marks(row: Json) -> Json:
    """MQM's raters call it an addition if only the translation has a stop."""
    found = row["check"]
    if any((mark["flag"], mark["side"]) == ("punctuation", "target") for mark in found["marks"]):
        found = found | {HALLUCINATION: 1.0, "flags": [*found["flags"], HALLUCINATION]}
    return row | {"check": found}


def _votes(row: Json) -> int:
    return max(row["addition_votes"], row["omission_votes"])


def _with_ratio(rows: Sequence[Json], fault: str, scores: list, labels: list) -> Json:
    """`scores` and `labels` have a list for each row, and the intervals resample rows."""
    sizes, wrong = list(map(len, labels)), np.concatenate(labels)
    owners, draws = np.repeat(np.arange(len(rows)), sizes), np.random.default_rng(0)
    counts = draws.multinomial(len(rows), np.full(len(rows), 1 / len(rows)), RESAMPLES)
    samples = [np.repeat(np.arange(len(wrong)), draws[owners]) for draws in counts]

    def share(values: np.ndarray) -> Json:
        resampled = np.array([auroc(values[drawn], wrong[drawn]) for drawn in samples])
        return {"value": auroc(values, wrong), "interval": interval(resampled).tolist()}

    return {
        "size": len(wrong),
        "positives": int(wrong.sum()),
        "check": share(np.concatenate(scores)),
        "length_ratio": share(np.repeat([row[f"{fault} ratio"] for row in rows], sizes)),
    }


if __name__ == "__main__":
    reuse_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    paths = Path(sys.argv[1]), Path(sys.argv[2])
    tasks = guerreiro(*paths) | halomi(*paths) | mqm(*paths)
    print(to_json({"model": MODEL, "tasks": tasks, "sound": sound_lines(*paths)}))
