"""Reading tokens and their probabilities off an output layer."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from faithjax.numerics.loops import joining_rows

_BLOCK = 128


def token_log_probs(
    logits: Float[Array, "*shape vocabulary"], tokens: Int[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """log softmax(logits)[token]. Log-probabilities are valid logits, and so is -inf.

    Where p is near 1, `logit - logsumexp` and its gradient cancel to rounding noise. Here the top
    token has -log1p(Σ exp(other - logit)), in which nothing cancels.
    """
    logit, top = pick(logits, tokens), jax.lax.stop_gradient(logits.max(axis=-1))
    is_top = logit >= top
    is_token = (
        jax.lax.broadcasted_iota(tokens.dtype, logits.shape, tokens.ndim) == tokens[..., None]
    )
    below = logits - jnp.where(is_top, logit, top)[..., None]
    others = jnp.exp(jnp.where(is_token, -jnp.inf, below)).sum(axis=-1)
    behind = jnp.where(is_top, 0, logit - top)
    return behind - jnp.log1p(jnp.expm1(behind) + others)


def row_log_probs(
    logits: Float[Array, "rows vocabulary"], best: Int[Array, " rows"] | None = None
) -> Float[Array, "rows vocabulary"]:
    """`log_softmax` for a search, in `top_tokens`' order. Each row's `best` token saves a pass."""
    by_token = jax.lax.optimization_barrier(logits.T)  # Or XLA would undo the transposition.
    top = by_token.max(axis=0) if best is None else by_token[best, jnp.arange(len(best))]
    by_token -= top[None]
    return (by_token - jnp.log(jnp.exp(by_token).sum(axis=0, keepdims=True))).T


joined_log_probs = joining_rows(row_log_probs)
"""Under `vmap`, XLA would transpose the logits of `row_log_probs` twice."""


def pick(values: Shaped[Array, "*shape n"], index: Int[Array, "*shape"]) -> Shaped[Array, "*shape"]:
    """One entry of the last axis for each row."""
    return jnp.take_along_axis(values, index[..., None], axis=-1)[..., 0]


def top_token(logits: Float[Array, "*shape vocabulary"]) -> Int[Array, "*shape"]:
    """`argmax` over the vocabulary, as two plain reductions, which XLA vectorises on a CPU."""
    size = logits.shape[-1]
    ids = jax.lax.broadcasted_iota(jnp.float32, logits.shape, logits.ndim - 1)
    is_top = logits == logits.max(axis=-1, keepdims=True)
    return jnp.where(is_top, ids, size - 1).min(axis=-1).astype(jnp.int32)


def best_tokens(
    logits: Float[Array, "*shape vocabulary"], ranks: int
) -> Int[Array, "*shape ranks"]:
    """The `ranks` most probable tokens in order, or all if the vocabulary is smaller."""
    if ranks == 1:
        return top_token(logits)[..., None]
    return jax.lax.top_k(jax.lax.stop_gradient(logits), min(ranks, logits.shape[-1]))[1]


def top_tokens(logits: Float[Array, "rows vocabulary"], count: int) -> Int[Array, "rows count"]:
    """`best_tokens` for the few rows of a search.

    They lie in the `count` blocks with the highest maxima. So a large vocabulary needs one plain
    reduction, and only those blocks are ranked.
    """
    rows, size = logits.shape
    if size < 16 * count * _BLOCK:
        return best_tokens(logits, count)
    # A turned product makes the logits in this order, so they need no copy.
    by_token = jnp.pad(logits.T, ((0, -size % _BLOCK), (0, 0)), constant_values=-jnp.inf)
    highest = by_token.reshape(-1, _BLOCK, rows).max(axis=1).T
    blocks = jnp.sort(best_tokens(highest, count))  # So that the lower id wins a tie.
    ids = (blocks[..., None] * _BLOCK + jnp.arange(_BLOCK)[None, None]).reshape(rows, -1)
    best = best_tokens(by_token[ids, jnp.arange(rows)[:, None]], count)
    best = jnp.take_along_axis(ids, best, axis=1).astype(jnp.int32)
    return jnp.minimum(best, size - 1)  # NaN may lead beyond.
