"""report.html: one page that needs no network and no script."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2

from faithjax.alignment.formats import Gold
from faithjax.files import Json
from faithjax.report import tables
from faithjax.report.heatmaps import Heatmap, heatmap

_EXAMPLES = 3
_EXAMPLE_PIECES = 11
_ALIGNMENT_METHODS = ("attention", "smoothgrad")


class RunRecords(NamedTuple):
    """A run's records of the test set. `align` is empty where there are no gold links."""

    stress: list[Json]
    align: list[Json]


class _Example(NamedTuple):
    record: Json
    heatmaps: list[Heatmap]


def render_page(
    results: Json, records: Mapping[str, RunRecords], gold: Sequence[Gold] | None
) -> str:
    runs = results["runs"]
    first = next(iter(records.values()))
    stressed = [
        _Example(
            first.stress[index],
            [
                heatmap(name, run.stress[index], method)
                for method in first.stress[index]["scores"]
                for name, run in records.items()
            ],
        )
        for index in _choose(first.stress)
    ]
    aligned = [
        _Example(
            first.align[index],
            [
                heatmap(name, run.align[index], method, gold[index].sure if gold else ())
                for method in _shown_methods(first.align[index])
                for name, run in records.items()
            ],
        )
        for index in _choose(first.align)
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("faithjax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    details = {key: results[key] for key in ("versions", "device", "config")}
    return environment.get_template("page.html.jinja").render(
        data=results["config"]["data"],
        notes=results["notes"],
        faithfulness=tables.faithfulness_table(runs),
        quality=tables.quality_table(runs),
        unseen=tables.unseen_table(runs),
        heads=tables.head_table(runs),
        pos=tables.pos_table(runs),
        alignment=tables.alignment_table(runs),
        training=tables.training_table(runs),
        stressed=stressed,
        aligned=aligned,
        signature=next(iter(runs.values()))["bleu_signature"],
        details=json.dumps(details, indent=2, ensure_ascii=False),
    )


def _choose(records: Sequence[Json]) -> list[int]:
    """The first sentences of a readable length. Results play no part in the choice."""
    usable = [i for i, record in enumerate(records) if any(record["scores"].values())]
    usable.sort(key=lambda i: abs(len(records[i]["source"]["pieces"]) - _EXAMPLE_PIECES))
    return usable[:_EXAMPLES]


def _shown_methods(record: Json) -> list[str]:
    computed = list(record["scores"])
    return [method for method in _ALIGNMENT_METHODS if method in computed] or computed[:1]
