"""A record as people see it: rows and columns of words or pieces, each output with its mark."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from faithjax.errors import InputError
from faithjax.report.answers import is_question
from faithjax.storage.files import Json
from faithjax.storage.record_parts import word_scores
from faithjax.tokenization.cleaning import clean_word
from faithjax.tokenization.vocabulary import WORD_START
from faithjax.tokenization.words import SIDES

PASSED, MIXED, FAILED, UNTESTED = "✓", "◐", "✗", ""
UNKNOWN = "⁇"
UNKNOWN_NOTE = f"{UNKNOWN} To the model, all or part of this is its unknown token."
NO_WORD, COPIED = "∅", "copied"
NO_WORD_NOTE = "Over half of it came from no source word, but from the output so far."
COPIED_NOTE = "It was written as it stands in the source."
POSTERIOR = "posterior"
"""A pointer decoder's exact shares, which are shown before any estimate."""

NO_VERDICT = "This is about the attention, and no verdict on the translation."

BLUE, ORANGE, GREY = (33, 102, 172), (217, 95, 2), (110, 110, 110)
"""For scores above and below 0, which colour-blind readers tell apart, and unfaithful attention."""

INK = {"blue": BLUE, "orange": ORANGE, "grey": GREY}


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
    by_word = word_scores(record, scores)
    if no_word_shares(record):  # Else what little such a word draws on would look like its source.
        outside = [i for i, piece in enumerate(record["source"]["pieces"]) if not piece["words"]]
        members = (pieces_of(record, word) for word in range(len(targets)))
        rest = [scores[pieces][:, outside].sum() / max(len(pieces), 1) for pieces in members]
        sources, by_word = [*sources, "(no word)"], np.column_stack([by_word, rest])
    return Grid(sources, targets, by_word, word_marks(record), gold)


def labels(side: Json, by: str, blank: str = WORD_START) -> list[str]:
    """The texts of a side's words or pieces, with ⁇ on each that is unknown to the model."""
    unknown = {n for n, piece in enumerate(side["pieces"]) if piece.get("unknown")}
    if by == "words":
        unknown = {word for n in unknown for word in side["pieces"][n]["words"]}
    texts = (clean_word(unit["text"]) or blank for unit in side[by])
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
    passed = [results["all"]["passed"] for results in tests if results]
    return UNTESTED if not passed else PASSED if all(passed) else MIXED if any(passed) else FAILED


def word_marks(record: Json) -> list[str]:
    return [mark(record, pieces_of(record, word)) for word in range(len(record["target"]["words"]))]


def no_word_shares(record: Json) -> list[float]:
    """Each target piece's share from NULL or the end token. Only a pointer decoder has them.

    In a swapped record the model wrote the source, so there are none for the target.
    """
    return [] if record["settings"].get("swapped") else record.get("no_word", [])


def origin(record: Json, pieces: Collection[int]) -> str:
    """The signs of an output that came from no source word, or that was copied."""
    shares = no_word_shares(record)
    is_from_none = bool(shares) and sum(shares[t] for t in pieces) > len(pieces) / 2
    is_copied = any(record["target"]["pieces"][t].get("copied") for t in pieces)
    return " ".join([NO_WORD] * is_from_none + [COPIED] * is_copied)


def word_origins(record: Json) -> list[str]:
    words = range(len(record["target"]["words"]))
    return [origin(record, pieces_of(record, word)) for word in words]


def telling_piece(record: Json, pieces: Sequence[int]) -> int:
    """The piece on which a word opens: the first that fails, or else the first with text."""
    candidates = [t for t in pieces if mark(record, [t]) == FAILED] or pieces
    return next((t for t in candidates if record["target"]["pieces"][t]["text"]), candidates[0])


def has_scores(record: Json) -> bool:
    """False for a pair with an empty side."""
    return is_question(record) or any(map(any, record["scores"].values()))


def describe_edit(edit: Json) -> str:
    """One entry of a record's `steering.edits`, in words."""
    sources = edit["sources"]
    names = [
        f"“{source['text']}”"
        + f" {source['weight']:.2g}" * (len(sources) > 1 and source["weight"] > 0)
        for source in sources
    ]
    verb = "looks at" if any(source["weight"] for source in sources) else "cannot see"
    return f"Word {edit['word']}, “{edit['text']}”, {verb} {', '.join(names)}"


def short_names(labels: Collection[str]) -> dict[str, str]:
    """Shortens each model's path to its last part, plus the folders needed to keep names unique."""
    parts = {label: PurePath(label).parts or (label,) for label in labels}
    shared = {
        part for path in parts.values() for part in path if all(part in o for o in parts.values())
    }
    for names in (
        {label: path[-1] for label, path in parts.items()},
        {
            label: "/".join([*(part for part in path[:-1] if part not in shared), path[-1]])
            for label, path in parts.items()
        },
    ):
        if len(set(names.values())) == len(names):
            return names
    return {label: label for label in labels}
