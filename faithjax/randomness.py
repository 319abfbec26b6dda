"""Random draws that depend on a sentence and a position, never on the padded shape.

A draw of shape `[batch, length]` from one key changes when either size does. Here each sentence
gets a key from its content, and each position a key from its index.
"""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key, PRNGKeyArray, UInt32

OneOrMoreKeys: TypeAlias = PRNGKeyArray | Key[Array, " batch"] | UInt32[Array, "batch 2"]
"""One key, or one for each sentence."""


def sentence_keys(
    key: PRNGKeyArray, ids: Int[Array, "batch length"], mask: Bool[Array, "batch length"]
) -> Key[Array, " batch"]:
    """One key per sentence, made from `key` and the sentence's real tokens."""
    key = _typed(key)

    def token_hash(position: Array, token: Array) -> Array:
        token_key = jax.random.fold_in(jax.random.fold_in(key, position), token)
        return jax.random.bits(token_key, dtype=jnp.uint32)

    hashes = jax.vmap(jax.vmap(token_hash), in_axes=(None, 0))(jnp.arange(ids.shape[1]), ids)
    digests = jnp.sum(hashes, axis=1, where=mask, dtype=jnp.uint32)
    return jax.vmap(jax.random.fold_in, in_axes=(None, 0))(key, digests)


def as_sentence_keys(
    key: OneOrMoreKeys, ids: Int[Array, "batch length"], mask: Bool[Array, "batch length"]
) -> Key[Array, " batch"]:
    """Keeps one key per sentence as it is, and makes `sentence_keys` of a single key."""
    key = _typed(key)
    return key if key.ndim else sentence_keys(key, ids, mask)


def as_row_keys(key: OneOrMoreKeys, rows: int) -> Key[Array, " batch"]:
    """Keeps one key per row as it is, and spreads a single key over the rows."""
    key = _typed(key)
    return key if key.ndim else spread(key, (rows,))


def fold(keys: Key[Array, "*shape"], data: int | Int[Array, ""]) -> Key[Array, "*shape"]:
    """`jax.random.fold_in` for an array of keys."""
    return jax.vmap(jax.random.fold_in, in_axes=(0, None))(keys.ravel(), data).reshape(keys.shape)


def spread(keys: Key[Array, "..."], shape: tuple[int, ...]) -> Key[Array, "..."]:
    """Appends axes of `shape`, with a key for each index that ignores the axes' sizes."""
    for size in shape:
        keys = jax.vmap(fold, in_axes=(None, 0), out_axes=-1)(keys, jnp.arange(size))
    return keys


def uniform(keys: Key[Array, " batch"], shape: tuple[int, ...]) -> Float[Array, "batch ..."]:
    """Uniform draws in [0, 1). Growing any axis of `shape` keeps the earlier draws."""
    cells = spread(keys, shape)
    draws = jax.vmap(lambda key: jax.random.uniform(key, dtype=jnp.float32))(cells.ravel())
    return draws.reshape(cells.shape)


def normal_like(
    keys: Key[Array, " batch"], like: Float[Array, "batch length width"]
) -> Float[Array, "batch length width"]:
    """Standard normal vectors, one for each position."""
    draw = jax.vmap(jax.vmap(lambda key: jax.random.normal(key, like.shape[2:], like.dtype)))
    return draw(spread(keys, like.shape[1:2]))


def _typed(key: OneOrMoreKeys) -> Key[Array, "..."]:
    if jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        return key
    return jax.random.wrap_key_data(key)
