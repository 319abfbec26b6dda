"""A feed-forward network whose derivative leaves out the units that do not fire.

In a large trained Transformer, a position sets off one in twenty of a layer's ReLUs, and no
derivative passes through the others. Saliency sends many tangents through the same positions, so it
pays to gather each position's weights.
"""

import functools
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Bool, Float, Int

from faithjax.models.interface import Params
from faithjax.models.turned import dense_layer
from faithjax.numerics.chunking import wanted_first
from faithjax.numerics.derivatives import with_shortcut

FEWEST_UNITS = 2048
"""In a narrower layer, too few units are left out to make up for the gathering."""

_BLOCK = 64

_States: TypeAlias = Float[Array, "batch length width"]
_Tangents: TypeAlias = Float[Array, "passes rows width"]
_Table: TypeAlias = Float[Array, "units width"]


def _network(weights: tuple[Params, Array, Params], inputs: _States) -> _States:
    first, _, second = weights
    hidden = jax.nn.relu(dense_layer(first, jax.lax.collapse(inputs, 0, 2)))
    return dense_layer(second, hidden).reshape(inputs.shape)


def _jvp(
    weights: tuple[Params, Array, Params], inputs: _States, tangents: _States
) -> tuple[_States, _States]:
    first, turned, second = weights
    hidden = jax.nn.relu(dense_layer(first, jax.lax.collapse(inputs, 0, 2)))
    fires = hidden > 0
    rows = tangents.reshape(1, len(fires), -1)
    passed = _through.bind(rows, turned, second["kernel"], fires, *_blocks(fires))
    return dense_layer(second, hidden).reshape(inputs.shape), passed.reshape(inputs.shape)


relu_network = with_shortcut(_network, _jvp)
"""relu(x W₁ + b₁) W₂ + b₂. Its weights are the first layer, W₁ transposed, and the second."""


def _blocks(
    fires: Bool[Array, "rows units"],
) -> tuple[Int[Array, "rows _most block"], Int[Array, " rows"]]:
    """Each row's firing units in blocks, filled up with one beyond the last, and how many fire."""
    rows, size = fires.shape
    listed = wanted_first(fires, size + -size % _BLOCK)
    return listed.reshape(rows, -1, _BLOCK), fires.sum(axis=1)


def _plainly(tangents: _Tangents, first: _Table, second: _Table, fires: Array) -> _Tangents:
    return jnp.where(fires[None], jnp.inner(tangents, first), 0) @ second


def _by_blocks(
    tangents: _Tangents, first: _Table, second: _Table, fires: Array, blocks: Array, counts: Array
) -> _Tangents:
    """`_plainly`, in a time that grows with the number of units that fire."""

    def of_row(row: tuple[Array, Array, Array]) -> Float[Array, "passes width"]:
        tangent, blocks, needed = row

        def add_block(number: Array, total: Array) -> Array:
            units = blocks[number]
            into, out = (table.at[units].get(mode="clip") for table in (first, second))
            return total + jnp.where(units[None] < len(first), jnp.inner(tangent, into), 0) @ out

        return jax.lax.fori_loop(0, needed, add_block, jnp.zeros_like(tangent))

    # A backward pass gives nothing to the positions after its token, or to padding.
    needed = jnp.where(jnp.abs(tangents).sum(axis=(0, 2)) == 0, 0, -(-counts // _BLOCK))
    return jax.lax.map(of_row, (tangents.swapaxes(0, 1), blocks, needed)).swapaxes(0, 1)


# JAX cannot transpose a loop whose length varies, so the product is a primitive with its own rules.
_through = Primitive("through_active_units")
_through.def_impl(_by_blocks)
_through.def_abstract_eval(lambda tangents, *_: tangents)
mlir.register_lowering(_through, mlir.lower_fun(_by_blocks, multiple_results=False))


def _transposed(cotangents: Any, _: Any, first: Array, second: Array, *rest: Array) -> list[Any]:
    return [_through.bind(ad.instantiate_zeros(cotangents), second, first, *rest), *[None] * 5]


def _differentiated(inputs: Any, tangents: Any) -> tuple[Array, Array]:
    """A derivative of saliency itself is rare, and takes the plain way."""
    plainly = functools.partial(_plainly, fires=inputs[3])
    return jax.jvp(plainly, tuple(inputs[:3]), tuple(map(ad.instantiate_zeros, tangents[:3])))


def _batched(inputs: Any, axes: Any) -> tuple[Array, int]:
    """Further tangents become further passes, and further sentences further rows."""
    if axes[1] is not None or axes[2] is not None:
        return jax.vmap(_plainly, tuple(axes[:4]))(*inputs[:4]), 0
    if axes[3] is None:
        tangents = jnp.moveaxis(inputs[0], axes[0], 0)
        passed = _through.bind(jax.lax.collapse(tangents, 0, 2), *inputs[1:])
        return passed.reshape(tangents.shape), 0
    size = inputs[3].shape[axes[3]]
    tangents, *rows = (batching.bdim_at_front(inputs[n], axes[n], size) for n in (0, 3, 4, 5))
    tangents, rows = tangents.swapaxes(0, 1), [jax.lax.collapse(x, 0, 2) for x in rows]
    passed = _through.bind(jax.lax.collapse(tangents, 1, 3), *inputs[1:3], *rows)
    return passed.reshape(tangents.shape), 1


ad.primitive_transposes[_through] = _transposed
ad.primitive_jvps[_through] = _differentiated
batching.primitive_batchers[_through] = _batched
