"""A feed-forward network whose derivative leaves out the units that never fire.

In a large trained Transformer, a token sets off a few in a hundred of a layer's ReLUs, and a whole
sentence about a third. No derivative passes through the others, so their weights are not read.
"""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from faithjax.models.interface import Params

_BLOCK, _FEWEST_BLOCKS = 256, 8

_States: TypeAlias = Float[Array, "batch length width"]


def is_wide(units: int) -> bool:
    """Whether a layer consists of whole blocks, and of enough that leaving some out pays."""
    return units >= _BLOCK * _FEWEST_BLOCKS and units % _BLOCK == 0


@jax.custom_jvp
def relu_network(first: Params, second: Params, inputs: _States) -> _States:
    """relu(x W₁ + b₁) W₂ + b₂, of which only x may be differentiated."""
    return _dense(second, jax.nn.relu(_dense(first, inputs)))


def _dense(layer: Params, inputs: Array) -> Array:
    return inputs @ layer["kernel"] + (layer["bias"][None, None] if "bias" in layer else 0)


@relu_network.defjvp
@jax.jit
def _jvp(primals: tuple[Params, Params, _States], tangents: Any) -> tuple[_States, _States]:
    (first, second, inputs), tangent = primals, tangents[2]
    hidden = jax.nn.relu(_dense(first, inputs))
    fires = hidden > 0
    active = fires.any(axis=(0, 1))
    blocks = jnp.argsort(~active).reshape(-1, _BLOCK)

    @jax.checkpoint  # Gathering the weights again is quicker than storing them.
    def add_block(total: _States, units: Int[Array, " block"]) -> tuple[_States, None]:
        def added() -> _States:
            # Indexing by columns would read them one by one, and this reads along the rows.
            rows = jnp.arange(inputs.shape[-1])[:, None]
            passed = jnp.where(fires[..., units], tangent @ first["kernel"][rows, units[None]], 0)
            return total + passed @ second["kernel"][units]

        return jax.lax.cond(active[units[0]], added, lambda: total), None

    return _dense(second, hidden), jax.lax.scan(add_block, jnp.zeros_like(tangent), blocks)[0]
