"""The Transformer's settings, and the layers that they call for."""

import dataclasses
import functools
from collections.abc import Callable
from typing import cast

import flax.linen as nn
from jaxtyping import Array

from faithjax.models.base import EncoderDecoder, LayerTable
from faithjax.models.interface import Length
from faithjax.models.layers import Embedding
from faithjax.models.positions import RelativeBias
from faithjax.models.relative import RelativeVectors

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    "gelu": functools.partial(nn.gelu, approximate=False),
    "gelu_tanh": nn.gelu,
    "gelu_sigmoid": lambda x: x * nn.sigmoid(1.702 * x),  # What Marian calls gelu.
    "silu": nn.silu,
}
_POSITIONS = ("sinusoids", "fairseq", "relative", "learned", "shaw")
UNUSED_ROWS = 2
"""fairseq's tables of positions start with so many."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformerSettings(EncoderDecoder):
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

    @property
    def _head_width(self) -> int:
        return self.head_width or self.width // self.heads

    @property
    def _norm(self) -> nn.LayerNorm | nn.RMSNorm:
        kind = nn.RMSNorm if self.rms_norm else nn.LayerNorm
        return kind(self.norm_epsilon, use_fast_variance=False, parent=None)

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
                rows = UNUSED_ROWS + self.max_positions
                layers[f"{stack}.positions"] = Embedding(rows, width, False, parent=None), 0
            if self.positions == "relative":
                sizes = self.heads, self.relative_buckets, self.relative_distance
                bias = RelativeBias(*sizes, both_ways=stack == "encoder", parent=None)
                layers[f"{stack}.distances"] = bias, 0
        return layers
