"""Reading records that `stress`, `align`, `evaluate` or `explain` wrote."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from faithjax.errors import InputError
from faithjax.files import FORMAT_VERSION, Json, PathLike, parse_json
from faithjax.text.reading import LineFile

MAX_RECORD_BYTES = 1 << 27


def read_records(path: PathLike) -> Iterator[Json]:
    """Yields each record, after checking the parts that pages and comparisons rely on."""
    file = LineFile.open(path, limit=MAX_RECORD_BYTES)
    if not file.first():
        raise InputError(f"{file.name} holds no record")
    for number, line in enumerate(file, 1):
        if not line.strip():
            continue
        try:
            record = parse_json(line)
            if not (newer := record["format_version"] > FORMAT_VERSION):
                _check(record)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(
                f"{file.name}, line {number}: damaged, or not a record as --records writes them"
            ) from error
        if newer:
            raise InputError(
                f"{file.name} has format version {record['format_version']}: upgrade faithjax"
            )
        yield record


def _check(record: Json) -> None:
    _has(record, line=int, settings=dict, scores=dict)
    _has(record["settings"], model=str)
    for side in (record["source"], record["target"]):
        _has(side, text=str)
        for part in (*side["pieces"], *side["words"]):
            _has(part, text=str, start=int, end=int)
        for piece in side["pieces"]:
            _require(all(type(n) is int and 0 <= n < len(side["words"]) for n in piece["words"]))
    shape = len(record["target"]["pieces"]), len(record["source"]["pieces"])
    for rows in record["scores"].values():
        if any(rows):
            _numbers(rows, shape)
    if by_head := record.get("attention_by_head"):
        _numbers(by_head, (len(by_head), len(by_head[0]), *shape))
    _require(len(record.get("tokens", ())) in (0, shape[0]))
    for token in record.get("tokens", ()):
        _has(token, log_prob=float | int, **{"class": str})
        _has(token["predicted"], text=str)
        _require(not token["tests"] or "all" in token["tests"])
        for test in token["tests"].values():
            _has(test, passed=bool)
            if "token" in test:
                _has(test["token"], text=str)
                _has({"probability": 0} | test, drop=float | int, probability=float | int)
            if "attention" in test:
                _numbers(test["attention"], shape[1:])
    for links in record.get("links", {}).values():
        for link in links:
            _has(link, source=int, target=int, confidence=float | int)
    for links in (record["gold"][kind] for kind in ("sure", "possible") if "gold" in record):
        _numbers(links or [[0, 0]], (len(links) or 1, 2))
    if "reference" in record:
        _numbers(record["reference"]["bleu"], (10,))


def _has(entry: Json, **types: Any) -> None:
    for key, kind in types.items():
        _require(isinstance(entry[key], kind))


def _numbers(values: Any, shape: tuple[int, ...]) -> None:
    array = np.array(values)
    _require(array.shape == shape and array.dtype.kind in "if" and np.isfinite(array).all())


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("a field has the wrong form")
