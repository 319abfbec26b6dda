"""Scores t5-small's aligner on three sets of human links, after calibrating it on one other.

    python -m benchmarks.aligner_aer $DATA > aligner.json

The first pairs of two sets were in view while the method was designed, so the rest is also scored
apart.
"""

import logging
import sys
from pathlib import Path

import faithjax
from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.formats import parse_gold
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.files import Json, to_json
from faithjax.text.reading import read_lines

MODEL = "google-t5/t5-small"
# The folder, the languages in the order of the gold links, and the pairs that were in view.
SETS = (("hansards", "en-fr", 0), ("europarl", "de-en", 100), ("wpt03-ro-en", "ro-en", 50))


def main(data: Path) -> Json:
    model = faithjax.load(MODEL, languages="en-fr")
    english, french = (read_lines(data / f"hansards/dev.{side}") for side in ("en", "fr"))
    aligners = {
        "gold": model.calibrate(english, french, gold=data / "hansards/dev.gold", gold_base=1),
        "no gold": model.calibrate(english, french),
        "fixed rule": None,
    }
    scores: Json = {name: {} for name in aligners}
    for folder, languages, seen in SETS:
        first, second = languages.split("-")
        swap = first != "en"  # The model translates only from English.
        model = faithjax.load(MODEL, languages=f"en-{first if swap else second}")
        sources, targets = (read_lines(data / folder / f"test.{side}") for side in (first, second))
        gold = parse_gold(read_lines(data / folder / "test.gold"), folder, base=1)
        for name, aligner in aligners.items():
            links = model.align(sources, targets, aligner=aligner, swap=swap).links
            scores[name][languages] = {
                "whole": alignment_error_rate(links, gold),
                "rest": alignment_error_rate(links[seen:], gold[seen:]),
            }
            logging.info("%s, %s: %s", languages, name, scores[name][languages])
    made = {name: {**a.about, **a.describe()} for name, a in aligners.items() if a}
    return {"calibrations": made, "scores": scores}


if __name__ == "__main__":
    reuse_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(to_json(main(Path(sys.argv[1]))))
