"""How much a device takes at a time, and what to tell the user when it runs out of memory."""

import contextlib
from collections.abc import Iterator

import jax

from faithjax import chunking
from faithjax.errors import InputError
from faithjax.models.interface import Params

_SMALL_MODEL, _SMALL_FACTOR = 30_000_000, 4
"""A model with fewer parameters needs so many times more rows to keep its products quick."""

_LARGEST_BATCH = 2048
"""The positions in the largest batch of any job, on a CPU."""

_USABLE_SHARE = 0.8


def batch_factor(params: Params) -> int:
    """How many times a job's usual positions one device takes, by its memory and the model.

    A position is reckoned as one float32 for each output of each layer.
    """
    leaves = jax.tree.leaves(params)
    is_small = sum(leaf.size for leaf in leaves) < _SMALL_MODEL
    wanted = chunking.scale() * (_SMALL_FACTOR if is_small else 1)
    if not (memory := device_bytes()):
        return wanted
    free = _USABLE_SHARE * (memory - sum(leaf.nbytes for leaf in leaves))
    position = 4 * sum(leaf.shape[-1] for leaf in leaves if leaf.ndim > 1)
    return max(1, min(wanted, int(free / max(1, position * _LARGEST_BATCH))))


def device_bytes() -> int | None:
    """What JAX may use of an accelerator's memory. A CPU names no limit."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


@contextlib.contextmanager
def when_out_of_memory(remedy: str) -> Iterator[None]:
    """Turns XLA's report, which fills pages, into one line."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not str(error).startswith("RESOURCE_EXHAUSTED"):
            raise
        raise InputError(f"the device ran out of memory; {remedy}") from error
