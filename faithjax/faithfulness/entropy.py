"""How spread out attention is."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def attention_entropy(weights: Float[Array, "*rows source"]) -> Float[Array, "*rows"]:
    """-Σ α log α in nats, with a finite gradient where a weight is 0."""
    present = weights > jnp.finfo(weights.dtype).tiny
    return -jnp.sum(weights * jnp.log(jnp.where(present, weights, 1)), axis=-1)


def normalize_entropy(
    entropy: Float[Array, "batch target"], source_mask: Bool[Array, "batch source"]
) -> Float[Array, "batch target"]:
    """Entropy over log S, and 0 where S is 1."""
    length = source_mask.sum(-1, keepdims=True)
    return jnp.where(length > 1, entropy / jnp.log(jnp.maximum(length, 2)), 0)
