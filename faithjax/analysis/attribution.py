"""Scores and word links for text."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from faithjax.alignment.aligner import Rule, links_above
from faithjax.alignment.evidence import HEADS, SPELLING, Evidence, gather
from faithjax.alignment.links import extract_links
from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.heads import ALL_HEADS, attention_shape, choose_heads
from faithjax.analysis.pairs import Pair, pair_ids
from faithjax.analysis.records import add_result, rounded, source_words, units, words_by_piece
from faithjax.attribution import attention
from faithjax.attribution.case import Scores
from faithjax.attribution.methods import ATTENTION_METHODS, GRADIENT_METHODS, METHODS, attribute
from faithjax.attribution.noise import NOISE_SCALES
from faithjax.batch import Batch
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.models.interface import Model, Params
from faithjax.text.words import SIDES, link_words
from faithjax.translator import Translator

ALIGNER = "aligner"
"""The name under which a calibration, or else the fixed rule, stands among the score methods."""

ALL_METHODS = (*METHODS, ALIGNER)

_BATCH_TOKENS = 192
_Measures: TypeAlias = tuple[dict[str, Scores], dict[str, Array]]
"""The methods' scores, and perhaps the readings of the heads."""


@dataclasses.dataclass(frozen=True)
class AttributionSettings:
    """How to score. `ScoreOptions` in api/options.py describes each."""

    methods: tuple[str, ...]
    samples: int = 30
    sigma: float = 0.15
    seed: int = 0
    words: str = "whitespace"
    beam: int = 1
    noise: str | None = None
    steps: int = 50
    heads: str | None = None
    target_prefix: bool = False

    def __post_init__(self) -> None:
        if unknown := [name for name in self.methods if name not in ALL_METHODS]:
            raise InputError(f"unknown method {unknown[0]!r}; choose from {', '.join(ALL_METHODS)}")
        if self.noise not in (None, *NOISE_SCALES):
            raise InputError(f"unknown noise {self.noise!r}; choose from {', '.join(NOISE_SCALES)}")
        if min(self.samples, self.steps, self.beam) < 1:
            raise InputError("samples, steps and the beam must be above 0")
        if not (0 <= self.sigma < np.inf and 0 <= self.seed < 2**32):
            raise InputError("sigma must be at least 0, and the seed from 0 to 2**32 - 1")
        link_words("", self.words)
        for option, own in (("heads", ATTENTION_METHODS), ("target_prefix", GRADIENT_METHODS)):
            if getattr(self, option) and set(own).isdisjoint(self.methods):
                raise InputError(f"{option} is only for the methods {', '.join(own)}")

    def describe(self, translator: Translator) -> Json:
        """A pretrained model's embeddings may have outliers, so it gets the robust noise."""
        own = ("seed", "samples", "sigma", "words", "steps", "heads", "target_prefix")
        noise = self.noise or ("robust" if translator.origin else "range")
        return {**{name: getattr(self, name) for name in own}, "noise": noise}


def add_scores(
    translator: Translator,
    pairs: Sequence[Pair],
    records: Sequence[Json],
    settings: AttributionSettings,
    rule: Rule,
    foils: Sequence[Sequence[int]] | None = None,
) -> None:
    """Adds each method's scores and links to the records. `rule` is the method `aligner`."""
    for record in records:
        for method in settings.methods:
            add_result(record, method, np.zeros((0, 0)), {})
    if methods := [name for name in settings.methods if name != ALIGNER]:
        for index, (found, _) in _read(translator, pairs, records, settings, methods, foils=foils):
            for method, scores in found.items():
                _add_method(translator, records[index], method, scores)
    if ALIGNER in settings.methods:
        for index, evidence in read_evidence(translator, pairs, records, rule.signals):
            probabilities, source = rule.probabilities(evidence), evidence.source.pieces
            first_pieces = source & (source.cumsum(axis=0) == 1)
            by_piece = evidence.target.pieces @ probabilities @ first_pieces.T
            links = links_above(probabilities, rule.threshold, evidence)
            add_result(records[index], ALIGNER, by_piece, links)


