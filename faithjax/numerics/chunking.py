"""Working in chunks of bounded memory, and leaving out chunks that are not needed.

Shapes stay static. An accelerator would have to tell its host which chunks to leave out, so it
computes them all, in larger chunks.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

_T = TypeVar("_T")

CPU_FLOATS = 2**21
"""The size of a chunk's largest array: enough for quick matrix products, and near the cache."""

ACCELERATOR_FACTOR = 32

LARGE_MODEL = 2**25

POSITIONS_AT_ONCE = 128

_FEWEST_PASSES, _QUICK_ROWS = 3, 800
"""At so many rows, a CPU spends little of its time on fetching weights. More would add padding."""


def parameter_count(params: Any) -> int:
    return sum(np.size(leaf) for leaf in jax.tree.leaves(params))


def is_large(params: Any) -> bool:
    """Whether a model is slow enough that compiling more code pays, if it saves arithmetic."""
    return parameter_count(params) >= LARGE_MODEL


def scale() -> int:
    """How many times larger than on a CPU chunks and batches are on the default device."""
    return 1 if jax.default_backend() == "cpu" else ACCELERATOR_FACTOR


def equal_chunks(count: int, most: int) -> int:
    """The size of the fewest equal chunks of at most `most`, or of 1."""
    return -(-count // -(-count // max(most, 1)))


def chunk_rows(rows: int, floats_per_row: int, *, at_least: int = 1) -> int:
    """The size of the fewest equal chunks that keep to the budget."""
    return equal_chunks(rows, max(CPU_FLOATS * scale() // floats_per_row, at_least))


def passes_at_once(passes: int, rows: int, width: int) -> int:
    """How many passes of a model over `rows` positions to run as one, in equal chunks."""
    most = min(
        chunk_rows(passes, 4 * rows * width), max(_FEWEST_PASSES, _QUICK_ROWS // rows) * scale()
    )
    return equal_chunks(passes, most)


def only_on_cpu(saving: Callable[[], _T], plain: Callable[[], _T]) -> _T:
    """Chooses when the program is lowered, so nothing of the other remains."""
    return jax.lax.platform_dependent(cpu=saving, default=plain)


def if_needed(needed: Bool[Array, ""], work: Callable[[], _T]) -> _T:
    """The result of `work`, or perhaps zeros where it is not `needed`."""
    work = jax.jit(work)  # So that it is traced once.
    zeros = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), jax.eval_shape(work))
    return only_on_cpu(lambda: jax.lax.cond(needed, work, lambda: zeros), work)


def wanted_first(wanted: Bool[Array, "*shape rows"], size: int) -> Int[Array, "*shape size"]:
    """The numbers of the wanted rows in order, and then one beyond the last row.

    A CPU has its sort ready, where `jnp.nonzero` would be a dozen kernels to compile.
    """
    *others, rows = wanted.shape
    numbers = jnp.where(wanted, jax.lax.broadcast(jnp.arange(rows), others), rows)
    margins = *[(0, 0)] * len(others), (0, max(size - rows, 0))
    return jnp.sort(jnp.pad(numbers, margins, constant_values=rows), stable=False)[..., :size]


def map_wanted(
    work: Callable[..., _T], wanted: Bool[Array, " rows"], *inputs: Array, size: int
) -> _T:
    """`work` on the wanted rows of the inputs, `size` at a time. The other rows get zeros."""

    def cleared(rows: Array) -> Array:
        return jnp.where(wanted.reshape(-1, *[1] * (rows.ndim - 1)), rows, jnp.zeros_like(rows))

    if (chunks := -(-len(wanted) // size)) == 1:  # Then gathering would only add to the compiling.
        return jax.tree.map(cleared, work(*inputs))
    order = wanted_first(wanted, chunks * size)

    def chunk(rows: Int[Array, " size"]) -> _T:
        selected = (array.at[rows].get(mode="clip") for array in inputs)
        return if_needed(rows[0] < len(wanted), lambda: work(*selected))

    def put_back(found: Array) -> Any:
        return cleared(found.reshape(-1, *found.shape[2:])[jnp.cumsum(wanted) - 1])

    return jax.tree.map(put_back, jax.lax.map(chunk, order.reshape(chunks, size)))


def map_positions(work: Callable[..., _T], mask: Bool[Array, "batch length"], *inputs: Array) -> _T:
    """`map_wanted` over the positions of arrays `[batch, ..., length, width]`, results included."""
    if mask.size <= 2 * POSITIONS_AT_ONCE:
        return work(*inputs)

    def as_rows(array: Array) -> Array:
        return jnp.moveaxis(array, -2, 1).reshape(mask.size, *array.shape[1:-2], 1, -1)

    def as_sentences(rows: Array) -> Array:
        return jnp.moveaxis(rows.reshape(*mask.shape, *rows.shape[1:-2], -1), 1, -2)

    found = map_wanted(work, mask.ravel(), *map(as_rows, inputs), size=POSITIONS_AT_ONCE)
    return jax.tree.map(as_sentences, found)
