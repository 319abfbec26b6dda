"""Scores `project` with t5-small on the two test sets, beside simpler ways to place a span.

python -m benchmarks.projection_accuracy $DATA > project.json
"""

import collections
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.fit_projection import link, whole
from benchmarks.labelled import from_english, read_set, share_cell
from benchmarks.projection_sets import Case, label_case, solid, tag_case
from faithjax.analysis.resampling import interval, ratios, resampled_sums
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.formats.marks import Mark, Place
from faithjax.projection.candidates import Linked, LinkedParts
from faithjax.projection.placing import place
from faithjax.report.cells import Table
from faithjax.storage.files import Json, to_json

_SURE = 0.45


def by_hull(marks: Sequence[Mark], pair: Linked) -> list[Place]:
    """From the first to the last word that a span links to. A point goes by its position."""
    places = by_position(marks, pair)
    for n, (first, last) in enumerate(map(pair.source.covered, marks)):
        linked = np.flatnonzero((pair.links[:, first:last] > _SURE).any(axis=1))
        if len(linked):
            places[n] = _whole_tokens(pair, linked[0], linked[-1] + 1)
        elif first < last:
            places[n] = Place(0, 0, 0, placed=False)
    return places


def by_position(marks: Sequence[Mark], pair: Linked) -> list[Place]:
    """At the gaps nearest to the same share of the line's characters."""
    scale, gaps = len(pair.target.text) / len(pair.source.text), pair.target.gaps

    def one(mark: Mark) -> Place:
        first = int(np.abs(gaps[1, :-1] - scale * mark.start).argmin())
        if mark.start == mark.end:
            offset = gaps[0, np.abs(gaps[0] - scale * mark.start).argmin()]
            return Place(offset, offset, 1, placed=True)
        last = first + 1 + int(np.abs(gaps[0, first + 1 :] - scale * mark.end).argmin())
        return _whole_tokens(pair, first, last)

    return list(map(one, marks))


WAYS: dict[str, Callable[[Sequence[Mark], LinkedParts], list[Place]]] = {
    "`project`": place,
    "The hull of the links": lambda marks, pair: by_hull(marks, whole(pair)),
    "Relative position": lambda marks, pair: by_position(marks, whole(pair)),
}


def counts(case: Case, places: Sequence[Place]) -> tuple[int, int, int, int]:
    """The spans that are right, that were placed, that the source has and that the target has."""
    text, named = case.item.target, zip(case.names, places, strict=True)
    found = [(name, solid(text, p.start), solid(text, p.end)) for name, p in named if p.placed]
    right = collections.Counter(found) & collections.Counter(case.gold)
    return right.total(), len(found), len(places), len(case.gold)


def main(data: Path) -> Json:
    entities = read_set(data, "projection/europarl-ner.en-de.test")
    tagged = read_set(data, "projection/salesforce-xml.en-de.test")
    sets = {
        "entities": [label_case(n, row) for n, row in enumerate(entities)],
        "tags": [tag_case(n, row["src"], row["tgt"]) for n, row in enumerate(tagged)],
    }
    direction, results = from_english("de"), {way: {} for way in WAYS}
    for name, cases in sets.items():
        pairs = link(direction, [case for case in cases if case.item.marks])
        for way, choose in WAYS.items():
            waiting = iter(pairs)
            places = (case.item.marks and choose(case.item.marks, next(waiting)) for case in cases)
            right, found, given, gold = np.array(list(map(counts, cases, places))).T
            has = given > 0
            results[way] |= {
                "entities": {
                    "f1": _share(2 * right, found + gold),
                    "f1_with_entities": _share(2 * right[has], (found + gold)[has]),
                    "precision": _share(right, found),
                    "recall": _share(right, gold),
                },
                "tags": {
                    "tags": _share(right, given),
                    "lines": _share((right == given)[has], has[has]),
                    "tags_unplaced": _share(given - found, given),
                },
            }[name]
    sizes = {
        name: {"pairs": len(cases), "with_marks": sum(bool(case.item.marks) for case in cases)}
        for name, cases in sets.items()
    }
    return {"sets": sizes, "ways": results}


def table(results: Json) -> Table:
    columns = {
        "f1": "Entity F1, all sentences",
        "f1_with_entities": "Those with source entities",
        "tags": "Tags placed exactly",
        "lines": "Lines with all tags exact",
    }
    rows = [
        [way, *(share_cell(figures[key]) for key in columns)]
        for way, figures in results["ways"].items()
    ]
    return Table("In percent, with 95% intervals", ["Way", *columns.values()], rows)


def _share(above: np.ndarray, below: np.ndarray) -> Json:
    samples = ratios(resampled_sums(np.column_stack([above, below]), seed=0))[:, 0]
    value = float(above.sum() / below.sum())
    return {"value": value, "interval": interval(samples).tolist(), "size": int(below.sum())}


def _whole_tokens(pair: Linked, first: int, last: int) -> Place:
    start, end = pair.target.gaps[1, first], pair.target.gaps[0, last]
    if pair.cuts:
        start, end = max(n for n in pair.cuts if n <= start), min(n for n in pair.cuts if n >= end)
    return Place(start, end, 1, placed=True)


if __name__ == "__main__":
    reuse_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(to_json(main(Path(sys.argv[1]))))
