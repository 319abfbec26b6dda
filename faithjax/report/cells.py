"""A table, whose cells hold text or a number with the way to show it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

MISSING = "-"


@dataclasses.dataclass(frozen=True)
class Number:
    """A figure at full precision. `str` gives it as a reader sees it.

    Attributes:
        value: None where there is no such figure.
        format: As in `format`, for the value and all that goes with it.
        interval: Its lower and upper bound.
        deviation: Its standard deviation.
        least: Shown in place of a smaller value.
    """

    value: float | None
    format: str = "d"
    interval: Sequence[float] | None = None
    deviation: float | None = None
    least: float = -math.inf

    def __str__(self) -> str:
        if self.value is None:
            return MISSING
        text = f"{max(self.value, self.least):{self.format}}"
        if self.deviation is not None:
            text += f" ± {self.deviation:{self.format}}"
        if self.interval:
            text += f" [{self.interval[0]:{self.format}}, {self.interval[1]:{self.format}}]"
        return text


Cell: TypeAlias = str | Number


def percent(share: float | None, interval: Sequence[float] | None = None) -> Number:
    bounds = interval and [100 * bound for bound in interval]
    return Number(None if share is None else 100 * share, ".1f", bounds)


def two_decimals(value: float | None, interval: Sequence[float] | None = None) -> Number:
    return Number(value, ".2f", interval)


class Table(NamedTuple):
    """The first `labels` columns name the row, and the others hold figures."""

    title: str
    header: list[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1

    def markdown(self) -> str:
        """A Markdown table whose columns also line up in a terminal."""
        rows = [list(map(str, row)) for row in self.rows]
        widths = [max(3, *map(len, column)) for column in zip(self.header, *rows, strict=True)]
        rule = ["-" * (w - 1) + ("-" if i < self.labels else ":") for i, w in enumerate(widths)]

        def line(cells: Sequence[str]) -> str:
            padded = (
                cell.ljust(width) if i < self.labels else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(cells, widths, strict=True))
            )
            return f"| {' | '.join(padded)} |"

        return "\n".join([self.title, "", *map(line, [self.header, rule, *rows])])
