"""Any model with its attention edited at chosen steps. The searches run on it as on the model."""

import dataclasses
import functools
from typing import ClassVar, NamedTuple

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
    encode,
    end_ids,
    for_rows,
    repeated,
    search_params,
    target_room,
)
from faithjax.numerics.probabilities import top_token

_FLOOR = 1e-30
"""A sharp softmax leaves exact zeros, which could not be scaled up when its peak is hidden."""


class Edit(NamedTuple):
    """At step t, a head's weight on the movable positions is shared out as kept · weight + given.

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
        inner: Those of the model.
        edit: For each sentence of the batch.
        heads: The heads to edit.
        continuing: The tokens that go on with a word. If given, a sentence's last edit holds for as
            long as the model says one of these both with the edit and without it.
    """

    inner: Params
    edit: Edit
    heads: Heads = None
    continuing: Bool[Array, " vocabulary"] | None = None


class EditedCache(NamedTuple):
    """The model's cache, the steps so far, and whether the latest was edited."""

    inner: Cache
    steps: Int[Array, " batch"]
    edited: Bool[Array, " batch"]


class _Plan(NamedTuple):
    runs: Int[Array, ""]
    held: Bool[Array, " batch"]
    clean: Float[Array, "batch layer head source"]
    edited: Float[Array, "batch layer head source"]


@dataclasses.dataclass(frozen=True)
class Edited:
    """Has what a search needs of a `Model`. The memory carries the edit, so a beam repeats it.

    With `one_source`, all rows have the first row's source, which is then read only once.
    """

    model: Model
    one_source: bool = False

    reads_ids: ClassVar[bool] = True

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

    def for_search(self, params: EditedParams, rows: int) -> EditedParams:
        return params._replace(inner=search_params(self.model, params.inner, rows))

    def embed_source(
        self, params: EditedParams, tokens: Tokens
    ) -> Float[Array, "batch source width"]:
        return self.model.embed_source(params.inner, tokens)

    def encode(
        self,
        params: EditedParams,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        *,
        key: None = None,
        ids: Int[Array, "batch source"],
    ) -> Memory:
        if not self.one_source:
            return encode(self.model, params.inner, embeddings, ids, mask), params.edit
        memory = encode(self.model, params.inner, embeddings[:1], ids[:1], mask[:1])
        return for_rows(self.model, memory, len(mask)), params.edit

    def logits(
        self, params: EditedParams, features: Float[Array, "*shape width"]
    ) -> Float[Array, "*shape vocabulary"]:
        return self.model.logits(params.inner, features)

    def init_cache(self, params: EditedParams, memory: Memory, max_length: int) -> EditedCache:
        inner, edit = memory
        no = edit.movable[:, 0] & False
        cache = self.model.init_cache(params.inner, repeated(inner, len(no)), max_length)
        return EditedCache(cache, no.astype(jnp.int32), no)

    def step(
        self, params: EditedParams, memory: Memory, cache: EditedCache, token: Int[Array, " batch"]
    ) -> tuple[Float[Array, "batch width"], Float[Array, "batch layer head source"], EditedCache]:
        """An edited step runs the model twice: for its weights, and then with them edited."""
        inner, edit = memory
        rows, places = jnp.arange(len(token)), jnp.arange(edit.given.shape[1])[None]
        has_edit = jnp.any(edit.given + edit.kept > 0, axis=-1)
        last = jnp.where(has_edit, places, 0).max(axis=1)
        due = jnp.any(has_edit & (places == cache.steps[:, None]), axis=1)
        may_hold = cache.edited & (cache.steps > last) & (params.continuing is not None)
        place = jnp.minimum(cache.steps, last)

        run = functools.partial(self.model.step, params.inner, inner, cache.inner, token)
        shape = jax.eval_shape(run)[1]
        heads = jnp.ones(shape.shape[1:3], bool) if params.heads is None else params.heads

        def attempt(plan: _Plan) -> _Plan:
            """The first run gives the weights to edit. A second checks that the word goes on."""
            features, weights, _ = run(attention=plan.edited, heads=heads & (plan.runs > 0))
            held = plan.held
            if params.continuing is not None:
                held &= params.continuing[top_token(self.logits(params, features))]
            clean = jnp.where(plan.runs > 0, plan.clean, weights)
            new = _shared_out(clean, edit.given[rows, place], edit.kept[rows, place], edit.movable)
            return _Plan(plan.runs + 1, held, clean, new)

        blank = jnp.zeros(shape.shape, shape.dtype)
        plan = jax.lax.while_loop(
            lambda plan: plan.runs < jnp.where(plan.held.any(), 2, due.any()),
            attempt,
            _Plan(jnp.int32(0), may_hold, blank, blank),
        )
        edited = due | plan.held
        weights = jnp.where(edited[:, None, None, None], plan.edited, plan.clean)
        features, used, after = run(attention=weights, heads=heads & edited.any())
        return features, used, EditedCache(after, cache.steps + 1, edited)


def _shared_out(
    weights: Float[Array, "batch layer head source"],
    given: Float[Array, "batch source"],
    kept: Float[Array, "batch source"],
    movable: Bool[Array, "batch source"],
) -> Float[Array, "batch layer head source"]:
    given, kept, movable = (x[:, None, None] for x in (given, kept, movable))
    shares = jnp.where(movable, kept * (weights.astype(jnp.float32) + _FLOOR) + given, 0)
    whole, total = (jnp.sum(x * movable, axis=-1, keepdims=True) for x in (shares, weights))
    new = total * (shares / jnp.where(whole > 0, whole, 1))
    return jnp.where(movable & (whole > 0), new.astype(weights.dtype), weights)
