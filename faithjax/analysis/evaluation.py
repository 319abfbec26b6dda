"""Comparing score methods: how plausible their links are, and how faithful their scores."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.formats import Gold, turned
from faithjax.alignment.symmetrize import HEURISTICS, symmetrize
from faithjax.analysis.agreement import OCCLUSION, add_agreement, agreement_totals
from faithjax.analysis.alignment import describe, read_pairs, score_chunk
from faithjax.analysis.attribution import AttributionSettings, add_scores
from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.direction import Direction
from faithjax.analysis.pairs import Pair, pair_ids
from faithjax.analysis.records import add_gold, flipped, record_lengths, record_links, source_words
from faithjax.analysis.resampling import ratio_intervals
from faithjax.attribution.deletion import Erasure, erasure
from faithjax.batch import Batch
from faithjax.errors import InputError
from faithjax.files import FORMAT_VERSION, Json
from faithjax.models.interface import Model, Params
from faithjax.text.reference_links import ReferenceLinks
from faithjax.translator import Translator

RANDOM = "random"
ERASURE_SCORES = ("comprehensiveness", "sufficiency")

_BATCH_TOKENS = 768

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ErasureSettings:
    """How many tokens of each sentence to test, and the share of the words that are the top."""

    tokens: int = 4
    top: float = 0.2

    def __post_init__(self) -> None:
        if self.tokens < 0 or not 0 <= self.top <= 1:
            raise InputError("the tokens to erase for must be at least 0, and top from 0 to 1")


class Evaluation(NamedTuple):
    """The totals, as the `evaluate` command writes them, and one record for each sentence."""

    summary: Json
    records: list[Json]


def evaluate_methods(
    direction: Direction,
    sources: Sequence[str],
    targets: Sequence[str] | None,
    settings: AttributionSettings,
    erasing: ErasureSettings,
    reference: ReferenceLinks,
    reverse: Direction | None,
) -> Evaluation:
    """Forced decoding with targets, and free decoding without."""
    agreement = {OCCLUSION} < set(settings.methods)
    if not settings.methods or not (reference or erasing.tokens or agreement):
        raise InputError(
            "there is nothing to measure: give methods, and links, tokens to erase or `occlusion`"
        )
    if reverse and not reference:
        _log.warning("The reverse model is not used, as it only adds an AER and there are no links")
        reverse = None
    described = describe(direction, reverse, sources, targets, settings)
    described |= {"erasure_tokens": erasing.tokens, "top": erasing.top}
    if reference.gold and targets is None:
        raise InputError("gold links belong to a given translation, so give the target too")
    pairs, records = read_pairs(direction, sources, targets, settings, described)
    if all(pair.is_empty for pair in pairs):
        raise InputError("there is no sentence to evaluate")
    lengths = [(t, s) if direction.swap else (s, t) for s, t in record_lengths(records)]
    gold = reference.for_text(lengths) if reference else None

    add_scores(direction.translator, pairs, records, settings, direction.rule)
    summary = {"format_version": FORMAT_VERSION, "settings": described, "sentences": len(records)}
    if agreement:
        for pair, record in zip(pairs, records, strict=True):
            add_agreement(direction.translator.word_classes, pair, record)
        summary["agreement"] = agreement_totals(records, settings.seed)
    if erasing.tokens:
        _add_erasure(direction.translator, pairs, records, settings, erasing)
        summary |= _erasure_totals(records, settings)
    if direction.swap:
        records = list(map(flipped, records))
    if gold:
        add_gold(records, gold)
        backward = None
        if reverse:
            translations = [record["target"]["text"] for record in records]
            backward = score_chunk(reverse, translations, sources, settings, {})
        summary["alignment"] = {
            method: _error_rates(method, records, backward, gold) for method in settings.methods
        }
    return Evaluation(summary, records)


def _error_rates(
    method: str, records: Sequence[Json], reverse: Sequence[Json] | None, gold: Sequence[Gold]
) -> Json:
    links: dict[str, Sequence[Any]] = {"forward": [record_links(r, method) for r in records]}
    if reverse:
        backward = [record_links(record, method) for record in reverse]
        links["backward"] = list(map(turned, backward))
        for heuristic in HEURISTICS:
            both = zip(links["forward"], backward, strict=True)
            links[heuristic] = [symmetrize(*directions, heuristic) for directions in both]
    return {name: alignment_error_rate(own, gold) for name, own in links.items()}


def _add_erasure(
    translator: Translator,
    pairs: Sequence[Pair],
    records: Sequence[Json],
    settings: AttributionSettings,
    erasing: ErasureSettings,
) -> None:
    """All methods are tested on the same tokens, drawn from the seed and the sentence."""
    words, steps, noise = [source_words(record) for record in records], [], []
    for pair, own, record in zip(pairs, words, records, strict=True):
        random = np.random.default_rng([settings.seed, *pair.source.ids])
        in_words = [t for t, piece in enumerate(record["target"]["pieces"]) if piece["words"]]
        steps.append(np.sort(random.permutation(np.array(in_words, np.int32))[: erasing.tokens]))
        starts_word = np.diff(own, prepend=-1) != 0
        noise.append(random.random((len(pair.target.pieces), len(own))) * starts_word)
        record["erasure"] = {"pieces": [], "methods": {}}
    options = {"most": erasing.tokens}, {"top": erasing.top}, _BATCH_TOKENS, 1 + 2 * erasing.tokens
    for method in (*settings.methods, RANDOM):
        scores = noise if method == RANDOM else [record["scores"][method] for record in records]
        matrices = [np.array(own, np.float32, ndmin=2) for own in scores]
        extras = {
            "words": ("source", words),
            "steps": ("target", steps),
            "scores": ("target source", matrices),
        }
        job = Job(f"erase {method}", _erase, *options)
        for index, found in map_ids(translator, job, *pair_ids(pairs), extras):
            entry = records[index]["erasure"]
            entry["pieces"] = steps[index][: found.tested.sum()].tolist()
            entry["methods"][method] = {
                name: [round(fall, 5) for fall in getattr(found, name)[found.tested].tolist()]
                for name in ERASURE_SCORES
            }


def _erase(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    scores: Float[Array, "batch target source"],
    steps: Int[Array, "batch target"],
    most: int,
    **options: Any,
) -> Erasure:
    return erasure(model, params, batch, scores, steps=steps[:, :most], **options)


def _erasure_totals(records: Sequence[Json], settings: AttributionSettings) -> Json:
    entries = [record["erasure"] for record in records if record["erasure"]["pieces"]]
    counts = np.array([len(entry["pieces"]) for entry in entries])
    totals: Json = {}
    for method in (*settings.methods, RANDOM) if entries else ():
        sums = np.array(
            [[sum(entry["methods"][method][name]) for name in ERASURE_SCORES] for entry in entries]
        )
        bounds = ratio_intervals(sums, counts[:, None], settings.seed).tolist()
        means = (sums.sum(axis=0) / counts.sum()).tolist()
        totals[method] = {
            **dict(zip(ERASURE_SCORES, means, strict=True)),
            "intervals": dict(zip(ERASURE_SCORES, bounds, strict=True)),
        }
    return {"tokens": int(counts.sum()), "erasure": totals}
