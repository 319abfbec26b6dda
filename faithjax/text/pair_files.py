"""Files that hold both sides: `source ||| target`, TSV, CSV and JSON Lines."""

import csv
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from faithjax.errors import InputError
from faithjax.files import parse_json
from faithjax.text.reading import LineFile
from faithjax.text.words import SIDES

FORMATS = ("auto", "lines", "pipes", "tsv", "csv", "jsonl")

Languages: TypeAlias = Sequence[str] | None
_Rows: TypeAlias = Iterator[tuple[int, list[str]]]
"""Each row's line number and its fields."""

_ENDING = re.compile(r"\.(tsv|csv|jsonl)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_PIPES = re.compile(r"(?<!\S)\|\|\|(?!\S)")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_SIDE_NAMES = ({"source", "src"}, {"target", "tgt", "trg", "reference", "translation"})
_HEADER_ROWS = 10
_ADVICE = "if it has one sentence a line, say --format=lines (in a config, data.format)"

_log = logging.getLogger(__name__)


def detect_format(file: LineFile, *, alone: bool, expected: bool) -> str:
    """The format, by the file's name and content.

    Args:
        file: Its lines.
        alone: No other file gives the other side, so `|||` may be a separator.
        expected: The other side has to be in this file, so tabs may be too.
    """
    if ending := _ENDING.search(file.name):
        return ending[1].lower()
    if re.match(r'\{\s*".*"\s*:', file.first()[:1000]) and '"translation"' in file.first():
        return "jsonl"
    if not alone:
        return "lines"
    lines = piped = tabbed = 0
    for line in filter(str.strip, file):
        lines, piped = lines + 1, piped + ("|||" in line and bool(_PIPES.search(line)))
        tabbed += line.count("\t") == 1
    # A few such lines are ordinary text, and with most of them the others are likely faults.
    if piped and (expected or (piped > 1 and piped >= 0.9 * lines)):
        return "pipes"
    if expected and tabbed:
        return "tsv"
    if tabbed == lines > 1:
        _log.warning("Each line of %s has one tab. If they hold pairs, say --format=tsv", file.name)
    return "lines"


def read_columns(file: LineFile, kind: str, languages: Languages) -> list[LineFile]:
    """The sources and the targets. A table may have only one column."""
    if kind == "lines":
        return [file]
    if kind == "jsonl":
        rows, width = _json_rows(file, languages), 2
    elif kind == "pipes":
        parts = enumerate(map(_PIPES.split, file), 1)
        rows, width = _checked(parts, file.name, 2, "parts between |||"), 2
    else:
        table = _csv_rows(file) if kind == "csv" else _tsv_rows(file)
        rows, width = _chosen_columns(table, file.name, languages)
    both = LineFile.of(file.name, _fields(rows, width))
    return [LineFile.of(file.name, itertools.islice(both, n, None, width)) for n in range(width)]


def _fields(rows: _Rows, width: int) -> Iterator[str]:
    """Blank rows keep their place, unless they are the last."""
    blank = 0
    for _, fields in rows:
        if any(map(str.strip, fields)):
            yield from [*[""] * (blank * width), *map(str.strip, fields)]
            blank = 0
        else:
            blank += 1


def _tsv_rows(file: LineFile) -> _Rows:
    """A spreadsheet quotes each field, or those with a quotation mark, which it then doubles."""
    filled = (field for line in file for field in line.split("\t") if field)
    all_quoted = all(map(_QUOTED.fullmatch, filled))

    def plain(field: str) -> str:
        is_quoted = (all_quoted or '""' in field) and _QUOTED.fullmatch(field)
        return field[1:-1].replace('""', '"') if is_quoted else field

    return ((number, [*map(plain, line.split("\t"))]) for number, line in enumerate(file, 1))


def _csv_rows(file: LineFile) -> _Rows:
    """The delimiter is the one that gives the most of the first rows one width, of at least 2."""
    declared = re.fullmatch(r"sep=([,;\t|])", next(iter(file), ""))

    def rows(delimiter: str) -> _Rows:
        lines = (f"{line}\n".replace("\r", " ") for line in file)
        reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            for fields in itertools.islice(reader, bool(declared), None):
                yield reader.line_num, fields
        except csv.Error as error:
            raise InputError(f"{file.name}, line {reader.line_num}: {error}; {_ADVICE}") from error

    def merit(delimiter: str) -> int:
        try:
            widths = [len(fields) for _, fields in itertools.islice(rows(delimiter), 100)]
        except InputError:
            return 0
        return max((widths.count(width) for width in widths if width > 1), default=0)

    return rows(declared[1] if declared else max(",\t;", key=merit))


def _chosen_columns(rows: _Rows, name: str, languages: Languages) -> tuple[_Rows, int]:
    """Those that a header names, or else the only one or two."""
    start = list(itertools.islice(rows, _HEADER_ROWS))
    for index, (_, header) in enumerate(start):
        if places := _find_sides([field.strip() for field in header], languages):
            body = _checked(itertools.chain(start[index + 1 :], rows), name, len(header), "columns")
            return ((number, [fields[n] for n in places]) for number, fields in body), 2
    number, first = next((row for row in start if any(map(str.strip, row[1]))), (1, ["", ""]))
    if any(map(str.strip, first[2:])) or (len(first) == 2 and all(map(_is_language, first))):
        wanted = " and ".join(languages or SIDES)
        raise InputError(f"{name}, line {number}: no header names the columns {wanted}; {_ADVICE}")
    width = min(len(first), 2)
    return _checked(itertools.chain(start, rows), name, width, "columns"), width


def _checked(rows: _Rows, name: str, width: int, what: str) -> _Rows:
    for number, fields in rows:
        if not any(map(str.strip, fields)):
            yield number, [""] * width
        elif len(fields) < width or any(map(str.strip, fields[width:])):
            raise InputError(f"{name}, line {number}: {len(fields)} {what}, not {width}; {_ADVICE}")
        else:
            yield number, fields[:width]


def _json_rows(file: LineFile, languages: Languages) -> _Rows:
    for number, line in enumerate(file, 1):
        try:
            yield number, _json_sides(parse_json(line), languages) if line.strip() else []
        except ValueError as error:
            raise InputError(f"{file.name}, line {number}: {error}") from error


def _json_sides(entry: Any, languages: Languages) -> list[str]:
    if isinstance(entry, dict) and isinstance(entry.get("translation"), dict):
        entry = entry["translation"]
    if not isinstance(entry, dict):
        raise ValueError('not an object such as {"translation": {"de": "…", "en": "…"}}')
    if not (places := _find_sides(keys := list(entry), languages)):
        wanted = " and ".join(languages) if languages else "source and target (see --languages)"
        raise ValueError(f"it has the keys {', '.join(keys)[:80]}, and not {wanted}")
    sides = [entry[keys[place]] for place in places]
    if not all(side is None or isinstance(side, str) for side in sides):
        raise ValueError("a side is not text")
    return [side or "" for side in sides]


def _find_sides(names: Sequence[str], languages: Languages) -> list[int] | None:
    if languages and all(names.count(code) == 1 for code in languages):
        return [names.index(code) for code in languages]
    codes = [_language(code) for code in languages or ()]
    for wanted in ([{code} for code in codes], _SIDE_NAMES):
        places = [[n for n, name in enumerate(names) if _language(name) in own] for own in wanted]
        if [len(found) for found in places] == [1, 1] and places[0] != places[1]:
            return [found[0] for found in places]
    return None


def _language(name: str) -> str:
    """`de` for `de`, `DE`, `de-AT`, `deu_Latn` and `German`. Any other name in lower case."""
    import pycountry  # Slow to load.

    name = name.strip().lower()
    if len(name) < 20:
        code = re.sub(r"^([a-z]{2,3})[-_]\w{2,4}$", r"\1", name)
        for key in ("alpha_2", "alpha_3", "name"):
            if known := getattr(pycountry.languages.get(**{key: code}), "alpha_2", None):
                return known
    return name


def _is_language(name: str) -> bool:
    """Two-letter codes such as `ja` and `no` are also words, so one alone proves nothing."""
    import pycountry

    return pycountry.languages.get(alpha_2=_language(name)) is not None
