"""A checkpoint's tensors as our parameters, and back."""

import collections
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from faithjax.models.interface import Model, Params
from faithjax.pretrained.families.family import STACKS, Family, Stored
from faithjax.pretrained.weights import Tensors, copy_into
from faithjax.runtime.capacity import Holding
from faithjax.storage.files import Json

_OUTPUT_BIAS = "final_logits_bias"

_log = logging.getLogger(__name__)


class _Place(NamedTuple):
    """One of our parameters, and how a checkpoint stores it."""

    layer: str
    leaf: str
    shape: tuple[int, ...]
    stored: Stored

    def parts(self, array: np.ndarray) -> Iterator[tuple[list[str], np.ndarray]]:
        """The names of each of its tensors, with a view of the array in that tensor's form."""
        names = self.stored.names
        for number, part in enumerate(array if "{}" in names[0] else [array]):
            view = part.T if self.leaf == "kernel" and self.stored.transposed else part
            yield [n.format(number) for n in names], view[None] if _OUTPUT_BIAS in names else view


def embedding_settings(tensors: Tensors, family: Family, config: Json) -> Json:
    """Sizes and sharing. They come from the weights, since T5's configs are unreliable on both."""
    source, target = (_find(tensors, _table_names(family, stack)) for stack in STACKS)
    output = _find(tensors, [*family.layout.outputs, target])

    def are_same(first: str, second: str) -> bool:
        return first == second or np.array_equal(tensors[first](), tensors[second]())

    tied = are_same(output, target)
    if not tied and family.is_tied(config):
        _log.warning("Ignoring %s, since config.json ties it to the embeddings", output)
        tied = True
    return {
        "source_vocabulary": len(tensors[source]()),
        "target_vocabulary": len(tensors[target]()),
        "shared_embeddings": are_same(source, target),
        "tied_output": tied,
    }


def to_params(tensors: Tensors, model: Model, family: Family, holding: Holding) -> Params:
    """Reads the checkpoint onto the devices, with one parameter at a time in the host's memory."""
    params: Json = {}
    for place in _places(model, family):
        array, (index, count) = np.zeros(place.shape, holding.dtype), place.stored.part
        for names, view in place.parts(array):
            if names == [_OUTPUT_BIAS] and _OUTPUT_BIAS not in tensors:
                continue
            tensor = tensors[name := _find(tensors, names)]()
            if tensor.shape != (*view.shape[:-1], count * view.shape[-1]):
                raise ValueError(f"the shape of {name} does not fit config.json")
            if not jax.dtypes.issubdtype(tensor.dtype, np.floating):
                raise ValueError(f"{name} is quantised to {tensor.dtype}; use the full weights")
            copy_into(view, np.split(tensor, count, axis=-1)[index])
        params.setdefault(place.layer, {})[place.leaf] = holding.put(
            f"{place.layer}/{place.leaf}", array
        )
    return params


def to_tensors(params: Params, model: Model, family: Family) -> dict[str, np.ndarray]:
    parts = collections.defaultdict(list)
    for place in sorted(_places(model, family), key=lambda place: place.stored.part):
        for names, view in place.parts(np.asarray(params[place.layer][place.leaf])):
            parts[names[0]].append(view)
    tensors = {
        name: np.ascontiguousarray(np.concatenate(views, axis=-1)) for name, views in parts.items()
    }
    for name, original in family.copies.items():
        tensors.setdefault(name, tensors[original])
    return tensors


def _places(model: Model, family: Family) -> Iterator[_Place]:
    for layer, leaves in jax.eval_shape(model.init, jax.random.key(0)).items():
        for leaf, array in leaves.items():
            yield _Place(layer, leaf, array.shape, _stored(model, family, layer, leaf))


def _stored(model: Any, family: Family, layer: str, leaf: str) -> Stored:
    if layer == "output":
        return Stored([_OUTPUT_BIAS] if leaf == "bias" else family.layout.outputs)
    if layer.endswith("_embedding"):
        names = _table_names(family, "encoder" if layer == "source_embedding" else "decoder")
        return Stored(sorted(names, key=lambda name: ("shared" in name) != model.shared_embeddings))
    module, ending = family.layout.module(model, layer), "bias" if leaf == "bias" else "weight"
    return module._replace(names=[f"{name}.{ending}" for name in module.names])


def _table_names(family: Family, stack: str) -> list[str]:
    """A table that is shared may have been saved under any one of its names."""
    return [*(f"{name}.weight" for name in family.layout.tables(stack)), *family.layout.outputs]


def _find(tensors: Tensors, names: Sequence[str]) -> str:
    for name in names:
        if name in tensors:
            return name
    raise ValueError(f"the weights lack {names[0]}")
