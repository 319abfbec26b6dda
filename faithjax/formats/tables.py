"""The rows of a CSV or TSV file, and the columns of text in any table."""

import csv
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from faithjax.errors import InputError
from faithjax.formats import columns
from faithjax.formats.columns import Wanted, listed, names_both_sides, read_heading
from faithjax.formats.lines import LineFile

Rows: TypeAlias = Iterator[tuple[int, list[str]]]
"""Each row's line number and its fields."""

SEPARATORS = {"tsv": "\t", "commas": ",", "semicolons": ";"}
OR_LINES = "if it has one sentence a line, say --format=lines (in a config, data.format)"
MAX_COLUMNS = 1000
SAMPLE_ROWS = 100

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_NUMBER = re.compile(r"[A-Za-z_#.:/-]{0,40}+[0-9][A-Za-z0-9_.,:/-]{0,80}+")
_KEY = re.compile(r"(?=.*?(?:[A-Za-z]{2}\.[A-Za-z]|_|://|[a-z]{2}[A-Z][a-z])).*")  # menu.open
_TITLE_ROWS = 10

_log = logging.getLogger(__name__)


def read_table(file: LineFile, kind: str, wanted: Wanted) -> tuple[dict[str, int], Rows]:
    """Each role's column, and the rows below any header. `kind` is `csv` or in `SEPARATORS`."""
    rows = _tsv_rows(file) if kind == "tsv" else _csv_rows(file, _separator(file, kind, wanted))
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    filled = [(number, fields) for number, fields in sample if _count(fields)]
    if not filled:
        return wanted.in_order([0, 1]), checked(itertools.chain(sample, rows), file.name, 2)
    number, table = filled[0][0], [fields for _, fields in filled]
    try:
        if max(map(len, table)) > MAX_COLUMNS:
            raise ValueError(f"over the limit of {MAX_COLUMNS} columns")
        header = _find_header(table, wanted)
        number, first = filled[header or 0]
        if _has_text_above(table, header or 0) and not wanted.columns:
            raise ValueError(f"the header {listed(first)} has text above it; {columns.ADVICE}")
        if header is None and not wanted.columns:
            places = _unnamed_columns(table, wanted)
            _say(file.name, places, range(1, len(first) + 1))
        else:
            places = choose_columns(first, table[(header or 0) + 1 :], wanted, file.name)
        if wanted.units and header is not None:
            places |= columns.id_column(first, places.values())
        elif wanted.units and 0 not in places.values():  # A first column of numbers or keys.
            places |= (
                {columns.ID: 0} if 0 in _no_text(table, _NUMBER) + _no_text(table, _KEY) else {}
            )
        sample = [row for row in sample if header is None or row[0] > number]
    except ValueError as error:
        raise InputError(f"{file.name}, line {number}: {error}; {OR_LINES}") from error
    return places, checked(itertools.chain(sample, rows), file.name, len(first))


def choose_columns(
    names: Sequence[str], body: Sequence[list[str]], wanted: Wanted, file_name: str
) -> dict[str, int]:
    """The user's columns, or else those that the header names. Raises `ValueError` if in doubt."""
    if wanted.columns:
        if (places := columns.given_columns(names, wanted)) is None:
            raise ValueError(f"--columns is {','.join(wanted.columns)}, but it has {listed(names)}")
        languages = {role: read_heading(names[n], wanted).language for role, n in places.items()}
        columns.check_direction(languages if is_header(names, wanted) else {}, wanted)
        return places
    names = ["text" if name.strip().isdigit() else name for name in names]  # As pandas writes.
    no_text = _no_text(body, _NUMBER) + _no_text(body, _KEY)
    try:
        places = columns.named_columns(names, sorted({*range(len(names))} - {*no_text}), wanted)
    except ValueError as error:
        note = " (numbers and keys are no text)" * bool(no_text)
        raise ValueError(f"{error}{note}; {columns.ADVICE}") from error
    _say(file_name, places, names)
    return places


