"""Opening a user's file, telling its format, and taking apart the texts that it holds."""

import itertools
import json
import logging
import re
from collections.abc import Collection, Iterator
from typing import Any

from faithjax.errors import InputError
from faithjax.formats.columns import ID, PLACE, Wanted, id_column, names_both_sides
from faithjax.formats.corpus_markup import root_element
from faithjax.formats.lines import MAX_LINE_BYTES, LineFile, marked_encoding, name_of, read_blocks
from faithjax.formats.memories import Memory
from faithjax.formats.tables import (
    MAX_COLUMNS,
    OR_LINES,
    SAMPLE_ROWS,
    SEPARATORS,
    Rows,
    checked,
    choose_columns,
    is_header,
    is_header_line,
    read_table,
)
from faithjax.formats.xml_units import MEMORIES
from faithjax.storage.files import PathLike, parse_json

FORMATS = ("auto", "lines", "pipes", "csv", *SEPARATORS, "jsonl", *MEMORIES)

ENDINGS = {
    **{name: name for name in ("tsv", "csv", "jsonl", *MEMORIES)},
    **{"json": "jsonl", "ndjson": "jsonl", "xlf": "xliff", "sdlxliff": "xliff", "mqxliff": "xliff"},
}
"""The format of a file whose name ends so."""

_MAX_JSON_BYTES = 128 * MAX_LINE_BYTES
"""An array of objects is often one line."""

_ENDING = re.compile(rf"\.({'|'.join(ENDINGS)})(\.(gz|bz2|xz))?$", re.IGNORECASE)
_NEVER_WRITTEN = re.compile(r"\.(gz|bz2|xz|zst|zip|xlsx?|ods|docx|parquet)$", re.IGNORECASE)
_PIPES = re.compile(r"(?<!\S)\|\|\|(?!\S)")
_CSV_SEPARATOR = re.compile(r"""[,;]"?[^\s\d"]""")
_JSON_START = re.compile(
    r'\s*+(?:\[\s*+)?\{\s*+"[^"]*+"\s*+:|\s*+\[\s*+"(?:[^"\\]|\\.)*+"\s*+[,\]]'
)

_log = logging.getLogger(__name__)


def format_by_name(name: str) -> str | None:
    return ENDINGS[ending[1].lower()] if (ending := _ENDING.search(name)) else None


def check_output_name(path: PathLike, memory: str | None = None) -> None:
    """Refuses a name that promises another format. `memory` is `tmx` or `xliff` if it gets that."""
    name = str(path)
    if _NEVER_WRITTEN.search(name) or format_by_name(name) in {*MEMORIES} - {memory}:
        raise InputError(
            f"the output would not be in the format that the name {name} promises; "
            "choose another ending, and convert or compress it afterwards"
        )


def open_file(path: PathLike, encoding: str, kind: str) -> LineFile | Memory:
    """Reads a file once, as it may be a pipe."""
    name, blocks = name_of(path), read_blocks(path)
    first = next(blocks, b"")
    blocks = itertools.chain([first], blocks)
    start = first.decode(marked_encoding(first)[1] or "utf-8", "replace").removeprefix("\ufeff")
    if kind == "auto":
        by_content = "jsonl" if _JSON_START.match(start) else root_element(name, start)
        kind = format_by_name(name) or by_content or kind
    if kind in MEMORIES:
        return Memory(name, blocks, encoding)
    limit = _MAX_JSON_BYTES if kind in ("jsonl", "spans") else MAX_LINE_BYTES
    return LineFile.decode(name, blocks, encoding, limit)


def is_json(file: LineFile) -> bool:
    """Whether its name or its first lines show JSON Lines or a JSON array."""
    start = " ".join(line[:1000] for line in itertools.islice(file, 30))
    by_content = _JSON_START.match(start) and file.first().endswith(("}", "]", "[", "{", ","))
    return format_by_name(file.name) == "jsonl" or bool(by_content)


def json_array(file: LineFile) -> list[Any] | None:
    """The entries of a file of JSON, if it is one array."""
    try:
        return parse_json("\n".join(file)) if file.first().startswith("[") else None
    except ValueError as error:
        raise InputError(f"{file.name}, line 1: {error}; {OR_LINES}") from error


def detect_format(file: LineFile, wanted: Wanted, *, alone: bool, expected: bool) -> str:
    """The format, by the file's name and content.

    Args:
        file: Its lines.
        wanted: What a header would name.
        alone: No other file gives the other side, so `|||` may be a separator.
        expected: The other side has to be in this file, so tabs may be too.
    """
    first = file.first()
    headed = (kind for kind, mark in SEPARATORS.items() if is_header_line(first, mark, wanted))
    if (kind := format_by_name(file.name)) == "tsv":  # A spreadsheet may have saved it as CSV.
        start = filter(str.strip, itertools.islice(file, SAMPLE_ROWS))
        is_csv = all("\t" not in line and _CSV_SEPARATOR.search(line) for line in start)
        return next(headed, "csv" if is_csv else kind)
    if kind:
        return kind
    if is_json(file):
        return "jsonl"
    if alone and (kind := next(headed, None)):
        return kind
    if not alone:
        return "lines"
    lines = piped = tabbed = 0
    for line in filter(str.strip, file):
        lines, tabbed = lines + 1, tabbed + ("\t" in line)
        piped += "|||" in line and ("\t" not in line or bool(_PIPES.search(line)))
    # A few such lines are ordinary text, and with most of them the others are likely faults.
    if piped and (expected or 2 * piped > lines):
        return "pipes"
    if tabbed and (expected or wanted.columns):
        return "tsv"
    if tabbed == lines > 1:
        _log.warning("Each line of %s has a tab. If they hold pairs, say --format=tsv", file.name)
    return "csv" if wanted.columns else "lines"


