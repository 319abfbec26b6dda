"""The tables of docs/results.md on the saliency term."""

from faithjax.files import Json
from faithjax.report.cells import Table, percent
from faithjax.report.method_tables import share_with_interval
from faithjax.training.selection import selected

_CLASSES = ("content", "function")


def forms_table(results: Json) -> Table:
    rows = [
        [
            form,
            *(str(own[key]) for key in ("weight", "tokens")),
            f"{own['bleu']:.1f}",
            *(percent(own["faithfulness"][group]) for group in _CLASSES),
            share_with_interval(own["agreement"]["overall"]),
        ]
        for form, own in results["forms"].items()
    ]
    header = ["Form", "Weight", "Tokens", "BLEU", "All, content", "All, function"]
    title = "Multi30k de-en, on each model's own output for 400 validation sentences"
    return Table(title, [*header, "Agrees with occlusion"], rows)


def runs_table(results: Json) -> Table:
    rows = [
        [
            name,
            *(f"{own['bleu']:.2f}" for own in (selected(run["training"]), run)),
            *(percent(run["faithfulness"][group]["all"]) for group in _CLASSES),
            *(percent(own["methods"]["attention"]["aer"]) for own in run["alignment"].values()),
        ]
        for name, run in results["runs"].items()
    ]
    header = ["Run", "BLEU, valid", "BLEU, test", "All, content", "All, function"]
    title = "Hansards fr-en: quality, the stress tests, and the AER of attention"
    return Table(title, [*header, "AER, dev", "AER, test"], rows)
