"""The tables of benchmarks/alignment_study.py."""

from collections.abc import Iterator

from faithjax.alignment.symmetrize import DEFAULT_HEURISTIC
from faithjax.files import Json
from faithjax.report.cells import Table, percent, two_decimals

_LINKS = ("forward", "backward", "intersection", DEFAULT_HEURISTIC)


def tables(results: Json) -> list[Table]:
    """Those for which `results` has a job."""
    found = (
        _methods_table(results, "forward", "both", title="AER against human links, in percent"),
        _noise_table(results),
        _methods_table(
            results, "free", title="AER of the model's own translation against eflomal, in percent"
        ),
    )
    return [table for table in found if table.rows]


def _methods_table(results: Json, *tasks: str, title: str) -> Table:
    rows, methods = [], []
    for corpus, model, job in _jobs(results, *tasks):
        methods = list(job["alignment"])
        directions = dict(zip(_LINKS, job["models"], strict=False))
        for links in (kind for kind in _LINKS if kind in job["alignment"][methods[0]]):
            about = directions.get(links, {"languages": links})
            bleu = two_decimals(about.get("bleu"))
            rates = (percent(job["alignment"][method][links]["aer"]) for method in methods)
            rows.append([corpus, model, about["languages"], bleu, *rates])
    return Table(title, ["Corpus", "Model", "Links", "BLEU, valid", *methods], rows, labels=3)


def _noise_table(results: Json) -> Table:
    rows, methods = [], []
    for corpus, model, job in _jobs(results, "noise"):
        for run in job["runs"]:
            methods = list(run["alignment"])
            noise = (str(run["settings"][key]) for key in ("sigma", "samples"))
            rates = (percent(run["alignment"][method]["forward"]["aer"]) for method in methods)
            rows.append([corpus, model, *noise, *rates])
    title = "AER by the size σ and the number N of the noisy copies, in percent"
    return Table(title, ["Corpus", "Model", "σ", "N", *methods], rows, labels=4)


def _jobs(results: Json, *tasks: str) -> Iterator[tuple[str, str, Json]]:
    """The corpus, the model and the result of each job of these tasks, with t5-small last."""
    for name in sorted(results["jobs"], key=lambda name: (",t5:" in name, name)):
        corpus, model, task = name.replace(":", ",").split(",")
        is_repeated = task == "forward" and f"{corpus},{model}:both" in results["jobs"]
        if task in tasks and not is_repeated:
            yield corpus, model, results["jobs"][name]