def read_columns(file: LineFile | Memory, kind: str, wanted: Wanted) -> dict[str, LineFile]:
    """The lines of each role that the file holds."""
    if isinstance(file, Memory):
        places, rows = file.rows(wanted)
    elif kind == "lines":
        numbers = map(str, range(1, len(file) + 1))
        units = {PLACE: LineFile.of(file.name, numbers)} if wanted.units else {}
        return dict.fromkeys(wanted.roles, file) | units
    elif kind == "jsonl":
        places, rows = _json_rows(file, wanted)
    elif kind == "pipes":
        places, rows = _piped_rows(file, wanted)
    else:
        places, rows = read_table(file, kind, wanted)
    roles = [*places, *[PLACE] * wanted.units]

    def fields() -> Iterator[str]:
        """Blank rows keep their place, unless they are the last."""
        blank = 0
        for number, row in rows:
            if any(map(str.strip, row)) or (row and kind == "jsonl"):
                yield from itertools.repeat("", blank * len(roles))
                yield from (row[n].strip() for n in places.values())
                if wanted.units:  # A row of CSV may take several lines, and has its last's number.
                    breaks = 0 if kind in ("jsonl", *MEMORIES) else "".join(row).count("\n")
                    yield " ".join(map(str, range(number - breaks, number + 1)))
                blank = 0
            else:
                blank += 1

    mixed = LineFile.of(file.name, fields())
    return {
        role: LineFile.of(file.name, itertools.islice(mixed, n, None, len(roles)))
        for n, role in enumerate(roles)
    }


def without_units(file: LineFile | Memory, kind: str, places: Collection[int]) -> Iterator[bytes]:
    """The file without the pairs at these places, in its encoding, and otherwise as it is.

    Only an array of JSON is written anew, with an entry on each line.
    """
    if isinstance(file, LineFile) and kind == "jsonl" and (array := json_array(file)) is not None:
        kept = (entry for number, entry in enumerate(array, 1) if number not in places)
        entries = ",\n".join(json.dumps(entry, ensure_ascii=False) for entry in kept)
        return iter([f"[\n{entries}\n]\n".encode(errors="backslashreplace")])
    return file.without(places)


def _piped_rows(file: LineFile, wanted: Wanted) -> tuple[dict[str, int], Rows]:
    def parts() -> Rows:
        for number, line in enumerate(file, 1):
            if "|||" in line and not _PIPES.search(line):
                raise InputError(
                    f"{file.name}, line {number}: ||| needs a space on each side; {OR_LINES}"
                )
            yield number, _PIPES.split(line)

    rows = checked(parts(), file.name, 2, "parts between |||")
    first = _PIPES.split(file.first(), 2)
    if has_header := (is_header if wanted.columns else names_both_sides)(first, wanted):
        next(row for row in rows if any(row[1]))
    if not (has_header or wanted.columns):
        return wanted.in_order([0, 1]), rows
    try:
        return choose_columns(first, [], wanted, file.name), rows
    except ValueError as error:
        raise InputError(f"{file.name}: {error}") from error


def _json_rows(file: LineFile, wanted: Wanted) -> tuple[dict[str, int], Rows]:
    """A table whose header is the keys of the first objects."""
    array = json_array(file)
    place = f"{file.name}, {'line' if array is None else 'entry'}"

    def objects() -> Iterator[tuple[int, dict[str, Any] | None]]:
        for number, entry in enumerate(file if array is None else array, 1):
            try:
                is_blank = array is None and not entry.strip()
                yield (
                    number,
                    None if is_blank else _json_object(entry if array else parse_json(entry)),
                )
            except ValueError as error:
                raise InputError(f"{place} {number}: {error}") from error

    filled = (entry for _, entry in objects() if entry is not None)
    if not (sample := list(itertools.islice(filled, SAMPLE_ROWS))):
        return wanted.in_order([0, 1]), iter(())
    keys = [*dict.fromkeys(itertools.chain.from_iterable(sample))][:MAX_COLUMNS]
    # A list or a truth value is no more text than a number is.
    values = ([entry.get(key) or "" for key in keys] for entry in sample)
    body = [[value if isinstance(value, str) else "0" for value in row] for row in values]
    try:
        places = choose_columns(keys, body, wanted, file.name)
    except ValueError as error:
        raise InputError(f"{place} 1: {error}") from error

    chosen = [keys[n] for n in places.values()]
    named = [keys[n] for n in id_column(keys, places.values()).values() if wanted.units]

    def rows() -> Rows:
        for number, entry in objects():
            texts = [entry.get(key, 0) for key in chosen] if entry is not None else []
            for key, text in zip(chosen, texts, strict=False):
                if not isinstance(text, str | None):
                    raise InputError(f"{place} {number}: {key[:40]!r} is missing or not text")
            names = [entry.get(key) for key in named] if entry is not None else []
            yield number, ["" if text is None else str(text) for text in (*texts, *names)]

    return {role: n for n, role in enumerate([*places, *[ID] * len(named)])}, rows()


def _json_object(entry: Any) -> dict[str, Any]:
    if isinstance(entry, str):
        return {"text": entry}
    if not isinstance(entry, dict):
        raise ValueError('not an object such as {"translation": {"de": "…", "en": "…"}}')
    if not isinstance(sides := entry.get("translation"), dict):
        return entry
    # `id` inside is Indonesian, so the one outside gets another name.
    return sides | ({"unit id": entry["id"]} if "id" in entry else {})
