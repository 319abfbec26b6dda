"""The instructions that the CPU has. It does not import JAX, so the command line can ask first."""

import contextlib
import platform
from pathlib import Path


def processor_features() -> str:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return platform.processor()


def multiplies_bfloat16() -> bool:
    """As AMD's processors do since Zen 4."""
    return "avx512_bf16" in processor_features().split()
