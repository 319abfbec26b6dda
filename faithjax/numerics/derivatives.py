"""Shortcuts for the derivative with respect to a layer's inputs, which leave others as they are."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero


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


def as_array(tangent: Any) -> jax.Array:
    return jnp.zeros(tangent.shape, tangent.dtype) if isinstance(tangent, SymbolicZero) else tangent
