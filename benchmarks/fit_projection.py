"""Fits the weights with which `project` chooses places, on the dev sets, with t5-small.

    python -m benchmarks.fit_projection $DATA

Every span of those sets has a place. So some pairs come again with a span cut from the target,
where it has none, or from both sides, which leaves a point.
"""

import logging
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.labelled import MODEL, fit, from_english
from benchmarks.projection_sets import Case, dev_cases, solid
from faithjax.analysis.examine import Direction, Texts
from faithjax.analysis.projection import link_marked
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.fitted.weights import BIAS, FOLDER
from faithjax.formats.marks import Mark
from faithjax.projection.candidates import Linked, LinkedParts, point_candidates, span_candidates
from faithjax.projection.placing import WEIGHTS
from faithjax.storage.files import Json, write_json

LANGUAGES = ("de", "fr")
FITTED_ON = "the EUR-Lex and glossary dev sets of Hanneman and Dinu, and 600 pairs of ABSA en-fr"
_CUT_SHARE = 0.1
_RIDGE = 1.0


def with_cuts(cases: Sequence[Case]) -> Iterator[Case]:
    draws = random.Random(0)
    for case in cases:
        yield case
        item, draw = case.item, draws.random()
        (mark, *others), (name, first, last) = item.marks, case.gold[0]
        if others or first == last or draw > 2 * _CUT_SHARE:
            continue
        kept = [n for n in range(len(item.target)) if not first < solid(item.target, n + 1) <= last]
        item = item._replace(target="".join(item.target[n] for n in kept), cuts=None)
        if draw < _CUT_SHARE:
            yield Case(item, case.names, [])
        else:
            source = item.source[: mark.start] + item.source[mark.end :]
            item = item._replace(source=source, marks=[mark._replace(end=mark.start)])
            yield Case(item, case.names, [(name, first, first)])


def link(direction: Direction, cases: Sequence[Case]) -> list[LinkedParts]:
    """Each case must have a mark."""
    items = [case.item for case in cases]
    texts = Texts([item.source for item in items], [item.target for item in items])
    return [pair for _, _, pair in link_marked(direction, texts, items)]


def whole(pair: LinkedParts) -> Linked:
    return pair.window(0, len(pair.links))[0]


def fit_weights(cases: Sequence[Case], pairs: Sequence[Linked]) -> Json:
    """Both ends of a tag that occurs once are also examples of a point."""
    spans, points = [], []
    for case, pair in zip(cases, pairs, strict=True):
        gaps = np.array([solid(pair.target.text, offset) for offset in pair.target.gaps[0]])
        for name, mark in zip(case.names, case.item.marks, strict=True):
            gold = [(first, last) for label, first, last in case.gold if label == name]
            first, last = pair.source.covered(mark)
            if 0 < last - first < len(pair.source.words):
                candidates = span_candidates(pair, first, last)
                right = [
                    span in gold
                    for span in zip(gaps[candidates.first], gaps[candidates.last], strict=True)
                ]
                if any(right) or not gold:
                    spans.append((candidates.features, np.array(right)))
            is_lone_tag = len(gold) == 1 and name.startswith("<")
            for offset, wanted in {*zip(mark[1:3], *gold, strict=True)} if is_lone_tag else ():
                gap, _ = pair.source.covered(Mark(name, offset, offset, None))
                if 0 < gap < len(pair.source.words) and wanted in gaps:
                    points.append((point_candidates(pair, gap, offset).features, gaps == wanted))
    return {
        "about": {
            "model": MODEL,
            "fitted_on": FITTED_ON,
            "spans": len(spans),
            "points": len(points),
        },
        "span": fit(*zip(*spans, strict=True), _RIDGE),
        "point": fit(*zip(*points, strict=True), _RIDGE) | {BIAS: 0.0},  # A point has a place.
    }


def main(data: Path) -> None:
    cases, pairs = list[Case](), list[Linked]()
    for language in LANGUAGES:
        of_language = list(with_cuts([case for _, case in dev_cases(data, language)]))
        cases, pairs = (
            cases + of_language,
            [*pairs, *map(whole, link(from_english(language), of_language))],
        )
    write_json(FOLDER / f"{WEIGHTS}.json", fit_weights(cases, pairs))


if __name__ == "__main__":
    reuse_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main(Path(sys.argv[1]))
