"""Runs the experiments of Ding et al. (2019).

    python -m benchmarks.alignment_study $DATA runs/alignment alignment.json hansards,convs2s:both

A job is CORPUS,MODEL:TASK. The corpora and models are those of configs/alignment.py, and each model
is trained for three epochs when it is first needed. The tasks:

    forward  the AER of the six methods
    both     the same with a model for each direction, and symmetrised
    noise    the AER of the smoothed methods, by the size and the number of the noisy copies
    free     the model's own translation against eflomal's links, which needs `pip install eflomal`

CORPUS,t5:forward scores t5-small instead, which also takes the corpus `wpt03-ro-en`.
The output keeps the jobs that it has already, and training goes on from where it stopped.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

import faithjax
from benchmarks import aligner_aer, alignment_tables, eflomal_aer
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.config import load_config
from faithjax.errors import InputError
from faithjax.experiment.inputs import load_corpus
from faithjax.experiment.pipeline import run_training
from faithjax.formats.corpus import Split
from faithjax.formats.lines import read_lines
from faithjax.formats.links import format_gold, format_links, parse_gold, swapped, turned
from faithjax.storage.files import Json, read_json, write_json, write_lines
from faithjax.storage.translator import Translator
from faithjax.training.selection import selected

METHODS = ("attention", "smoothed_attention", "li", "li_smoothgrad", "saliency", "smoothgrad")
SMOOTHED = METHODS[1::2]
NOISES = ((0.03, 10), (0.075, 10), (0.15, 10), (0.3, 10), (0.15, 1), (0.15, 3))
"""Each σ, with its number of copies."""

T5_PAIRS, T5_SAMPLES = 60, 5
_TRAINING = {"train.steps": "0", "train.epochs": "3", "train.checkpoints": "1", "stress.k": "1"}


class Subject(NamedTuple):
    """A model to train on a corpus, in either direction."""

    data: Path
    workdir: Path
    corpus: str
    model: str

    def config(self, *, reverse: bool = False) -> ConfigDict:
        keys = {"data.dir": str(self.data / self.corpus), "align.calibrate": "false", **_TRAINING}
        config = load_config(f"configs/alignment.py:{self.corpus},{self.model}", keys)
        if reverse:
            config.data.source, config.data.target = config.data.target, config.data.source
        return config

    def trained(self, *, reverse: bool = False) -> tuple[faithjax.TextModel, Json]:
        """The model, and what the results say of its training."""
        config = self.config(reverse=reverse)
        languages = f"{config.data.source}-{config.data.target}"
        folder = run_training(config, self.workdir / f"{self.corpus}.{self.model}.{languages}")
        training = Translator.load(Path(folder)).training
        about = {key: selected(training)[key] for key in ("step", "epoch", "bleu")}
        return faithjax.load(folder), {"languages": languages, **about}

    def test_set(self) -> Split:
        return load_corpus(self.config()).splits["test"]


def forward(subject: Subject) -> Json:
    if subject.model == "t5":
        return _pretrained(subject.data, subject.corpus)
    model, about = subject.trained()
    return {"models": [about], **_scored(model, subject.test_set())}


def both(subject: Subject) -> Json:
    (model, about), (reverse, other) = subject.trained(), subject.trained(reverse=True)
    return {"models": [about, other], **_scored(model, subject.test_set(), reverse_model=reverse)}


def noise(subject: Subject) -> Json:
    (model, about), test = subject.trained(), subject.test_set()
    runs = [
        _scored(model, test, methods=SMOOTHED, sigma=sigma, samples=samples)
        for sigma, samples in NOISES
    ]
    return {"models": [about], "runs": runs}


def free(subject: Subject) -> Json:
    (model, about), sources = subject.trained(), subject.test_set().source
    pairs = list(zip(sources, model.translate(sources, beam=1), strict=True))
    one, other = eflomal_aer.align(eflomal_aer.training_pairs(subject.config()), pairs)
    files = {"forward": map(format_links, one), "backward": map(format_links, map(turned, other))}
    return {"models": [about], **_evaluated(model, sources, None, files)}


TASKS: dict[str, Callable[[Subject], Json]] = {
    task.__name__: task for task in (forward, both, noise, free)
}


def _pretrained(data: Path, corpus: str) -> Json:
    """The first pairs of the test set, with English as the source."""
    orders = {folder: languages.split("-") for folder, languages, _ in aligner_aer.SETS}
    if corpus not in orders:
        raise InputError(f"unknown corpus {corpus!r}; choose from {', '.join(orders)}")
    gold = parse_gold(read_lines(data / corpus / "test.gold"), corpus, base=1)
    languages = orders[corpus]
    if languages[0] != "en":
        languages, gold = languages[::-1], list(map(swapped, gold))
    sources, targets = (read_lines(data / corpus / f"test.{side}") for side in languages)
    test = Split(sources[:T5_PAIRS], targets[:T5_PAIRS], gold[:T5_PAIRS])
    model = faithjax.load(aligner_aer.MODEL, languages="-".join(languages))
    return {
        "models": [{"languages": "-".join(languages)}],
        **_scored(model, test, samples=T5_SAMPLES),
    }


def _scored(model: faithjax.TextModel, test: Split, **options: Any) -> Json:
    files = {"gold": map(format_gold, test.gold)}
    return _evaluated(model, test.source, test.target, files, gold_base=0, **options)


def _evaluated(
    model: faithjax.TextModel,
    sources: Sequence[str],
    targets: Sequence[str] | None,
    files: dict[str, Iterable[str]],
    **options: Any,
) -> Json:
    """`files` has the lines of each option that names a file of links."""
    with tempfile.TemporaryDirectory() as folder:
        for option, lines in files.items():
            options[option] = Path(folder, option)
            write_lines(options[option], lines)
        options = {"methods": METHODS, "erasure_tokens": 0, **options}
        summary = model.evaluate(sources, targets, **options).summary
    return {key: summary[key] for key in ("settings", "sentences", "alignment")}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("data", "workdir", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("jobs", nargs="+", metavar="JOB")
    flags = parser.parse_args()
    jobs = {job: job.replace(":", ",").split(",") for job in flags.jobs}
    if wrong := [job for job, parts in jobs.items() if len(parts) != 3 or parts[2] not in TASKS]:
        parser.error(f"{wrong[0]} is not CORPUS,MODEL:TASK with a task of {', '.join(TASKS)}")
    try:
        results = read_json(flags.output) if flags.output.exists() else {"jobs": {}}
        if "jobs" not in results:
            parser.error(f"{flags.output} holds other results")
        for job, (corpus, model, task) in jobs.items():
            if job not in results["jobs"]:
                results["jobs"][job] = TASKS[task](
                    Subject(flags.data, flags.workdir, corpus, model)
                )
                write_json(flags.output, results)
    except InputError as error:
        parser.error(str(error))
    print(*(table.markdown() for table in alignment_tables.tables(results)), sep="\n\n")


if __name__ == "__main__":
    reuse_freed_memory(training=True)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("faithjax").setLevel(logging.INFO)
    main()
