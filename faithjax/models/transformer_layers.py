"""The Transformer's settings and sublayers. Its passes are in transformer.py."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.models.active_units import FEWEST_UNITS, relu_network
from faithjax.models.attention import PerHead, Table, Weights, join_heads, split_heads
from faithjax.models.base import EncoderDecoder, LayerTable
from faithjax.models.blocks import Block
from faithjax.models.folded_scores import Kernels, Projection, folded, is_worth_folding
from faithjax.models.interface import Length, Params
from faithjax.models.layers import Embedding
from faithjax.models.norm_tangents import norm_with_shortcut
from faithjax.models.positions import RelativeBias, add_sinusoids
from faithjax.models.relative import RelativeVectors, relative_context, relative_scores
from faithjax.models.turned import FOR_GRADIENTS, MOST_COPIED, transposed
from faithjax.numerics.chunking import is_large, map_positions

_T = TypeVar("_T")

States: TypeAlias = Float[Array, "batch length width"]

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    "gelu": functools.partial(nn.gelu, approximate=False),
    "gelu_tanh": nn.gelu,
    "gelu_sigmoid": lambda x: x * nn.sigmoid(1.702 * x),  # What Marian calls gelu.
    "silu": nn.silu,
}
_POSITIONS = ("sinusoids", "fairseq", "relative", "learned", "shaw")
_SKIPS_PADDING = "skips_padding"
_MODES = FOR_GRADIENTS, _SKIPS_PADDING
_UNUSED_ROWS = 2
"""fairseq's tables of positions start with so many."""


