"""The causal model's settings and sublayers. Its passes are in causal.py and t5gemma.py."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray

from faithjax.models.attention import Table, passed_on_norms, split_heads
from faithjax.models.base import Architecture, LayerTable, OutputLayer
from faithjax.models.blocks import Block
from faithjax.models.interface import Params
from faithjax.models.layers import Embedding, dropout_scale
from faithjax.models.rotary import Rotary, rotate
from faithjax.models.transformer_layers import States
from faithjax.models.transformer_settings import ACTIVATIONS

STACKED = "layers."
"""Starts the names of the parameters whose first axis is the layer."""

_NO_WINDOW = 2**30

_Rows: TypeAlias = Float[Array, "*shape width"]


class Tables(NamedTuple):
    """The keys and values of all layers."""

    keys: Float[Array, "batch layer group length size"]
    values: Float[Array, "batch layer group length size"]


class Cache(NamedTuple):
    past: Tables
    position: Int[Array, " batch"]  # The same in every row.

    def rewound(self, steps: Array) -> "Cache":
        return self._replace(position=self.position - steps)

    def extended(self, step: Tables) -> "Cache":
        def write(past: Array, new: Array) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(past, new, self.position[0], axis=3)

        return Cache(jax.tree.map(write, self.past, step), self.position + 1)


class Span(NamedTuple):
    """Some positions' inputs, with dropout's masks for them and for each sublayer."""

    embeddings: States
    dropout: Float[Array, "site batch length width"] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class CausalLayers(Architecture):
    """The defaults are a small Llama. The later settings serve pretrained models.

    Attributes:
        heads: In each layer.
        feed_forward: The width inside the feed-forward layers.
        key_heads: The heads share so many sets of keys and values. By default each has its own.
        window: A position sees so many, itself included. 0 is all.
        windowed: Which layers have that window. By default all.
        head_width: By default `width / heads`.
        rotary: The rotary positions. None stands for learned ones, as in GPT-2.
        window_rotary: Those of the layers with a window, if they differ.
        max_positions: The longest sequence that the positions serve, or 0 for any.
        activation: `relu`, `gelu`, `gelu_tanh` or `silu`.
        gated: Multiply the activation by a second projection.
        biases: Those of `query`, `key`, `value`, `out` and `forward` that have a bias.
        rms_norm: Normalise without centring and without a bias.
        norm_epsilon: Added to the variance.
        norm_offset: Added to each norm's stored scale.
        norm_heads: Normalise each head's queries and keys.
        norm_updates: Normalise each sublayer's output too.
        scale_embeddings: Multiply them by √width.
        score_scale: Multiplies attention scores. By default 1 / √head_width.
        score_cap: If above 0, tanh bounds the attention scores at this.
        logit_cap: The same for the output layer.
        shared_embeddings: One table serves both languages.
        instruction_ids: Tokens that the model reads before every source. They appear in no result.
        other_end_ids: Further tokens that end a translation.
    """

    width: int = 512
    decoder_layers: int = 6
    dropout: float = 0.1
    heads: int = 4
    feed_forward: int = 1024
    key_heads: int = 0
    window: int = 0

    windowed: tuple[bool, ...] = ()
    head_width: int = 0
    rotary: Rotary | None = Rotary()  # noqa: RUF009
    window_rotary: Rotary | None = None
    max_positions: int = 0
    activation: str = "silu"
    gated: bool = True
    biases: tuple[str, ...] = ()
    rms_norm: bool = True
    norm_epsilon: float = 1e-6
    norm_offset: float = 0.0
    norm_heads: bool = False
    norm_updates: bool = False
    scale_embeddings: bool = True
    score_scale: float = 0.0
    score_cap: float = 0.0
    logit_cap: float = 0.0
    shared_embeddings: bool = False
    instruction_ids: tuple[int, ...] = ()
    other_end_ids: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in vars(self).items():  # JSON gives lists and dicts.
            if isinstance(value, list | dict):
                frozen = tuple(value) if isinstance(value, list) else Rotary(**value)
                object.__setattr__(self, name, frozen)
        if min(self.heads, self.feed_forward) < 1 or min(self.key_heads, self.window) < 0:
            raise ValueError("heads and feed_forward must be at least 1, and no size negative")
        if self.width % (2 * self.heads) and not self.head_width:
            raise ValueError(f"width must be a multiple of {2 * self.heads}, twice the heads")
        if self.heads % self._key_heads:
            raise ValueError(f"heads must be a multiple of key_heads, {self.key_heads}")
        if self.windowed and len(self.windowed) != self.decoder_layers:
            raise ValueError("windowed must have an entry for each layer")
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"{self.activation!r} is not one of {', '.join(ACTIVATIONS)}")
        if not (self.rotary or self.max_positions):
            raise ValueError("learned positions need max_positions")
        if self.shared_embeddings and self.source_vocabulary != self.target_vocabulary:
            raise ValueError("shared embeddings need vocabularies of one size")

    def init(self, key: PRNGKeyArray) -> Params:
        outer, inner = jax.random.split(key)
        keys = jax.random.split(inner, self.decoder_layers)
        layers = {
            STACKED + name: leaves for name, leaves in jax.vmap(self._init_layer)(keys).items()
        }
        return {**super().init(outer), **layers, "decoder.norm": self._init_norm(self.width)}

    def logits(
        self, params: Params, features: Float[Array, "*shape width"]
    ) -> Float[Array, "*shape vocabulary"]:
        return capped(super().logits(params, features), self.logit_cap)

    def output_layer(self, params: Params) -> OutputLayer | None:
        return None if self.logit_cap else super().output_layer(params)

    @property
    def _head_width(self) -> int:
        return self.head_width or self.width // self.heads

    @property
    def _key_heads(self) -> int:
        return self.key_heads or self.heads

    @property
    def _score_scale(self) -> float:
        return self.score_scale or self._head_width**-0.5

    def _span(
        self, embeddings: States, key: Key[Array, " batch"] | None, sublayers: int, side: int
    ) -> Span:
        """The source, whose `side` is 0, has dropout's even sites, and the target the odd ones."""
        if key is None or not self.dropout:
            return Span(embeddings)
        draw = jax.vmap(lambda site: dropout_scale(key, site, self.dropout, embeddings))
        return Span(embeddings, draw(2 * jnp.arange(1 + sublayers) + side))

    def _waves_and_window(
        self, positions: Int[Array, "batch length"]
    ) -> Callable[[Array], tuple[Array | None, Array]]:
        """From a layer's number to its rotary waves, if there are any, and to its window."""
        rotaries = filter(None, (self.rotary, self.window_rotary))
        waves = [rotary.waves(positions, self._head_width) for rotary in rotaries]
        windowed = jnp.array(self.windowed or [True] * self.decoder_layers)
        return lambda number: (
            jnp.where(windowed[number], waves[-1], waves[0]) if waves else None,
            jnp.where(windowed[number], self.window or _NO_WINDOW, _NO_WINDOW),
        )

    def _norm(self, norm: Params, rows: _Rows) -> _Rows:
        if not self.rms_norm:
            rows -= rows.mean(axis=-1, keepdims=True)
        return _plus_bias(norm, rows * self._gain(norm, rows))

    def _gain(self, norm: Params, rows: _Rows) -> _Rows:
        scale = jnp.broadcast_to(norm["scale"].astype(rows.dtype) + self.norm_offset, rows.shape)
        return scale * jax.lax.rsqrt(jnp.mean(rows**2, axis=-1, keepdims=True) + self.norm_epsilon)

    def _heads(
        self, layer: Params, states: States, waves: Float[Array, "2 #batch 1 length half"] | None
    ) -> tuple[Float[Array, "batch head length size"], Table]:
        """The queries, and the keys and values."""
        inputs = self._norm(layer["self.norm"], states)
        counts = {"query": self.heads, "key": self._key_heads, "value": self._key_heads}
        parts = {
            name: split_heads(dense(layer[f"self.{name}"], inputs), count)
            for name, count in counts.items()
        }
        for name in ("query", "key"):
            if self.norm_heads:
                parts[name] = self._norm(layer[f"self.{name}_norm"], parts[name])
            if waves is not None:
                parts[name] = rotate(parts[name], waves)
        return self._score_scale * parts["query"], Table(parts["key"], parts["value"])

    def _finished(self, layer: Params, sublayer: str, update: States) -> States:
        return self._norm(layer[f"{sublayer}.out_norm"], update) if self.norm_updates else update

    def _feed_forward(self, layer: Params, states: States) -> States:
        inputs = self._norm(layer["forward.norm"], states)
        hidden = ACTIVATIONS[self.activation](dense(layer["forward.in"], inputs))
        if self.gated:
            hidden *= dense(layer["forward.gate"], inputs)
        return self._finished(layer, "forward", dense(layer["forward.out"], hidden))

    def _block(
        self,
        layers: Params,
        sublayer: str,
        states: Float[Array, "layer batch query width"],
        weights: Float[Array, "layer batch head query key"],
        values: Float[Array, "layer batch group key size"],
        updates: Float[Array, "layer batch query width"],
        first_query: int,
        first_key: int,
    ) -> Block:
        """An attention sublayer of all layers. `updates` are its outputs before any norm."""
        gain = jnp.ones_like(updates)
        if self.norm_updates:
            gain = jax.vmap(self._gain)(layers[f"{sublayer}.out_norm"], updates)
        by_head = jnp.repeat(values, self.heads // self._key_heads, axis=2)
        terms = weights, by_head, self._out_by_head(layers, sublayer), gain
        return Block(*terms, states, states + gain * updates, first_query, first_key)

    def _out_by_head(self, layers: Params, sublayer: str) -> Float[Array, "layer head size width"]:
        kernel = layers[f"{sublayer}.out"]["kernel"]
        return kernel.reshape(len(kernel), self.heads, self._head_width, self.width)

    def _value_norms(
        self, params: Params, sublayer: str, values: Float[Array, "batch layer group source size"]
    ) -> Float[Array, "batch layer head source"]:
        def of_layer(values_and_kernel: tuple[Array, Array]) -> Array:
            values, kernel = values_and_kernel
            values = jnp.repeat(values, self.heads // self._key_heads, axis=1)
            return passed_on_norms(values, kernel)

        kernels = self._out_by_head(stacked(params), sublayer)
        return jax.lax.map(of_layer, (values.swapaxes(0, 1), kernels)).swapaxes(0, 1)

    def _layers(self) -> LayerTable:
        layers = self._outer_layers(scaled=self.scale_embeddings, bias=False)
        if self.shared_embeddings:
            del layers["target_embedding"]
        if not self.rotary:
            table = Embedding(self.max_positions, self.width, scaled=False, parent=None)
            layers["decoder.positions"] = table, 0
        return layers

    def _init_layer(self, key: PRNGKeyArray) -> Params:
        """As in the Transformer, sublayers start small beside the residual path."""
        width, inner = self.width, self.heads * self._head_width
        shared = self._key_heads * self._head_width
        sizes = {
            "self.query": (width, inner, 0.5),
            "self.key": (width, shared, 0.5),
            "self.value": (width, shared, 0.5),
            "self.out": (inner, width, 0.5),
            "forward.in": (width, self.feed_forward, 1.0),
            "forward.out": (self.feed_forward, width, 0.25),
        }
        if self.gated:
            sizes["forward.gate"] = sizes["forward.in"]
        layer = {}
        for index, (name, (inputs, outputs, variance)) in enumerate(sizes.items()):
            draw = jax.nn.initializers.variance_scaling(variance, "fan_in", "uniform")
            layer[name] = {"kernel": draw(jax.random.fold_in(key, index), (inputs, outputs))}
            sublayer, part = name.split(".")
            if (part if sublayer == "self" else sublayer) in self.biases:
                layer[name]["bias"] = jnp.zeros(outputs)
        norms = dict.fromkeys(("self.norm", "forward.norm"), width)
        if self.norm_updates:
            norms |= dict.fromkeys(("self.out_norm", "forward.out_norm"), width)
        if self.norm_heads:
            norms |= dict.fromkeys(("self.query_norm", "self.key_norm"), self._head_width)
        return layer | {name: self._init_norm(size) for name, size in norms.items()}

    def _init_norm(self, size: int) -> Params:
        scale = {"scale": jnp.ones(size) - self.norm_offset}
        return scale if self.rms_norm else scale | {"bias": jnp.zeros(size)}


def stacked(params: Params, start: str = STACKED) -> Params:
    """The parameters whose names start so, by the rest of their names."""
    return {n.removeprefix(start): leaves for n, leaves in params.items() if n.startswith(start)}


def dense(layer: Params, rows: Float[Array, "*shape inputs"]) -> Float[Array, "*shape outputs"]:
    """The product takes bfloat16 weights as they are, so a backward pass keeps no wider copy."""
    flat = rows.reshape(-1, rows.shape[-1])
    product = jax.lax.dot(flat, layer["kernel"], preferred_element_type=rows.dtype)
    return _plus_bias(layer, product.reshape(*rows.shape[:-1], -1))


def capped(values: Float[Array, "*shape"], cap: float) -> Float[Array, "*shape"]:
    return cap * jnp.tanh(values / cap) if cap else values


def _plus_bias(layer: Params, rows: _Rows) -> _Rows:
    return rows + jnp.broadcast_to(layer["bias"], rows.shape) if "bias" in layer else rows
