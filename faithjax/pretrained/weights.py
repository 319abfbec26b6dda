"""Reading a checkpoint's tensors, in a way that runs no code from it."""

from pathlib import Path
from typing import TypeAlias

import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.
import numpy as np
import safetensors.numpy

from faithjax.errors import InputError
from faithjax.pretrained.hub import Repository

Tensors: TypeAlias = dict[str, np.ndarray]

SAFETENSORS = "model.safetensors"


def read_tensors(repository: Repository) -> Tensors:
    """All tensors by name, from safetensors if there are any, whole or in shards."""
    for name, read in ((SAFETENSORS, safetensors.numpy.load_file), ("pytorch_model.bin", _torch)):
        if not (files := _files(repository, name)):
            continue
        tensors: Tensors = {}
        for file in files:
            try:
                tensors |= read(repository.folder / file)
            except InputError:
                raise
            except Exception as error:  # Both readers raise errors of many kinds.
                raise InputError(
                    f"{file} of {repository.name} is missing, damaged, or holds more than weights"
                ) from error
        return tensors
    raise InputError(f"{repository.name} has neither {SAFETENSORS} nor pytorch_model.bin")


def _files(repository: Repository, name: str) -> list[str]:
    index = f"{name}.index.json"
    if not (repository.has(name) or repository.has(index)):
        repository.fetch(name, index)
    if repository.has(name):
        return [name]
    shards = sorted(
        {Path(file).name for file in repository.json(index).get("weight_map", {}).values()}
    )
    repository.fetch(*shards)
    return shards


def _torch(path: Path) -> Tensors:
    try:
        import torch
    except ImportError as error:
        raise InputError(
            "this model has only PyTorch weights; to read them, install the extra faithjax[torch]"
        ) from error
    state = torch.load(path, map_location="cpu", weights_only=True)
    return {name: tensor.detach().float().numpy() for name, tensor in state.items()}
