"""The score methods and the aligner: scores and word links."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from faithjax.alignment.aligner import by_piece, links_above
from faithjax.alignment.evidence import HEADS, LIKELIHOOD, SPELLING, Evidence, gather
from faithjax.alignment.links import extract_links, word_links_above
from faithjax.analysis.batches import Job, Weights, has_spare_cores, kept_weights
from faithjax.analysis.examine import Direction, Probe, map_examples
from faithjax.analysis.example import Example, Scored
from faithjax.analysis.heads import attention_shape, choose_heads
from faithjax.attribution import attention
from faithjax.attribution.case import Scores
from faithjax.attribution.methods import (
    METHODS,
    attribute,
    check_supported,
    copy_count,
    methods_with,
    served_by_copies,
)
from faithjax.attribution.noise import copies_at_once
from faithjax.attribution.saliency import gradient_params
from faithjax.checking.likelihood import likelihood
from faithjax.errors import InputError
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params
from faithjax.numerics.chunking import is_large
from faithjax.options import ALIGNER, ALL_HEADS, ScoreOptions
from faithjax.runtime.capacity import gradient_tokens
from faithjax.storage.files import Json
from faithjax.storage.record_parts import by_word, link_entries, rounded_lists
from faithjax.storage.schema import Findings
from faithjax.storage.translator import Translator
from faithjax.tokenization.words import word_splits

_BATCH_TOKENS = 192
_MORE_SHAPES = 3
"""A plain pass compiles so many times as quickly as most jobs, so further shapes pay sooner."""

_PARTS = 8
"""One sentence's copies go in about so many parts or more, so that the cores end together."""

_READINGS = {HEADS: attention.head_readings, LIKELIHOOD: likelihood}
_Measures: TypeAlias = tuple[dict[str, Scores], dict[str, Array]]
"""The methods' scores, and perhaps the readings of the heads."""


@dataclasses.dataclass(frozen=True)
class AttributionSettings(ScoreOptions):
    """The methods, and their options."""

    methods: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        word_splits(self.words)
        object.__setattr__(self, "methods", tuple(dict.fromkeys(self.methods)))
        check_names("method", self.methods, all_methods())
        for option in ("heads", "target_prefix"):
            if getattr(self, option) and not self.methods_with(option):
                takers = ", ".join(methods_with(option))
                raise InputError(f"{option} is only for the methods {takers}")
        if ALIGNER not in self.methods and (self.aligner or self.threshold is not None):
            raise InputError(f"a calibration and a threshold are only for the method `{ALIGNER}`")

    def methods_with(self, option: str) -> list[str]:
        return [name for name in methods_with(option) if name in self.methods]

    def describe(self, translator: Translator) -> Json:
        """The settings to record. Pretrained embeddings have outliers, so get the robust noise."""
        options = ("seed", "samples", "sigma", "words", "steps", "heads", "target_prefix")
        noise = self.noise or ("robust" if translator.origin else "range")
        return {**{name: getattr(self, name) for name in options}, "noise": noise}


@dataclasses.dataclass
class Scoring(Probe[dict[str, Scored]]):
    """Computes each method's scores and links, and keeps them in the example for later probes."""

    direction: Direction
    settings: AttributionSettings

    def __post_init__(self) -> None:
        check_supported(self.direction.translator.model, self.settings.methods)

    def prepare(self) -> None:
        kept_weights(self.direction.translator, _weights(self.settings.methods))

    def run(self, examples: Sequence[Example]) -> Iterator[tuple[Example, dict[str, Scored]]]:
        translator, _, rule, _ = self.direction
        methods = [name for name in self.settings.methods if name in METHODS]
        for example, found in _scores(translator, examples, self.settings, methods):
            by_method = {name: self._scored(example, name, found[name]) for name in found}
            example.scores |= by_method
            yield example, by_method
        if ALIGNER in self.settings.methods:
            for example, evidence in read_evidence(translator, examples, rule.signals):
                probabilities = rule.probabilities(evidence)
                links = links_above(probabilities, rule.threshold, evidence)
                example.scores[ALIGNER] = Scored(by_piece(probabilities, evidence), links)
                yield example, {ALIGNER: example.scores[ALIGNER]}

    def write(self, found: dict[str, Scored], example: Example) -> Findings:
        return write_scores(found, example)

    def blank(self) -> Findings:
        def empty() -> dict[str, list]:
            return {method: [] for method in self.settings.methods}

        return {"scores": empty(), "word_scores": empty(), "links": empty()}

    def _scored(self, example: Example, method: str, scores: Any) -> Scored:
        signed, length = example.crop(scores.signed), len(example.target)
        words = example.source.words_by_piece, example.target.words_by_piece
        piece = self.direction.translator.target.vocabulary.piece
        foils = [] if scores.foils is None else scores.foils[:length].tolist()
        if (threshold := METHODS[method].link_above) is None:
            links = extract_links(example.crop(scores.shares), signed, *words)
        else:
            members = example.source.members, example.target.members
            links = word_links_above(by_word(signed, *members), threshold)
        return Scored(
            signed,
            links,
            prefix=None if scores.prefix is None else scores.prefix[:length, :length],
            error=None if scores.error is None else scores.error[:length],
            foils=[{"id": i, "text": piece(i)[0], "given": False} for i in foils],
            source_share=None if scores.source_share is None else scores.source_share[:length],
        )