def traced_once(method: Callable[..., _T]) -> Callable[..., _T]:
    """For a method of the parameters and a layer's name, which is alike in all layers of a stack.

    Each layer is run as the first under `jit`, so that JAX traces and differentiates only one.
    """
    jitted = jax.jit(method, static_argnums=(0, 2))

    def run(model: Any, params: Params, name: str, *arguments: Any) -> _T:
        first = re.sub(r"\d+", "0", name)

        def renamed(entries: Params) -> Params:
            inside = (key for key in entries if key.startswith(f"{name}."))
            return {key.replace(name, first): entries[key] for key in inside}

        modes = {key: renamed(params[key]) for key in params.keys() & _MODES}
        return cast(_T, jitted(model, {**renamed(params), **modes}, first, *arguments))

    return run


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformerLayers(EncoderDecoder):
    """The defaults are the size of Ding et al. (2019). The later settings serve pretrained models.

    Attributes:
        heads: In each attention layer.
        feed_forward: The width inside the feed-forward layers.
        pre_norm: Normalise each sublayer's input and each stack's output, not each residual sum.
        head_width: By default `width / heads`.
        activation: `relu`, `gelu`, `gelu_tanh`, `gelu_sigmoid` or `silu`.
        encoder_feed_forward: The encoder's `feed_forward`, if it is not the decoder's.
        gated: Multiply the activation by a second projection.
        positions: `sinusoids`, their `fairseq` form, T5's `relative` scores, BART's `learned`, or
            `shaw` for relative keys and values.
        relative_buckets: How many distances `relative` tells apart.
        relative_distance: The distance beyond which it or `shaw` tells none apart.
        rms_norm: Normalise without centring and without a bias.
        norm_epsilon: Added to the variance.
        bias: Whether the sublayers' projections have biases.
        output_bias: Whether the output layer has one.
        scale_embeddings: Multiply them by √width.
        scale_scores: Divide attention scores by √head_width.
        scale_features: Divide the output layer's input by √width.
        shared_embeddings: One table serves both languages.
        prompt_ids: Tokens that the decoder reads before `start_id`. They appear in no result.
        max_positions: How many are `learned`.
        embedding_norm: Normalise the sum of embeddings and positions.
        blank_start: The decoder's first embedding is zero, whatever the token, as in Marian.
    """

    width: int = 512
    encoder_layers: int = 6
    decoder_layers: int = 6
    dropout: float = 0.1
    heads: int = 4
    feed_forward: int = 1024
    pre_norm: bool = True

    head_width: int = 0
    activation: str = "relu"
    encoder_feed_forward: int = 0
    gated: bool = False
    positions: str = "sinusoids"
    relative_buckets: int = 32
    relative_distance: int = 128
    rms_norm: bool = False
    norm_epsilon: float = 1e-5
    bias: bool = True
    output_bias: bool = True
    scale_embeddings: bool = True
    scale_scores: bool = True
    scale_features: bool = False
    shared_embeddings: bool = False
    prompt_ids: tuple[int, ...] = ()
    max_positions: int = 0
    embedding_norm: bool = False
    blank_start: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "prompt_ids", tuple(self.prompt_ids))  # JSON gives a list.
        if min(self.heads, self.feed_forward) < 1:
            raise ValueError("heads and feed_forward must be at least 1")
        if self.width % 2 or (self.width % self.heads and not self.head_width):
            raise ValueError(f"width must be even and a multiple of {self.heads}, the heads")
        for value, choices in ((self.activation, ACTIVATIONS), (self.positions, _POSITIONS)):
            if value not in choices:
                raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
        if (self.positions == "learned") != (self.max_positions > 0):
            raise ValueError("learned positions need max_positions, and no others take it")
        if self.shared_embeddings and self.source_vocabulary != self.target_vocabulary:
            raise ValueError("shared embeddings need vocabularies of one size")

    def target_room(self, source_length: Length) -> Length | None:
        room = (source_length <= self.max_positions) * (self.max_positions - len(self.prompt_ids))
        return cast(Length, room) if self.max_positions else None

    def for_gradients(self, params: Params) -> Params:
        """Adds transposed kernels, for many derivatives with respect to the embeddings alone."""
        if FOR_GRADIENTS in params:
            return params
        is_relu = self.activation == "relu" and not self.gated
        names = [name for name in params if is_relu and name.endswith(".forward.in")]
        names = [name for name in names if params[name]["kernel"].shape[1] >= FEWEST_UNITS]
        names += (name for name in params if name.endswith((".query", ".key")))
        kernels = [(name, params[name]["kernel"]) for name in names]
        kernels.append(("output", self._output_weights(params)))
        totals = itertools.accumulate(kernel.size for _, kernel in kernels)
        turned = transposed(dict(kernels[: sum(total <= 2 * MOST_COPIED for total in totals)]))
        return {**params, FOR_GRADIENTS: turned}

    def for_search(self, params: Params, rows: int) -> Params:
        skips: Params = {_SKIPS_PADDING: {}} if is_large(params) and rows > 1 else {}
        return {**super().for_search(params, rows), **skips}

    def _step_layers(self) -> list[str]:
        return [
            name
            for name, (layer, _) in self._layers().items()
            if name.startswith("decoder.") and isinstance(layer, nn.Dense)
            if not name.endswith((".cross.key", ".cross.value"))
        ]

    def _by_position(
        self,
        params: Params,
        mask: Bool[Array, "batch length"],
        work: Callable[..., _T],
        *inputs: Array,
    ) -> _T:
        """Runs `work` that treats each position alone. In a search, padding is left out as 0."""
        return map_positions(work, mask, *inputs) if _SKIPS_PADDING in params else work(*inputs)

    @property
    def _head_width(self) -> int:
        return self.head_width or self.width // self.heads

    def _with_positions(
        self, params: Params, stack: str, states: States, start: Int[Array, ""] | int = 0
    ) -> States:
        if self.blank_start and stack == "decoder":
            states *= (start + jnp.arange(states.shape[1]) > 0)[None, :, None]
        if self.positions == "learned":  # Only padding may lie beyond the last.
            places = jnp.minimum(start + jnp.arange(states.shape[1]), self.max_positions - 1)
            states += self._apply(params, f"{stack}.positions", _UNUSED_ROWS + places[None])
        elif self.positions in ("sinusoids", "fairseq"):
            states = add_sinusoids(states, start, fairseq=self.positions == "fairseq")
        if self.embedding_norm:
            return self._apply(params, f"{stack}.embedding_norm", states)
        return states

    def _distance_bias(
        self, params: Params, stack: str, behind: Int[Array, "query key"]
    ) -> Float[Array, "1 head query key"]:
        if self.positions != "relative":
            return jnp.broadcast_to(0.0, (1, self.heads, *behind.shape))
        return self._apply(params, f"{stack}.distances", behind)[None]

    def _with_relative_keys(
        self,
        params: Params,
        name: str,
        bias: Float[Array, "1 head query key"],
        queries: PerHead,
        behind: Int[Array, "query key"],
    ) -> Float[Array, "#batch head query key"]:
        if self.positions != "shaw":
            return bias
        return relative_scores(params[f"{name}.relative"]["keys"], queries, behind)

    def _with_relative_values(
        self,
        params: Params,
        name: str,
        context: PerHead,
        weights: Weights,
        behind: Int[Array, "query key"],
    ) -> PerHead:
        if self.positions != "shaw" or not name.endswith(".self"):
            return context
        return context + relative_context(params[f"{name}.relative"]["values"], weights, behind)

    def _enter(self, params: Params, name: str, states: States) -> States:
        """The input of a sublayer, or the output of a stack."""
        return self._normalized(params, name, states) if self.pre_norm else states

    def _leave(self, params: Params, name: str, total: States) -> States:
        """Finishes a sublayer's residual sum."""
        return total if self.pre_norm else self._normalized(params, name, total)

    def _normalized(self, params: Params, name: str, states: States) -> States:
        if FOR_GRADIENTS in params:
            return norm_with_shortcut(self._norm)(params[f"{name}.norm"], states)
        rows = states.reshape(-1, self.width)  # A CPU sums slowly beside an axis of size 1.
        return self._apply(params, f"{name}.norm", rows).reshape(states.shape)

    @property
    def _norm(self) -> nn.LayerNorm | nn.RMSNorm:
        kind = nn.RMSNorm if self.rms_norm else nn.LayerNorm
        return kind(self.norm_epsilon, use_fast_variance=False, parent=None)

    def _queries(self, params: Params, name: str, inputs: States) -> PerHead:
        queries = split_heads(self._rows(params, f"{name}.query", inputs), self.heads)
        return queries * self._head_width**-0.5 if self.scale_scores else queries

    def _keys_and_values(self, params: Params, name: str, inputs: States) -> Table:
        parts = (self._rows(params, f"{name}.{part}", inputs) for part in ("key", "value"))
        return Table(*(split_heads(part, self.heads) for part in parts))

    def _for_scores(
        self, params: Params, name: str, *sides: tuple[Array, Any]
    ) -> tuple[Any, Any, Any]:
        """Takes queries and keys, each with its inputs. Gives both, and an addend to the scores."""
        names = f"{name}.query", f"{name}.key"
        turned = [params.get(FOR_GRADIENTS, {}).get(name) for name in names]
        if not any(part is None for part in (*turned, sides[1][1])):
            projections = [Projection(*side) for side in sides]
            if is_worth_folding(*projections):
                scale = self._head_width**-0.5 if self.scale_scores else 1
                turned[0] = turned[0].astype(sides[0][0].dtype) * scale
                return folded(Kernels(turned, [params[name] for name in names]), projections)
        return sides[0][0], sides[1][0], 0.0

    def _states_for_scores(self, params: Params, name: str, states: States) -> States | None:
        """The inputs of queries or keys, if `_for_scores` has a use for them."""
        return self._enter(params, name, states) if FOR_GRADIENTS in params else None

    def _add_context(
        self, params: Params, name: str, states: States, context: PerHead, keep: States
    ) -> States:
        update = self._rows(params, f"{name}.out", join_heads(context))
        return self._leave(params, name, states + keep * update)

    def _block(
        self,
        params: Params,
        name: str,
        states: States,
        weights: Weights,
        values: Float[Array, "batch head source size"],
        first_query: int,
        first_key: int,
    ) -> Block:
        """`_add_context` as a sum of terms. A norm's centring is linear, so each term takes it."""
        # Relative values come from no token, so they count as a bias.
        behind = jnp.arange(weights.shape[2])[:, None] - jnp.arange(weights.shape[3])[None]
        context = self._with_relative_values(params, name, weights @ values, weights, behind)
        total = states + self._rows(params, f"{name}.out", join_heads(context))
        output, gain = self._leave(params, name, total), jnp.ones_like(total)
        kernel = params[f"{name}.out"]["kernel"].astype(total.dtype)
        if not self.pre_norm:
            if not self.rms_norm:
                kernel, states, total = (
                    x - x.mean(axis=-1, keepdims=True) for x in (kernel, states, total)
                )
            variance = jnp.mean(total**2, axis=-1, keepdims=True) + self.norm_epsilon
            gain = params[f"{name}.norm"]["scale"][None, None] / jnp.sqrt(variance)
        by_head = kernel.reshape(self.heads, self._head_width, self.width)
        return Block(weights, values, by_head, gain, gain * states, output, first_query, first_key)

    @traced_once
    def _feed_forward(self, params: Params, name: str, states: States, keep: States) -> States:
        inputs = self._enter(params, name, states)
        if (turned := params.get(FOR_GRADIENTS, {}).get(f"{name}.in")) is not None:
            update = relu_network((params[f"{name}.in"], turned, params[f"{name}.out"]), inputs)
            return self._leave(params, name, states + keep * update)
        hidden = ACTIVATIONS[self.activation](self._rows(params, f"{name}.in", inputs))
        if self.gated:
            hidden *= self._rows(params, f"{name}.gate", inputs)
        return self._leave(params, name, states + keep * self._rows(params, f"{name}.out", hidden))

    def _layers(self) -> LayerTable:
        width, inner = self.width, self.heads * self._head_width
        norm = self._norm, width

        def dense(inputs: int, outputs: int, variance: float = 1.0) -> tuple[nn.Module, int]:
            initializer = nn.initializers.variance_scaling(variance, "fan_in", "uniform")
            return nn.Dense(outputs, self.bias, kernel_init=initializer, parent=None), inputs

        # Sublayers start small beside the residual path, so that training needs little warm-up.
        attention = dict.fromkeys(("query", "key", "value"), dense(width, inner, 0.5))
        attention |= {"out": dense(inner, width, 0.5), "norm": norm}
        self_attention = attention
        if self.positions == "shaw":
            vectors = RelativeVectors(self.relative_distance, self._head_width, parent=None)
            self_attention = attention | {"relative": (vectors, 0)}

        def forward(size: int) -> LayerTable:
            inputs = dict.fromkeys(("in", "gate")[: 1 + self.gated], dense(width, size))
            return inputs | {"out": dense(size, width, 0.25), "norm": norm}

        decoder = {"self": self_attention, "forward": forward(self.feed_forward)}
        encoder = decoder | {"forward": forward(self.encoder_feed_forward or self.feed_forward)}

        layers = self._outer_layers(scaled=self.scale_embeddings, bias=self.output_bias)
        if self.shared_embeddings:
            del layers["target_embedding"]
        for stack, depth, sublayers in (
            ("encoder", self.encoder_layers, encoder),
            ("decoder", self.decoder_layers, {**decoder, "cross": attention}),
        ):
            layers |= {
                f"{stack}.{number}.{sublayer}.{part}": layer
                for number in range(depth)
                for sublayer, parts in sublayers.items()
                for part, layer in parts.items()
            }
            if self.pre_norm:
                layers[f"{stack}.norm"] = norm
            if self.embedding_norm:
                layers[f"{stack}.embedding_norm"] = norm
            if self.positions == "learned":
                rows = _UNUSED_ROWS + self.max_positions
                layers[f"{stack}.positions"] = Embedding(rows, width, False, parent=None), 0
            if self.positions == "relative":
                sizes = self.heads, self.relative_buckets, self.relative_distance
                bias = RelativeBias(*sizes, both_ways=stack == "encoder", parent=None)
                layers[f"{stack}.distances"] = bias, 0
        return layers
