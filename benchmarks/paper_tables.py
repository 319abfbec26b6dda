"""Our tables with the figures of Moradi et al. (2021) beside them, which are for IWSLT."""

from collections.abc import Mapping

from faithjax.faithfulness.stress import STRESS_TESTS
from faithjax.report import tables
from faithjax.report.cells import Cell, Table
from faithjax.report.tables import Runs, heading

# By run, the four columns for content words and then for function words.
_TABLE_1 = {
    "de-en": {
        "baseline": ((81, 90, 93, 76), (45, 48, 64, 32)),
        "zom": ((91, 95, 98, 87), (87, 95, 97, 82)),
        "uni": ((81, 98, 91, 80), (60, 100, 95, 58)),
        "perm": ((85, 95, 97, 82), (74, 97, 98, 72)),
        "all": ((91, 98, 98, 89), (87, 100, 99, 86)),
        "ent": ((81, 90, 93, 76), (47, 47, 64, 33)),
    },
    "cs-en": {
        "baseline": ((83, 90, 94, 78), (46, 48, 64, 33)),
        "zom": ((91, 93, 98, 86), (84, 87, 95, 74)),
        "uni": ((84, 98, 97, 83), (56, 98, 91, 54)),
        "perm": ((86, 95, 96, 83), (74, 97, 98, 71)),
        "all": ((91, 99, 98, 89), (83, 98, 98, 82)),
        "ent": ((78, 90, 94, 73), (46, 48, 64, 33)),
    },
}
_TAGS = (".", "PRON", "VERB", "ADP", "DET", "PRT", "ADV", "NOUN", "ADJ", "NUM", "X")
_TABLE_2 = {
    "de-en": {
        "baseline": (19, 42, 47, 30, 35, 13, 66, 63, 68, 84, 67),
        "all": (70, 78, 80, 75, 74, 63, 80, 87, 87, 86, 78),
    },
    "cs-en": {
        "baseline": (28, 35, 50, 40, 38, 17, 63, 64, 69, 79, 55),
        "all": (66, 75, 81, 65, 70, 50, 79, 85, 85, 86, 80),
    },
}
_QUALITY = ("BLEU", "AvgEnt", "AvgNormEnt")
_TABLES_3_AND_4 = {
    "de-en": {
        "baseline": (24.85, 0.89, 0.29),
        "all": (25.21, 1.0, 0.32),
        "ent": (None, 0.43, 0.14),
    },
    "cs-en": {
        "baseline": (19.68, 0.69, 0.23),
        "all": (20.4, 0.84, 0.27),
        "ent": (None, 0.35, 0.11),
    },
}


def faithfulness_table(runs: Runs, languages: str) -> Table:
    figures = {
        (group, run, heading(test)): figure
        for run, groups in _TABLE_1[languages].items()
        for group, row in zip(("content", "function"), groups, strict=True)
        for test, figure in zip((*STRESS_TESTS, "all"), row, strict=True)
    }
    table = tables.faithfulness_table(runs)
    return _beside(table._replace(rows=[r for r in table.rows if r[0] != "overall"]), figures)


def pos_table(runs: Runs, languages: str) -> Table:
    figures = {
        (tag, run): figure
        for run, column in _TABLE_2[languages].items()
        for tag, figure in zip(_TAGS, column, strict=True)
    }
    return _beside(tables.pos_table(runs), figures)


def quality_table(runs: Runs, languages: str) -> Table:
    figures = {
        (run, column): figure
        for run, row in _TABLES_3_AND_4[languages].items()
        for column, figure in zip(_QUALITY, row, strict=True)
        if figure is not None
    }
    return _beside(tables.quality_table(runs), figures)


def _beside(table: Table, figures: Mapping[tuple[str, ...], float]) -> Table:
    """A figure's key is the labels of its row, and then its heading."""

    def cell(text: Cell, *key: Cell) -> Cell:
        return f"{text} ({figures[key]})" if key in figures else text

    rows = [
        [
            cell(text, *row[: table.labels], heading)
            for heading, text in zip(table.header, row, strict=True)
        ]
        for row in table.rows
    ]
    return table._replace(title=f"{table.title}, with the paper's in parentheses", rows=rows)
