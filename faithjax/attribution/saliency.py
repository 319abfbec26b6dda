"""Gradients of each target token's log-probability with respect to the input embeddings."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax.attribution.case import Matrix
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params, Trace, decoder_inputs, encode
from faithjax.numerics.chunking import if_needed, is_large, passes_at_once, scale
from faithjax.numerics.derivatives import row_products
from faithjax.numerics.probabilities import token_log_probs

Embeddings: TypeAlias = Float[Array, "batch length width"]

_T = TypeVar("_T")


class Sides(NamedTuple):
    """An array for the source, and one for the decoder's inputs, the start token first."""

    source: Array
    prefix: Any


class GradientScores(NamedTuple):
    """Two ways to reduce the gradient g_ti = ∂ log p(y_t) / ∂e_i to a number, as `[batch, t, i]`.

    Attributes:
        saliency: e_i · g_ti (Ding et al., 2019).
        li: The mean of |g_ti| over its dimensions (Li et al., 2016), likewise as `Sides`.
    """

    saliency: Sides
    li: Any


def word_saliency(model: Model, params: Params, batch: Batch) -> Matrix:
    """The derivative of log p(y_t) with respect to the 1 in source word i's one-hot row.

    That is e_i · ∂ log p(y_t) / ∂e_i, which needs no array of the vocabulary's size. It is signed,
    and 0 on padding. From Ding, Xu and Koehn (2019), "Saliency-driven Word Alignment
    Interpretation for Neural Machine Translation".

    >>> faithjax.word_saliency(model, params, batch).shape
    (2, 4, 3)
    """
    clean = embed(model, params, batch)
    _, scores = traced_pass(model, params, batch, clean, only_saliency=True)
    return scores(clean).saliency.source


def embed(model: Model, params: Params, batch: Batch) -> Sides:
    return Sides(
        model.embed_source(params, batch.source),
        model.embed_target(params, decoder_inputs(model, batch.target)),
    )


def gradient_params(model: Model, params: Params) -> Params:
    """The parameters in the form in which a CPU takes a pass for each position most quickly."""
    is_quicker = scale() == 1 and is_large(params) and hasattr(model, "for_gradients")
    return cast(Any, model).for_gradients(params) if is_quicker else params


def traced_pass(
    model: Model,
    params: Params,
    batch: Batch,
    point: Sides,
    *,
    key: Key[Array, " batch"] | None = None,
    only_saliency: bool = False,
) -> tuple[Trace, Callable[..., GradientScores]]:
    """One forward pass from the embeddings `point`, and a function that scores its gradients.

    That function takes the embeddings to dot the gradients with, which SmoothGrad keeps clean.
    Given `foils` too, it differentiates log p(y_t) - log p(foil_t).

    It takes a backward pass for each target position. With `only_saliency` it gives just the
    source's saliency, and then takes a forward pass for each source position if that is fewer.
    """
    quick = gradient_params(model, params)

    def run(source: Array, prefix: Array = point.prefix) -> tuple[Array, Trace]:
        memory = encode(model, quick, source, batch.source, batch.source_mask, key)
        trace = model.decode(quick, memory, prefix, key=key)
        return trace.features, trace

    by_source = only_saliency and batch.source.shape[1] <= batch.target.shape[1]
    if by_source:
        features, push, trace = jax.linearize(run, point.source, has_aux=True)
    else:
        features, pull, trace = jax.vjp(run, *point, has_aux=True)

    def scores(along: Sides, foils: Int[Array, "batch target"] | None = None) -> GradientScores:
        # Token t reads only the features of step t, so the output layer is differentiated once.
        at_features = jax.grad(log_likelihood, argnums=3)(model, quick, batch, features, foils)

        def column(here: Bool[Array, "1 source 1"]) -> Float[Array, "batch target"]:
            return row_products(push(jnp.where(here, along.source, 0)), at_features)

        def row(here: Bool[Array, "1 target 1"]) -> GradientScores:
            gradient = Sides(*pull(jnp.where(here, at_features, 0)))
            saliency = jax.tree.map(row_products, gradient, along)
            if only_saliency:
                return GradientScores(Sides(saliency.source, None), None)
            return GradientScores(saliency, jax.tree.map(lambda g: jnp.abs(g).mean(-1), gradient))

        if not by_source:
            return _each_position(row, batch.target_mask, features.shape[-1])
        columns = _each_position(column, batch.source_mask, features.shape[-1])
        return GradientScores(Sides(columns.swapaxes(1, 2), None), None)

    return trace, scores


def _each_position(
    work: Callable[[Array], _T], mask: Bool[Array, "batch length"], width: int
) -> _T:
    """Stacks `work` on each position as axis 1, and leaves out those after the longest sentence.

    Sentences do not interact, so one pass serves that position of them all.
    """
    length = mask.shape[1]
    size = passes_at_once(length, mask.size, width)
    places = jnp.arange(-(-length // size) * size).reshape(-1, size, 1)

    def chunk(here: Bool[Array, "size length"]) -> _T:
        needed = jnp.any(here & mask.any(axis=0, keepdims=True))
        return if_needed(needed, lambda: jax.vmap(work)(here[:, None, :, None]))

    if size == length:  # A loop and a branch would only add to the compiling.
        return jax.vmap(work, out_axes=1)(jnp.eye(length, dtype=bool)[:, None, :, None])
    found = jax.lax.map(chunk, places == jnp.arange(length)[None, None])
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:length].swapaxes(0, 1), found)


def log_likelihood(
    model: Model,
    params: Params,
    batch: Batch,
    features: Float[Array, "batch target width"],
    foils: Int[Array, "batch target"] | None = None,
    axis: int | None = None,
) -> Float[Array, "..."]:
    """The sum of log p(y_t) over the real tokens, less that of any foils."""
    logits = model.logits(params, features)
    log_probs = token_log_probs(logits, batch.target)
    if foils is not None:
        log_probs -= token_log_probs(logits, foils)
    return jnp.sum(log_probs, axis, where=batch.target_mask)


def top_position(scores: Matrix, among: Bool[Array, "batch source"]) -> Int[Array, "batch target"]:
    """The source position with the highest score."""
    return jnp.argmax(jnp.where(among[:, None], scores, -jnp.inf), axis=-1)
