"""A dense layer on a CPU for rows that are mostly zero, as those after a trained ReLU are."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from faithjax.models.interface import Params
from faithjax.models.turned import layer_product
from faithjax.numerics.loops import joining_rows, one_kernel, part, with_part

MOST_FILLED = 0.1
"""With more of its inputs not zero, the plain product is as quick."""

_BITS, _SAMPLE = 32, 1024

_AT_ONCE = 4
"""The inputs that a turn of the loop adds, so that it waits for their weights together."""

_Rows: TypeAlias = Float[Array, "rows inputs"]


@joining_rows
def sparse_product(rows: _Rows, *, layer: Params) -> Float[Array, "rows outputs"]:
    """The layer's output, in a time that grows with the number of inputs that are not zero."""
    flat = jax.lax.optimization_barrier(rows.ravel())  # Or each reader would transpose them anew.
    rows = flat.reshape(rows.shape)

    def by_inputs() -> Array:
        sums = _sums(rows, _as_bits(rows), layer["kernel"])
        return sums + layer["bias"][None] if "bias" in layer else sums

    sample = flat[:: len(flat) // _SAMPLE | 1][:_SAMPLE]
    is_sparse = jnp.count_nonzero(sample) <= int(MOST_FILLED * len(sample))
    return jax.lax.cond(is_sparse, by_inputs, lambda: layer_product(rows, layer))


def _as_bits(rows: _Rows) -> UInt32[Array, "rows words"]:
    """Bit b of word w tells whether input `b * words + w` is not zero."""
    filled = jnp.pad(rows, ((0, 0), (0, -rows.shape[1] % _BITS))).reshape(len(rows), _BITS, -1)
    bits = jnp.uint32(filled != 0) << jnp.arange(_BITS, dtype=jnp.uint32)[None, :, None]
    return bits.sum(axis=1, dtype=jnp.uint32)


def _listed(words: UInt32[Array, " words"]) -> tuple[Int[Array, ""], Int[Array, " inputs"]]:
    """The number of bits that are set, and their inputs, with zeros after them."""

    def add_word(number: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        def add_lowest(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            word, count, inputs = state
            bit = jax.lax.population_count(~word & (word - 1)).astype(jnp.int32)
            inputs = with_part(inputs, jnp.int32(bit * len(words) + number)[None], count)
            return word & (word - 1), count + 1, inputs

        first = part(words, number)[0], *found
        return jax.lax.while_loop(lambda state: state[0] != 0, add_lowest, first)[1:]

    none = jnp.int32(0), jnp.zeros(_BITS * len(words), jnp.int32)
    return jax.lax.fori_loop(0, len(words), add_word, none)


@one_kernel
def _sums(
    rows: _Rows, words: UInt32[Array, "rows words"], kernel: Float[Array, "inputs outputs"]
) -> Float[Array, "rows outputs"]:
    empty = jnp.zeros((len(rows), kernel.shape[1]), rows.dtype)

    def of_row(row: Array, sums: Array) -> Array:
        count, inputs = _listed(part(words, row)[0])

        def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
            place, total = state
            for _ in range(_AT_ONCE):
                one = part(inputs, place)[0]
                total += jnp.where(place < count, part(rows, row, one), 0) * part(kernel, one)
                place += 1
            return place, total

        _, total = jax.lax.while_loop(lambda x: x[0] < count, add, (jnp.int32(0), empty[:1]))
        return with_part(sums, total, row)

    return jax.lax.fori_loop(0, len(rows), of_row, empty)