def is_header(names: Sequence[str], wanted: Wanted) -> bool:
    """Whether a row has the user's names, or two that we know, or no other than one of text."""
    if wanted.columns and not "".join(wanted.columns).isdigit():
        return columns.given_columns(names, wanted) is not None
    kinds = [read_heading(name, wanted).kind for name in names[:MAX_COLUMNS] if name.strip()]
    known = [kind for kind in kinds if kind]
    return bool({*known} - {"other"}) and len(known) >= min(2, len(kinds))


def checked(rows: Rows, name: str, width: int, what: str = "columns") -> Rows:
    """Each row with `width` fields. A blank one gets them, and any other is refused."""
    for number, fields in rows:
        if _count(fields) and (len(fields) < width or _count(fields[width:])):
            raise InputError(
                f"{name}, line {number}: {len(fields)} {what}, not {width}; {OR_LINES}"
            )
        yield number, fields if _count(fields) else [""] * width


def is_header_line(line: str, separator: str, wanted: Wanted) -> bool:
    """`No, German` is rather a sentence, so with spaces it must name both sides."""
    names = [name.strip(' "') for name in line[:10_000].split(separator)]
    is_clear = f"{separator} " not in line or wanted.columns or names_both_sides(names, wanted)
    return bool(_count(names[1:]) and is_clear and is_header(names, wanted))


def _tsv_rows(file: LineFile) -> Rows:
    """A spreadsheet quotes each field, or those with a quotation mark, which it then doubles."""
    filled = (field for line in file for field in line.split("\t") if field)
    all_quoted = all(_QUOTED.fullmatch(field) or field.isdigit() for field in filled)

    def plain(field: str) -> str:
        is_quoted = (all_quoted or '""' in field) and _QUOTED.fullmatch(field)
        return field[1:-1].replace('""', '"') if is_quoted else field

    return ((number, [*map(plain, line.split("\t"))]) for number, line in enumerate(file, 1))


def _csv_rows(file: LineFile, separator: str) -> Rows:
    lines = (f"{line}\n".replace("\r", " ") for line in file)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    try:
        for fields in itertools.islice(reader, next(iter(file), "") == f"sep={separator}", None):
            yield reader.line_num, fields
    except csv.Error as error:
        raise InputError(f"{file.name}, line {reader.line_num}: {error}; {OR_LINES}") from error


def _separator(file: LineFile, kind: str, wanted: Wanted) -> str:
    """The one that a flag, Excel's `sep=` or a header states, or else the only one that fits."""
    if stated := SEPARATORS.get(kind) or re.sub("^sep=(.)$|.+", r"\1", next(iter(file), "")):
        return stated
    sample = "\n".join(itertools.islice(file, SAMPLE_ROWS))
    for separator, line in itertools.product("\t,;|", sample.split("\n")[:_TITLE_ROWS]):
        if is_header_line(line, separator, wanted):
            return separator
    unquoted = re.sub(rf"(?<![^\t,;|\n ]){_QUOTED.pattern}", "x", sample)
    lines = [line for line in unquoted.split("\n") if line.strip()]
    fitting = [s for s in "\t,;" if 2 * sum(s in line for line in lines) > len(lines)]
    fitting = [s for s in fitting if len({line.count(s) for line in lines}) == 1] or fitting
    separator, doubt = [*fitting, ","][0], ""
    parted = [line for line in lines if separator in line]
    # In prose each comma has a space after it, or lies inside a number that follows a word.
    prose = [line for line in parted if separator not in re.sub(r"[,;] | \d+,\d", "", line)]
    if len(fitting) > 1 and separator != "\t":
        doubt = "both commas and semicolons could part its columns"
    elif parted and 2 * len(prose) >= len(parted) and not wanted.columns:
        doubt = f"each {separator!r} looks like one inside a sentence"
    if doubt:
        raise InputError(
            f"{file.name}: {doubt}; say --format=commas or --format=semicolons, or {OR_LINES}"
        )
    return separator


