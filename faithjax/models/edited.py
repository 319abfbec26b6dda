"""Any model with its attention edited at chosen steps. The searches run on it as on the model."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.models.interface import (
    Cache,
    Heads,
    Length,
    Memory,
    Model,
    Params,
    Tokens,
    end_ids,
    target_room,
)
from faithjax.probabilities import top_token

_FLOOR = 1e-30
"""A sharp softmax leaves exact zeros, which could not be scaled up when its peak is hidden."""


class Edit(NamedTuple):
    """At step t, a head's weight on the movable positions is shared out as kept · own + given.

    A step whose `kept` and `given` are all 0 is left alone, and so are the steps beyond them.

    Attributes:
        given: Weights to put in, on any scale.
        kept: 1 where a head keeps its own weight, up to scale.
        movable: The positions to edit. The others keep their weight.
    """

    given: Float[Array, "batch target source"]
    kept: Float[Array, "batch target source"]
    movable: Bool[Array, "batch source"]


class EditedParams(NamedTuple):
    """What `Edited` takes as its parameters.

    Attributes:
        own: Those of the model.
        edit: For each sentence of the batch.
        heads: The heads to edit.
        continuing: The tokens that go on with a word. If given, a sentence's last edit holds for as
            long as the model, by its own attention, would say one of these.
    """

    own: Params
    edit: Edit
    heads: Heads = None
    continuing: Bool[Array, " vocabulary"] | None = None


class EditedCache(NamedTuple):
    """The model's cache, the steps so far, and whether the latest was edited, or held an edit."""

    own: Cache
    steps: Int[Array, " batch"]
    edited: Bool[Array, " batch"]
    held: Bool[Array, " batch"]


@dataclasses.dataclass(frozen=True)
class Edited:
    """Has what a search needs of a `Model`. The memory carries the edit, so a beam repeats it."""

    model: Model

    @property
    def start_id(self) -> int:
        return self.model.start_id

    @property
    def end_id(self) -> int:
        return self.model.end_id

    @property
    def other_end_ids(self) -> tuple[int, ...]:
        return end_ids(self.model)[1:]

    def target_room(self, source_length: Length) -> Length | None:
        return target_room(self.model, source_length)

    def embed_source(
        self, params: EditedParams, tokens: Tokens
    ) -> Float[Array, "batch source width"]:
        return self.model.embed_source(params.own, tokens)

    def encode(
        self,
        params: EditedParams,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
    ) -> Memory:
        return self.model.encode(params.own, embeddings, mask), params.edit

    def logits(
        self, params: EditedParams, features: Float[Array, "*shape width"]
    ) -> Float[Array, "*shape vocabulary"]:
        return self.model.logits(params.own, features)

    def init_cache(self, params: EditedParams, memory: Memory, max_length: int) -> EditedCache:
        own, edit = memory
        cache, no = self.model.init_cache(params.own, own, max_length), edit.movable[:, 0] & False
        return EditedCache(cache, no.astype(jnp.int32), no, no)

    def step(
        self, params: EditedParams, memory: Memory, cache: EditedCache, token: Int[Array, " batch"]
    ) -> tuple[Float[Array, "batch width"], Float[Array, "batch layer head source"], EditedCache]:
        """An edited step runs the model twice: for its weights, and then with them edited."""
        own, edit = memory
        rows, places = jnp.arange(len(token)), jnp.arange(edit.given.shape[1])[None]
        has_edit = jnp.any(edit.given + edit.kept > 0, axis=-1)
        last = jnp.where(has_edit, places, 0).max(axis=1)
        due = jnp.any(has_edit & (places == cache.steps[:, None]), axis=1)
        may_hold = cache.edited & (cache.steps > last) & (params.continuing is not None)
        place = jnp.minimum(cache.steps, last)

        @jax.jit  # So that it is traced once.
        def plan() -> tuple[Array, Array]:
            features, weights, _ = self.model.step(params.own, own, cache.own, token)
            held = may_hold
            if params.continuing is not None:
                held &= params.continuing[top_token(self.logits(params, features))]
            new = _shared_out(
                weights, edit.given[rows, place], edit.kept[rows, place], edit.movable
            )
            return jnp.where((due | held)[:, None, None, None], new, weights), held

        needed = jnp.any(due | may_hold)
        blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), jax.eval_shape(plan))
        weights, held = jax.lax.cond(needed, plan, lambda: blank)
        heads = jnp.ones(weights.shape[1:3], bool) if params.heads is None else params.heads
        features, used, after = self.model.step(
            params.own, own, cache.own, token, attention=weights, heads=heads & needed
        )
        return features, used, EditedCache(after, cache.steps + 1, due | held, held)


def _shared_out(
    weights: Float[Array, "batch layer head source"],
    given: Float[Array, "batch source"],
    kept: Float[Array, "batch source"],
    movable: Bool[Array, "batch source"],
) -> Float[Array, "batch layer head source"]:
    given, kept, movable = (own[:, None, None] for own in (given, kept, movable))
    shares = jnp.where(movable, kept * (weights.astype(jnp.float32) + _FLOOR) + given, 0)
    whole, total = (jnp.sum(own * movable, axis=-1, keepdims=True) for own in (shares, weights))
    new = total * (shares / jnp.where(whole > 0, whole, 1))
    return jnp.where(movable & (whole > 0), new.astype(weights.dtype), weights)
