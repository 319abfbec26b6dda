"""Attention's two products for a step on a CPU, which read only the positions that a row has.

A step's attention waits for memory, and half of a table is padding or not yet written. Short runs
of memory are slow to read, so these tables keep the heads of a position side by side.
"""

import functools
import itertools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from faithjax.numerics.loops import joining_rows, one_kernel, part, with_part

_PerHead: TypeAlias = Float[Array, "batch head span size"]
_Wide: TypeAlias = Float[Array, "batch length inner"]
_Lengths: TypeAlias = Int[Array, " batch"]
_Weights: TypeAlias = Float[Array, "batch head span length"]


def ragged_scores(queries: _PerHead, keys: _Wide, lengths: _Lengths) -> _Weights:
    """Each query times each key, and 0 from a row's length on."""
    return _scores(queries.swapaxes(1, 2), keys, lengths).swapaxes(1, 2)


def ragged_context(weights: _Weights, values: _Wide, lengths: _Lengths) -> _PerHead:
    """The weighted sum of the values before a row's length."""
    return _context(weights.swapaxes(1, 2), values, lengths).swapaxes(1, 2)


@joining_rows
def with_last(table: _Wide, new: Float[Array, "batch 1 inner"], lengths: _Lengths) -> _Wide:
    """The table in which `new` is each row's last position."""
    return table.at[jnp.arange(len(table)), lengths - 1].set(new[:, 0], mode="clip")


@functools.cache
def compiles(heads: int, size: int) -> bool:
    """XLA hands a large sum to a library, which a kernel cannot call, and may move that limit."""
    shapes = ((1, 1, heads, size), "float32"), ((1, 2, heads * size), "float32"), ((1,), "int32")
    try:
        jax.jit(_scores).lower(*itertools.starmap(jax.ShapeDtypeStruct, shapes)).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _over_places(
    work: Callable[[Array, Array, Array, Array], Array], lengths: _Lengths, first: Array
) -> Array:
    """Folds `work(row, query, place, so_far)` over each query's places. `first` has both axes."""
    span = jnp.int32(first.shape[1])

    def of_query(number: Array, so_far: Array) -> Array:
        row, query = jax.lax.div(number, span), jax.lax.rem(number, span)
        step = functools.partial(work, row, query)
        return jax.lax.fori_loop(0, part(lengths, row)[0], step, so_far)

    return jax.lax.fori_loop(jnp.int32(0), len(first) * span, of_query, first)


@joining_rows
@one_kernel
def _scores(
    queries: Float[Array, "batch span head size"], keys: _Wide, lengths: _Lengths
) -> Float[Array, "batch span head length"]:
    keys = keys.reshape(len(keys), -1, *queries.shape[2:])

    def score(row: Array, query: Array, place: Array, scores: Array) -> Array:
        terms = part(queries, row, query) * part(keys, row, place)
        if terms.shape[-1] % 2 == 0:  # Two chains of additions run side by side.
            terms = jnp.add(*jnp.split(terms, 2, axis=-1))
        return with_part(scores, terms.sum(axis=-1, keepdims=True), row, query, None, place)

    empty = jnp.zeros((*queries.shape[:3], keys.shape[1]), queries.dtype)
    return _over_places(score, lengths, empty)


@joining_rows
@one_kernel
def _context(
    weights: Float[Array, "batch span head length"], values: _Wide, lengths: _Lengths
) -> Float[Array, "batch span head size"]:
    values = values.reshape(len(values), weights.shape[3], weights.shape[2], -1)

    def add(row: Array, query: Array, place: Array, context: Array) -> Array:
        term = part(weights, row, query, None, place) * part(values, row, place)
        return with_part(context, part(context, row, query) + term, row, query)

    empty = jnp.zeros((*weights.shape[:3], values.shape[3]), weights.dtype)
    return _over_places(add, lengths, empty)
