"""The number format of matrix products."""

import contextlib

import jax

from faithjax.errors import InputError

PRECISIONS = {"float32": "highest", "bfloat16": "BF16_BF16_F32"}
"""JAX's names for them. Weights, sums, softmax and the loss are float32 in both."""


def matmul_precision(name: str) -> contextlib.AbstractContextManager[None]:
    """Inside this context, matrix products round their inputs to `float32` or `bfloat16`."""
    if name not in PRECISIONS:
        raise InputError(f"unknown precision {name!r}; choose from {', '.join(PRECISIONS)}")
    return jax.default_matmul_precision(PRECISIONS[name])


def is_reduced() -> bool:
    return jax.default_matmul_precision.value == PRECISIONS["bfloat16"]
