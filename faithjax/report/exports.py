"""Tables as CSV, Markdown and LaTeX, and figures as SVG, PDF and PNG."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path

from faithjax.errors import InputError
from faithjax.files import staged
from faithjax.report.figures import FIGURE_KINDS, Figure
from faithjax.report.tables import MISSING, Table

_INTERVAL = re.compile(r"(\S+) \[(\S+), (\S+)\]")
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "±": r"$\pm$",
    "⁇": "??",
}


def to_csv(table: Table) -> str:
    """An interval gets two columns, and a label such as `=1` a `'`, lest a spreadsheet run it."""

    def text(cell: str) -> str:
        return "'" + cell if re.match(r"\s*[=+@-].", cell) else cell

    columns: list[list[str]] = []
    for number, (name, *cells) in enumerate(zip(table.header, *table.rows, strict=True)):
        if number < table.labels:
            columns.append([*map(text, (name, *cells))])
            continue
        parts = [m.groups() if (m := _INTERVAL.fullmatch(c)) else (c, "", "") for c in cells]
        for index, end in enumerate(("", " low", " high")[: 3 if any(p[1] for p in parts) else 1]):
            columns.append([text(name + end), *(p[index] * (p[index] != MISSING) for p in parts)])
    csv.writer(found := io.StringIO(), lineterminator="\n").writerows(zip(*columns, strict=True))
    return found.getvalue()


def to_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(
            r"[\\`*|<>&$~\[]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(cell.split())
        )

    rows = [[*map(text, row[: table.labels]), *row[table.labels :]] for row in table.rows]
    return (
        Table(text(table.title), [*map(text, table.header)], rows, table.labels).markdown() + "\n"
    )


def to_latex(table: Table) -> str:
    """It needs the package booktabs."""

    def text(cell: str) -> str:
        return " ".join(cell.split()).translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{text(table.title)}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def check_folder(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists already; export to a new folder")


def export(folder: Path, tables: Mapping[str, Table], figures: Mapping[str, Figure]) -> None:
    """Writes a new folder, whole or not at all."""
    check_folder(folder)
    with staged(folder) as draft:
        draft.mkdir()
        for name, table in tables.items():
            for kind, write in (("csv", to_csv), ("md", to_markdown), ("tex", to_latex)):
                (draft / f"{name}.{kind}").write_bytes(write(table).encode())
        for name, figure in figures.items():
            for kind in FIGURE_KINDS:
                (draft / f"{name}.{kind}").write_bytes(figure.render(kind))
