"""How often a score method points at the word whose deletion hurts a target piece most."""

from collections.abc import Sequence

import numpy as np

from faithjax.analysis.pairs import Pair
from faithjax.analysis.records import units
from faithjax.analysis.resampling import ratio_intervals
from faithjax.analysis.totals import GROUPS
from faithjax.files import Json
from faithjax.text.word_classes import WordClasses

OCCLUSION = "occlusion"


def add_agreement(word_classes: WordClasses, pair: Pair, record: Json) -> None:
    """Leaves out the end token, and a source with only one word to point at."""
    members, classes = units(record, "source").pieces, word_classes.classify(pair.target.words)
    tested = {
        t: classes[piece.word]
        for t, piece in enumerate(pair.target.pieces)
        if piece.word is not None and members.shape[1] > 1
    }
    tops = {
        method: [int(np.argmax(np.array(rows[t]) @ members)) for t in tested]
        for method, rows in record["scores"].items()
    }
    occluded = tops.pop(OCCLUSION)
    record["agreement"] = {
        "pieces": list(tested),
        "classes": list(tested.values()),
        "methods": {method: np.equal(own, occluded).tolist() for method, own in tops.items()},
    }


def agreement_totals(records: Sequence[Json], seed: int) -> Json:
    """By method and word class, the `share` and its `interval`. An empty class is left out."""
    entries = [record["agreement"] for record in records]
    totals: Json = {method: {} for method in entries[0]["methods"]}
    for group in GROUPS:
        members = [
            np.array([group in ("overall", kind) for kind in entry["classes"]], bool)
            for entry in entries
        ]
        counts = np.array([[own.sum()] for own in members])
        if not counts.any():
            continue
        hits = np.array(
            [
                [np.sum(entry["methods"][method], where=own) for method in totals]
                for entry, own in zip(entries, members, strict=True)
            ]
        )
        shares, intervals = hits.sum(axis=0) / counts.sum(), ratio_intervals(hits, counts, seed)
        for method, share, bounds in zip(totals, shares.tolist(), intervals.tolist(), strict=True):
            totals[method][group] = {"share": share, "interval": bounds}
    return totals
