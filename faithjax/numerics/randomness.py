"""Random draws that depend on a sentence and a position, never on the padded shape.

A draw of shape `[batch, length]` from one key changes when either size does. Here each sentence
gets a key from its content, and each position a key from its index.
"""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Key, PRNGKeyArray, UInt32

from faithjax.numerics.threefry import as_threefry, bits, fold_in

OneOrMoreKeys: TypeAlias = PRNGKeyArray | Key[Array, " batch"] | UInt32[Array, "batch 2"]
"""One key, or one for each sentence."""


def sentence_keys(
    key: PRNGKeyArray, ids: Int[Array, "batch length"], mask: Bool[Array, "batch length"]
) -> Key[Array, " batch"]:
    """One key per sentence, made from `key` and the sentence's real tokens."""
    by_position = fold_in(_typed(key), jnp.arange(ids.shape[1])[None])
    hashes = bits(fold_in(by_position, ids))
    return fold_in(_typed(key), jnp.sum(hashes, axis=1, where=mask, dtype=jnp.uint32))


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


def fold(keys: Key[Array, "*shape"], data: ArrayLike) -> Key[Array, "*shape"]:
    """`jax.random.fold_in` for an array of keys."""
    return fold_in(keys, data)


def spread(keys: Key[Array, "..."], shape: tuple[int, ...]) -> Key[Array, "..."]:
    """Appends axes of `shape`, with a key for each index that ignores the axes' sizes."""
    if not shape:
        return keys
    *outer, last = shape
    keys = jnp.broadcast_to(keys.reshape(*keys.shape, *[1] * len(outer)), (*keys.shape, *outer))
    if outer:  # As a loop, their draws are compiled once.
        keys = as_threefry(keys)
        keys = jax.lax.scan(lambda carry, at: (fold_in(carry, at), None), keys, jnp.indices(outer))[
            0
        ]
    return fold_in(keys[..., None], jnp.arange(last))


def uniform(keys: Key[Array, " batch"], shape: tuple[int, ...]) -> Float[Array, "batch ..."]:
    """Uniform draws in [0, 1). Growing any axis of `shape` keeps the earlier draws."""
    return (bits(spread(keys, shape)) >> 9).astype(jnp.float32) * 2.0**-23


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
