"""An encoder-decoder of the causal model's layers, which runs T5Gemma (Zhang et al., 2025)."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key, PRNGKeyArray

from faithjax.models.attention import (
    Override,
    PerHead,
    Table,
    Weights,
    join_heads,
    split_heads,
    step_override,
)
from faithjax.models.base import LayerTable
from faithjax.models.blocks import Block, Blocks
from faithjax.models.causal_layers import (
    STACKED,
    Cache,
    CausalLayers,
    Span,
    Tables,
    capped,
    dense,
    stacked,
)
from faithjax.models.interface import Heads, Params, Trace
from faithjax.models.layers import MASKED, Embedding
from faithjax.models.transformer_layers import States

ENCODER = f"encoder.{STACKED}"


class _Memory(NamedTuple):
    tables: Tables
    mask: Bool[Array, "batch source"]


class _Reading(NamedTuple):
    """What one attention sublayer had as its input, looked at, and added before any norm."""

    states: Float[Array, "*layer batch length width"]
    weights: Float[Array, "*layer batch head length keys"]
    values: Float[Array, "*layer batch group _length size"]
    update: Float[Array, "*layer batch length width"]


class _Pass(NamedTuple):
    features: States
    tables: Tables
    attention: Float[Array, "batch layer head span source"]
    log_attention: Float[Array, "batch layer head span source"]
    readings: tuple[_Reading, _Reading]


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5Gemma(CausalLayers):
    """Implements `Model`, with the decoder's attention over the source as its attention.

    The settings of `CausalLayers` are the decoder's. Its attention over the source has neither
    positions nor a window. The encoder's window reaches equally far in both directions.

    Attributes:
        encoder: The encoder's settings, if they are not the decoder's.
    """

    encoder: CausalLayers | None = None

    def __post_init__(self) -> None:
        if isinstance(self.encoder, dict):  # JSON gives one.
            object.__setattr__(self, "encoder", CausalLayers(**self.encoder))
        super().__post_init__()
        if self.instruction_ids or self.max_positions or self._encoder.max_positions:
            raise ValueError("it takes neither instruction_ids nor max_positions")
        if self.shared_embeddings and self._encoder.width != self.width:
            raise ValueError("shared embeddings need an encoder as wide as the decoder")

    @property
    def encoder_layers(self) -> int:
        return self._encoder.decoder_layers

    def init(self, key: PRNGKeyArray) -> Params:
        first, second = jax.random.split(key)
        init_layer = functools.partial(CausalLayers._init_layer, self._encoder)
        layers = jax.vmap(init_layer)(jax.random.split(first, self.encoder_layers))
        return {
            **{ENCODER + name: leaves for name, leaves in layers.items()},
            "encoder.norm": self._encoder._init_norm(self._encoder.width),
            **super().init(second),
        }

    def encode(
        self,
        params: Params,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        *,
        key: Key[Array, " batch"] | None = None,
    ) -> _Memory:
        span = self._span(embeddings, key, 2 * self.encoder_layers, side=0)
        return self._run_encoder(params, span, mask)[0]

    def decode(
        self,
        params: Params,
        memory: _Memory,
        target_embeddings: Float[Array, "batch target width"],
        *,
        key: Key[Array, " batch"] | None = None,
        value_norms: bool = False,
    ) -> Trace:
        span = self._span(target_embeddings, key, 3 * self.decoder_layers, side=1)
        run = self._run_decoder(params, memory, span, None, Override())
        norms = self._value_norms(params, "cross", memory.tables.values) if value_norms else None
        history = memory, span, run.tables
        return Trace(run.features, run.attention, run.log_attention, history, norms)

    def replay(
        self,
        params: Params,
        trace: Trace,
        attention: Float[Array, "batch layer head target source"],
        *,
        heads: Heads = None,
    ) -> Float[Array, "batch target width"]:
        memory, span, past = trace.history
        return self._run_decoder(params, memory, span, past, Override(attention, heads)).features

    def init_cache(self, params: Params, memory: _Memory, max_length: int) -> Cache:
        keys = memory.tables.keys
        empty = jnp.zeros((*keys.shape[:3], max_length, keys.shape[4]), keys.dtype)
        return Cache(Tables(empty, empty), jnp.zeros(len(keys), jnp.int32))

    def step(
        self,
        params: Params,
        memory: _Memory,
        cache: Cache,
        token: Int[Array, " batch"],
        *,
        attention: Float[Array, "batch layer head source"] | None = None,
        heads: Heads = None,
    ) -> tuple[Float[Array, "batch width"], Float[Array, "batch layer head source"], Cache]:
        span, now = Span(self.embed_target(params, token[:, None])), cache.position[0]
        override = step_override(attention, heads)
        run = self._run_decoder(params, memory, span, cache.past, override, now)
        cache = cache.extended(run.tables)
        return run.features[:, 0], run.attention[:, :, :, 0], cache

    def attention_score(
        self, attention: Float[Array, "batch layer head target source"]
    ) -> Float[Array, "batch target source"]:
        """The mean of the last layer's heads, as for the Transformer."""
        return attention[:, -1].mean(axis=1)

    def blocks(
        self,
        params: Params,
        source_embeddings: Float[Array, "batch source _width"],
        mask: Bool[Array, "batch source"],
        target_embeddings: Float[Array, "batch target width"],
    ) -> Blocks:
        """The positions are the source's, and then the target's."""
        memory, read = self._run_encoder(params, Span(source_embeddings), mask)
        run = self._run_decoder(params, memory, Span(target_embeddings), None, Override())
        (earlier, source), layers, after = run.readings, stacked(params), mask.shape[1]
        encoder = self._encoder._block(stacked(params, ENCODER), "self", *read, 0, 0)
        decoder = (
            self._block(layers, "self", *earlier, after, after),
            self._block(layers, "cross", *source, after, 0),
        )
        stacks: list[tuple[Block, ...]] = [(encoder,), decoder]
        return Blocks(stacks, 0, after)

    @property
    def _encoder(self) -> CausalLayers:
        return self.encoder or self

    def _run_encoder(
        self, params: Params, span: Span, mask: Bool[Array, "batch source"]
    ) -> tuple[_Memory, _Reading]:
        stack, places = self._encoder, jnp.arange(mask.shape[1])
        apart = jnp.abs(places[:, None] - places[None])[None, None]
        waves_and_window = stack._waves_and_window(places[None])

        def run_layer(states: States, inputs: Any) -> tuple[States, _Reading]:
            number, layer, keep = inputs
            waves, window = waves_and_window(number)
            queries, table = stack._heads(layer, states, waves)
            seen = mask[:, None, None] & (apart <= window)
            weights = jax.nn.softmax(jnp.where(seen, _scores(stack, queries, table), MASKED))
            update = dense(layer["self.out"], join_heads(weights @ _by_head(stack, table.values)))
            after = states + keep[0] * stack._finished(layer, "self", update)
            after += keep[1] * stack._feed_forward(layer, after)
            return after, _Reading(states, weights, table.values, update)

        states, keep = _dropped(span, self.encoder_layers, 2)
        inputs = jnp.arange(self.encoder_layers), stacked(params, ENCODER), keep
        states, readings = jax.lax.scan(run_layer, states, inputs)
        states = stack._norm(params["encoder.norm"], states)

        def table(layer: Params) -> Table:
            parts = (dense(layer[f"cross.{part}"], states) for part in ("key", "value"))
            return Table(*(split_heads(part, self._key_heads) for part in parts))

        tables = jax.lax.map(table, stacked(params))
        return _Memory(Tables(*(part.swapaxes(0, 1) for part in tables)), mask), readings

    def _run_decoder(
        self,
        params: Params,
        memory: _Memory,
        span: Span,
        past: Tables | None,
        override: Override,
        start: Int[Array, ""] | int = 0,
    ) -> _Pass:
        """The span from position `start`. Its steps see `past`, or without one each other."""
        places = start + jnp.arange(span.embeddings.shape[1])
        seen = jnp.arange(len(places) if past is None else past.keys.shape[3])
        behind = (places[:, None] - seen[None])[None, None]
        waves_and_window = self._waves_and_window(places[None])

        def run_layer(states: States, inputs: Any) -> tuple[States, Any]:
            number, layer, keep = inputs
            waves, window = waves_and_window(number)
            queries, current = self._heads(layer, states, waves)
            earlier = current if past is None else Table(*(part[:, number] for part in past))
            to_self = jnp.sum(queries * _by_head(self, current.keys), axis=-1, keepdims=True)
            scores = jnp.where(
                behind == 0, capped(to_self, self.score_cap), _scores(self, queries, earlier)
            )
            weights = jax.nn.softmax(jnp.where((behind >= 0) & (behind < window), scores, MASKED))
            context = (weights * (behind > 0)) @ _by_head(self, earlier.values)
            on_self = jnp.sum(weights * (behind == 0), axis=-1, keepdims=True)
            context += on_self * _by_head(self, current.values)
            update = dense(layer["self.out"], join_heads(context))
            first = _Reading(states, weights, current.values, update)
            states += keep[0] * self._finished(layer, "self", update)

            source = Table(*(part[:, number] for part in memory.tables))
            queries = dense(layer["cross.query"], self._norm(layer["cross.norm"], states))
            scores = _scores(self, self._score_scale * split_heads(queries, self.heads), source)
            logs = jax.nn.log_softmax(jnp.where(memory.mask[:, None, None], scores, MASKED))
            used = override.apply(number, jnp.exp(logs))
            update = dense(layer["cross.out"], join_heads(used @ _by_head(self, source.values)))
            second = _Reading(states, used, source.values, update)
            states += keep[1] * self._finished(layer, "cross", update)
            states += keep[2] * self._feed_forward(layer, states)
            return states, (current, logs, (first, second))

        override = jax.tree.map(jnp.asarray, override)  # A traced number indexes it.
        states, keep = _dropped(span, self.decoder_layers, 3)
        inputs = jnp.arange(self.decoder_layers), stacked(params), keep
        states, (tables, logs, readings) = jax.lax.scan(run_layer, states, inputs)
        return _Pass(
            self._norm(params["decoder.norm"], states),
            Tables(*(part.swapaxes(0, 1) for part in tables)),
            readings[1].weights.swapaxes(0, 1),
            logs.swapaxes(0, 1),
            readings,
        )

    def _layers(self) -> LayerTable:
        rows, width = self.source_vocabulary, self._encoder.width
        table = Embedding(rows, width, self.scale_embeddings, parent=None)
        return super()._layers() | {"source_embedding": (table, 0)}

    def _init_layer(self, key: PRNGKeyArray) -> Params:
        """Attention over the source has the form of self-attention, with the encoder's states."""
        first, second = jax.random.split(key)
        reader = dataclasses.replace(self, width=self._encoder.width, head_width=self._head_width)
        inside, outside = (CausalLayers._init_layer(stack, second) for stack in (self, reader))
        parts = dict.fromkeys(("norm", "query", "out"), inside)
        parts |= {"key": outside, "value": outside}
        parts |= {"out_norm": inside} if self.norm_updates else {}
        cross = {f"cross.{part}": layer[f"self.{part}"] for part, layer in parts.items()}
        return super()._init_layer(first) | cross


def _dropped(span: Span, layers: int, sublayers: int) -> tuple[States, Array]:
    """A stack's input after dropout, and each layer's factors for its sublayers."""
    states, masks = span
    if masks is None:
        return states, jnp.ones((layers, sublayers), states.dtype)
    return states * masks[0], masks[1:].reshape(layers, sublayers, *states.shape)


def _scores(stack: CausalLayers, queries: PerHead, table: Table) -> Weights:
    scores = jnp.einsum("bhtd,bhsd->bhts", queries, _by_head(stack, table.keys))
    return capped(scores, stack.score_cap)


def _by_head(stack: CausalLayers, shared: Float[Array, "batch group length size"]) -> PerHead:
    return jnp.repeat(shared, stack.heads // stack._key_heads, axis=1)
