"""The Transformer (Vaswani et al., 2017), which also runs T5, Marian, M2M100 and BART."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax.models.attention import (
    Override,
    PerHead,
    Table,
    Weights,
    join_heads,
    passed_on_norms,
    step_override,
)
from faithjax.models.blocks import Block, Blocks
from faithjax.models.interface import Heads, Memory, Params, Trace
from faithjax.models.layers import dropout_scales
from faithjax.models.ragged import compiles
from faithjax.models.tracing import IN_LOOPS
from faithjax.models.transformer_layers import States, TransformerLayers


class _Memory(NamedTuple):
    tables: tuple[Table, ...]  # One for each decoder layer.
    mask: Bool[Array, "batch source"]
    states: States | None  # What the tables are made of, for `_for_scores`.


class _Cache(NamedTuple):
    past: tuple[Table, ...]
    position: Int[Array, " batch"]  # The same in every row.

    def rewound(self, steps: Array) -> "_Cache":
        return self._replace(position=self.position - steps)


class _Inputs(NamedTuple):
    """A span of the decoder's input, with a dropout mask for it and for each sublayer."""

    embeddings: States
    dropout: list[States]


class _History(NamedTuple):
    memory: _Memory
    inputs: _Inputs
    past: tuple[Table, ...]


class _Reading(NamedTuple):
    """An attention sublayer's name, input, weights and values."""

    name: str
    states: States
    weights: Weights
    values: PerHead


