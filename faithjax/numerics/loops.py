"""Loops of many tiny steps, whose number the data decides, as one piece of machine code.

XLA runs a loop's operations one by one, each at a cost far above that of adding two short rows.
Its CPU backend can compile a whole call as one kernel instead. Such a call may hold no matrix
product, and it is slow unless the compiler optimises.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, ArrayLike


def one_kernel(function: Callable[..., Array]) -> Callable[..., Array]:
    """Its keywords are static. An XLA that ignores the marks gives the same result, more slowly."""
    given = inspect.signature(function).parameters.values()
    jitted = jax.jit(function, static_argnames=[x.name for x in given if x.kind is x.KEYWORD_ONLY])

    @functools.wraps(function)
    def marked(*arrays: Array, **static: Any) -> Array:
        # XLA aborts if a kernel leaves an argument unread, as it would one that is a constant.
        found = jitted(*jax.lax.optimization_barrier(arrays), **static)
        return set_xla_metadata(found, xla_cpu_small_call="true", inlineable="false")

    return marked


def part(array: Array, *places: ArrayLike | None) -> Array:
    """`array[places]`, where None takes a whole axis. No axis is dropped, and none wraps around."""
    places += (None,) * (array.ndim - len(places))
    sizes = [size if n is None else 1 for n, size in zip(places, array.shape, strict=True)]
    return jax.lax.dynamic_slice(array, _starts(array, places), sizes, allow_negative_indices=False)


def with_part(array: Array, new: Array, *places: ArrayLike | None) -> Array:
    """The array in which `new` is that `part`."""
    starts = _starts(array, places)
    return jax.lax.dynamic_update_slice(array, new, starts, allow_negative_indices=False)


def _starts(array: Array, places: tuple[ArrayLike | None, ...]) -> list[Array]:
    given = [jnp.int32(0 if place is None else place) for place in places]
    return given + [jnp.int32(0)] * (array.ndim - len(given))


def joining_rows(function: Callable[..., Array]) -> Callable[..., Array]:
    """For a function that treats each row of its arrays alone: `vmap` just gives it more rows.

    What all rows share is passed by keyword.
    """

    def plain(rows: tuple[Array, ...], shared: dict[str, Any]) -> Array:
        return function(*rows, **shared)

    joined = jax.custom_batching.custom_vmap(plain)

    @joined.def_vmap
    def batched(size: int, are_batched: Any, rows: Any, shared: Any) -> tuple[Array, bool]:
        def stacked(is_batched: bool, array: Array) -> Array:
            return array if is_batched else jax.lax.broadcast(array, [size])

        rows = jax.tree.map(stacked, are_batched[0], rows)
        if any(jax.tree.leaves(are_batched[1])):
            axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, are_batched[1])
            return jax.vmap(plain, (0, axes))(rows, shared), True
        found = joined(jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), rows), shared)
        return found.reshape(size, -1, *found.shape[1:]), True

    return functools.wraps(function)(lambda *rows, **shared: joined(rows, shared))
