"""Compiling programs quickly, and keeping them within the operating system's limit.

On a CPU, each program takes up to thousands of memory mappings. Linux often allows a process only
65,530, and XLA crashes at that limit, as it would in an experiment with many runs.
"""

import functools
import os
from collections.abc import Hashable
from pathlib import Path
from typing import TypeAlias

import jax

from faithjax.runtime.machine import cpu_threads

_MAPPINGS = Path("/proc/self/maps")
_LIMIT = Path("/proc/sys/vm/max_map_count")
_USABLE_SHARE = 0.7
"""The rest is for the program that is compiled next."""

_LEVEL = "xla_backend_optimization_level"

_ON_ONE_CORE = (
    ("xla_cpu_scheduler_type", "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"),
    ("xla_disable_hlo_passes", "cpu-parallel-task-assigner"),
)
"""With these, small operations stay on the core whose cache holds their inputs."""

_WIDE = (("xla_cpu_prefer_vector_width", 512),)
"""XLA's matrix products use a processor's widest registers anyway."""

_UNOPTIMIZED = (
    (_LEVEL, 0),
    ("xla_cpu_use_fusion_emitters", False),
    ("xla_cpu_parallel_codegen_split_count", 1),
    ("xla_cpu_opt_preset", "CPU_OPT_PRESET_FAST_COMPILE"),
)
"""With these, all kernels are one module, which LLVM translates without a second look."""

SIDE_BY_SIDE = 2
"""The batches that a CPU runs at once. One alone has many operations too small to share out."""

Options: TypeAlias = tuple[tuple[str, int | str], ...]


def compiler_options(*, optimized: bool = True) -> Options:
    """For programs that do not train, unless the user has chosen a level of optimisation.

    On a CPU, LLVM's first level compiles them sooner than its highest, and they run as quickly.
    Unless `optimized`, they compile in a third of that time, and only matrix products stay quick.
    """
    if not chooses_level():
        return ()
    level = (not optimized and _if_known(_UNOPTIMIZED)) or ((_LEVEL, 1), *_if_known(_WIDE))
    return *level, *(_if_known(_ON_ONE_CORE) if cpu_threads() <= SIDE_BY_SIDE else ())


def chooses_level() -> bool:
    """Whether we say how much the compiler optimises: on a CPU, unless the user has."""
    is_given = _LEVEL in os.environ.get("XLA_FLAGS", "")
    is_off = jax.config.read("jax_disable_most_optimizations")
    return jax.default_backend() == "cpu" and not (is_given or is_off)


@functools.cache
def _if_known(options: Options) -> Options:
    """XLA may drop an option in any release."""
    try:
        jax.jit(lambda: (), compiler_options=dict(options)).lower().compile()
    except jax.errors.JaxRuntimeError:
        return ()
    return options


class Programs:
    """The shapes that one loop has run. Counting mappings is too slow to do at every step."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()

    def make_room_for(self, shape: Hashable) -> None:
        """Near the limit, this drops all compiled programs. JAX compiles them again as needed."""
        if shape not in self._seen and _is_crowded():
            jax.clear_caches()
        self._seen.add(shape)


def _is_crowded() -> bool:
    try:
        return _MAPPINGS.read_bytes().count(b"\n") > _USABLE_SHARE * int(_LIMIT.read_bytes())
    except (OSError, ValueError):  # Other systems have no such limit.
        return False
