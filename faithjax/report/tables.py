"""The tables of results.json, as cells of text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from faithjax.analysis.totals import GROUPS, METRIC_COLUMNS, UNSEEN_COLUMNS
from faithjax.faithfulness.head_map import HEAD_TESTS
from faithjax.faithfulness.perturbations import AVERAGE_TEST
from faithjax.files import Json
from faithjax.text.word_classes import TAGS

MISSING = "-"
RATES = ("aer", "precision", "recall")
HEADINGS = {
    "zero_out_max": "ZeroOutMax",
    "uniform": "Uniform",
    "random_permute": "RandomPermute",
    "all": "All",
    AVERAGE_TEST: "ZeroOutAverage",
    "only_max": "OnlyMax keeps",
    "second_max": "SecondMax changes",
    "random_position": "RandomPosition changes",
    "agreement": "Agrees with saliency",
}

Runs = Mapping[str, Json]


class Table(NamedTuple):
    """The first `labels` columns name the row, and the others hold figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1

    def markdown(self) -> str:
        """A Markdown table whose columns also line up in a terminal."""
        widths = [max(3, *map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        rule = ["-" * (w - 1) + ("-" if i < self.labels else ":") for i, w in enumerate(widths)]

        def line(cells: Sequence[str]) -> str:
            padded = (
                cell.ljust(width) if i < self.labels else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(cells, widths, strict=True))
            )
            return f"| {' | '.join(padded)} |"

        return "\n".join([self.title, "", *map(line, [self.header, rule, *self.rows])])


def faithfulness_table(runs: Runs, *, every_interval: bool = False) -> Table:
    """Table 1 of Moradi et al."""
    first = next(iter(runs.values()))
    settings = first["settings"]
    scope = "".join(
        f", {key} {settings[key]}"
        for key, default in (("heads", "all"), ("positions", "words"))
        if settings.get(key, default) != default
    )
    title = (
        f"Tokens that pass the stress tests, in percent (k = {settings['k']}, "
        f"ZeroOutMax {settings['zero_out_max']}{scope}; 95% intervals in brackets)"
    )
    averaged = (AVERAGE_TEST,) * (AVERAGE_TEST in first["faithfulness"]["overall"])
    return _by_class(title, runs, "faithfulness", METRIC_COLUMNS + averaged, every_interval)


def head_table(runs: Runs) -> Table:
    """The map of `stress --by_head`, with a row for each layer."""
    maps = {name: run["by_head"] for name, run in runs.items() if "by_head" in run}
    rows = [
        [name, str(layer), *(f"{percent(a)} / {percent(b)}" for a, b in zip(*row, strict=True))]
        for name, tests in maps.items()
        for layer, row in enumerate(zip(*(tests[t]["changed"] for t in HEAD_TESTS), strict=True))
    ]
    heads = [f"Head {head}" for head in range(max(map(len, rows), default=2) - 2)]
    rows = [row + [MISSING] * (2 + len(heads) - len(row)) for row in rows]
    title = "Tokens that change when one head is perturbed, in percent (ZeroOutMax / Uniform)"
    return Table(title, ["Run", "Layer", *heads], rows, labels=2)


def unseen_table(runs: Runs) -> Table:
    return _by_class("Checks that training never sees, in percent", runs, "unseen", UNSEEN_COLUMNS)


def quality_table(runs: Runs) -> Table:
    """Tables 3 and 4 of Moradi et al."""
    rows = [
        [
            name,
            two_decimals(run["bleu"], run.get("bleu_interval")),
            *(
                two_decimals(run["entropy"][kind], run["intervals"].get("entropy", {}).get(kind))
                for kind in ("mean", "normalized")
            ),
            "{selected_step} of {steps}".format(**run["training"])
            if "training" in run
            else MISSING,
        ]
        for name, run in runs.items()
    ]
    header = ["Run", "BLEU", "AvgEnt", "AvgNormEnt", "Selected step"]
    return Table("Translation quality and the entropy of attention", header, rows)


def pos_table(runs: Runs) -> Table:
    """Table 2 of Moradi et al."""
    rows = [
        [tag, *(_with_interval(run, "pos", tag, "all") for run in runs.values())]
        for tag in TAGS
        if any(tag in run["pos"] for run in runs.values())
    ]
    return Table("Tokens that pass all three tests, by part of speech", ["Tag", *runs], rows)


def alignment_table(runs: Runs) -> Table:
    """The comparison of Ding et al., on the test set."""
    scored = {
        name: run["alignment"]["test"] for name, run in runs.items() if "test" in run["alignment"]
    }
    rows = [
        [name, method, *(percent(scores[key]) for key in RATES)]
        for name, test in scored.items()
        for method, scores in test["methods"].items()
    ]
    sentences = max((test["sentences"] for test in scored.values()), default=0)
    title = f"Word alignment of {sentences} test sentences, in percent (a lower AER is better)"
    return Table(title, ["Run", "Method", "AER", "Precision", "Recall"], rows, labels=2)


def training_table(runs: Runs) -> Table:
    rows = [
        [
            name,
            str(entry["step"])
            + " (selected)" * (entry["step"] == run["training"]["selected_step"]),
            two_decimals(entry["bleu"]),
            *(percent(entry["faithfulness"][group].get("all")) for group in GROUPS),
        ]
        for name, run in runs.items()
        for entry in run["training"]["checkpoints"]
    ]
    header = ["Run", "Step", "BLEU", *(f"All, {group}" for group in GROUPS)]
    return Table("Validation at each checkpoint of fine-tuning", header, rows, labels=2)


def comparison(results: Json) -> str:
    """What `experiment` prints at its end."""
    tables = (
        table(results["runs"]) for table in (alignment_table, quality_table, faithfulness_table)
    )
    return "\n\n".join([*(table.markdown() for table in tables if table.rows), *results["notes"]])


def _by_class(
    title: str, runs: Runs, section: str, columns: Sequence[str], every_interval: bool = False
) -> Table:
    rows = [
        [
            group,
            name,
            *(
                _with_interval(run, section, group, column)
                if column in ("all", "agreement")
                or (every_interval and column in run[section][group])
                else percent(run[section][group].get(column))
                for column in columns
            ),
        ]
        for group in GROUPS
        for name, run in runs.items()
        if run.get(section, {}).get(group)
    ]
    return Table(title, ["Words", "Run", *(HEADINGS[column] for column in columns)], rows, labels=2)


def _with_interval(run: Json, section: str, group: str, column: str) -> str:
    if not run[section].get(group):
        return MISSING
    return percent(run[section][group][column], run["intervals"][section][group][column])


def percent(share: float | None, interval: Sequence[float] | None = None) -> str:
    bounds = " [{}, {}]".format(*map(percent, interval)) if interval else ""
    return MISSING if share is None else f"{100 * share:.1f}{bounds}"


def two_decimals(value: float | None, interval: Sequence[float] | None = None) -> str:
    bounds = " [{:.2f}, {:.2f}]".format(*interval) if interval else ""
    return MISSING if value is None else f"{value:.2f}{bounds}"
