"""Rewrites the tables of the README and the docs from the files in docs/results/.

    python -m benchmarks.doc_tables

A line such as `<!-- table guarded iwslt14 -->` names one of `KINDS`, and the files that it reads.
To add a table, write such a line with an empty one after it.
"""

import functools
import re
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

from benchmarks import (
    alignment_tables,
    any_pair,
    check_accuracy,
    context,
    eflomal_aer,
    focus,
    link_speed,
    paper_tables,
    paragraphs,
    pointer_step,
    projection_accuracy,
    small_faults,
)
from benchmarks.speed import tables as speed
from faithjax.report import tables
from faithjax.report.cells import Cell, Table, percent, two_decimals
from faithjax.report.method_tables import method_table
from faithjax.storage.files import Json, read_json, write_lines

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "docs/results"
MARKED = re.compile(r"^(<!-- table (\w+) (.+) -->\n)(?:.+\n\n(?:\|.*\n)+)?", re.MULTILINE)

_Files: TypeAlias = dict[str, Json]
_Kind: TypeAlias = Callable[[_Files], Table]

_CORPORA = {"multi30k": "Multi30k", "iwslt14": "IWSLT14", "hansards": "Hansards"}
_MODELS = {
    "lstm": "LSTM",
    "transformer": "Transformer",
    "convs2s": "ConvS2S",
    "causal": "causal model",
}


def _gain_and_harm(files: _Files) -> Table:
    """The files are seeds of one experiment, and a run has the mean of those that hold it."""
    runs: dict[str, list[Json]] = {}
    for results in files.values():
        for name, run in results["runs"].items():
            steps = {found["step"]: found for found in run["training"]["checkpoints"]}
            selected = steps.get(run["training"]["selected_step"])
            runs.setdefault(name, []).append(run | {"selected": selected})
    shifted = "2017_flickr"

    def row(label: str, *path: str) -> list[Cell]:
        number = two_decimals if path[-1] == "bleu" else percent
        means = (
            statistics.mean(functools.reduce(dict.__getitem__, path, run) for run in seeds)
            for seeds in runs.values()
        )
        return [label, *map(number, means)]

    rows = [
        row("Content words that pass all three tests", "faithfulness", "content", "all"),
        row("Function words that do, other than stops", "faithfulness", "other_function", "all"),
        row("Steering: it says the word that it is pointed at", "unseen", "overall", "steering"),
        row("Attention agrees with occlusion, content words", "unseen", "content", "occlusion"),
        row("The same, function words", "unseen", "function", "occlusion"),
        row("Changed tokens that become rare, under Uniform", "changes", "uniform", "rare"),
        row("Those that become the unknown word", "changes", "uniform", "unknown"),
        row("BLEU", "bleu"),
    ]
    every = [run for seeds in runs.values() for run in seeds]
    if all(run.get("no_word") for run in every):
        label = "Those that pass, or come from no word"
        rows.insert(2, row(label, "no_word", "other_function", "passed_or_no_word"))
        rows.append(row("BLEU on the validation set", "selected", "bleu"))
    if all(shifted in run["more_tests"] for run in every):
        rows.append(row("BLEU on the test set of 2017", "more_tests", shifted, "bleu"))
        rows.append(row("Outputs that run on there", "more_tests", shifted, "outputs", "runs_on"))
    else:
        rows.append(row("Outputs that run on", "outputs", "runs_on"))
    if len(every) > len(runs):
        rows.append(["Seeds in these means", *(str(len(seeds)) for seeds in runs.values())])
    file, results = next(iter(files.items()))
    title = f"{_model(results)} on {_corpus(file, results)}, in percent but for BLEU"
    return Table(title, ["Measure", *(f"`{name}`" for name in runs)], rows)


def _of_one(table: Callable[[Json], Table]) -> _Kind:
    return lambda files: table(*files.values())


def _with_paper(table: Callable[[tables.Runs, str], Table]) -> _Kind:
    return _of_one(lambda results: table(results["runs"], _languages(results)))


def _model(results: Json) -> str:
    config = results["config"]
    start = Path(config["init"])
    pretrained = "" if start.parent.name == "models" else start.name
    return pretrained or _MODELS[config["model"]["architecture"]]


def _corpus(file: str, results: Json) -> str:
    return f"{_CORPORA[file.partition('.')[0]]} {_languages(results)}"


def _languages(results: Json) -> str:
    return "{source}-{target}".format(**results["config"]["data"])


KINDS: dict[str, _Kind] = {
    "guarded": _gain_and_harm,
    "pointer_step": _of_one(pointer_step.table),
    "posterior": _of_one(alignment_tables.directions_table),
    "paper_faithfulness": _with_paper(paper_tables.faithfulness_table),
    "paper_quality": _with_paper(paper_tables.quality_table),
    "paper_tags": _with_paper(paper_tables.pos_table),
    "methods": _of_one(method_table),
    "aligner": alignment_tables.aligner_table,
    "context": _of_one(context.table),
    "focus": _of_one(focus.table),
    "stops": _of_one(any_pair.stops_table),
    "default_calibration": _of_one(any_pair.calibration_table),
    "check": _of_one(check_accuracy.table),
    "check_signals": _of_one(check_accuracy.signal_table),
    "check_corruptions": _of_one(check_accuracy.corruption_table),
    "projection": _of_one(projection_accuracy.table),
    "demetr": _of_one(small_faults.demetr_table),
    "made_faults": _of_one(small_faults.made_table),
    "false_alarms": lambda files: small_faults.alarm_table(*files.values()),
    "paragraphs": _of_one(paragraphs.table),
    "pairing": _of_one(paragraphs.pairing_table),
    "paragraph_time": _of_one(paragraphs.time_table),
    "link_speed": _of_one(link_speed.table),
    "forced": _of_one(alignment_tables.forced_table),
    "free": _of_one(alignment_tables.free_table),
    "eflomal": _of_one(eflomal_aer.table),
    "races": _of_one(speed.race_table),
    "waiting": _of_one(speed.waiting_table),
    "calls": _of_one(speed.calls_table),
    "memory": _of_one(speed.memory_table),
    "scaling": _of_one(speed.scaling_table),
}


def pages() -> Iterator[Path]:
    yield ROOT / "README.md"
    yield from sorted(ROOT.glob("docs/*.md"))


def rewritten(page: str) -> str:
    def table(match: re.Match[str]) -> str:
        files = {name: read_json(RESULTS / f"{name}.json") for name in match[3].split()}
        return f"{match[1]}{KINDS[match[2]](files).markdown()}\n"

    return MARKED.sub(table, page)


if __name__ == "__main__":
    for path in pages():
        if (new := rewritten(old := path.read_text(encoding="utf-8"))) != old:
            write_lines(path, new.splitlines())
            print(f"Rewrote {path.relative_to(ROOT)}")
