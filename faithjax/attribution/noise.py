"""Noisy copies of the source embeddings, for the smoothed methods."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Key

from faithjax.attribution.case import Case
from faithjax.attribution.saliency import Embeddings
from faithjax.numerics import randomness
from faithjax.numerics.chunking import equal_chunks, scale

_POSITIONS = 48
"""A CPU runs copies together up to so many positions, as fewer wait for the weights to be read."""

_T = TypeVar("_T")
_Mask = Bool[Array, "batch source"]


def _full_range(embeddings: Embeddings, mask: _Mask) -> Float[Array, "batch 1 1"]:
    """max - min, as in Ding et al. A single outlier sets it."""
    # Padding borrows the first position's values, which leaves the range as it is.
    real = jnp.where(mask[..., None], embeddings, embeddings[:, :1])
    return jnp.ptp(real, axis=(1, 2), keepdims=True)


def _robust_range(embeddings: Embeddings, mask: _Mask) -> Float[Array, "batch 1 1"]:
    """Five interquartile ranges: about max - min for a sentence of normally distributed values."""
    values = jnp.where(mask[..., None], embeddings, jnp.inf).reshape(len(mask), -1)
    count = jnp.maximum(mask.sum(axis=1), 1) * embeddings.shape[-1]
    places = jnp.stack([count // 4, 3 * count // 4], axis=1)
    quartiles = jnp.take_along_axis(jnp.sort(values, stable=False), places, axis=1)
    return 5 * jnp.diff(jnp.where(mask.any(axis=1, keepdims=True), quartiles, 0))[..., None]


NOISE_SCALES = {"range": _full_range, "robust": _robust_range}


def add_noise(
    embeddings: Embeddings,
    mask: _Mask,
    sigma: ArrayLike,
    keys: Key[Array, " batch"],
    scale: str = "range",
) -> Embeddings:
    """Adds Gaussian noise whose deviation is σ times each sentence's own scale."""
    deviation = sigma * NOISE_SCALES[scale](embeddings, mask)
    return embeddings + deviation * randomness.normal_like(keys, embeddings)


def on_copies(case: Case, score: Callable[[Embeddings], _T], *, with_clean: bool = False) -> _T:
    """Stacks `score` of each copy. Every method sees the same ones.

    Those before `case.samples` are noisy, and `with_clean` the source itself follows.
    """
    batch = case.batch
    clean = case.model.embed_source(case.params, batch.source)
    keys = randomness.sentence_keys(case.key, batch.source, batch.source_mask)

    def sample(numbers: Int[Array, " batch"]) -> _T:
        sigma = jnp.where(numbers[:, None, None] < case.samples, case.sigma, 0)
        drawn = randomness.fold(keys, numbers)
        return score(add_noise(clean, batch.source_mask, sigma, drawn, case.noise))

    count = case.copies or case.samples + with_clean
    if (size := copies_at_once(count, batch.source_mask.size)) == 1:
        return jax.lax.map(sample, _numbers(case, count))
    found = jax.lax.map(sample, _numbers(case, count + -count % size), batch_size=size)
    return jax.tree.map(lambda copies: copies[:count], found)


def copies_at_once(count: int, positions: int) -> int:
    """Of so many copies of sources with so many positions in all."""
    return equal_chunks(count, _POSITIONS * scale() // positions)


def noisy_mean(case: Case, stacked: _T) -> _T:
    """Of what `on_copies` gave. With `case.copies`, it is their part of the mean."""
    total = _sum(case, stacked, lambda numbers: numbers < case.samples)
    return jax.tree.map(lambda values: values / case.samples, total)


def clean_copy(case: Case, stacked: _T) -> _T:
    """Of what `on_copies` gave. It is 0 if the source itself is not among `case.copies`."""
    return _sum(case, stacked, lambda numbers: numbers == case.samples)


def _sum(case: Case, stacked: _T, counts: Callable[[Array], Array]) -> _T:
    def total(values: Array) -> Array:
        wanted = counts(_numbers(case, len(values)))
        return values.sum(axis=0, where=jnp.expand_dims(wanted, range(2, values.ndim)))

    return jax.tree.map(total, stacked)


def _numbers(case: Case, count: int) -> Int[Array, "copies batch"]:
    return jnp.arange(count)[:, None] + jnp.broadcast_to(
        case.first_copy, (1, len(case.batch.source))
    )
