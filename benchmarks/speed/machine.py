"""The hardware, its rate of matrix products, and the arithmetic in a model."""

import importlib.metadata
import os
import time
from typing import Any

import jax
import numpy as np

from benchmarks.speed.race import Setup, Task
from faithjax.runtime.machine import processor
from faithjax.storage.files import Json

_PACKAGES = ("jax", "torch", "transformers", "inseq", "ctranslate2")


def torch_device() -> str:
    return "cuda" if jax.default_backend() == "gpu" else "cpu"


def describe_machine(setup: Setup) -> Task:
    return Task(_measure)


def position_flops(params: Any, target_vocabulary: int) -> tuple[int, int, int]:
    """Those of one source position, one target position, and the output layer for one."""
    source = target = 0
    for name, layer in params.items():
        if not name.endswith(("embedding", "output", "distances")):
            flops = sum(2 * leaf.size for leaf in jax.tree.leaves(layer) if leaf.ndim == 2)
            if name.startswith(("encoder", "keys")) or name.endswith(("cross.key", "cross.value")):
                source += flops
            else:
                target += flops
    return source, target, 2 * target_vocabulary * params["source_embedding"]["table"].shape[1]


def _measure() -> Json:
    import torch

    size = 2048 if torch_device() == "cpu" else 8192
    matrix = np.random.default_rng(0).normal(size=(size, size)).astype(np.float32)
    ours, theirs = jax.device_put(matrix), torch.tensor(matrix, device=torch_device())
    product = jax.jit(lambda a: jax.numpy.matmul(a, a, precision="highest"))
    runs = {
        "jax": lambda: product(ours).block_until_ready(),
        "torch": lambda: (theirs @ theirs)[0, 0].item(),
    }
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(15):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {
        "processor": processor(),
        "cores": os.cpu_count(),
        "device": jax.devices()[0].device_kind,
        "versions": {name: _version(name) for name in _PACKAGES},
        "flops_per_second": {
            name: 2 * size**3 / np.median(times) for name, times in seconds.items()
        },
    }


def _version(package: str) -> str | None:
    """That of the first copy on the path, which is the one that runs."""
    return next((dist.version for dist in importlib.metadata.distributions(name=package)), None)
