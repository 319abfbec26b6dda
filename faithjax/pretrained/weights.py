"""Reading a checkpoint's tensors, in a way that runs no code from it."""

import functools
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.
import numpy as np
import safetensors

from faithjax.errors import InputError
from faithjax.pretrained.hub import Repository, UnreachableError

Tensors: TypeAlias = dict[str, Callable[[], np.ndarray]]
"""For each tensor's name, a function that reads it."""

SAFETENSORS = "model.safetensors"
_PYTORCH = "pytorch_model.bin"
_ROWS = 16


def read_tensors(repository: Repository) -> Tensors:
    """From safetensors if there are any, whole or in shards. No tensor is read until it is used."""
    for name, read in ((SAFETENSORS, _safetensors), (_PYTORCH, _torch)):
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
    raise InputError(
        f"{repository.name} has neither {SAFETENSORS} nor {_PYTORCH}{repository.or_not_cached}"
    )


def copy_into(view: np.ndarray, tensor: np.ndarray) -> None:
    """Copies a few rows at a time, which keeps a transposing copy in the processor's cache."""
    for start in range(0, len(view), _ROWS):
        view[start : start + _ROWS] = tensor[start : start + _ROWS]


def _files(repository: Repository, name: str) -> list[str]:
    index = f"{name}.index.json"
    if not (repository.has(name) or repository.has(index)):
        try:
            repository.fetch(name, index)
        except UnreachableError:
            # The cache may hold the weights in the other format.
            if not (repository.has(_PYTORCH) or repository.has(f"{_PYTORCH}.index.json")):
                raise
    if repository.has(name):
        return [name]
    shards = sorted(
        {Path(file).name for file in repository.json(index).get("weight_map", {}).values()}
    )
    repository.fetch(*shards)
    return shards


def _safetensors(path: Path) -> Tensors:
    def read(name: str) -> np.ndarray:
        with safetensors.safe_open(path, "numpy") as file:  # Closing it frees the pages read.
            return file.get_tensor(name)

    with safetensors.safe_open(path, "numpy") as file:
        names = file.keys()
    return {name: functools.partial(read, name) for name in names}


def _torch(path: Path) -> Tensors:
    try:
        import torch
    except ImportError as error:
        raise InputError(
            "this model has only PyTorch weights; to read them, install the extra faithjax[torch]"
        ) from error
    # Only the newer format, a zip archive, can be mapped.
    state = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))

    def read(tensor: Any) -> np.ndarray:
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()

    return {name: functools.partial(read, tensor.detach()) for name, tensor in state.items()}
