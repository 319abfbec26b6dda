"""The six score methods that Ding et al. (2019) compare: three scores, plain or smoothed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Key, PRNGKeyArray

from faithjax import randomness
from faithjax.attribution.saliency import Embeddings, GradientScores, Matrix, traced_pass
from faithjax.batch import Batch
from faithjax.models.interface import Model, Params


class Scores(struct.PyTreeNode):
    """One method's result, 0 on padding.

    Attributes:
        signed: The score itself; for a smoothed method, its mean over the samples.
        shares: Each sample clamped at 0 and normalised over the source, then averaged. Links are
            read from these. A row with no positive score is all 0.
    """

    signed: Matrix
    shares: Matrix


class _Reading(NamedTuple):
    """All that one pass yields. XLA drops whatever no method reads."""

    attention: Matrix
    gradients: GradientScores


class _Method(NamedTuple):
    score: Callable[[_Reading], Matrix]
    smoothed: bool


METHODS = {
    "attention": _Method(lambda reading: reading.attention, smoothed=False),
    "smoothed_attention": _Method(lambda reading: reading.attention, smoothed=True),
    "li": _Method(lambda reading: reading.gradients.li, smoothed=False),
    "li_smoothgrad": _Method(lambda reading: reading.gradients.li, smoothed=True),
    "saliency": _Method(lambda reading: reading.gradients.saliency, smoothed=False),
    "smoothgrad": _Method(lambda reading: reading.gradients.saliency, smoothed=True),
}


def attribute(
    model: Model,
    params: Params,
    batch: Batch,
    methods: Sequence[str],
    *,
    key: PRNGKeyArray,
    samples: int = 30,
    sigma: ArrayLike = 0.15,
) -> dict[str, Scores]:
    """Scores every source position for every target token. The methods share their passes.

    Args:
        model: The architecture.
        params: Its parameters.
        batch: Sources with the translations to examine.
        methods: Any of `attention`, `li` and `saliency`, and their smoothed forms
            `smoothed_attention`, `li_smoothgrad` and `smoothgrad`.
        key: Seeds the noise.
        samples: The number of noisy copies that smoothed methods average over.
        sigma: The noise's standard deviation, as a share of the range of a sentence's embeddings.
    """
    if unknown := [name for name in methods if name not in METHODS]:
        raise ValueError(f"unknown method {unknown[0]!r}; choose from {', '.join(METHODS)}")
    if samples < 1:
        raise ValueError(f"samples must be at least 1, not {samples}")
    clean = model.embed_source(params, batch.source)
    real = batch.target_mask[:, :, None] & batch.source_mask[:, None, :]

    def score(embeddings: Embeddings, names: Sequence[str]) -> dict[str, Scores]:
        trace, gradients = traced_pass(model, params, batch, embeddings)
        reading = _Reading(model.attention_score(trace.attention), gradients(clean))
        return {name: _with_shares(real * METHODS[name].score(reading)) for name in names}

    results: dict[str, Scores] = {}
    if plain := [name for name in methods if not METHODS[name].smoothed]:
        results |= score(clean, plain)
    if smoothed := [name for name in methods if METHODS[name].smoothed]:
        keys = randomness.sentence_keys(key, batch.source, batch.source_mask)

        def sample(index: Array) -> dict[str, Scores]:
            noisy = add_noise(clean, batch.source_mask, sigma, randomness.fold(keys, index))
            return score(noisy, smoothed)

        draws = jax.lax.map(sample, jnp.arange(samples))
        results |= jax.tree.map(lambda values: values.mean(axis=0), draws)
    return results


def add_noise(
    embeddings: Embeddings,
    mask: Bool[Array, "batch source"],
    sigma: ArrayLike,
    keys: Key[Array, " batch"],
) -> Embeddings:
    """Adds Gaussian noise of deviation σ · (max - min), with one range for each sentence."""
    # Padding borrows the first position's values, which leaves the range as it is.
    real = jnp.where(mask[..., None], embeddings, embeddings[:, :1])
    deviation = sigma * jnp.ptp(real, axis=(1, 2), keepdims=True)
    return embeddings + deviation * randomness.normal_like(keys, embeddings)


def _with_shares(signed: Matrix) -> Scores:
    positive = jnp.maximum(signed, 0)
    total = positive.sum(axis=-1, keepdims=True)
    return Scores(signed, positive / jnp.where(total > 0, total, 1))
