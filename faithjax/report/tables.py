"""The tables of results.json."""

from collections.abc import Mapping, Sequence

from faithjax.analysis.totals import GROUPS, METRIC_COLUMNS, UNSEEN_COLUMNS
from faithjax.faithfulness.head_map import HEAD_TESTS
from faithjax.faithfulness.perturbations import AVERAGE_TEST
from faithjax.files import Json
from faithjax.report.cells import Cell, Number, Table, percent, two_decimals
from faithjax.text.word_classes import TAGS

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
    layers = {
        (name, HEADINGS[test], layer): shares
        for name, tests in maps.items()
        for test in HEAD_TESTS
        for layer, shares in enumerate(tests[test]["changed"])
    }
    heads = max(map(len, layers.values()), default=0)
    rows: list[list[Cell]] = [
        [name, test, Number(layer), *map(percent, shares + [None] * (heads - len(shares)))]
        for (name, test, layer), shares in layers.items()
    ]
    header = ["Run", "Test", "Layer", *(f"Head {head}" for head in range(heads))]
    return Table("Tokens that change when one head is perturbed, in percent", header, rows, 3)


def unseen_table(runs: Runs) -> Table:
    return _by_class("Checks that training never sees, in percent", runs, "unseen", UNSEEN_COLUMNS)


def quality_table(runs: Runs) -> Table:
    """Tables 3 and 4 of Moradi et al."""
    rows: list[list[Cell]] = [
        [
            name,
            two_decimals(run["bleu"], run.get("bleu_interval")),
            *(
                two_decimals(run["entropy"][kind], run["intervals"].get("entropy", {}).get(kind))
                for kind in ("mean", "normalized")
            ),
            *(Number(run.get("training", {}).get(key)) for key in ("selected_step", "steps")),
        ]
        for name, run in runs.items()
    ]
    header = ["Run", "BLEU", "AvgEnt", "AvgNormEnt", "Selected step", "Steps"]
    return Table("Translation quality and the entropy of attention", header, rows)


def pos_table(runs: Runs) -> Table:
    """Table 2 of Moradi et al."""
    rows: list[list[Cell]] = [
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
    rows: list[list[Cell]] = [
        [name, method, *(percent(scores[key]) for key in RATES)]
        for name, test in scored.items()
        for method, scores in test["methods"].items()
    ]
    sentences = max((test["sentences"] for test in scored.values()), default=0)
    title = f"Word alignment of {sentences} test sentences, in percent (a lower AER is better)"
    return Table(title, ["Run", "Method", "AER", "Precision", "Recall"], rows, labels=2)


def training_table(runs: Runs) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            Number(entry["step"]),
            two_decimals(entry["bleu"]),
            *(percent(entry["faithfulness"][group].get("all")) for group in GROUPS),
            "yes" if entry["step"] == run["training"]["selected_step"] else "no",
        ]
        for name, run in runs.items()
        for entry in run["training"]["checkpoints"]
    ]
    header = ["Run", "Step", "BLEU", *(f"All, {group}" for group in GROUPS), "Selected"]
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
    rows: list[list[Cell]] = [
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


def _with_interval(run: Json, section: str, group: str, column: str) -> Number:
    if not run[section].get(group):
        return Number(None)
    return percent(run[section][group][column], run["intervals"][section][group][column])
