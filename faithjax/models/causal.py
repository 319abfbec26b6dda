"""A decoder-only language model, which also runs Llama, Qwen, Gemma and GPT-2."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax.models.attention import Override, Table, join_heads, step_override
from faithjax.models.blocks import Block, Blocks
from faithjax.models.causal_attention import Attended, Sight, attend
from faithjax.models.causal_layers import Cache, CausalLayers, Span, Tables, dense, stacked
from faithjax.models.interface import Heads, Length, Params, Trace
from faithjax.models.transformer_layers import States

_OWN = Override()

_MOST_KEPT_SCORES = 2**19
"""Beyond so many query-key pairs, a backward pass computes each layer anew to save memory."""


class _Memory(NamedTuple):
    prompt: Tables  # The instruction's positions, and then the source's.
    mask: Bool[Array, "batch source"]


class _Pass(NamedTuple):
    """All but the features and the tables have the layer as their first axis."""

    features: States
    tables: Tables
    attended: Attended
    residuals: Float[Array, "layer batch length width"]
    updates: Float[Array, "layer batch length width"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Causal(CausalLayers):
    """Implements `Model` on one sequence: any instruction, the source, `start_id`, the target.

    Its attention is each head's self-attention on the source, as shares of the trace's
    `source_mass`. Given attention is scaled by the step's own mass, and the weights on the
    instruction and on earlier output stay. `CausalLayers` lists the settings.

    >>> small = faithjax.Causal(source_vocabulary=11, target_vocabulary=9, width=8, heads=2)
    >>> run = lambda key: faithjax.teacher_force(small, small.init(key), batch)
    >>> jax.eval_shape(run, key).source_mass.shape
    (2, 6, 2, 4)
    """

    def encode(
        self,
        params: Params,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        *,
        key: Key[Array, " batch"] | None = None,
    ) -> _Memory:
        span = self._span(embeddings, key, 2 * self.decoder_layers, side=0)
        return self._prefill(params, span, mask)[0]

    def decode(
        self,
        params: Params,
        memory: _Memory,
        target_embeddings: Float[Array, "batch target width"],
        *,
        key: Key[Array, " batch"] | None = None,
        value_norms: bool = False,
    ) -> Trace:
        span = self._span(target_embeddings, key, 2 * self.decoder_layers, side=1)
        run = self._run(params, memory, span)
        _, attention, log_attention, mass = (x.swapaxes(0, 1) for x in run.attended)
        values = memory.prompt.values[:, :, :, len(self.instruction_ids) :]
        return Trace(
            features=run.features,
            attention=attention,
            log_attention=log_attention,
            history=(memory, span, run.tables),
            value_norms=self._value_norms(params, "self", values) if value_norms else None,
            source_mass=mass,
        )

    def replay(
        self,
        params: Params,
        trace: Trace,
        attention: Float[Array, "batch layer head target source"],
        *,
        heads: Heads = None,
    ) -> Float[Array, "batch target width"]:
        memory, span, past = trace.history
        return self._run(params, memory, span, past, Override(attention, heads)).features

    def init_cache(self, params: Params, memory: _Memory, max_length: int) -> Cache:
        rows = len(memory.mask)
        empty = self._empty(rows, max_length, memory.prompt.keys.dtype)
        return Cache(empty, jnp.zeros(rows, jnp.int32))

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
        run = self._run(params, memory, span, cache.past, step_override(attention, heads), now)
        cache = cache.extended(run.tables)
        return run.features[:, 0], run.attended.attention[:, :, :, 0].swapaxes(0, 1), cache

    def attention_score(
        self, attention: Float[Array, "batch layer head target source"]
    ) -> Float[Array, "batch target source"]:
        """The mean of all heads, since no layer is set apart to read the source."""
        return attention.mean(axis=(1, 2))

    def target_room(self, source_length: Length) -> Length | None:
        room = self.max_positions - len(self.instruction_ids) - source_length
        return room if self.max_positions else None

    def blocks(
        self,
        params: Params,
        source_embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        target_embeddings: Float[Array, "batch target width"],
    ) -> Blocks:
        """The instruction attends only to itself, so its blocks are left out."""
        memory, source = self._prefill(params, Span(source_embeddings), mask)
        target = self._run(params, memory, Span(target_embeddings))
        layers, first = stacked(params), len(self.instruction_ids)

        def block(run: _Pass, values: Array, first_query: int) -> Block:
            read = run.residuals, run.attended.weights, values.swapaxes(0, 1), run.updates
            return self._block(layers, "self", *read, first_query, 0)

        after, everything = first + mask.shape[1], _joined(memory.prompt, target.tables)
        # The target reads the source as it was before the layer, so its block comes first.
        stack = block(target, everything.values, after), block(source, memory.prompt.values, first)
        return Blocks([stack], first, after)

    def _empty(self, rows: int, length: int, dtype: Any) -> Tables:
        shape = rows, self.decoder_layers, self._key_heads, length, self._head_width
        return Tables(jnp.zeros(shape, dtype), jnp.zeros(shape, dtype))

    def _prefill(
        self, params: Params, source: Span, mask: Bool[Array, "batch source"]
    ) -> tuple[_Memory, _Pass]:
        """The instruction is read once for the whole batch, and no gradient of a source enters."""
        before = self._empty(1, 0, source.embeddings.dtype)
        if self.instruction_ids:
            instruction = Span(self.embed_source(params, jnp.array([self.instruction_ids])))
            before = self._run(params, _Memory(before, mask[:1, :0]), instruction).tables
        before = jax.tree.map(lambda leaf: jnp.repeat(leaf, len(mask), axis=0), before)
        run = self._run(params, _Memory(before, mask[:, :0]), source)
        return _Memory(_joined(before, run.tables), mask), run

    def _run(
        self,
        params: Params,
        memory: _Memory,
        span: Span,
        past: Tables | None = None,
        override: Override = _OWN,
        now: Int[Array, ""] | None = None,
    ) -> _Pass:
        """Runs the target span, or the one step at `now`, attending to `past` or else to itself.

        The layers are a loop, so that a deep model compiles as quickly as a shallow one.
        """
        (states, dropout), tables = span, (memory.prompt, past)
        places = jnp.arange(states.shape[1]) if now is None else now[None]
        positions, sight = _placed(memory, places, past)
        waves_and_window = self._waves_and_window(positions)
        if not self.rotary:
            last = self.max_positions - 1  # Only padding may lie beyond it.
            states += self._apply(params, "decoder.positions", jnp.minimum(positions, last))
        if dropout is not None:
            states, dropout = states * dropout[0], dropout[1:].reshape(-1, 2, *states.shape)

        def run_layer(states: States, layer_inputs: Any) -> tuple[States, Any]:
            number, layer, masks, given, heads, by_layer = layer_inputs
            keep = (1, 1) if masks is None else masks
            # A single step reads its layer's tables in place, and so spares turning them all.
            by_layer = by_layer or jax.tree.map(lambda leaf: leaf[:, number], tables)
            prompt, earlier = (table and Table(*table) for table in by_layer)
            waves, window = waves_and_window(number)

            queries, table = self._heads(layer, states, waves)
            options = {"cap": self.score_cap, "given": given, "heads": heads}
            options["window"] = window if self.window else None
            context, attended = attend(queries, table, prompt, earlier, sight, **options)
            update = dense(layer["self.out"], join_heads(context))
            after = states + keep[0] * self._finished(layer, "self", update)
            after += keep[1] * self._feed_forward(layer, after)
            return after, (table, attended, states, update)

        given, by_layer = _swap_batch_and_layer(
            (override.attention, tables if now is None else None)
        )
        numbers = jnp.arange(self.decoder_layers)
        inputs = numbers, stacked(params), dropout, given, override.heads, by_layer
        if len(places) * (len(places) + memory.prompt.keys.shape[3]) > _MOST_KEPT_SCORES:
            run_layer = jax.checkpoint(run_layer, prevent_cse=False)
        states, (tables_by_layer, *rest) = jax.lax.scan(run_layer, states, inputs)
        return _Pass(
            self._norm(params["decoder.norm"], states),
            Tables(*_swap_batch_and_layer(tables_by_layer)),
            *rest,
        )


def _placed(
    memory: _Memory, places: Int[Array, " length"], past: Tables | None
) -> tuple[Int[Array, "batch length"], Sight]:
    """The position ids of these target steps. The source's padding takes up no positions."""
    before = memory.prompt.keys.shape[3]
    positions = (before - (~memory.mask).sum(axis=1))[:, None] + places[None]
    seen = jnp.arange(len(places) if past is None else past.keys.shape[3])
    behind_prompt = positions[..., None] - jnp.arange(before)[None, None]
    return positions, Sight(memory.mask, behind_prompt, places[:, None] - seen[None])


def _swap_batch_and_layer(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), tree)


def _joined(first: Tables, second: Tables) -> Tables:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=3), first, second)
