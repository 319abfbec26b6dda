"""What a job computes on, as far as that changes its rounding."""

import contextlib
import logging
import os
import platform
from pathlib import Path

import jax
import jaxlib

from faithjax.runtime.plugins import accelerator_plugins
from faithjax.storage.files import Json

_log = logging.getLogger(__name__)


def describe_machine() -> Json:
    """Two trainings with one config end with the same weights only where this is the same."""
    on_cpu = jax.default_backend() == "cpu"
    return {
        "processor": processor() if on_cpu else jax.devices()[0].device_kind,
        "threads": cpu_threads() if on_cpu else None,
        "devices": jax.device_count(),
        "jaxlib": jaxlib.__version__,
    }


def announce() -> None:
    """Logs the devices. JAX falls back on the CPU if an accelerator's driver is too old for it."""
    machine = describe_machine()
    count = f"{machine['devices']} × " * (machine["devices"] > 1)
    _log.info("Running on %s%s", count, machine["processor"])
    if jax.default_backend() == "cpu" and not os.environ.get("JAX_PLATFORMS"):
        for name in accelerator_plugins():
            _log.warning(
                "Warning: the plug-in %s is installed, but JAX runs on the CPU. Check the driver "
                "(CUDA 13 needs 580; faithjax[cuda12] serves older ones), or set JAX_PLATFORMS=cpu",
                name,
            )


def differences(before: Json, now: Json) -> str:
    """How two results of `describe_machine` differ, in words; empty if they do not."""
    changed = (key for key in now if before.get(key) != now[key])
    return "; ".join(f"{key} {before.get(key)} before and {now[key]} now" for key in changed)


def processor() -> str:
    """The CPU's name, family and model. Virtual machines give one name to several generations."""
    with contextlib.suppress(OSError, KeyError):
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
        info = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
        return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"
    return platform.processor() or platform.machine()


def cpu_threads() -> int:
    """The size of XLA's thread pool."""
    for name in ("PJRT_NPROC", "NPROC"):
        if os.environ.get(name, "").isdecimal():
            return int(os.environ[name])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
