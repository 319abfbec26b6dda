"""Heatmaps of records, as cells for an HTML table, in which any script stays text."""

from collections.abc import Collection
from typing import NamedTuple

from faithjax.alignment.formats import Link
from faithjax.files import Json

_POSITIVE, _NEGATIVE = "33,102,172", "217,95,2"  # Blue and orange suit colour-blind readers.


class Cell(NamedTuple):
    score: float
    color: str
    gold: bool


class Row(NamedTuple):
    """A target piece. `passed` is its result on all three tests, if it was tested."""

    text: str
    passed: bool | None
    cells: list[Cell]


class Heatmap(NamedTuple):
    title: str
    columns: list[str]
    rows: list[Row]


def heatmap(run: str, record: Json, method: str, gold: Collection[Link] = ()) -> Heatmap:
    """Attention is drawn from 0 to 1. Other scores are scaled by the largest of their row."""
    sources, rows = record["source"]["pieces"], []
    for t, piece in enumerate(record["target"]["pieces"]):
        scores = record["scores"][method][t]
        scale = (
            1.0
            if method.endswith("attention") and method != "norm_attention"
            else max(map(abs, scores)) or 1.0
        )
        cells = [
            Cell(
                score,
                f"rgba({_POSITIVE if score >= 0 else _NEGATIVE},{abs(score) / scale:.2f})",
                any((i, j) in gold for i in source["words"] for j in piece["words"]),
            )
            for source, score in zip(sources, scores, strict=True)
        ]
        tests = record["tokens"][t]["tests"] if method == "attention" and "tokens" in record else {}
        rows.append(Row(piece["text"], tests["all"]["passed"] if tests else None, cells))
    return Heatmap(f"{run}: {method}", [source["text"] for source in sources], rows)
