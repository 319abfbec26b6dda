"""A record as people see it: rows and columns of words or pieces, each output with its mark."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from faithjax.errors import InputError
from faithjax.faithfulness.perturbations import TESTS, named_tests
from faithjax.files import Json
from faithjax.records.parts import word_scores
from faithjax.text.cleaning import clean_word
from faithjax.text.words import SIDES

PASSED, MIXED, FAILED, UNTESTED = "✓", "◐", "✗", ""
UNKNOWN = "⁇"
UNKNOWN_NOTE = f"{UNKNOWN} To the model, all or part of this is its unknown token."
NO_VERDICT = "This is about the attention, and no verdict on the translation."

BLUE, ORANGE, GREY = (33, 102, 172), (217, 95, 2), (110, 110, 110)
"""For scores above and below 0, which colour-blind readers tell apart, and unfaithful attention."""


class Grid(NamedTuple):
    """One method's scores, with each target's mark and the sure gold links as (column, row)."""

    sources: list[str]
    targets: list[str]
    scores: Float[np.ndarray, "target source"]
    marks: list[str]
    gold: list[tuple[int, int]]


def grid(record: Json, method: str, by: str = "words") -> Grid:
    if by not in ("words", "pieces"):
        raise InputError(f"a view is by `words` or by `pieces`, not by {by!r}")
    if not any(record["scores"].get(method, ())):
        found = ", ".join(name for name, rows in record["scores"].items() if any(rows))
        raise InputError(f"the record has no scores of {method!r}, only {found or 'empty ones'}")
    scores = np.array(record["scores"][method], float)
    sources, targets = (labels(record[side], by) for side in SIDES)
    columns, rows = (
        [piece["words"] for piece in record[side]["pieces"]]
        if by == "pieces"
        else [[word] for word in range(len(record[side]["words"]))]
        for side in SIDES
    )
    sure = {tuple(link) for link in record.get("gold", {}).get("sure", ())}
    gold = [
        (x, y)
        for y, row in enumerate(rows)
        for x, column in enumerate(columns if sure else ())
        if any((i, j) in sure for i in column for j in row)
    ]
    if by == "pieces":
        return Grid(sources, targets, scores, [mark(record, [t]) for t in range(len(rows))], gold)
    marks = [mark(record, pieces_of(record, word)) for word in range(len(rows))]
    return Grid(sources, targets, word_scores(record, scores), marks, gold)


def labels(side: Json, by: str) -> list[str]:
    """The texts of a side's words or pieces, with a sign on each that the model cannot read."""
    unknown = {n for n, piece in enumerate(side["pieces"]) if piece.get("unknown")}
    if by == "words":
        unknown = {word for n in unknown for word in side["pieces"][n]["words"]}
    texts = (clean_word(unit["text"]) for unit in side[by])
    return [
        f"{text} {UNKNOWN}" if n in unknown and UNKNOWN not in text else text
        for n, text in enumerate(texts)
    ]


def has_unknown(record: Json) -> bool:
    return any(piece.get("unknown") for side in SIDES for piece in record[side]["pieces"])


def pieces_of(record: Json, word: int) -> list[int]:
    return [t for t, piece in enumerate(record["target"]["pieces"]) if word in piece["words"]]


def mark(record: Json, pieces: Iterable[int]) -> str:
    """Whether all, some or none of these target pieces pass all three tests."""
    tests = [record["tokens"][t]["tests"] for t in pieces] if record.get("tokens") else []
    passed = [own["all"]["passed"] for own in tests if own]
    return UNTESTED if not passed else PASSED if all(passed) else MIXED if any(passed) else FAILED


def headings() -> dict[str, str]:
    """The names of the tests that the explorer shows."""
    return {name: TESTS[name].heading for name in named_tests("paper")}


def has_scores(record: Json) -> bool:
    """False for a pair with an empty side."""
    return any(map(any, record["scores"].values()))


def for_page(record: Json, digits: int) -> Json:
    """What explorer.js reads. Each row of scores keeps so many digits of its largest."""

    def short(scores: list) -> list:
        rows = np.array(scores, float)
        largest = np.maximum(np.abs(rows).max(axis=-1, keepdims=True), 1e-12)
        unit = 10.0 ** (digits - 1 - np.floor(np.log10(largest)))
        return (np.round(rows * unit) / unit).tolist()

    def token(entry: Json) -> Json:
        own = {
            name: entry["tests"][name] for name in named_tests("paper") if name in entry["tests"]
        }
        return {
            "probability": round(float(np.exp(min(entry["log_prob"], 0))), digits),
            "predicted": entry["predicted"]["text"],
            "tests": {
                name: [t["passed"], t["token"]["text"], t.get("probability"), t.get("attention")]
                for name, t in own.items()
                if "token" in t
            },
        }

    view = {
        side: {
            "words": labels(record[side], "words"),
            "pieces": labels(record[side], "pieces"),
            "members": [piece["words"] for piece in record[side]["pieces"]],
        }
        for side in SIDES
    }
    return {
        **view,
        "scores": {name: short(rows) for name, rows in record["scores"].items() if any(rows)},
        "heads": short(record["attention_by_head"]) if record.get("attention_by_head") else None,
        "tokens": list(map(token, record.get("tokens", ()))),
        "gold": record.get("gold"),
        "note": UNKNOWN_NOTE * has_unknown(record),
    }
