"""Scores a model's shipped calibration on three sets of human links.

    python -m benchmarks.aligner_aer $DATA > aligner.t5-small.json
    python -m benchmarks.aligner_aer $DATA --model=google-t5/t5-base --only_shipped

Beside it stand a calibration on the same text without its links, and the fixed rule. The first
pairs of two sets were in view while the method was designed, so the rest is also scored apart.
"""

import argparse
import logging
from pathlib import Path

from benchmarks.labelled import MODEL, from_english
from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.aligner import Aligner, Rule, links_above
from faithjax.analysis.calibration import calibrate, fixed_rule
from faithjax.analysis.examine import Direction, Texts, read_chunks
from faithjax.analysis.probes.scores import read_evidence
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.formats.lines import read_lines
from faithjax.formats.links import parse_gold, swapped
from faithjax.storage.files import Json, to_json

# The folder, the languages in the order of the gold links, and the pairs that were in view.
SETS = (("hansards", "en-fr", 0), ("europarl", "de-en", 100), ("wpt03-ro-en", "ro-en", 50))


def main(data: Path, model: str, *, only_shipped: bool) -> Json:
    direction = from_english("fr", model)
    rules: dict[str, Rule] = {"gold": direction.rule}
    if not only_shipped:
        english, french = (read_lines(data / f"hansards/dev.{side}") for side in ("en", "fr"))
        rules["no gold"] = calibrate(direction, english, french, None)
        rules["fixed rule"] = fixed_rule(direction.translator)
    scores: Json = {name: {} for name in rules}
    for folder, languages, seen in SETS:
        other = languages.replace("en", "").strip("-")  # The model translates only from English.
        texts = Texts(*(read_lines(data / folder / f"test.{side}") for side in ("en", other)))
        gold = parse_gold(read_lines(data / folder / "test.gold"), folder, base=1)
        gold = gold if languages.startswith("en") else list(map(swapped, gold))
        direction = direction if other == "fr" else from_english(other, model)
        for name, links in links_by_rule(direction, texts, rules).items():
            scores[name][languages] = {
                "whole": alignment_error_rate(links, gold),
                "rest": alignment_error_rate(links[seen:], gold[seen:]),
            }
            logging.info("%s, %s: %s", languages, name, scores[name][languages])
    calibrations = {
        name: rule.about | rule.describe()
        for name, rule in rules.items()
        if isinstance(rule, Aligner)
    }
    return {"calibrations": calibrations, "scores": scores}


def links_by_rule(direction: Direction, texts: Texts, rules: dict[str, Rule]) -> dict[str, list]:
    """Each rule's links, all from one pass of the model."""
    signals = sorted({signal for rule in rules.values() for signal in rule.signals})
    links: dict[str, list] = {name: [()] * len(texts.sources) for name in rules}
    for examples in read_chunks(direction, texts):
        for example, evidence in read_evidence(direction.translator, examples, signals):
            for name, rule in rules.items():
                found = links_above(rule.probabilities(evidence), rule.threshold, evidence)
                links[name][example.line - 1] = found
    return links


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--only_shipped", action="store_true")
    reuse_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(to_json(main(**vars(parser.parse_args()))))
