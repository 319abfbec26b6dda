"""Scoring a model on the held-out splits."""

import dataclasses
import logging
from pathlib import Path

from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.aligner import Aligner
from faithjax.analysis.alignment import score_text
from faithjax.analysis.calibration import calibrate, fixed_rule
from faithjax.analysis.examine import Direction
from faithjax.analysis.stress import stress
from faithjax.errors import InputError
from faithjax.experiment.plan import Plan
from faithjax.formats.corpus import Corpus, Split
from faithjax.models.interface import points
from faithjax.options import ALIGNER, StressSettings
from faithjax.storage.files import (
    Json,
    read_json,
    text_output,
    to_json_line,
    write_json,
    write_lines,
)
from faithjax.storage.record_parts import add_gold, record_links
from faithjax.storage.translator import Translator
from faithjax.storage.upgrades import upgrade_summary

_log = logging.getLogger(__name__)


def validate(translator: Translator, split: Split, settings: StressSettings) -> Json:
    """What checkpoint selection needs."""
    quick = dataclasses.replace(settings, unseen=False, by_head=False, sentences=0)
    summary = stress(translator, split.source, quick, name="", references=split.target, warn=False)
    return {key: summary[key] for key in ("bleu", "faithfulness", "entropy", "outputs")}


def calibrate_model(translator: Translator, name: str, corpus: Corpus) -> Aligner | None:
    """On the gold links of `dev` or `valid`, or else on the text of `valid`. Never on `test`."""
    valid = corpus.splits["valid"]
    split = dev if (dev := corpus.splits.get("dev")) and dev.gold else valid
    try:
        return calibrate(Direction(translator, name, fixed_rule(translator)), *split)
    except InputError as error:  # Too few sentences are no reason to lose a trained model.
        _log.warning("%s gets no calibration: %s", name, error)
        return None


def evaluate(translator: Translator, corpus: Corpus, plan: Plan, folder: Path) -> Json:
    """A run's entry in results.json. It is stored with its records, and computed only once."""
    if (folder / "summary.json").is_file():
        return upgrade_summary(read_json(folder / "summary.json"))

    summary = _stress(translator, "test", corpus.splits["test"], plan.stress, folder)
    name, alignment = folder.name, {}
    for split_name, split in sorted(corpus.splits.items()):
        if split.gold and plan.attribution.methods:
            _log.info("%s: aligning the %s set", name, split_name)
            # The other splits may be what the model was calibrated on.
            added = (ALIGNER,) * bool(translator.aligner and split_name == "test")
            exact = ("posterior",) * points(translator.model)
            methods = tuple(dict.fromkeys([*plan.attribution.methods, *exact, *added]))
            direction = Direction(
                translator, f"models/{name}", translator.aligner or fixed_rule(translator)
            )
            settings = dataclasses.replace(plan.attribution, methods=methods)
            records = list(score_text(direction, split.source, split.target, settings))
            add_gold(records, split.gold)
            write_lines(folder / f"{split_name}.align.jsonl", map(to_json_line, records))
            scores = {
                method: alignment_error_rate([record_links(r, method) for r in records], split.gold)
                for method in methods
            }
            alignment[split_name] = {"sentences": len(records), "methods": scores}

    summary = {**summary, "alignment": alignment, "training": translator.training}
    write_json(folder / "summary.json", summary)
    return summary


def evaluate_on(
    translator: Translator, name: str, split: Split, settings: StressSettings, folder: Path
) -> Json:
    """A run's figures on a further test set, without the slow checks. They are stored too."""
    if not (path := folder / f"{name}.summary.json").is_file():
        quick = dataclasses.replace(settings, unseen=False, by_head=False)
        # A copy forgets what has been compiled, so that it rounds as in a run that resumes here.
        write_json(path, _stress(dataclasses.replace(translator), name, split, quick, folder))
    return read_json(path)


def _stress(
    translator: Translator, name: str, split: Split, settings: StressSettings, folder: Path
) -> Json:
    _log.info("%s: stress tests on the %s set", folder.name, name)
    with text_output(folder / f"{name}.stress.jsonl") as file:
        return stress(
            translator,
            split.source,
            settings,
            name=f"models/{folder.name}",
            references=split.target,
            write=lambda record: print(to_json_line(record), file=file),
        )
