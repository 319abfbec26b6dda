"""Reading records that `stress`, `align`, `evaluate` or `explain` wrote."""

import itertools
from collections.abc import Iterator

import msgspec

from faithjax.errors import InputError
from faithjax.formats.lines import LineFile
from faithjax.language.stops import is_stop
from faithjax.storage.files import FORMAT_VERSION, Json, PathLike, parse_json
from faithjax.storage.schema import Focus, Record
from faithjax.storage.upgrades import upgrade_record

MAX_RECORD_BYTES = 1 << 27


def read_records(path: PathLike) -> Iterator[Json]:
    """Yields each record, after checking it against the format. Unknown keys are kept."""
    file = LineFile.open(path, limit=MAX_RECORD_BYTES)
    if not file.first():
        raise InputError(f"{file.name} holds no record")
    for number, line in enumerate(file, 1):
        if not line.strip():
            continue
        try:
            record = parse_json(line)
            if not (newer := record["format_version"] > FORMAT_VERSION):
                record = upgrade_record(record, is_stop)
                _check_sizes(msgspec.convert(record, Record))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{file.name}, line {number}: damaged, or not a record as --records writes them"
            ) from error
        if newer:
            raise InputError(
                f"{file.name} has format version {record['format_version']}: upgrade faithjax"
            )
        yield record


def _check_sizes(record: Record) -> None:
    """Checks what the schema cannot: that matrices and indices fit the numbers of tokens."""
    sides = record["source"], record["target"]
    columns, rows = (len(side["pieces"]) for side in sides)
    heads, tokens = record.get("attention_by_head", []), record.get("tokens", [])
    matrices = [*filter(any, record["scores"].values()), *itertools.chain(*heads)]
    outcomes = [outcome for token in tokens for outcome in token["tests"].values()]
    focus, context = record.get("focus"), record.get("context")
    by_source = [
        *(focus["scores"].values() if focus else ()),
        *itertools.chain(*matrices),
        *(o["attention"] for o in outcomes if "attention" in o),
        *(contrast["scores"] for contrast in record.get("contrasts", [])),
    ]
    # A swapped record keeps `no_word` with the model's output, which is its source.
    outputs = columns if record["settings"].get("swapped") else rows
    by_word = list(filter(any, record.get("word_scores", {}).values()))
    by_source_word = [
        *(focus["word_scores"].values() if focus else ()),
        *itertools.chain(*by_word),
        *(contrast["word_scores"] for contrast in record.get("contrasts", [])),
    ]
    fits = (
        isinstance(record["settings"]["model"], str)
        and all(n < len(s["words"]) for s in sides for piece in s["pieces"] for n in piece["words"])
        and all(len(matrix) == rows for matrix in matrices)
        and all(len(row) == columns for row in by_source)
        and all(len(matrix) == len(sides[1]["words"]) for matrix in by_word)
        and all(len(row) == len(sides[0]["words"]) for row in by_source_word)
        and all(0 < len(layer) == len(heads[0]) for layer in heads)
        and len(tokens) in (0, rows)
        and (not focus or _focus_fits(focus, rows))
        and len(context["gains"] if context else ()) in (0, len(sides[1]["words"]))
        and len(record.get("no_word", ())) in (0, outputs)
        and all("all" in token["tests"] for token in tokens if token["tests"])
    )
    if not fits:
        raise ValueError("its parts do not fit each other")


def _focus_fits(focus: Focus, rows: int) -> bool:
    sized = [(row, focus["pieces"][0]) for row in focus.get("target_prefix", {}).values()]
    if prompt := focus.get("prompt"):
        sized += [(row, len(prompt["words"])) for row in prompt["word_scores"].values()]
    in_target = 0 <= focus["pieces"][0] < focus["pieces"][1] <= rows
    return in_target and all(len(row) == size for row, size in sized)
