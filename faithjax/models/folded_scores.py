"""The derivative of attention's scores, straight from the states that make queries and keys.

    d(q_t · k_s) = dx_t · (W_q k_s) + dx_s · (W_k q_t)

The products in brackets serve every tangent. With them, a tangent meets one vector for each head
and position, and in a short sentence those are fewer than the columns of W.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from faithjax.models.attention import PerHead, Weights
from faithjax.numerics.derivatives import with_shortcut


class Projection(NamedTuple):
    """Queries or keys, with the states that they come from."""

    vectors: PerHead
    states: Float[Array, "batch length width"]


class Kernels(NamedTuple):
    """The transposed kernels of the queries and the keys, and the layers that they belong to.

    Nothing reads the layers, but `with_shortcut` must see whether a bias is differentiated.
    """

    turned: Sequence[Array]
    layers: Any


def is_worth_folding(queries: Projection, keys: Projection) -> bool:
    """It costs as much as it saves where the mean length nears a head's size."""
    return (queries.states.shape[1] + keys.states.shape[1]) / 2 <= 0.7 * keys.vectors.shape[-1]


def _unchanged(_: Kernels, sides: Sequence[Projection]) -> tuple[Array, Array, Weights]:
    queries, keys = (side.vectors for side in sides)
    return queries, keys, jnp.zeros((*queries.shape[:3], keys.shape[2]), keys.dtype)


def _jvp(kernels: Kernels, sides: Sequence[Projection], tangents: Any) -> tuple[Any, Any]:
    def through(side: int) -> Array:
        others = sides[1 - side].vectors
        batch, heads, length, size = others.shape
        # The barriers keep both products in the plain form, which is the quickest on a CPU.
        by_head = jax.lax.optimization_barrier(others.swapaxes(0, 1))
        kernel = kernels.turned[side].reshape(heads, size, -1)
        table = jax.lax.dot_general(by_head, kernel, (((3,), (1,)), ((0,), (0,)))).swapaxes(0, 1)
        table = jax.lax.optimization_barrier(table.reshape(batch, heads * length, -1))
        states = tangents[side].states
        # Under `vmap`, a second batch axis would make XLA copy the table twice.
        alone = batch == 1
        scores = jnp.inner(states[0], table[0]) if alone else jax.vmap(jnp.inner)(states, table)
        return scores.reshape(batch, -1, heads, length).swapaxes(1, 2)

    outputs = _unchanged(kernels, sides)
    return outputs, (*map(jnp.zeros_like, outputs[:2]), through(0) + through(1).swapaxes(2, 3))


folded = with_shortcut(_unchanged, _jvp)
"""The queries and keys with no derivative, and zeros to add to the scores, which carry it."""
