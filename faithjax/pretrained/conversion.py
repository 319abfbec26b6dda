"""A checkpoint's tensors as our parameters, and back."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from faithjax.files import Json
from faithjax.models.interface import Params
from faithjax.models.transformer import Transformer
from faithjax.pretrained.families.family import Family
from faithjax.pretrained.weights import Tensors

_OUTPUT, _OUTPUT_BIAS = "lm_head.weight", "final_logits_bias"

_log = logging.getLogger(__name__)


class _Place(NamedTuple):
    """One of our arrays, with the names under which a checkpoint may hold it."""

    layer: str
    leaf: str
    shape: tuple[int, ...]
    names: list[str]


def embedding_settings(tensors: Tensors, family: Family, config: Json) -> Json:
    """Sizes and sharing. They come from the weights, since T5's configs are unreliable on both."""
    source, target = (_find(tensors, _table_names(family, s)) for s in ("encoder", "decoder"))
    tied = _OUTPUT not in tensors or np.array_equal(tensors[_OUTPUT], target)
    if not tied and family.is_tied(config):
        _log.warning("Ignoring %s, since config.json ties it to the embeddings", _OUTPUT)
        tied = True
    return {
        "source_vocabulary": len(source),
        "target_vocabulary": len(target),
        "shared_embeddings": np.array_equal(source, target),
        "tied_output": tied,
    }


def to_params(tensors: Tensors, model: Transformer, family: Family) -> Params:
    params: Json = {}
    tensors = {_OUTPUT_BIAS: np.zeros((1, model.target_vocabulary)), **tensors}
    for place in _places(model, family):
        tensor = _find(tensors, place.names)
        array = tensor.T if place.leaf == "kernel" else tensor
        array = array.ravel() if place.names == [_OUTPUT_BIAS] else array
        if array.shape != place.shape:
            raise ValueError(f"the shape of {place.names[0]} does not fit config.json")
        params.setdefault(place.layer, {})[place.leaf] = jnp.asarray(array, jnp.float32)
    return params


def to_tensors(params: Params, model: Transformer, family: Family) -> Tensors:
    tensors = {}
    for place in _places(model, family):
        array = np.asarray(params[place.layer][place.leaf])
        array = array[None] if place.names == [_OUTPUT_BIAS] else array
        tensors[place.names[0]] = np.ascontiguousarray(array.T if place.leaf == "kernel" else array)
    return tensors


def _places(model: Transformer, family: Family) -> Iterator[_Place]:
    for layer, leaves in jax.eval_shape(model.init, jax.random.key(0)).items():
        for leaf, array in leaves.items():
            yield _Place(layer, leaf, array.shape, _names(model, family, layer, leaf))


def _names(model: Transformer, family: Family, layer: str, leaf: str) -> list[str]:
    if layer == "output":
        return [_OUTPUT_BIAS if leaf == "bias" else _OUTPUT]
    if layer.endswith("_embedding"):
        names = _table_names(family, "encoder" if layer == "source_embedding" else "decoder")
        return sorted(names, key=lambda name: ("shared" in name) != model.shared_embeddings)
    if layer in family.layout.others:
        module = family.layout.others[layer]
    else:
        stack, number, sublayer, part = layer.split(".")
        part = "gated in" if model.gated and part == "in" else part
        module = family.layout.sublayer(stack, int(number), sublayer)[part]
    return [f"{family.layout.root}{module}.{'bias' if leaf == 'bias' else 'weight'}"]


def _table_names(family: Family, stack: str) -> list[str]:
    """A table that is shared may have been saved under any one of its names."""
    modules = (f"{stack}.embed_tokens", "shared", "encoder.embed_tokens", "decoder.embed_tokens")
    return [*(f"{family.layout.root}{module}.weight" for module in modules), _OUTPUT]


def _find(tensors: Tensors, names: list[str]) -> np.ndarray:
    for name in names:
        if name in tensors:
            return tensors[name]
    raise ValueError(f"the weights lack {names[0]}")
