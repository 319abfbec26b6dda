"""The derivative of a layer norm or an RMS norm, for many tangents at the same states.

With u = x / rms(x) and n its width, du = (dx − u (u · dx) / n) / rms(x).
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from faithjax.models.interface import Params
from faithjax.numerics.derivatives import row_products, with_shortcut

_States: TypeAlias = Float[Array, "batch length width"]


@functools.cache
def norm_with_shortcut(layer: nn.LayerNorm | nn.RMSNorm) -> Callable[[Params, _States], _States]:
    """The layer as a function of its weights and inputs."""

    def norm(weights: Params, states: _States) -> _States:
        return jnp.asarray(layer.apply({"params": weights}, states))

    def jvp(weights: Params, states: _States, tangents: _States) -> tuple[_States, _States]:
        outputs = norm(weights, states)
        if isinstance(layer, nn.LayerNorm):
            states, tangents = (x - x.mean(axis=-1, keepdims=True) for x in (states, tangents))
        gain = jax.lax.rsqrt(jnp.mean(jnp.square(states), axis=-1, keepdims=True) + layer.epsilon)
        along = row_products(tangents, states)
        # As a product of matrices, its transpose is one too.
        tangents -= jnp.einsum("bl,blw->blw", along, states * (gain**2 / states.shape[-1]))
        return outputs, tangents * (gain * weights["scale"][None, None])

    return with_shortcut(norm, jvp)
