"""How much a device takes at a time, and what to tell the user when it runs out of memory."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from faithjax.errors import InputError
from faithjax.models.interface import Model, Params
from faithjax.numerics import chunking
from faithjax.runtime import devices

_SMALL_MODEL, _SMALL_FACTOR = 30_000_000, 4
"""Below this many parameters, batches are this many times larger, to keep the device busy."""

_LARGE_MODEL, _LEAST_COST = 60_000_000, 1 / 32

_LARGEST_BATCH = 4096
"""The most positions that any job works on at once, on a CPU."""

_USABLE_SHARE = 0.8

_GPU_SHARE, _LARGEST_GPU_SHARE = 0.75, 0.95
"""What JAX takes of a GPU's memory by default, and the most that leaves room for CUDA itself."""

_POOL_FULL = re.compile(r"RESOURCE.EXHAUSTED|out of memory|bad_alloc", re.IGNORECASE)
_DRIVER_FULL = re.compile(r"_ERROR_OUT_OF_MEMORY|_STATUS_ALLOC_FAILED|(cuda|hip)Error\w*Memory")
"""CUDA and its libraries allocate outside the pool that JAX has reserved."""

DTYPES = ("float32", "bfloat16")

_TRAINING_COPIES = 5
"""The starting weights, the trained ones, their gradient and Adam's two moments."""


class Holding(NamedTuple):
    """How a model's weights are kept.

    Attributes:
        dtype: Their number format. Everything that is computed from them is float32.
        shard: They are split over the devices, instead of each device having all.
        training: They are to be trained, which takes room for more.
    """

    dtype: str = "float32"
    shard: bool = False
    training: bool = False

    def check(self) -> None:
        if self.dtype not in DTYPES:
            raise InputError(f"unknown dtype {self.dtype!r}; choose from {', '.join(DTYPES)}")
        if self.shard and jax.process_count() > 1:
            raise InputError("weights can be split over the devices of one host only; drop shard")

    def check_fits(self, name: str, model: Model) -> None:
        """Refuses a model whose weights alone are more than the memory."""
        shapes = jax.tree.leaves(jax.eval_shape(model.init, jax.random.key(0)))
        size, limit = sum(leaf.size for leaf in shapes), device_bytes()
        needed = size * jnp.dtype(self.dtype).itemsize * (_TRAINING_COPIES if self.training else 1)
        count = jax.local_device_count() if limit else 1
        memory = limit * (count if self.shard else 1) if limit else psutil.virtual_memory().total
        if needed <= memory:
            return
        remedies = ["--dtype=bfloat16"] * (self.dtype == "float32" and not self.training)
        if setting := _larger_gpu_share(needed / memory):
            remedies.insert(0, setting)
        if count > 1 and not self.shard:
            remedies.append("--config.shard=true" if self.training else "--shard")
        raise InputError(
            f"{name} has {size / 1e9:.1f} billion parameters, which need {needed / 2**30:.1f} GiB "
            f"{'to train' if self.training else 'in ' + self.dtype}, and JAX may use "
            f"{memory / 2**30:.1f} GiB; try {', or '.join([*remedies, 'a larger machine'])}"
        )

    def put(self, name: str, weights: np.ndarray) -> jax.Array:
        """Raises `ValueError` at a weight with which a model would run and give garbage."""
        with np.errstate(over="ignore"):
            weights = weights.astype(self.dtype, copy=False)
        if not np.isfinite(weights).all():
            raise ValueError(f"its weight {name} holds NaN or infinity; use an earlier copy")
        sharding = devices.weight_sharding(name, weights.shape) if self.shard else None
        with when_out_of_memory("load the model with --dtype=bfloat16 or --shard"):
            return jax.device_put(weights, sharding)


def batch_factor(params: Params) -> int:
    """The factor on a job's default batch size that suits the model and the device's memory."""
    leaves = jax.tree.leaves(params)
    is_small = chunking.parameter_count(params) < _SMALL_MODEL
    wanted = chunking.scale() * (_SMALL_FACTOR if is_small else 1)
    if not (memory := device_bytes()):
        return wanted
    sharing = devices.mesh().size if devices.is_split(params) else 1
    free = _USABLE_SHARE * (memory - sum(leaf.nbytes for leaf in leaves) / sharing)
    return max(1, min(wanted, int(free / max(1, _position_bytes(params) * _LARGEST_BATCH))))


def position_cost(params: Params) -> float:
    """The time per position relative to a large model's, for weighing padding against compiling.

    A small model uses the processor less well, so the time falls as the root of its size.
    """
    return float(np.clip(np.sqrt(chunking.parameter_count(params) / _LARGE_MODEL), _LEAST_COST, 1))


def gradient_tokens(params: Params, usual: int) -> int:
    """The batch size for methods that take a pass for each word.

    A large model on a CPU takes one sentence at a time. Its passes fill a batch by themselves, and
    none is then run for the sake of a longer sentence.
    """
    return 1 if chunking.scale() == 1 and chunking.is_large(params) else usual


def _position_bytes(params: Params) -> int:
    """Estimates a position's activations, as one float32 for each output of each layer."""
    return 4 * sum(leaf.size // leaf.shape[-2] for leaf in jax.tree.leaves(params) if leaf.ndim > 1)


def device_bytes() -> int | None:
    """What JAX may use of an accelerator's memory. A CPU names no limit."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def _larger_gpu_share(factor: float = 1.0) -> str | None:
    """The setting that gives JAX more than `factor` times its present share of a GPU, if any."""
    if jax.default_backend() != "gpu":
        return None
    # JAX refuses to start if both are set, so the advice names the one that is in use.
    names = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
    name = next(filter(os.environ.get, names), names[0])
    share = float(os.environ.get(name) or _GPU_SHARE)
    if share * factor >= _LARGEST_GPU_SHARE:
        return None
    return f"{name}={_LARGEST_GPU_SHARE} in the environment, as JAX takes {share:.0%} of a GPU"


@contextlib.contextmanager
def when_out_of_memory(remedy: str) -> Iterator[None]:
    """Turns a report that memory ran out, of which XLA's fills pages, into one line."""
    try:
        yield
    except MemoryError as error:
        raise InputError(f"the host ran out of memory; {remedy}") from error
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        report = str(error)
        # JAX passes on some of XLA's errors as a ValueError, which then starts with their status.
        if isinstance(error, ValueError) and not re.match("[A-Z_]+: ", report):
            raise
        if _DRIVER_FULL.search(report):
            remedy += ", or end other jobs on the GPU, or set XLA_PYTHON_CLIENT_PREALLOCATE=false"
        elif not _POOL_FULL.search(report):
            raise
        elif setting := _larger_gpu_share():
            remedy += f", or set {setting}"
        raise InputError(f"the device ran out of memory; {remedy}") from error
