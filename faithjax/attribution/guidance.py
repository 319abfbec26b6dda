"""A loss that draws attention to the source words with the highest saliency."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from faithjax import randomness
from faithjax.attribution.case import Matrix, normalized
from faithjax.attribution.noise import add_noise
from faithjax.attribution.saliency import Embeddings, embed
from faithjax.batch import Batch
from faithjax.models.interface import Model, Params
from faithjax.probabilities import token_log_probs

_SIGMA = 0.15
_SMALLEST_WEIGHT = 1e-12


class Sample(NamedTuple):
    """Target tokens drawn from each sentence, with their saliency at a noisy copy of the source.

    Attributes:
        steps: Their positions.
        weights: How many of the sentence's tokens each stands for, and 0 if it is padding.
        saliency: Signed, and 0 outside the source's words.
    """

    steps: Int[Array, "batch tokens"]
    weights: Float[Array, "batch tokens"]
    saliency: Float[Array, "batch tokens source"]

    def rows(self, attention: Matrix) -> Float[Array, "batch tokens source"]:
        return jnp.take_along_axis(attention, self.steps[..., None], axis=1)


def guidance_loss(
    model: Model,
    params: Params,
    batch: Batch,
    attention: Matrix,
    keys: Key[Array, " batch"],
    *,
    tokens: int,
    noise: str,
) -> Float[Array, ""]:
    """An estimate of -Σ_t Σ_i q_ti · log α_ti, where q_t is SmoothGrad's share of each word.

    The sum is linear in q, so one noisy copy and a few `tokens` of each sentence leave it unbiased.
    α is scaled to sum to 1 over the source's words, and the gradient flows only into it.
    """
    frozen = jax.lax.stop_gradient(params)
    sample = sample_saliency(model, frozen, batch, keys, tokens=tokens, noise=noise)
    shares = normalized(jnp.maximum(sample.saliency, 0))
    on_words = normalized(sample.rows(attention) * batch.perturbable[:, None])
    return -jnp.sum(sample.weights[..., None] * shares * jnp.log(on_words + _SMALLEST_WEIGHT))


def sample_saliency(
    model: Model,
    params: Params,
    batch: Batch,
    keys: Key[Array, " batch"],
    *,
    tokens: int,
    noise: str,
) -> Sample:
    """It takes a forward pass without dropout, and a backward pass for each of the `tokens`."""
    mask, clean = batch.target_mask, embed(model, params, batch)
    draws = jnp.where(mask, randomness.uniform(randomness.fold(keys, 1), mask.shape[1:]), -1)
    _, steps = jax.lax.top_k(draws, min(tokens, mask.shape[1]))

    def read(source: Embeddings) -> Float[Array, "batch tokens width"]:
        memory = model.encode(params, source, batch.source_mask)
        features = model.decode(params, memory, clean.prefix).features
        return jnp.take_along_axis(features, steps[..., None], axis=1)

    def log_likelihood(features: Float[Array, "batch tokens width"]) -> Float[Array, ""]:
        drawn = jnp.take_along_axis(batch.target, steps, axis=1)
        return token_log_probs(model.logits(params, features), drawn).sum()

    noisy = add_noise(clean.source, batch.source_mask, _SIGMA, randomness.fold(keys, 2), noise)
    features, pull = jax.vjp(read, noisy)
    slopes = jax.grad(log_likelihood)(features)

    def row(here: Float[Array, " tokens"]) -> Float[Array, "batch source"]:
        return jnp.sum(clean.source * pull(slopes * here[None, :, None])[0], axis=-1)

    saliency = jax.vmap(row, out_axes=1)(jnp.eye(steps.shape[1], dtype=slopes.dtype))
    stands_for = jnp.maximum(mask.sum(axis=1, keepdims=True) / tokens, 1)
    weights = stands_for * jnp.take_along_axis(mask, steps, axis=1)
    return Sample(steps, weights, saliency * batch.perturbable[:, None])
