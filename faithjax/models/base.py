"""What the built-in architectures have in common: named layers, embeddings and the output layer."""

import abc
import dataclasses
import functools
from typing import Any, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from faithjax.models.interface import Params, Tokens
from faithjax.models.layers import Embedding
from faithjax.models.mixture import OutputLayer
from faithjax.models.turned import FOR_GRADIENTS, TURNED, layer_product, turned_product, with_turned

LayerTable: TypeAlias = dict[str, tuple[nn.Module, int]]
"""Each Linen layer by its name in the parameters, with its input width (0 for ids)."""


class NamedLayers(abc.ABC):
    """A hashable model whose Linen layers are looked up by their names in the parameters."""

    @abc.abstractmethod
    def _layers(self) -> LayerTable:
        """All its layers."""

    def _init_layers(self, key: PRNGKeyArray) -> Params:
        params = {}
        for index, (name, (layer, inputs)) in enumerate(_table(self).items()):
            params[name] = _initialized(layer, inputs, key, index)
        return params

    def _apply(self, params: Params, name: str, *args: Any, **kwargs: Any) -> Any:
        layer, _ = _table(self)[name]
        return _applied(layer, params[name], *args, **kwargs)

    def _rows(
        self, params: Params, name: str, inputs: Float[Array, "*shape inputs"]
    ) -> Float[Array, "*shape outputs"]:
        """A dense layer as one plain matrix product, whose gradient is quickest on a CPU."""
        rows = layer_product(inputs.reshape(-1, inputs.shape[-1]), params[name])
        return rows.reshape(*inputs.shape[:-1], rows.shape[-1])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture(NamedLayers):
    """A subclass lists its layers, and writes the parts of `Model` that involve attention.

    With `tied_output`, the output layer uses the target embeddings as its weights.
    """

    source_vocabulary: int
    target_vocabulary: int
    width: int
    decoder_layers: int
    dropout: float
    tied_output: bool = False
    start_id: int = 1
    end_id: int = 2

    def __post_init__(self) -> None:
        if min(self.width, self.decoder_layers) < 1:
            raise ValueError("width and decoder_layers must be at least 1")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {self.dropout}")

    def init(self, key: PRNGKeyArray) -> Params:
        params = self._init_layers(key)
        if self.tied_output:
            del params["output"]["kernel"]
        return {name: leaves for name, leaves in params.items() if leaves}

    def embed_source(self, params: Params, tokens: Tokens) -> Float[Array, "batch source width"]:
        return self._apply(params, "source_embedding", tokens)

    def embed_target(self, params: Params, tokens: Tokens) -> Float[Array, "batch target width"]:
        return self._apply(params, _target_embedding(params), tokens)

    def logits(
        self, params: Params, features: Float[Array, "*shape width"]
    ) -> Float[Array, "*shape vocabulary"]:
        rows, bias = features.reshape(-1, features.shape[-1]), params.get("output", {}).get("bias")
        weights = self._output_weights(params)
        if self.tied_output and FOR_GRADIENTS in params:  # A turned product's gradient is slow.
            logits = jnp.inner(rows, weights) + (0 if bias is None else bias[None])
        elif self.tied_output:
            logits = turned_product(rows, weights, bias)
        else:
            logits = self._rows(params, "output", rows)
        return logits.reshape(*features.shape[:-1], logits.shape[-1])

    def output_layer(self, params: Params) -> OutputLayer | None:
        """The weights behind `logits` if that is linear, for training to fuse with its loss."""
        output, weights = params.get("output", {}), self._output_weights(params)
        table = weights if self.tied_output else output.get(TURNED, weights.T)
        return OutputLayer(table, output.get("bias", jnp.zeros(len(table), table.dtype)))

    def for_search(self, params: Params, rows: int) -> Params:
        """The parameters in the form in which a CPU decodes so many rows most quickly."""
        names = ["output"] * (not self.tied_output) + self._step_layers()
        return with_turned(params, names) if rows > 1 else params

    def _output_weights(self, params: Params) -> Array:
        """The table if the output is tied, and otherwise the kernel, which is its transpose."""
        if self.tied_output:
            return params[_target_embedding(params)]["table"]
        return params["output"]["kernel"]

    def _step_layers(self) -> list[str]:
        """The dense layers that each step runs through `_rows`."""
        return []

    def _outer_layers(self, *, scaled: bool = True, bias: bool = True) -> LayerTable:
        return {
            "source_embedding": (
                Embedding(self.source_vocabulary, self.width, scaled, parent=None),
                0,
            ),
            "target_embedding": (
                Embedding(self.target_vocabulary, self.width, scaled, parent=None),
                0,
            ),
            "output": (nn.Dense(self.target_vocabulary, bias, parent=None), self.width),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderDecoder(Architecture):
    encoder_layers: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder_layers < 1:
            raise ValueError("encoder_layers must be at least 1")


@functools.partial(jax.jit, static_argnums=(0, 1))
def _initialized(layer: nn.Module, inputs: int, key: PRNGKeyArray, index: int) -> Params:
    """Under `jit`, so that loading traces each kind of layer once to learn the shapes."""
    example = jnp.zeros((1, 1, inputs)) if inputs else jnp.zeros((1, 1), jnp.int32)
    return layer.init(jax.random.fold_in(key, index), example)["params"]


@functools.partial(jax.jit, static_argnums=0)
def _applied(layer: nn.Module, params: Params, *args: Any, **kwargs: Any) -> Any:
    """Under `jit`, so that layers of one kind and size are traced and differentiated once."""
    return layer.apply({"params": params}, *args, **kwargs)


@functools.lru_cache(maxsize=16)
def _table(model: NamedLayers) -> LayerTable:
    return model._layers()


def _target_embedding(params: Params) -> str:
    """A model with one table for both languages keeps it under the source's name."""
    return "target_embedding" if "target_embedding" in params else "source_embedding"