class _Pass(NamedTuple):
    features: States
    attention: Float[Array, "batch layer head span source"]
    log_attention: Float[Array, "batch layer head span source"]
    tables: tuple[Table, ...]
    readings: list[_Reading]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transformer(TransformerLayers):
    """Implements `Model`, with the decoder's attention over the source as its attention.

    Dropout applies to the embeddings and to each sublayer's output, and never to attention
    weights. `TransformerSettings` lists the settings.

    >>> small = faithjax.Transformer(source_vocabulary=11, target_vocabulary=9, width=8, heads=2)
    >>> shapes = jax.eval_shape(small.init, key)
    >>> jax.eval_shape(small.embed_source, shapes, batch.source).shape
    (2, 3, 8)
    """

    shares_memory: ClassVar[bool] = True
    """`step` takes several rows in turn for each of the memory's, so a beam need not repeat it."""

    @property
    def embedding_size(self) -> float:
        """The standard deviation of the source embeddings before training."""
        return 1.0 if self.scale_embeddings else self.width**-0.5

    @property
    def target_scale(self) -> float:
        """What the rows of the target's table are multiplied by."""
        return self.width**0.5 if self.scale_embeddings else 1.0

    @property
    def key_width(self) -> int:
        return self.heads * self._head_width

    def source_keys(self, memory: Memory) -> Float[Array, "batch source keys"]:
        """The keys of the last layer's heads, which a `Pointer` on top matches too."""
        return join_heads(memory.tables[-1].keys)

    def encode(
        self,
        params: Params,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        *,
        key: Key[Array, " batch"] | None = None,
    ) -> _Memory:
        return self._run_encoder(params, embeddings, mask, key)[0]

    def decode(
        self,
        params: Params,
        memory: _Memory,
        target_embeddings: Float[Array, "batch target width"],
        *,
        key: Key[Array, " batch"] | None = None,
        value_norms: bool = False,
    ) -> Trace:
        skip = len(self.prompt_ids)
        inputs = self._inputs(self._after_prompt(params, target_embeddings), key)
        run = self._run_decoder(params, memory, inputs, 0, None, Override())
        return Trace(
            features=run.features[:, skip:],
            attention=run.attention[:, :, :, skip:],
            log_attention=run.log_attention[:, :, :, skip:],
            history=_History(memory, jax.tree.map(lambda x: x[:, skip:], inputs), run.tables),
            value_norms=self._value_norms(params, memory) if value_norms else None,
        )

    def replay(
        self,
        params: Params,
        trace: Trace,
        attention: Float[Array, "batch layer head target source"],
        *,
        heads: Heads = None,
    ) -> Float[Array, "batch target width"]:
        memory, inputs, past = trace.history
        start, override = len(self.prompt_ids), Override(attention, heads)
        return self._run_decoder(params, memory, inputs, start, past, override).features

    def init_cache(self, params: Params, memory: _Memory, max_length: int) -> _Cache:
        rows, like = len(memory.mask), memory.tables[0].keys
        shape = *like.shape[:-2], len(self.prompt_ids) + max_length, like.shape[-1]
        empty = jnp.zeros(shape, like.dtype)
        cache = _Cache((Table(empty, empty),) * self.decoder_layers, jnp.zeros(rows, jnp.int32))
        for token in self.prompt_ids:
            _, _, cache = self.step(params, memory, cache, jnp.full(rows, token))
        return cache

    def in_loops(self, params: Params, *, ragged: bool = True) -> Params:
        """The parameters with which a CPU's search skips padding and the units that do not fire.

        They serve `encode`, `init_cache` and `step` alone, and only if the compiler optimises.
        Unless `ragged`, only the decoder's units are skipped, which suits one sentence's branches.
        """
        if not ragged:
            return self._skipping_units(params, "decoder")
        if not compiles(self.heads, self._head_width):
            return params
        return {**self._skipping_units(params, "encoder", "decoder"), IN_LOOPS: {}}

    def resized_cache(self, cache: _Cache, max_length: int) -> _Cache:
        """The same state, with room for at most `max_length` steps."""
        *others, room, _ = cache.past[0].keys.shape
        more = len(self.prompt_ids) + max_length - room
        margins = *[(0, 0, 0)] * len(others), (0, more, 0), (0, 0, 0)
        past = jax.tree.map(lambda x: jax.lax.pad(x, jnp.zeros((), x.dtype), margins), cache.past)
        return cache._replace(past=past)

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
        inputs, now = self._inputs(self.embed_target(params, token[:, None])), cache.position[0]
        override = step_override(attention, heads)
        run = self._run_decoder(params, memory, inputs, now, cache.past, override, store=True)
        return run.features[:, 0], run.attention[:, :, :, 0], _Cache(run.tables, cache.position + 1)

    def attention_score(
        self, attention: Float[Array, "batch layer head target source"]
    ) -> Float[Array, "batch target source"]:
        return attention[:, -1].mean(axis=1)

    def blocks(
        self,
        params: Params,
        source_embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        target_embeddings: Float[Array, "batch target width"],
    ) -> Blocks:
        """The positions are the source's, those of `prompt_ids`, and the target's."""
        memory, encoder = self._run_encoder(params, source_embeddings, mask, None)
        inputs = self._inputs(self._after_prompt(params, target_embeddings))
        decoder = self._run_decoder(params, memory, inputs, 0, None, Override()).readings

        def stack(readings: list[_Reading], first_query: int, first_key: int) -> Block:
            layers = (self._block(params, *reading, first_query, first_key) for reading in readings)
            return jax.tree.map(lambda *leaves: jnp.stack(leaves), *layers)

        after = mask.shape[1]
        stacks = [
            (stack(encoder, 0, 0),),
            (stack(decoder[::2], after, after), stack(decoder[1::2], after, 0)),
        ]
        return Blocks(stacks, 0, after + len(self.prompt_ids))

    def _after_prompt(self, params: Params, embeddings: States) -> Float[Array, "batch all width"]:
        if not self.prompt_ids:
            return embeddings
        prompt = jnp.tile(jnp.array([self.prompt_ids]), (len(embeddings), 1))
        return jnp.concatenate([self.embed_target(params, prompt), embeddings], axis=1)

    def _inputs(self, embeddings: States, key: Key[Array, " batch"] | None = None) -> _Inputs:
        sites = range(1, 2 * (1 + 3 * self.decoder_layers), 2)  # The encoder has the even ones.
        masks = dropout_scales(key, sites, self.dropout, embeddings)
        return _Inputs(embeddings, masks)

    def _run_encoder(
        self,
        params: Params,
        embeddings: States,
        mask: Bool[Array, "batch source"],
        key: Key[Array, " batch"] | None,
    ) -> tuple[_Memory, list[_Reading]]:
        sites = range(0, 2 * (1 + 2 * self.encoder_layers), 2)
        keep = iter(dropout_scales(key, sites, self.dropout, embeddings))
        positions = jnp.arange(embeddings.shape[1])
        behind = positions[:, None] - positions[None]
        bias = self._distance_bias(params, "encoder", behind)
        states, readings = self._with_positions(params, "encoder", embeddings) * next(keep), []
        for layer in range(self.encoder_layers):
            name, masks = f"encoder.{layer}", (next(keep), next(keep))
            after, *read = self._encoder_layer(params, name, states, mask, behind, bias, masks)
            readings.append(_Reading(f"{name}.self", states, *read))
            states = after

        def tables(states: States) -> tuple[Table, ...]:
            states = self._enter(params, "encoder", states)
            names = (f"decoder.{layer}.cross" for layer in range(self.decoder_layers))
            return tuple(self._keys_and_values(params, name, states) for name in names)

        entered = self._states_for_scores(params, "encoder", states)
        return _Memory(self._by_position(params, mask, tables, states), mask, entered), readings

    def _run_decoder(
        self,
        params: Params,
        memory: _Memory,
        span: _Inputs,
        start: Int[Array, ""] | int,
        past: tuple[Table, ...] | None,
        override: Override,
        store: bool = False,
    ) -> _Pass:
        """The span from position `start`. Its steps see `past`, or without one each other.

        With `store` it is written into `past` first, an order in which XLA needs no copy of that.
        """
        keep, length = iter(span.dropout), span.embeddings.shape[1]
        limit = length if past is None else past[0].keys.shape[-2]
        positions = start + jnp.arange(length)
        behind = positions[:, None] - jnp.arange(limit)[None]
        past_lengths = source_lengths = None
        if IN_LOOPS in params:
            past_lengths = jnp.full(len(span.embeddings), jnp.minimum(start + 1, limit))
            ends = jnp.arange(1, memory.mask.shape[1] + 1)[None]
            source_lengths = jnp.where(memory.mask, ends, 0).max(axis=1)
        bias = self._distance_bias(params, "decoder", behind)
        place = behind, bias, start if store else None, past_lengths
        states = self._with_positions(params, "decoder", span.embeddings, start) * next(keep)
        used, logs, tables, readings = [], [], [], []
        for layer, source in enumerate(memory.tables):
            name, earlier = f"decoder.{layer}.self", past[layer] if past else None
            after, weights, table = self._read_past(
                params, name, states, next(keep), earlier, *place
            )
            readings.append(_Reading(name, states, weights, table.values))
            tables.append(table)

            name = f"decoder.{layer}.cross"
            read = source, memory.mask, memory.states, source_lengths
            states, weights, log = self._read_source(
                params, name, after, next(keep), *read, override.of_layer(layer)
            )
            readings.append(_Reading(name, after, weights, source.values))
            used.append(weights)
            logs.append(log)
            states = self._feed_forward(params, f"decoder.{layer}.forward", states, next(keep))
        features = self._enter(params, "decoder", states)
        if self.scale_features:
            features *= self.width**-0.5
        attention = jnp.stack(used, axis=1), jnp.stack(logs, axis=1)
        return _Pass(features, *attention, tuple(tables), readings)

    def _value_norms(
        self, params: Params, memory: _Memory
    ) -> Float[Array, "batch layer head source"]:
        norms = []
        for layer, table in enumerate(memory.tables):
            kernel = params[f"decoder.{layer}.cross.out"]["kernel"]
            by_head = kernel.reshape(self.heads, self._head_width, self.width)
            norms.append(passed_on_norms(table.values, by_head))
        return jnp.stack(norms, axis=1)
