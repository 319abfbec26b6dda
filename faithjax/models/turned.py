"""Transposed ("turned") copies of a matrix product's sides, which speed it up on a CPU.

XLA repacks the right side of a matrix product each time, which for few rows takes as long as the
arithmetic. So the weights go on the left, which needs them with a row for each output.
"""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from faithjax.models.interface import Params
from faithjax.numerics.loops import joining_rows

TURNED, FOR_GRADIENTS = "turned", "for_gradients"
FEW_ROWS = 64

TILE = 16
"""Beyond half of this, a turned product is quicker with its rows filled up to a multiple."""

SMALLEST = 2**17
"""A kernel of fewer numbers stays in the processor's cache, and is repacked quickly."""

MOST_COPIED = 2**27
"""Turning kernels copies them, so a model with more numbers in them goes without."""


def with_turned(params: Params, names: Iterable[str]) -> Params:
    """Adds turned kernels to those of these dense layers that have none."""
    names = [name for name in names if TURNED not in params[name]]
    kernels = {name: params[name]["kernel"] for name in names if _pays(params[name]["kernel"])}
    if sum(kernel.size for kernel in kernels.values()) > MOST_COPIED:
        return params
    turned = {name: {**params[name], TURNED: each} for name, each in transposed(kernels).items()}
    return {**params, **turned}


@jax.jit
def transposed(kernels: dict[str, Array]) -> dict[str, Array]:
    """Copies. The barrier keeps XLA from folding them back into each product."""
    return jax.lax.optimization_barrier({name: kernel.T for name, kernel in kernels.items()})


def turned_product(
    rows: Float[Array, "rows inputs"],
    table: Float[Array, "outputs inputs"],
    bias: Float[Array, " outputs"] | None,
) -> Float[Array, "rows outputs"]:
    if len(rows) <= FEW_ROWS and _pays(table):
        # The barrier keeps XLA from swapping the sides back.
        product = jax.lax.optimization_barrier(jnp.inner(table, in_tiles(rows))).T[: len(rows)]
    else:
        product = jnp.inner(rows, table)
    return product if bias is None else product + bias[None]


def layer_product(rows: Float[Array, "rows inputs"], layer: Params) -> Float[Array, "rows outputs"]:
    """A dense layer's output, from its turned kernel if it has one and the rows are few."""
    return step_product(rows, layer=layer) if is_turned(rows, layer) else dense_layer(layer, rows)


def is_turned(rows: Float[Array, "rows inputs"], layer: Params) -> bool:
    return TURNED in layer and len(rows) <= FEW_ROWS


@joining_rows
def step_product(
    rows: Float[Array, "rows inputs"], *, layer: Params
) -> Float[Array, "rows outputs"]:
    """A search's `turned_product`. Under `vmap` it joins the rows, which XLA would transpose."""
    return turned_product(rows, layer[TURNED], layer.get("bias"))


def in_tiles(rows: Float[Array, "rows inputs"]) -> Float[Array, "filled inputs"]:
    return jnp.pad(rows, ((0, -len(rows) % TILE * (2 * len(rows) > TILE)), (0, 0)))


@jax.jit
def dense_layer(layer: Params, rows: Float[Array, "rows inputs"]) -> Float[Array, "rows outputs"]:
    product = dense_product(rows, layer["kernel"])
    return product + layer["bias"][None] if "bias" in layer else product


@jax.custom_jvp
def dense_product(
    rows: Float[Array, "rows inputs"], kernel: Float[Array, "inputs outputs"]
) -> Float[Array, "rows outputs"]:
    """`rows @ kernel`, with a quicker gradient for the kernel."""
    return rows @ kernel


def kernel_tangent(
    rows: Float[Array, "rows inputs"], tangent: Float[Array, "inputs outputs"]
) -> Float[Array, "rows outputs"]:
    """`rows @ tangent`, in a form whose transpose is quick.

    On a CPU, XLA's quick matrix product cannot transpose its left side, so that is done before.
    """
    if jax.default_backend() != "cpu":
        return rows @ tangent
    return jnp.einsum("ir,io->ro", jax.lax.optimization_barrier(rows.T), tangent)


@functools.partial(dense_product.defjvp, symbolic_zeros=True)
def _product_jvp(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    (rows, kernel), (d_rows, d_kernel) = primals, tangents
    terms = [] if isinstance(d_rows, SymbolicZero) else [d_rows @ kernel]
    terms += [] if isinstance(d_kernel, SymbolicZero) else [kernel_tangent(rows, d_kernel)]
    return dense_product(rows, kernel), functools.reduce(jnp.add, terms)


def _pays(kernel: Array) -> bool:
    is_large = kernel.size >= SMALLEST and kernel.dtype == jnp.float32
    return is_large and jax.default_backend() == "cpu"
