"""How well `context` finds pronouns and their cues with t5-small, beside inseq, and how quickly.

    python -m benchmarks.context $DATA context.json [--every N]

It needs the environment of `benchmarks.speed`, for inseq. `--every` takes one row in so many for
the race, in which each side loads the model and finds spans and foils unaided, in a new process.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.context_inseq import attribute_context
from benchmarks.labelled import MODEL, read_set
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.report.cells import Cell, Table, percent
from faithjax.storage.files import Json, read_json, write_json

SETS = {"DiscEvalMT": "context/discevalmt.en-fr.dev", "SCAT": "context/scat.en-fr.test"}
_SIDES = {"source_context": "src_cues", "target_context": "tgt_cues"}


def ours(rows: Sequence[Json], *, aided: bool = False) -> list[list[Json]]:
    """Each row's spans. If `aided`, the pronoun and its foil are given."""
    import faithjax

    def column(key: str) -> list[Any]:
        return [row[key] for row in rows]

    given = {"focus": column("pronoun"), "contrasts": column("contrast")} if aided else {}
    contexts = {"source_contexts": column("src_context"), "target_contexts": column("tgt_context")}
    model = faithjax.load(MODEL, languages="en-fr")
    records = model.context(column("src"), column("tgt"), **contexts, **given)
    return [record["context"]["spans"] for record in records]


def accuracy(rows: Sequence[Json], found: Sequence[Sequence[Json]]) -> Json:
    """A side's top word counts as a cue if it overlaps one. A missed pronoun has none."""

    def overlaps(word: Json, spans: Sequence[Sequence[int]]) -> bool:
        return any(word["start"] < end and start < word["end"] for start, end in spans)

    def has_cue(row: Json, spans: Sequence[Json], side: str) -> bool:
        words = spans[0][side] if spans else []
        return bool(words) and overlaps(max(words, key=lambda w: w["score"]), row[_SIDES[side]])

    pairs = list(zip(rows, found, strict=True))
    hits = [[span for span in spans if overlaps(span, [row["pronoun"]])] for row, spans in pairs]
    return {
        "rows": len(rows),
        "recall": statistics.mean(map(bool, hits)),
        "precision": sum(map(len, hits)) / max(sum(map(len, found)), 1),
        "first": statistics.mean(bool(s) and overlaps(s[0], [row["pronoun"]]) for row, s in pairs),
        **{side: statistics.mean(map(has_cue, rows, hits, [side] * len(rows))) for side in _SIDES},
    }


def _timed(run: Callable[..., Any], rows: Sequence[Json]) -> tuple[float, Any]:
    """In a process of its own, so that loading and compiling count."""
    start = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), reuse_freed_memory) as pool:
        found = pool.submit(run, rows).result()
    return time.perf_counter() - start, found


def race(sets: dict[str, list[Json]]) -> Json:
    rows = [row for of_set in sets.values() for row in of_set]
    result: Json = {}
    for name, run in {"faithjax": ours, "inseq": attribute_context}.items():
        seconds, found = _timed(run, rows)
        spans = (of_row or [] for of_row in found)
        result[name] = {"seconds": seconds, "failed": found.count(None)} | {
            label: accuracy(of_set, [next(spans) for _ in of_set]) for label, of_set in sets.items()
        }
    return result


def table(results: Json) -> Table:
    def row(name: str, asked: str, found: Json, *, aided: bool = False) -> list[Cell]:
        finding = ("" if aided else percent(found[key]) for key in ("recall", "precision", "first"))
        return [name, asked, str(found["rows"]), *finding, *(percent(found[s]) for s in _SIDES)]

    rows = []
    for name in SETS:
        rows.append(row(name, "Pronoun and foil given", results[name]["aided"], aided=True))
        rows.append(row(name, "Unaided", results[name]["unaided"]))
        rows += [row(name, f"Unaided, {tool}", r[name]) for tool, r in results["race"].items()]
    header = ["Set", "Question", "Rows", "Recall", "Precision", "First", "Source cue", "Target cue"]
    seconds = [results["race"][tool]["seconds"] for tool in ("faithjax", "inseq")]
    title = (
        f"In percent. The race took {seconds[0]:.0f} s against inseq's {seconds[1]:.0f} s, "
        f"a ratio of {seconds[1] / seconds[0]:.1f}. "
        f"Rows on which inseq failed, counted as misses: {results['race']['inseq']['failed']}"
    )
    return Table(title, header, rows, labels=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--only", choices=("accuracy", "race"), help="add this part to the output")
    flags = parser.parse_args()
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    sets = {name: read_set(flags.data, path) for name, path in SETS.items()}
    results = read_json(flags.output) if flags.only and flags.output.exists() else {}
    if flags.only != "accuracy":
        results["race"] = race({name: rows[:: flags.every] for name, rows in sets.items()})
    for name, rows in sets.items() if flags.only != "race" else ():
        results[name] = {
            "aided": accuracy(rows, ours(rows, aided=True)),
            "unaided": accuracy(rows, ours(rows)),
        }
    write_json(flags.output, results)


if __name__ == "__main__":
    main()
