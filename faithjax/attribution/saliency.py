"""Gradients of each target token's log-probability with respect to the source embeddings."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax.batch import Batch
from faithjax.models.interface import Model, Params, Trace, teacher_force
from faithjax.probabilities import token_log_probs

Embeddings: TypeAlias = Float[Array, "batch source width"]
Matrix: TypeAlias = Float[Array, "batch target source"]

_STEPS_AT_ONCE = 4
"""Target positions per vmapped backward pass. It bounds memory and changes no result."""


class GradientScores(NamedTuple):
    """Two ways to reduce the gradient g_ti = ∂ log p(y_t) / ∂e_i to a number.

    Attributes:
        saliency: e_i · g_ti (Ding et al., 2019).
        li: The mean of |g_ti| over its dimensions (Li et al., 2016).
    """

    saliency: Matrix
    li: Matrix


def word_saliency(model: Model, params: Params, batch: Batch) -> Matrix:
    """The derivative of log p(y_t) with respect to the 1 in source word i's one-hot row.

    That is e_i · ∂ log p(y_t) / ∂e_i, which needs no array of the vocabulary's size. It is signed,
    and 0 on padding. From Ding, Xu and Koehn (2019), "Saliency-driven Word Alignment
    Interpretation for Neural Machine Translation".
    """
    clean = model.embed_source(params, batch.source)
    _, scores = traced_pass(model, params, batch, clean)
    return scores(clean).saliency


def traced_pass(
    model: Model,
    params: Params,
    batch: Batch,
    embeddings: Embeddings,
    *,
    key: Key[Array, " batch"] | None = None,
) -> tuple[Trace, Callable[[Embeddings], GradientScores]]:
    """One forward pass from `embeddings`, and a function that scores its gradients.

    That function takes the embeddings to dot the gradients with, which SmoothGrad keeps clean.
    """

    def forward(source: Embeddings) -> tuple[Array, Trace]:
        trace = teacher_force(model, params, batch, source_embeddings=source, key=key)
        return trace.features, trace

    features, pullback, trace = jax.vjp(forward, embeddings, has_aux=True)

    def log_likelihood(features: Array) -> Array:
        log_probs = token_log_probs(model.logits(params, features), batch.target)
        return jnp.sum(log_probs, where=batch.target_mask)

    def scores(clean: Embeddings) -> GradientScores:
        # Token t reads only the features of step t, so the output layer is differentiated once.
        at_features = jax.grad(log_likelihood)(features)
        steps = jnp.arange(features.shape[1])

        def row(step: Array) -> GradientScores:
            # Sentences do not interact, so one backward pass serves step t of them all.
            (gradient,) = pullback(jnp.where((steps == step)[None, :, None], at_features, 0))
            return GradientScores(jnp.sum(clean * gradient, -1), jnp.mean(jnp.abs(gradient), -1))

        rows = jax.lax.map(row, steps, batch_size=min(_STEPS_AT_ONCE, len(steps)))
        return jax.tree.map(lambda scores: scores.swapaxes(0, 1), rows)

    return trace, scores


def top_position(scores: Matrix, among: Bool[Array, "batch source"]) -> Int[Array, "batch target"]:
    """The source position with the highest score."""
    return jnp.argmax(jnp.where(among[:, None], scores, -jnp.inf), axis=-1)
