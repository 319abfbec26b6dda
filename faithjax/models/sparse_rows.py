"""A dense layer on a CPU for rows that are mostly zero, as those after a trained ReLU are.

A turned product leaves the rows as columns, which would be slow to transpose. So the inputs may lie
along either axis.
"""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from faithjax.models.interface import Params
from faithjax.models.turned import is_turned, layer_product
from faithjax.numerics.loops import joining_rows, one_kernel, part, with_part

SPARSE = "sparse"
"""The entry of a layer's parameters that asks for this product."""

MOST_FILLED = 0.1
"""With a larger share of its inputs not zero, the plain product is about as quick."""

_BITS, _SAMPLE = 32, 1024

_AT_ONCE = 4
"""The inputs that a turn of the loop adds, so that it waits for their weights together."""

_Inputs: TypeAlias = Float[Array, "rows_or_inputs inputs_or_rows"]
_Words: TypeAlias = UInt32[Array, "rows_or_words words_or_rows"]
_Sums: TypeAlias = Float[Array, "rows outputs"]


@joining_rows
def sparse_product(rows: Float[Array, "rows inputs"], *, layer: Params) -> _Sums:
    """The layer's output, in a time that grows with the number of inputs that are not zero."""
    axis = 0 if is_turned(rows, layer) else 1
    inputs = jnp.moveaxis(rows, 1, axis)
    flat = jax.lax.optimization_barrier(inputs.ravel())  # This keeps their order in memory.
    inputs = flat.reshape(inputs.shape)

    def sparsely() -> _Sums:
        sums = _sums(inputs, _as_bits(inputs, axis), layer["kernel"], axis=axis)
        return sums + layer["bias"][None] if "bias" in layer else sums

    def plainly() -> _Sums:
        return layer_product(jnp.moveaxis(inputs, axis, 1), layer)

    sample = flat[:: len(flat) // _SAMPLE | 1][:_SAMPLE]
    is_sparse = jnp.count_nonzero(sample) <= int(MOST_FILLED * len(sample))
    return jax.lax.cond(is_sparse, sparsely, plainly)


def _as_bits(inputs: _Inputs, axis: int) -> _Words:
    """Which inputs are not zero. A word's bits are the middle axis, which XLA sums most quickly."""
    filled = jnp.pad(inputs, [(0, -inputs.shape[n] % _BITS * (n == axis)) for n in range(2)])
    filled = filled.reshape((len(inputs), _BITS, -1) if axis else (-1, _BITS, inputs.shape[1]))
    bits = jnp.uint32(filled != 0) << jnp.arange(_BITS, dtype=jnp.uint32)[None, :, None]
    return bits.sum(axis=1, dtype=jnp.uint32)


def _listed(
    words: UInt32[Array, " words"], axis: int
) -> tuple[Int[Array, ""], Int[Array, " inputs"]]:
    """The number of a row's bits that are set, and a list that begins with their inputs."""

    def add_word(number: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        def add_lowest(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            word, count, listed = state
            bit = jax.lax.population_count(~word & (word - 1)).astype(jnp.int32)
            one = bit * len(words) + number if axis else number * _BITS + bit
            return word & (word - 1), count + 1, with_part(listed, jnp.int32(one)[None], count)

        first = part(words, number)[0], *found
        return jax.lax.while_loop(lambda state: state[0] != 0, add_lowest, first)[1:]

    none = jnp.int32(0), jnp.zeros(_BITS * len(words), jnp.int32)
    return jax.lax.fori_loop(0, len(words), add_word, none)


@one_kernel
def _sums(
    inputs: _Inputs, words: _Words, kernel: Float[Array, "inputs outputs"], *, axis: int
) -> _Sums:
    empty = jnp.zeros((inputs.shape[1 - axis], kernel.shape[1]), inputs.dtype)

    def of_row(row: Array, sums: Array) -> Array:
        def in_row(array: Array, place: Array | None) -> Array:
            return part(array, row, place) if axis else part(array, place, row)

        count, listed = _listed(in_row(words, None).ravel(), axis)

        def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
            place, total = state
            for _ in range(_AT_ONCE):
                one = part(listed, place)[0]
                total += jnp.where(place < count, in_row(inputs, one), 0) * part(kernel, one)
                place += 1
            return place, total

        _, total = jax.lax.while_loop(lambda x: x[0] < count, add, (jnp.int32(0), empty[:1]))
        return with_part(sums, total, row)

    return jax.lax.fori_loop(0, len(empty), of_row, empty)