def read_evidence(
    translator: Translator, pairs: Sequence[Pair], records: Sequence[Json], signals: Sequence[str]
) -> Iterator[tuple[int, Evidence]]:
    """The index and evidence of each pair with words on both sides.

    Signals always have the default settings, so that they are those that were calibrated.
    """
    methods, settings = [name for name in signals if name in METHODS], AttributionSettings(())
    for index, (found, readings) in _read(
        translator, pairs, records, settings, methods, with_heads=HEADS in signals
    ):
        source, target = (units(records[index], side) for side in SIDES)
        if source.words and target.words:
            shares = {name: scores.shares for name, scores in found.items()} | readings
            yield index, gather(source, target, jax.tree.map(np.asarray, shares))


def check_signals(signals: Sequence[str]) -> None:
    known = (HEADS, SPELLING, *METHODS)
    if unknown := [name for name in signals if name not in known]:
        raise InputError(f"unknown signal {unknown[0]!r}; choose from {', '.join(known)}")


def _read(
    translator: Translator,
    pairs: Sequence[Pair],
    records: Sequence[Json],
    settings: AttributionSettings,
    methods: Sequence[str],
    *,
    with_heads: bool = False,
    foils: Sequence[Sequence[int]] | None = None,
) -> Iterator[tuple[int, _Measures]]:
    heads = None if settings.heads is None else choose_heads(translator, settings.heads)
    if settings.heads == ALL_HEADS:
        heads = jnp.ones(attention_shape(translator), bool)
    static = {
        "methods": tuple(sorted(set(methods))),
        "with_heads": with_heads,
        "samples": settings.samples,
        "noise": settings.describe(translator)["noise"],
        "steps": settings.steps,
        "prefix": settings.target_prefix,
    }
    traced = {
        "key": jax.random.PRNGKey(settings.seed),
        "sigma": settings.sigma,
        "baseline_id": translator.source.unknown_id,
        "heads": heads,
    }
    extras = {"words": ("source", [source_words(record) for record in records])}
    if foils is not None:
        extras["foils"] = "target", [np.array(own, np.int32) for own in foils]
    lengths = [len(pair.source.pieces) for pair in pairs]
    passes = [_passes(methods, length, settings) for length in lengths]
    tokens = _BATCH_TOKENS * (1 if sum(passes) > sum(lengths) else 4)
    job = Job("score", _measure, static, traced, tokens, passes)
    return map_ids(translator, job, *pair_ids(pairs), extras)


def _passes(methods: Sequence[str], length: float, settings: AttributionSettings) -> float:
    """A rough cost, which only guides the choice of batch shapes."""
    copies = {"smoothed_attention": settings.samples, "integrated_gradients": settings.steps}
    copies |= dict.fromkeys(("smoothgrad", "li_smoothgrad"), settings.samples)
    per_word = (*GRADIENT_METHODS, "occlusion")
    return 1 + sum(copies.get(name, 1) * (length if name in per_word else 1) for name in methods)


def _measure(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    methods: tuple[str, ...],
    with_heads: bool,
    **options: Any,
) -> _Measures:
    readings = {HEADS: attention.head_readings(model, params, batch)} if with_heads else {}
    return attribute(model, params, batch, methods, **options), readings


def _add_method(translator: Translator, record: Json, method: str, scores: Scores) -> None:
    signed, shares = np.asarray(scores.signed), np.asarray(scores.shares)
    words = (words_by_piece(record, side) for side in SIDES)
    add_result(record, method, signed, extract_links(shares, signed, *words))
    length = len(record["target"]["pieces"])
    if scores.prefix is not None and scores.source_share is not None:
        record.setdefault("target_prefix", {})[method] = {
            "scores": [list(map(rounded, scores.prefix[t, :t])) for t in range(length)],
            "source_share": list(map(rounded, scores.source_share[:length])),
        }
    if scores.error is not None:
        record["integration_error"] = list(map(rounded, scores.error[:length]))
    if scores.foils is not None:
        piece = translator.target.vocabulary.piece
        record["foils"] = [{"id": i, "text": piece(i)[0]} for i in scores.foils[:length].tolist()]
