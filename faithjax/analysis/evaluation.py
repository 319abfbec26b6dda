"""Comparing score methods: how plausible their links are, and how faithful their scores."""

import collections
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from faithjax.alignment.aer import error_rates, link_counts
from faithjax.alignment.symmetrize import HEURISTICS, symmetrize
from faithjax.analysis.alignment import describe
from faithjax.analysis.examine import Direction, Probe, Texts, examine, to_record
from faithjax.analysis.example import Example
from faithjax.analysis.probes.agreement import OCCLUSION, Agreeing
from faithjax.analysis.probes.erasure import ERASURE_SCORES, Erasing
from faithjax.analysis.probes.links import GoldLinks, Reversing, links_of
from faithjax.analysis.probes.scores import AttributionSettings, Scoring
from faithjax.analysis.resampling import Fractions, Tally
from faithjax.analysis.self_calibration import for_methods
from faithjax.analysis.totals import GROUPS
from faithjax.errors import InputError
from faithjax.formats.links import Link, turned
from faithjax.formats.reference_links import ReferenceLinks
from faithjax.options import ErasureOptions
from faithjax.storage.files import FORMAT_VERSION, Json
from faithjax.storage.record_parts import record_gold


def evaluate_methods(
    direction: Direction,
    texts: Texts,
    settings: AttributionSettings,
    *,
    erasing: ErasureOptions,
    reference: ReferenceLinks,
    reverse: Direction | None,
    write: Callable[[Json], object],
) -> Json:
    """Scores each method by AER, by erasure, and by its agreement with occlusion.

    It examines the given targets (forced decoding), or else the model's translations (free
    decoding). `write` gets each sentence's record, and the summary is returned.
    """
    translator, methods, seed = direction.translator, settings.methods, settings.seed
    compared = [name for name in methods if name != OCCLUSION and OCCLUSION in methods]
    if not methods or not (reference or erasing.erasure_tokens or compared):
        raise InputError(
            "there is nothing to measure: give methods, and links, tokens to erase or `occlusion`"
        )
    gold = GoldLinks(reference, texts, settings.words) if reference else None
    direction, reverse = for_methods(direction, reverse, texts, settings)
    probes: list[Probe] = [*filter(None, [gold]), Scoring(direction, settings)]
    if compared:
        probes.append(Agreeing(translator.word_classes, compared))
    if erasing.erasure_tokens:
        probes.append(Erasing(translator, methods, erasing, seed))
    if reverse:
        texts.check_lengths(reverse.translator, swap=not reverse.swap)
        probes.append(Reversing(Scoring(reverse, settings)))
    described = describe(direction, reverse, texts, settings) | vars(erasing)

    agreement, erasure, scored = Tally(), Tally(), 0
    counts: Json = {name: collections.defaultdict(lambda: np.zeros(4, int)) for name in methods}
    for example in examine(direction, texts, probes, beam=settings.beam, words=settings.words):
        record = to_record(example, direction, described)
        scored += not example.is_empty
        if compared:
            agreement.add(_agreeing(record["agreement"]))
        if record.get("erasure", {}).get("pieces"):
            erasure.add(_falls(record["erasure"]))
        for method in methods if gold else ():
            for name, links in _directions(example, method, swap=direction.swap).items():
                counts[method][name] += link_counts(links, record_gold(record))
        write(record)
    if not scored:
        raise InputError("there is no sentence to evaluate")

    summary: Json = {"format_version": FORMAT_VERSION, "settings": described}
    summary["sentences"] = len(texts.sources)
    if compared:
        summary["agreement"] = {method: {} for method in compared}
        for (method, group), (share, bounds, _) in agreement.shares(seed).items():
            summary["agreement"][method][group] = {"share": share, "interval": bounds}
    if erasing.erasure_tokens:
        summary |= {"tokens": 0, "erasure": {}}
        for (method, name), (mean, bounds, tokens) in erasure.shares(seed).items():
            entry = summary["erasure"].setdefault(method, {"intervals": {}})
            entry[name], entry["intervals"][name] = mean, bounds
            summary["tokens"] = tokens
    if gold:
        summary["alignment"] = {
            method: {name: error_rates(*sums.tolist()) for name, sums in by_direction.items()}
            for method, by_direction in counts.items()
        }
    return summary


def _directions(example: Example, method: str, *, swap: bool) -> dict[str, Collection[Link]]:
    """A method's links, and with a reverse model its links and each way to combine the two."""
    forward = links_of(example, method, swap=swap)
    if example.reverse is None:
        return {"forward": forward}
    backward = links_of(example.reverse, method, swap=swap)
    joined = {name: symmetrize(forward, backward, name) for name in HEURISTICS}
    return {"forward": forward, "backward": turned(backward), **joined}


def _agreeing(entry: Json) -> Fractions:
    """By method and word class, the tokens whose top word is occlusion's, and all tokens."""
    found: dict[Any, tuple[float, float]] = {}
    for method, hits in entry["methods"].items():
        for group in GROUPS:
            pieces = zip(hits, entry["classes"], strict=True)
            in_group = [hit for hit, kind in pieces if group in ("overall", kind)]
            found[method, group] = sum(in_group), len(in_group)
    return found


def _falls(entry: Json) -> Fractions:
    """By method and erasure score, the summed fall in probability, and the tested tokens."""
    return {
        (method, name): (sum(falls[name]), len(entry["pieces"]))
        for method, falls in entry["methods"].items()
        for name in ERASURE_SCORES
    }
