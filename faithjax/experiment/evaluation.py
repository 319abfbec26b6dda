"""Scoring a model on the held-out splits."""

import dataclasses
import logging
from pathlib import Path

from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.aligner import Aligner, FixedRule
from faithjax.analysis.alignment import score_text
from faithjax.analysis.attribution import ALIGNER
from faithjax.analysis.calibration import calibrate
from faithjax.analysis.direction import Direction
from faithjax.analysis.records import add_gold, record_links
from faithjax.analysis.stress import StressSettings, stress
from faithjax.errors import InputError
from faithjax.experiment.plan import Plan
from faithjax.files import Json, read_json, to_json_line, write_json, write_lines
from faithjax.text.corpus import Corpus, Split
from faithjax.translator import Translator

_log = logging.getLogger(__name__)


def validate(translator: Translator, split: Split, settings: StressSettings) -> Json:
    """What checkpoint selection needs."""
    quick = dataclasses.replace(settings, unseen=False, by_head=False, sentences=0)
    summary = stress(translator, split.source, quick, name="", references=split.target)
    return {key: summary[key] for key in ("bleu", "faithfulness", "entropy")}


def calibrate_model(translator: Translator, name: str, corpus: Corpus) -> Aligner | None:
    """On the gold links of `dev` or `valid`, or else on the text of `valid`. Never on `test`."""
    valid = corpus.splits["valid"]
    split = dev if (dev := corpus.splits.get("dev")) and dev.gold else valid
    try:
        return calibrate(Direction(translator, name, FixedRule()), *split)
    except InputError as error:  # Too few sentences are no reason to lose a trained model.
        _log.warning("%s gets no calibration: %s", name, error)
        return None


def evaluate(translator: Translator, name: str, corpus: Corpus, plan: Plan, workdir: Path) -> Json:
    """A run's entry in results.json. It is stored with its records, and computed only once."""
    folder = workdir / "evaluation" / name
    if (folder / "summary.json").is_file():
        return read_json(folder / "summary.json")

    _log.info("%s: stress tests on the test set", name)
    test = corpus.splits["test"]
    records: list[Json] = []
    summary = stress(
        translator,
        test.source,
        plan.stress,
        name=f"models/{name}",
        references=test.target,
        write=records.append,
    )
    write_lines(folder / "test.stress.jsonl", map(to_json_line, records))

    alignment = {}
    for split_name, split in sorted(corpus.splits.items()):
        if split.gold and plan.attribution.methods:
            _log.info("%s: aligning the %s set", name, split_name)
            # The other splits may be what the model was calibrated on.
            added = (ALIGNER,) * bool(translator.aligner and split_name == "test")
            methods = tuple(dict.fromkeys(plan.attribution.methods + added))
            direction = Direction(translator, f"models/{name}", translator.aligner or FixedRule())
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
