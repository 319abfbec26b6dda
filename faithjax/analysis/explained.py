"""Running the score methods on single spans of targets."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.example import Side
from faithjax.analysis.pairs import MAX_PIECES
from faithjax.analysis.passages import instruction_ids
from faithjax.analysis.probes.scores import AttributionSettings, method_arguments
from faithjax.analysis.spans import Wording
from faithjax.attribution.case import Focus, Scores
from faithjax.attribution.focus import span_log_probs
from faithjax.attribution.methods import METHODS, attribute
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params
from faithjax.runtime.capacity import gradient_tokens
from faithjax.storage import schema
from faithjax.storage.record_parts import rounded
from faithjax.storage.translator import Translator
from faithjax.tokenization.tokenizer import Sentence

_BATCH_TOKENS = 512


class Asked(NamedTuple):
    """A span of a target, and any foil to hold it against."""

    source: Side
    target: Sentence
    span: Wording
    foil: Wording | None = None


class Row(NamedTuple):
    """One method's scores for a span.

    Attributes:
        instruction: For a language model's `instruction_ids`.
        signed: For the source's tokens.
        shares: Those that links are read from.
        prefix: On request, for the target's tokens before the span.
    """

    instruction: Float[np.ndarray, " instruction"]
    signed: Float[np.ndarray, " source"]
    shares: Float[np.ndarray, " source"]
    prefix: Float[np.ndarray, " earlier"] | None


class Answer(NamedTuple):
    """The log-probabilities of a span and its foil, which is 0 without one, and the scores."""

    log_prob: float
    foil_log_prob: float
    rows: dict[str, Row]

    @property
    def difference(self) -> float:
        return self.log_prob - self.foil_log_prob


def explain_spans(
    translator: Translator,
    asked: Sequence[Asked],
    settings: AttributionSettings,
    *,
    with_instruction: bool = True,
) -> list[Answer]:
    """Without methods, it gives the log-probabilities alone. What follows a span is not run."""
    if not asked:
        return []
    methods = [name for name in settings.methods if name in METHODS]
    held = instruction_ids(translator) if with_instruction and methods else []
    static, traced = method_arguments(translator, settings, methods)
    sources = [held + row.source.sentence.ids for row in asked]
    targets, spans, foils = zip(*(_target(translator, row) for row in asked), strict=True)
    extras: Any = {"span": ("target", spans)}
    if any(row.foil for row in asked):
        extras["instead"] = "target", foils
    if "occlusion" in methods:
        numbers = [np.pad(r.source.numbers, (len(held), 0), constant_values=-1) for r in asked]
        extras["words"] = "source", numbers
    passes = [
        (1 + sum(METHODS[name].passes(n, settings, focused=True) for name in methods))
        * (1 + n / MAX_PIECES)  # Attention's work grows with the square of a long input.
        for n in map(len, sources)
    ]
    tokens = gradient_tokens(translator.params, _BATCH_TOKENS)
    job = Job("focus", _measure, static, traced, tokens, passes)
    found = dict(map_ids(_reading(translator, held), job, sources, targets, extras))

    def answer(index: int) -> Answer:
        (log_prob, *foil), scores = found[index]
        source, start = slice(len(held), len(sources[index])), asked[index].span.start
        rows = {
            name: Row(
                scores[name].signed[0, : len(held)],
                scores[name].signed[0, source],
                scores[name].shares[0, source],
                None if scores[name].prefix is None else scores[name].prefix[0, :start],
            )
            for name in methods
        }
        return Answer(float(log_prob), float(sum(foil)), rows)

    return list(map(answer, range(len(asked))))


def wording_entry(translator: Translator, said: Wording, log_prob: float) -> schema.Wording:
    return {
        "text": said.text,
        "ids": said.ids,
        "log_prob": rounded(log_prob),
        "probability": rounded(np.exp(log_prob)),
        "unknown": translator.target.unknown_id in said.ids,
    }


def span_entry(
    translator: Translator, target: Sentence, span: Wording, foil: Wording | None, answer: Answer
) -> schema.Examined:
    """`span` counts the tokens of `target`, which is the record's."""
    first, last = target.pieces[span.start].span, target.pieces[span.stop - 1].span
    entry: schema.Examined = {
        "text": span.text,
        "start": first.start,
        "end": last.end,
        "pieces": [span.start, span.stop],
        "log_prob": rounded(answer.log_prob),
        "probability": rounded(np.exp(answer.log_prob)),
    }
    if foil:
        entry["foil"] = wording_entry(translator, foil, answer.foil_log_prob)
        entry["difference"] = rounded(answer.difference)
    return entry


def _target(translator: Translator, row: Asked) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The ids to run, with 1 on the span, and the foil's ids in their places."""
    ids = row.target.ids[: row.span.stop + 1]  # `shifted_attention` reads the next step.
    ids += [translator.model.end_id] * ((row.foil.stop if row.foil else 0) - len(ids))
    span, foil = np.full((2, len(ids)), -1, np.int32)
    span[row.span.start : row.span.stop] = 1
    if row.foil:
        foil[row.foil.start : row.foil.stop] = row.foil.ids
    return ids, span, foil


def _reading(translator: Translator, held: list[int]) -> Translator:
    """The model that reads its instruction as the start of each source, so that it gets scores."""
    if not held:
        return translator
    model: Any = translator.model
    source: Any = translator.source
    prompt = source.prompt._replace(before=(*held, *source.prompt.before))
    return dataclasses.replace(
        translator,
        model=dataclasses.replace(model, instruction_ids=()),
        source=dataclasses.replace(source, prompt=prompt),
    )


def _measure(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    span: Int[Array, "batch target"],
    instead: Int[Array, "batch target"] | None = None,
    methods: tuple[str, ...],
    **options: Any,
) -> tuple[Float[Array, "batch wording"], dict[str, Scores]]:
    scores = attribute(model, params, batch, methods, focus=span > 0, instead=instead, **options)
    return span_log_probs(model, params, batch, Focus(span > 0, instead)), scores
