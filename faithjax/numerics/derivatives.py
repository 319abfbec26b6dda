"""Derivatives in the form in which a CPU takes many of them at one point most quickly."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from faithjax.numerics.chunking import only_on_cpu

_Rows: TypeAlias = Float[Array, "*rows size"]


def with_shortcut(function: Callable[[Any, Any], Any], rule: Callable[..., Any]) -> Any:
    """`function(weights, inputs)`, whose JVP is `rule(weights, inputs, tangents of the inputs)`.

    Where the weights are differentiated too, JAX's own rules apply.
    """
    rule, wrapped = jax.jit(rule), jax.custom_jvp(function)

    def jvp(primals: Any, tangents: Any) -> Any:
        dense = jax.tree.map(as_array, tangents)
        if all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(tangents[0])):
            return rule(*primals, dense[1])
        return jax.jvp(function, primals, dense)

    wrapped.defjvp(jvp, symbolic_zeros=True)
    return wrapped


@jax.jit
def row_products(tangents: _Rows, rows: _Rows) -> Float[Array, "*rows"]:
    """The inner product of each pair of rows.

    Under `vmap` over the tangents, XLA's plain sum of products is up to ten times slower on a CPU.
    """

    def as_matrices() -> Array:
        # XLA compiles a product with one column anew in each layer, and one with two not at all.
        twice = jax.lax.optimization_barrier(jnp.stack([rows, rows], axis=-2))
        return jnp.einsum("...i,...ci->...c", tangents, twice, precision="highest")[..., 0]

    return only_on_cpu(as_matrices, lambda: jnp.sum(tangents * rows, axis=-1))


@jax.custom_jvp
def softmax(scores: _Rows) -> _Rows:
    return jax.nn.softmax(scores)


@softmax.defjvp
def _softmax_jvp(primals: tuple[_Rows], tangents: tuple[_Rows]) -> tuple[_Rows, _Rows]:
    weights = softmax(*primals)
    return weights, weights * (tangents[0] - row_products(tangents[0], weights)[..., None])


@jax.custom_jvp
def log_softmax(scores: _Rows) -> _Rows:
    return jax.nn.log_softmax(scores)


@log_softmax.defjvp
def _log_softmax_jvp(primals: tuple[_Rows], tangents: tuple[_Rows]) -> tuple[_Rows, _Rows]:
    logs = log_softmax(*primals)
    return logs, tangents[0] - row_products(tangents[0], jnp.exp(logs))[..., None]


def as_array(tangent: Any) -> jax.Array:
    return jnp.zeros(tangent.shape, tangent.dtype) if isinstance(tangent, SymbolicZero) else tangent
