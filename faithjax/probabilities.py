"""Reading tokens and their probabilities off an output layer."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def token_log_probs(
    logits: Float[Array, "*shape vocabulary"], tokens: Int[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """log softmax(logits)[token]. Log-probabilities are valid logits."""
    return pick(logits, tokens) - jax.nn.logsumexp(logits, axis=-1)


def pick(values: Float[Array, "*shape n"], index: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    """One entry of the last axis for each row."""
    return jnp.take_along_axis(values, index[..., None], axis=-1)[..., 0]


def top_token(logits: Float[Array, "*shape vocabulary"]) -> Int[Array, "*shape"]:
    """`argmax` over the vocabulary, as two plain reductions, which XLA vectorises on a CPU."""
    size = logits.shape[-1]
    ids = jax.lax.broadcasted_iota(jnp.float32, logits.shape, logits.ndim - 1)
    is_top = logits == logits.max(axis=-1, keepdims=True)
    return jnp.where(is_top, ids, size - 1).min(axis=-1).astype(jnp.int32)
