"""Tracing a stack's like layers once."""

import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

from faithjax.models.interface import Params
from faithjax.models.turned import FOR_GRADIENTS

_T = TypeVar("_T")

SKIPS_PADDING, IN_LOOPS = "skips_padding", "in_loops"
_MODES = FOR_GRADIENTS, SKIPS_PADDING, IN_LOOPS
"""Entries of the parameters that every layer sees."""


def traced_once(method: Callable[..., _T]) -> Callable[..., _T]:
    """For a method of the parameters and a layer's name, which is alike in all layers of a stack.

    Each layer is run as the first under `jit`, so that JAX traces and differentiates only one.
    """
    jitted = jax.jit(method, static_argnums=(0, 2))

    def run(model: Any, params: Params, name: str, *arguments: Any) -> _T:
        first = re.sub(r"\d+", "0", name)

        def renamed(entries: Params) -> Params:
            inside = (key for key in entries if key.startswith(f"{name}."))
            return {key.replace(name, first): entries[key] for key in inside}

        modes = {key: renamed(params[key]) for key in params.keys() & _MODES}
        return cast(_T, jitted(model, {**renamed(params), **modes}, first, *arguments))

    return run
