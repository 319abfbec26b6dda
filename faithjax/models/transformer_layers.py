"""The Transformer's sublayers. Its passes are in transformer.py."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.models.active_units import FEWEST_UNITS, relu_network
from faithjax.models.attention import (
    Lengths,
    Override,
    PerHead,
    Table,
    Weights,
    attend_to_past,
    join_heads,
    log_weights,
    regrouped,
    split_heads,
    stored,
    weighted,
)
from faithjax.models.blocks import Block
from faithjax.models.folded_scores import Kernels, Projection, folded, is_worth_folding
from faithjax.models.interface import Params
from faithjax.models.norm_tangents import norm_with_shortcut
from faithjax.models.positions import add_sinusoids
from faithjax.models.relative import relative_context, relative_scores
from faithjax.models.sparse_rows import SPARSE, sparse_product
from faithjax.models.tracing import IN_LOOPS, SKIPS_PADDING, traced_once
from faithjax.models.transformer_settings import ACTIVATIONS, UNUSED_ROWS, TransformerSettings
from faithjax.models.turned import FOR_GRADIENTS, MOST_COPIED, transposed
from faithjax.numerics.chunking import is_large, map_positions

_T = TypeVar("_T")

States: TypeAlias = Float[Array, "batch length width"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformerLayers(TransformerSettings):
    """Each sublayer takes the parameters, and its name among them."""

    def for_gradients(self, params: Params) -> Params:
        """Adds transposed kernels, for many derivatives with respect to the embeddings alone."""
        if FOR_GRADIENTS in params:
            return params
        is_relu = self.activation == "relu" and not self.gated
        names = [name for name in params if is_relu and name.endswith(".forward.in")]
        names = [name for name in names if params[name]["kernel"].shape[1] >= FEWEST_UNITS]
        names += (name for name in params if name.endswith((".query", ".key")))
        kernels = [(name, params[name]["kernel"]) for name in names]
        totals = itertools.accumulate(kernel.size for _, kernel in kernels)
        turned = transposed(dict(kernels[: sum(total <= 2 * MOST_COPIED for total in totals)]))
        return {**params, FOR_GRADIENTS: turned}

    def for_search(self, params: Params, rows: int) -> Params:
        skips: Params = {SKIPS_PADDING: {}} if is_large(params) and rows > 1 else {}
        return {**super().for_search(params, rows), **skips}

    def _skipping_units(self, params: Params, *stacks: str) -> Params:
        """Marks the layers of these stacks that read ReLUs, for `sparse_product`."""
        names = (n for n in params if n.startswith(stacks) and n.endswith(".forward.out"))
        sparse = {
            name: {**params[name], SPARSE: {}}
            for name in names
            if self.activation == "relu" and params[name]["kernel"].dtype == jnp.float32
        }
        return {**params, **sparse}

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
        return map_positions(work, mask, *inputs) if SKIPS_PADDING in params else work(*inputs)

    def _with_positions(
        self, params: Params, stack: str, states: States, start: Int[Array, ""] | int = 0
    ) -> States:
        if self.blank_start and stack == "decoder":
            states *= (start + jnp.arange(states.shape[1]) > 0)[None, :, None]
        if self.positions == "learned":  # Only padding may lie beyond the last.
            places = jnp.minimum(start + jnp.arange(states.shape[1]), self.max_positions - 1)
            states += self._apply(params, f"{stack}.positions", UNUSED_ROWS + places[None])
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

    def _queries(self, params: Params, name: str, inputs: States) -> PerHead:
        queries = split_heads(self._rows(params, f"{name}.query", inputs), self.heads)
        return queries * self._head_width**-0.5 if self.scale_scores else queries

    def _keys_and_values(self, params: Params, name: str, inputs: States) -> Table:
        parts = (self._rows(params, f"{name}.{part}", inputs) for part in ("key", "value"))
        is_ragged = IN_LOOPS in params and name.startswith("decoder.")
        return Table(*(part if is_ragged else split_heads(part, self.heads) for part in parts))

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
    def _encoder_layer(
        self,
        params: Params,
        layer: str,
        states: States,
        mask: Bool[Array, "batch length"],
        behind: Int[Array, "length length"],
        bias: Float[Array, "1 head length length"],
        keep: tuple[States, States],
    ) -> tuple[States, Weights, PerHead]:
        name, by_position = f"{layer}.self", functools.partial(self._by_position, params, mask)

        def before(states: States) -> tuple[PerHead, Table]:
            inputs = self._enter(params, name, states)
            return self._queries(params, name, inputs), self._keys_and_values(params, name, inputs)

        def after(states: States, context: PerHead, *keep: States) -> States:
            states = self._add_context(params, name, states, context, keep[0])
            return self._feed_forward(params, f"{layer}.forward", states, keep[1])

        queries, (keys, values) = by_position(before, states)
        by_distance = self._with_relative_keys(params, name, bias, queries, behind)
        entered = self._states_for_scores(params, name, states)
        queries, keys, addend = self._for_scores(params, name, (queries, entered), (keys, entered))
        weights = jnp.exp(log_weights(queries, keys, mask, by_distance + addend))
        context = self._with_relative_values(params, name, weights @ values, weights, behind)
        return by_position(after, states, context, *keep), weights, values

    @traced_once
    def _read_past(
        self,
        params: Params,
        name: str,
        states: States,
        keep: States,
        past: Table | None,
        behind: Int[Array, "length past"],
        bias: Float[Array, "1 head length past"],
        store_at: Int[Array, ""] | None,
        lengths: Lengths,
    ) -> tuple[States, Float[Array, "batch head length past"], Table]:
        inputs = self._enter(params, name, states)
        current = self._keys_and_values(params, name, inputs)
        earlier = past or current
        if store_at is not None:
            current = earlier = stored(earlier, current, store_at, lengths)
        queries = self._queries(params, name, inputs)
        by_distance = self._with_relative_keys(params, name, bias, queries, behind)
        if past is None:
            both = (queries, inputs), (current.keys, inputs)
            queries, keys, addend = self._for_scores(params, name, *both)
            current = earlier = current._replace(keys=keys)
            by_distance += addend
        context, weights = attend_to_past(queries, current, earlier, behind, by_distance, lengths)
        context = self._with_relative_values(params, name, context, weights, behind)
        return self._add_context(params, name, states, context, keep), weights, current

    @traced_once
    def _read_source(
        self,
        params: Params,
        name: str,
        states: States,
        keep: States,
        source: Table,
        mask: Bool[Array, "sentences source"],
        source_states: Float[Array, "sentences source width"] | None,
        lengths: Lengths,
        override: Override,
    ) -> tuple[States, Weights, Weights]:
        """With this layer's override. Also gives the weights used and the clean logs."""
        rows, sentences = len(states), len(mask)
        inputs = self._enter(params, name, states)
        sides = (self._queries(params, name, inputs), inputs), (source.keys, source_states)
        queries, keys, addend = self._for_scores(params, name, *sides)
        queries = regrouped(queries, sentences)
        logs = regrouped(log_weights(queries, keys, mask, addend, lengths), rows)
        used = override.apply(0, jnp.exp(logs))
        context = regrouped(weighted(regrouped(used, sentences), source.values, lengths), rows)
        return self._add_context(params, name, states, context, keep), used, logs

    @traced_once
    def _feed_forward(self, params: Params, name: str, states: States, keep: States) -> States:
        inputs = self._enter(params, name, states)
        if (turned := params.get(FOR_GRADIENTS, {}).get(f"{name}.in")) is not None:
            update = relu_network((params[f"{name}.in"], turned, params[f"{name}.out"]), inputs)
            return self._leave(params, name, states + keep * update)
        hidden = ACTIVATIONS[self.activation](self._rows(params, f"{name}.in", inputs))
        if self.gated:
            hidden *= self._rows(params, f"{name}.gate", inputs)
        if SPARSE in (last := params[f"{name}.out"]):
            update = sparse_product(jax.lax.collapse(hidden, 0, 2), layer=last)
        else:
            update = self._rows(params, f"{name}.out", hidden)
        return self._leave(params, name, states + keep * update.reshape(states.shape))
