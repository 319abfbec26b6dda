"""ConvS2S (Gehring et al., 2017): gated convolutions, and attention in every decoder layer."""

import dataclasses
from typing import NamedTuple, TypeAlias

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax.models.attention import Override, log_weights, step_override
from faithjax.models.base import EncoderDecoder, LayerTable
from faithjax.models.interface import Heads, Params, Trace
from faithjax.models.layers import dropout_scales
from faithjax.models.positions import add_sinusoids

_States: TypeAlias = Float[Array, "batch length width"]
_Earlier: TypeAlias = Float[Array, "batch length earlier"]
"""For each step, the inputs that its convolution takes from the steps before it."""

_HALF = 0.5**0.5
"""Keeps the variance of a sum of two terms."""


class _Memory(NamedTuple):
    keys: _States
    values: _States
    mask: Bool[Array, "batch source"]


class _Cache(NamedTuple):
    earlier: tuple[_Earlier, ...]
    position: Int[Array, " batch"]


class _History(NamedTuple):
    memory: _Memory
    embeddings: _States
    dropout: list[_States]
    earlier: tuple[_Earlier, ...] | None


class _Pass(NamedTuple):
    features: _States
    attention: Float[Array, "batch layer head span source"]
    log_attention: Float[Array, "batch layer head span source"]
    windows: tuple[Float[Array, "batch span window"], ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConvS2S(EncoderDecoder):
    """Implements `Model` with one head in each decoder layer, by default at Ding et al.'s size.

    The keys are the encoder's states, and the values add the source embeddings to them. Unlike
    the original, positions are sinusoids, so no length is too long; scores are divided by √width
    in place of weight normalisation; and no gradient is rescaled, so saliency is the true one.

    >>> small = faithjax.ConvS2S(source_vocabulary=11, target_vocabulary=9, width=8)
    >>> shapes = jax.eval_shape(small.init, key)
    >>> jax.eval_shape(small.embed_source, shapes, batch.source).shape
    (2, 3, 8)
    """

    width: int = 256
    encoder_layers: int = 4
    decoder_layers: int = 3
    dropout: float = 0.2
    kernel: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % 2 or self.kernel < 3 or not self.kernel % 2:
            raise ValueError("width must be even, and kernel odd and at least 3")

    def encode(
        self,
        params: Params,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        *,
        key: Key[Array, " batch"] | None = None,
    ) -> _Memory:
        sites = range(0, 2 * (1 + self.encoder_layers), 2)
        keep = iter(dropout_scales(key, sites, self.dropout, embeddings))
        embeddings = add_sinusoids(embeddings) * next(keep)
        states, reach = self._rows(params, "encoder.in", embeddings), self.kernel // 2
        for layer in range(self.encoder_layers):
            windows = _windows(states * next(keep) * mask[..., None], reach, reach)
            update = nn.glu(self._rows(params, f"encoder.{layer}.convolution", windows))
            states = (states + update) * _HALF
        keys = self._rows(params, "encoder.out", states)
        length = jnp.maximum(mask.sum(axis=1), 1).astype(keys.dtype)
        # The paper scales each context by √S, which restores the variance of an even mean.
        return _Memory(keys, (keys + embeddings) * _HALF * jnp.sqrt(length)[:, None, None], mask)

    def decode(
        self,
        params: Params,
        memory: _Memory,
        target_embeddings: Float[Array, "batch target width"],
        *,
        key: Key[Array, " batch"] | None = None,
        value_norms: bool = False,
    ) -> Trace:
        history = self._history(memory, add_sinusoids(target_embeddings), None, key)
        run = self._run_decoder(params, history, Override())
        earlier = tuple(windows[..., : -self.width] for windows in run.windows)
        norms = None
        if value_norms:
            layers = range(self.decoder_layers)
            passed_on = [self._rows(params, f"decoder.{n}.context", memory.values) for n in layers]
            norms = jnp.linalg.norm(jnp.stack(passed_on, axis=1), axis=-1)[:, :, None]
        history = history._replace(earlier=earlier)
        return Trace(run.features, run.attention, run.log_attention, history, norms)

    def replay(
        self,
        params: Params,
        trace: Trace,
        attention: Float[Array, "batch layer head target source"],
        *,
        heads: Heads = None,
    ) -> Float[Array, "batch target width"]:
        return self._run_decoder(params, trace.history, Override(attention, heads)).features

    def init_cache(self, params: Params, memory: _Memory, max_length: int) -> _Cache:
        empty = jnp.tile(jnp.zeros_like(memory.keys[:, :1]), self.kernel - 1)
        return _Cache((empty,) * self.decoder_layers, jnp.zeros(len(empty), jnp.int32))

    def step(
        self,
        params: Params,
        memory: _Memory,
        cache: _Cache,
        token: Int[Array, " batch"],
        *,
        attention: Float[Array, "batch layer head source"] | None = None,
        heads: Heads = None,
    ) -> tuple[Float[Array, "batch width"], Float[Array, "batch layer head source"], _Cache]:
        embeddings = add_sinusoids(self.embed_target(params, token[:, None]), cache.position[0])
        history = self._history(memory, embeddings, cache.earlier, None)
        run = self._run_decoder(params, history, step_override(attention, heads))
        earlier = tuple(windows[..., self.width :] for windows in run.windows)
        return run.features[:, 0], run.attention[:, :, :, 0], _Cache(earlier, cache.position + 1)

    def attention_score(
        self, attention: Float[Array, "batch layer head target source"]
    ) -> Float[Array, "batch target source"]:
        return attention[:, :, 0].mean(axis=1)

    def _history(
        self,
        memory: _Memory,
        embeddings: _States,
        earlier: tuple[_Earlier, ...] | None,
        key: Key[Array, " batch"] | None,
    ) -> _History:
        sites = range(1, 2 * (2 + self.decoder_layers), 2)  # The encoder has the even ones.
        masks = dropout_scales(key, sites, self.dropout, embeddings)
        return _History(memory, embeddings, masks, earlier)

    def _run_decoder(self, params: Params, history: _History, override: Override) -> _Pass:
        """A step's convolutions read its own input and `earlier`, or else the steps before it."""
        (keys, values, mask), keep = history.memory, iter(history.dropout)
        embeddings = history.embeddings * next(keep)
        states = self._rows(params, "decoder.in", embeddings)
        used, logs, windows = [], [], []
        for layer in range(self.decoder_layers):
            name, inputs = f"decoder.{layer}", states * next(keep)
            if history.earlier is None:
                windows.append(_windows(inputs, self.kernel - 1, 0))
            else:
                windows.append(jnp.concatenate([history.earlier[layer], inputs], axis=-1))
            hidden = nn.glu(self._rows(params, f"{name}.convolution", windows[-1]))
            queries = (self._rows(params, f"{name}.query", hidden) + embeddings) * _HALF
            logs.append(log_weights(queries[:, None] * self.width**-0.5, keys[:, None], mask))
            used.append(override.apply(layer, jnp.exp(logs[-1])))
            context = self._rows(params, f"{name}.context", used[-1][:, 0] @ values)
            states = (states + (hidden + context) * _HALF) * _HALF
        features = self._rows(params, "decoder.out", states) * next(keep)
        return _Pass(features, jnp.stack(used, axis=1), jnp.stack(logs, axis=1), tuple(windows))

    def _layers(self) -> LayerTable:
        width, layers = self.width, self._outer_layers()
        square = nn.Dense(width, parent=None), width
        # A gate passes about a quarter of the variance.
        gated = nn.initializers.variance_scaling(4 * (1 - self.dropout), "fan_in", "normal")
        convolution = nn.Dense(2 * width, kernel_init=gated, parent=None), self.kernel * width
        for stack, depth in (("encoder", self.encoder_layers), ("decoder", self.decoder_layers)):
            layers |= {f"{stack}.in": square, f"{stack}.out": square}
            layers |= {f"{stack}.{layer}.convolution": convolution for layer in range(depth)}
        for layer in range(self.decoder_layers):
            layers[f"decoder.{layer}.query"] = square
            layers[f"decoder.{layer}.context"] = nn.Dense(width, False, parent=None), width
        return layers


def _windows(inputs: _States, before: int, after: int) -> Float[Array, "batch length window"]:
    """Each position's neighbours side by side, which makes a convolution a matrix product."""
    padded, length = jnp.pad(inputs, ((0, 0), (before, after), (0, 0))), inputs.shape[1]
    return jnp.concatenate([padded[:, i : i + length] for i in range(before + after + 1)], axis=-1)
