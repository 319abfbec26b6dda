"""Gradients of each target token's log-probability with respect to the input embeddings."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax.attribution.case import Matrix
from faithjax.batch import Batch
from faithjax.models.interface import Model, Params, Trace, decoder_inputs
from faithjax.probabilities import token_log_probs

Embeddings: TypeAlias = Float[Array, "batch length width"]

_STEPS_AT_ONCE = 4
"""Target positions per vmapped backward pass. It bounds memory and changes no result."""


class Sides(NamedTuple):
    """An array for the source, and one for the decoder's inputs, the start token first."""

    source: Array
    prefix: Array


class GradientScores(NamedTuple):
    """Two ways to reduce the gradient g_ti = ∂ log p(y_t) / ∂e_i to a number, as `[batch, t, i]`.

    Attributes:
        saliency: e_i · g_ti (Ding et al., 2019).
        li: The mean of |g_ti| over its dimensions (Li et al., 2016).
    """

    saliency: Sides
    li: Sides


def word_saliency(model: Model, params: Params, batch: Batch) -> Matrix:
    """The derivative of log p(y_t) with respect to the 1 in source word i's one-hot row.

    That is e_i · ∂ log p(y_t) / ∂e_i, which needs no array of the vocabulary's size. It is signed,
    and 0 on padding. From Ding, Xu and Koehn (2019), "Saliency-driven Word Alignment
    Interpretation for Neural Machine Translation".
    """
    clean = embed(model, params, batch)
    _, scores = traced_pass(model, params, batch, clean)
    return scores(clean).saliency.source


def embed(model: Model, params: Params, batch: Batch) -> Sides:
    return Sides(
        model.embed_source(params, batch.source),
        model.embed_target(params, decoder_inputs(model, batch.target)),
    )


def traced_pass(
    model: Model,
    params: Params,
    batch: Batch,
    point: Sides,
    *,
    key: Key[Array, " batch"] | None = None,
) -> tuple[Trace, Callable[..., GradientScores]]:
    """One forward pass from the embeddings `point`, and a function that scores its gradients.

    That function takes the embeddings to dot the gradients with, which SmoothGrad keeps clean.
    Given `foils` too, it differentiates log p(y_t) - log p(foil_t). Under `jax.jit`, a side or a
    score that nobody reads is not computed.
    """

    def forward(point: Sides) -> tuple[Array, Trace]:
        memory = model.encode(params, point.source, batch.source_mask, key=key)
        trace = model.decode(params, memory, point.prefix, key=key)
        return trace.features, trace

    features, pullback, trace = jax.vjp(forward, point, has_aux=True)

    def scores(along: Sides, foils: Int[Array, "batch target"] | None = None) -> GradientScores:
        # Token t reads only the features of step t, so the output layer is differentiated once.
        at_features = jax.grad(log_likelihood, argnums=3)(model, params, batch, features, foils)
        steps = jnp.arange(features.shape[1])

        def row(step: Array) -> GradientScores:
            # Sentences do not interact, so one backward pass serves step t of them all.
            (gradient,) = pullback(jnp.where((steps == step)[None, :, None], at_features, 0))
            return GradientScores(
                jax.tree.map(lambda e, g: jnp.sum(e * g, axis=-1), along, gradient),
                jax.tree.map(lambda g: jnp.mean(jnp.abs(g), axis=-1), gradient),
            )

        rows = jax.lax.map(row, steps, batch_size=min(_STEPS_AT_ONCE, len(steps)))
        return jax.tree.map(lambda scores: scores.swapaxes(0, 1), rows)

    return trace, scores


def log_likelihood(
    model: Model,
    params: Params,
    batch: Batch,
    features: Float[Array, "batch target width"],
    foils: Int[Array, "batch target"] | None = None,
) -> Float[Array, ""]:
    """The sum of log p(y_t) over the real tokens, less that of any foils."""
    logits = model.logits(params, features)
    log_probs = token_log_probs(logits, batch.target)
    if foils is not None:
        log_probs -= token_log_probs(logits, foils)
    return jnp.sum(log_probs, where=batch.target_mask)


def top_position(scores: Matrix, among: Bool[Array, "batch source"]) -> Int[Array, "batch target"]:
    """The source position with the highest score."""
    return jnp.argmax(jnp.where(among[:, None], scores, -jnp.inf), axis=-1)
