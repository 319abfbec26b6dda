"""The gradient of one span of the target, in one backward pass.

What is explained is Σ log p(y_t) over the span. With a foil, which is another wording of the span
after the same prefix, it is that less the foil's sum (Yin and Neubig, 2022).
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from faithjax.attribution.case import Case, Focus
from faithjax.attribution.saliency import GradientScores, Sides, embed
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params, Trace, decoder_inputs, encode
from faithjax.numerics.chunking import map_wanted, scale
from faithjax.numerics.probabilities import token_log_probs

_ROWS_AT_ONCE = 32


def focused_pass(case: Case, point: Sides) -> tuple[Trace, Callable[..., GradientScores]]:
    """As `traced_pass`, but every target position's row holds the scores of the whole span."""
    model, params, batch, focus = case.model, case.params, case.batch, case.focus
    assert focus is not None
    features, pull, trace = jax.vjp(
        lambda point: _run(model, params, batch, focus, point), point, has_aux=True
    )

    def scores(along: Sides, foils: Int[Array, "batch target"] | None = None) -> GradientScores:
        if foils is not None and focus.foil is not None:  # A whole foil goes before single tokens.
            foils = jnp.where((focus.foil >= 0).any(axis=1, keepdims=True), -1, foils)
        at_features, _ = _read(model, params, wordings(batch, focus), features, foils)
        (gradient,) = pull(at_features.at[1:].multiply(-1))
        saliency = jax.tree.map(lambda e, g: jnp.sum(e * g, axis=-1), along, gradient)
        found = GradientScores(saliency, jax.tree.map(lambda g: jnp.abs(g).mean(-1), gradient))
        return jax.tree.map(lambda row: jnp.repeat(row[:, None], batch.target.shape[1], 1), found)

    return trace, scores


def span_log_probs(
    model: Model, params: Params, batch: Batch, focus: Focus
) -> Float[Array, "batch wording"]:
    """Σ log p(y_t) over the span, and over any foil."""
    features, _ = _run(model, params, batch, focus, embed(model, params, batch))
    return _read(model, params, wordings(batch, focus), features)[1].sum(axis=-1).T


def wordings(batch: Batch, focus: Focus) -> list[tuple[Batch, Focus]]:
    """The batch with its span, and then with any foil written into the target as the span."""
    found = [(batch, Focus(focus.span & batch.target_mask))]
    if focus.foil is not None:
        span = focus.foil >= 0
        target, mask = jnp.where(span, focus.foil, batch.target), batch.target_mask | span
        found.append((dataclasses.replace(batch, target=target, target_mask=mask), Focus(span)))
    return found


def _run(
    model: Model, params: Params, batch: Batch, focus: Focus, point: Sides
) -> tuple[Float[Array, "wording batch target width"], Trace]:
    """The features of each wording, and the target's trace. Both share the source and prefix."""
    memory = encode(model, params, point.source, batch.source, batch.source_mask)
    if focus.foil is None:
        trace = model.decode(params, memory, point.prefix)
        return trace.features[None], trace
    other, (span, _) = wordings(batch, focus)[1]
    inputs = model.embed_target(params, decoder_inputs(model, other.target))
    has_parted = jnp.cumsum(span, axis=1) - span > 0
    both = jnp.stack([point.prefix, jnp.where(has_parted[..., None], inputs, point.prefix)])
    traces = jax.vmap(lambda prefix: model.decode(params, memory, prefix))(both)
    return traces.features, jax.tree.map(lambda leaf: leaf[0], traces)


def _read(
    model: Model,
    params: Params,
    said: list[tuple[Batch, Focus]],
    features: Float[Array, "wording batch target width"],
    rivals: Int[Array, "batch target"] | None = None,
) -> tuple[Float[Array, "wording batch target width"], Float[Array, "wording batch target"]]:
    """The gradient of each span token's log p with respect to its features, and that log p.

    The log p of a rival, where it is not -1, is taken off the target's. The output layer runs on
    the spans alone, since a long target's logits would not fit in memory.
    """
    tokens = jnp.stack([batch.target for batch, _ in said])
    wanted = jnp.stack([focus.span for _, focus in said])
    against = jnp.full_like(tokens, -1).at[0].set(-1 if rivals is None else rivals)

    def total(features: Array, tokens: Array, against: Array) -> tuple[Array, Array]:
        logits = model.logits(params, features)
        found = token_log_probs(logits, tokens)
        if rivals is not None:
            found -= jnp.where(against < 0, 0, token_log_probs(logits, jnp.maximum(against, 0)))
        return found.sum(), found

    rows = features.reshape(tokens.size, -1), tokens.ravel(), against.ravel()
    size = min(tokens.size, _ROWS_AT_ONCE * scale())
    gradient, found = map_wanted(jax.grad(total, has_aux=True), wanted.ravel(), *rows, size=size)
    return gradient.reshape(features.shape), found.reshape(tokens.shape)
