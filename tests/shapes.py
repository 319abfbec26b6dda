"""Checking the shapes and dtypes that faithjax's annotations name, at each call in the tests."""

import functools
import sys
import typing
from pathlib import Path

import jax
import jaxtyping
import numpy as np
from beartype import beartype
from beartype.roar import BeartypeCallHintViolation

_ROOT = Path(__file__).parent.parent


def install():
    """It must come before the first import of faithjax's modules."""
    paths = (p for p in _ROOT.glob("faithjax/**/*.py") if b"from jaxtyping" in p.read_bytes())
    modules = [".".join(path.relative_to(_ROOT).with_suffix("").parts) for path in paths]
    jaxtyping.install_import_hook(modules, "shapes.checked")


def checked(function):
    """Types without a shape are left to mypy."""
    hints = {name: hint for name, hint in function.__annotations__.items() if _has_shape(hint)}
    if not hints:
        return function
    function.__annotations__ = hints
    strict = beartype(function)

    @functools.wraps(function)
    def check(*args, **kwargs):
        if function.__name__ == "__init__" and _is_unflattening():
            return None
        try:
            return strict(*args, **kwargs)
        except BeartypeCallHintViolation:  # JAX takes a NumPy array for one of its own.
            return strict(*map(_as_jax, args), **{k: _as_jax(v) for k, v in kwargs.items()})

    return check


def _as_jax(value):
    return jax.numpy.asarray(value) if isinstance(value, np.ndarray) else value


def _has_shape(hint):
    is_array = isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray)
    return is_array or any(map(_has_shape, typing.get_args(hint)))


def _is_unflattening():
    """JAX rebuilds a dataclass around stacked leaves, or around placeholders for them."""
    frame = sys._getframe(2)
    while (module := frame.f_globals["__name__"]).startswith("jaxtyping"):
        frame = frame.f_back
    return module.startswith(("jax.", "flax.core", "orbax.", "optax."))
