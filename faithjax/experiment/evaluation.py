"""Scoring a model on the held-out splits."""

import dataclasses
import logging
from pathlib import Path

from faithjax.alignment.aer import alignment_error_rate
from faithjax.analysis.attribution import attribute_text, record_links
from faithjax.analysis.stress import StressSettings, stress
from faithjax.experiment.plan import Plan
from faithjax.files import Json, read_json, to_json_lines, write_json, write_lines
from faithjax.text.corpus import Corpus, Split
from faithjax.translator import Translator

_log = logging.getLogger(__name__)


def validate(translator: Translator, split: Split, settings: StressSettings) -> Json:
    """What checkpoint selection needs."""
    quick = dataclasses.replace(settings, unseen=False, by_head=False)
    summary = stress(translator, split.source, quick, name="", references=split.target).summary
    return {key: summary[key] for key in ("bleu", "faithfulness", "entropy")}


def evaluate(translator: Translator, name: str, corpus: Corpus, plan: Plan, workdir: Path) -> Json:
    """A run's entry in results.json. It is stored with its records, and computed only once."""
    folder = workdir / "evaluation" / name
    if (folder / "summary.json").is_file():
        return read_json(folder / "summary.json")

    _log.info("%s: stress tests on the test set", name)
    test = corpus.splits["test"]
    summary, records = stress(
        translator, test.source, plan.stress, name=f"models/{name}", references=test.target
    )
    write_lines(folder / "test.stress.jsonl", to_json_lines(records))

    alignment = {}
    for split_name, split in sorted(corpus.splits.items()):
        if split.gold and plan.attribution.methods:
            _log.info("%s: aligning the %s set", name, split_name)
            records = attribute_text(
                translator, split.source, split.target, plan.attribution, name=f"models/{name}"
            )
            write_lines(folder / f"{split_name}.align.jsonl", to_json_lines(records))
            scores = {
                method: alignment_error_rate([record_links(r, method) for r in records], split.gold)
                for method in plan.attribution.methods
            }
            alignment[split_name] = {"sentences": len(records), "methods": scores}

    summary = {**summary, "alignment": alignment, "training": translator.training}
    write_json(folder / "summary.json", summary)
    return summary