def write_scores(found: dict[str, Scored], example: Example) -> Findings:
    members = example.source.members, example.target.members
    written: Findings = {"scores": {}, "word_scores": {}, "links": {}}
    for method, (signed, links, prefix, error, foils, share) in found.items():
        written["scores"][method] = rounded_lists(signed)
        written["word_scores"][method] = rounded_lists(by_word(signed, *members))
        written["links"][method] = link_entries(links)
        if method == "posterior":
            in_words = [piece.word is not None for piece in example.source.sentence.pieces]
            written["no_word"] = rounded_lists(np.clip(1 - signed @ in_words, 0, 1))
        if prefix is not None:
            source, earlier = (np.abs(side).sum(axis=1) for side in (signed, prefix))
            total = source + earlier
            share = source / np.where(total > 0, total, 1) if share is None else share
            written.setdefault("target_prefix", {})[method] = {
                "scores": [row[:t] for t, row in enumerate(rounded_lists(prefix))],
                "source_share": rounded_lists(share),
            }
        if error is not None:
            written["integration_error"] = rounded_lists(error)
        if foils:
            written["foils"] = foils
    return written


def read_evidence(
    translator: Translator, examples: Sequence[Example], signals: Sequence[str]
) -> Iterator[tuple[Example, Evidence]]:
    """The evidence of each pair with words on both sides.

    Signals always have the default settings, so that they are those that were calibrated.
    """
    methods = [name for name in signals if name in METHODS]
    for example, (found, readings) in _read(
        translator, examples, AttributionSettings(), methods, readings=_READINGS.keys() & signals
    ):
        source, target = example.source.units, example.target.units
        if source.words and target.words:
            shares = {name: scores.shares for name, scores in found.items()} | readings
            yield example, gather(source, target, jax.tree.map(np.asarray, shares))


def all_methods() -> tuple[str, ...]:
    return (*METHODS, ALIGNER)


def check_signals(signals: Sequence[str]) -> None:
    check_names("signal", signals, (HEADS, SPELLING, *METHODS))


def check_names(kind: str, names: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"unknown {kind} {unknown[0]!r}; choose from {', '.join(known)}")


def method_arguments(
    translator: Translator, settings: AttributionSettings, methods: Sequence[str]
) -> tuple[Json, Json]:
    """The keywords of `attribute`: those that are compiled in, and those that may change."""
    heads = None if settings.heads is None else choose_heads(translator, settings.heads)
    if settings.heads == ALL_HEADS:
        heads = jnp.ones(attention_shape(translator), bool)
    static = {
        "methods": tuple(sorted(set(methods))),
        "samples": settings.samples,
        "noise": settings.describe(translator)["noise"],
        "steps": settings.steps,
        "prefix": settings.target_prefix,
    }
    return static, {
        "key": jax.random.PRNGKey(settings.seed),
        "sigma": settings.sigma,
        "baseline_id": translator.source.baseline_id,
        "heads": heads,
    }


def _scores(
    translator: Translator,
    examples: Sequence[Example],
    settings: AttributionSettings,
    methods: Sequence[str],
) -> Iterator[tuple[Example, dict[str, Scores]]]:
    """A lone sentence's noisy copies go as several batches, since one would leave cores idle."""
    is_slow = len(examples) == 1 and is_large(translator.params) and has_spare_cores()
    shared_out = served_by_copies(methods) if is_slow and not settings.target_prefix else []
    if others := [name for name in methods if name not in shared_out]:
        for example, (found, _) in _read(translator, examples, settings, others):
            yield example, found
    if not shared_out:
        return
    count = copy_count(shared_out, settings.samples)
    each = min(copies_at_once(count, max(len(examples[0].source), 1)), -(-count // _PARTS))
    firsts = np.arange(0, count, each, dtype=np.int32)[:, None]
    given = translator, [*examples] * len(firsts), settings, shared_out
    results = _read(*given, copies=each, first_copy=("copy", list(firsts)))
    if parts := [found for _, (found, _) in results]:
        yield examples[0], jax.tree.map(lambda *terms: sum(terms), *parts)


def _read(
    translator: Translator,
    examples: Sequence[Example],
    settings: AttributionSettings,
    methods: Sequence[str],
    *,
    readings: Collection[str] = (),
    copies: int | None = None,
    **extras: tuple[str, Sequence[np.ndarray]],
) -> Iterator[tuple[Example, _Measures]]:
    static, traced = method_arguments(translator, settings, methods)
    static |= {"readings": tuple(sorted(readings)), "copies": copies}
    settings = dataclasses.replace(settings, samples=copies) if copies else settings
    lengths = [len(example.source) for example in examples]
    passes = [1 + sum(METHODS[name].passes(n, settings) for name in methods) for n in lengths]
    is_heavy = sum(passes) > sum(lengths)
    tokens = gradient_tokens(translator.params, _BATCH_TOKENS) if is_heavy else 4 * _BATCH_TOKENS
    passes = [max(count, _MORE_SHAPES) for count in passes]
    weights = _weights(methods)
    heavy = is_heavy and weights is not None  # Forward passes are mostly matrix products.
    job = Job("score", _measure, static, traced, tokens, passes, weights=weights, heavy=heavy)
    words = [example.source.numbers for example in examples]
    return map_examples(translator, job, examples, words=("source", words), **extras)


def _weights(methods: Sequence[str]) -> Weights | None:
    by_gradient = any(METHODS[name].gradient for name in methods if name in METHODS)
    return gradient_params if by_gradient else None


def _measure(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    methods: tuple[str, ...],
    readings: tuple[str, ...],
    first_copy: Int[Array, "batch 1"] | None = None,
    **options: Any,
) -> _Measures:
    if first_copy is not None:
        options["first_copy"] = first_copy[:, 0]
    read = {name: _READINGS[name](model, params, batch) for name in readings}
    return attribute(model, params, batch, methods, **options), read