def _find_header(rows: Sequence[list[str]], wanted: Wanted) -> int | None:
    """Its place among rows that are not blank."""
    wide = [(index, row) for index, row in enumerate(rows[:_TITLE_ROWS]) if _count(row[1:])]
    for index, row in wide:
        is_late = _has_text_above(rows, index)
        if is_late and "".join(wanted.columns).isdigit():
            break
        if (names_both_sides if is_late and not wanted.columns else is_header)(row, wanted):
            return index
    for index, row in wide[:1]:  # A short name above a column of numbers proves a header.
        is_short = all(len(name.split()) <= 3 for name in row)
        if is_short and {*_no_text(rows[index + 1 :], _NUMBER)} - {*_no_text([row], _NUMBER)}:
            return index
    return 0 if is_header(rows[0], wanted) else None


def _has_text_above(rows: Sequence[list[str]], index: int) -> bool:
    """A title has fewer cells than the header, or fills only the first and is no sentence."""
    full = [row for row in rows[:index] if len(row) >= len(rows[index])]
    return any(_count(row[1:]) or row[0].strip().endswith((*".!?。",)) for row in full)


def _unnamed_columns(rows: Sequence[list[str]], wanted: Wanted) -> dict[str, int]:
    """The only one or two columns of text. A first row that may be a header is refused."""
    first, numbers = rows[0], _no_text(rows, _NUMBER)
    keys = [n for n in _no_text(rows, _KEY) if n not in numbers and n < len(first)]
    used = [
        n for n in range(len(first)) if len(first) <= 2 or any(_count(r[n : n + 1]) for r in rows)
    ]
    text = [n for n in used if n not in numbers + keys]
    if keys and len(text) < min(2, len(wanted.roles + wanted.optional)):
        raise ValueError(f"{listed([first[keys[0]]])} is a key and no text; {columns.ADVICE}")
    names = [first[n] for n in text]
    if not 1 <= len(text) <= 2 or _may_be_header(names, rows[1:], wanted):
        doubt = f"cannot tell the sides apart, or whether {listed(names)} are their names"
        raise ValueError(f"{doubt}; {columns.ADVICE}")
    return wanted.in_order(text)


def _may_be_header(first: Sequence[str], body: Sequence[list[str]], wanted: Wanted) -> bool:
    """One name that we know, or short names over sentences. `ja` and `no` are also words."""
    for kind, language in (read_heading(name, wanted) for name in first):
        if kind not in (None, "other") and language in (None, *wanted.codes):
            return True
    if not all(re.fullmatch(r"\w[\w-]*+(?: \w[\w-]*+)?", name.strip()) for name in first):
        return False
    least = max(len(name.split()) for name in first) + 2
    return sum(any(len(cell.split()) >= least for cell in row) for row in body) > 0.8 * len(body)


def _no_text(rows: Sequence[list[str]], form: re.Pattern[str]) -> list[int]:
    """The columns of this form, unless the table has nothing else. Half the cells prove a key."""
    table = [[*filter(None, map(str.strip, c))] for c in itertools.zip_longest(*rows, fillvalue="")]
    least = 1 if form is _NUMBER else 0.5
    found = [
        n
        for n, cells in enumerate(table)
        if re.fullmatch("[!-~]+", "".join(cells))
        and sum(bool(form.fullmatch(cell)) for cell in cells) >= least * len(cells)
    ]
    return found if len(found) < sum(map(bool, table)) else []


def _count(fields: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, fields)))


def _say(file_name: str, places: dict[str, int], names: Sequence[object]) -> None:
    chosen = ", ".join(f"{names[n]!r} as the {role}" for role, n in places.items())
    _log.info("%s: reading column %s", file_name, chosen)
