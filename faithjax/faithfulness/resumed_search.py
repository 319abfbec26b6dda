"""A steered search whose rows branch off one translation, which is then read only once."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.greedy import Adjust
from faithjax.faithfulness.steered_search import Steered, steered_search
from faithjax.models.edited import Edited, EditedParams
from faithjax.models.interface import Cache, Heads, Memory, Model, Params, encode, target_room


def resumed_search(
    model: Model,
    params: EditedParams,
    source: Int[Array, "batch source"],
    source_mask: Bool[Array, "batch source"],
    *,
    start: Int[Array, "batch target"],
    start_length: Int[Array, " batch"],
    shared: Int[Array, " batch"],
    max_length: int,
    limits: Int[Array, " batch"],
    adjust: Adjust,
    **options: Any,
) -> Steered:
    """`steered_search` on one source, with the first `shared` steps of each row left out.

    Those must be unedited, and their tokens must be beginnings of one and the same translation.
    Their attention and log-probabilities are given as 0.
    """
    is_shared = jnp.arange(max_length)[None] < shared[:, None]
    tokens = jnp.pad(start, ((0, 0), (0, max_length - start.shape[1]))) * is_shared
    if (room := target_room(model, source_mask.sum(axis=1))) is not None:
        limits = jnp.minimum(limits, room)

    def moved(steps: Array, by: Int[Array, " batch"]) -> Array:
        """Each row's steps, so many places later, with zeros moving in."""
        places = jnp.arange(steps.shape[1])[None] - by[:, None]
        places = jnp.where(places < 0, steps.shape[1], places)
        return steps.at[jnp.arange(len(by))[:, None], places].get(mode="fill", fill_value=0)

    def adjust_each(scores: Array, new: Array, step: Array) -> Array:
        history = tokens + moved(new, shared)
        return jax.vmap(adjust)(scores[:, None], history[:, None], shared + step)[:, 0]

    given, kept = (moved(steps, -shared) for steps in (params.edit.given, params.edit.kept))
    inputs = jnp.pad(tokens.max(axis=0), (1, 0), constant_values=model.start_id)
    found = steered_search(
        Edited(cast(Model, _Resumed(model, inputs, shared))),
        params._replace(edit=params.edit._replace(given=given, kept=kept)),
        source,
        source_mask,
        start=moved(start, -shared),
        start_length=start_length - shared,
        max_length=max_length,
        limits=jnp.minimum(limits, max_length) - shared,
        adjust=adjust_each,
        **options,
    )
    found = jax.tree.map(lambda steps: moved(steps, shared), found)
    return found._replace(tokens=found.tokens + tokens, mask=found.mask | is_shared)


class _ResumedCache(NamedTuple):
    """A cache of one row for each row, and whether no step has been taken from it yet."""

    inner: Cache
    is_fresh: Bool[Array, " batch"]


@dataclasses.dataclass(frozen=True)
class _Resumed:
    """The model on the first row's source, where each row has read its first `lengths` inputs.

    A model's rows all stand at one position, so here each row is a batch of its own under `vmap`.
    """

    model: Model
    inputs: Int[Array, " length"]
    lengths: Int[Array, " batch"]

    reads_ids: ClassVar[bool] = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def encode(
        self,
        params: Params,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        *,
        key: None = None,
        ids: Int[Array, "batch source"],
    ) -> Memory:
        return encode(self.model, params, embeddings[:1], ids[:1], mask[:1])

    def init_cache(self, params: Params, memory: Memory, max_length: int) -> _ResumedCache:
        memory = jax.tree.map(lambda leaf: leaf[:1], memory)

        def read(position: Array, cache: Cache) -> Cache:
            return self.model.step(params, memory, cache, self.inputs[position][None])[2]

        def branch(state: tuple[Array, Cache, Cache], row: Array) -> tuple[Any, None]:
            position, cache, rows = state
            cache = jax.lax.fori_loop(position, self.lengths[row], read, cache)
            rows = jax.tree.map(lambda every, leaf: every.at[row].set(leaf), rows, cache)
            return (self.lengths[row], cache, rows), None

        cache, count = self.model.init_cache(params, memory, max_length), len(self.lengths)
        rows = jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape), leaf.dtype), cache)
        (_, _, rows), _ = jax.lax.scan(
            branch, (jnp.int32(0), cache, rows), jnp.argsort(self.lengths)
        )
        return _ResumedCache(rows, jnp.ones(count, bool))

    def step(
        self,
        params: Params,
        memory: Memory,
        cache: _ResumedCache,
        token: Int[Array, " batch"],
        *,
        attention: Float[Array, "batch layer head source"] | None = None,
        heads: Heads = None,
    ) -> tuple[Float[Array, "batch width"], Float[Array, "batch layer head source"], _ResumedCache]:
        token = jnp.where(cache.is_fresh, self.inputs[self.lengths], token)
        step = jax.vmap(functools.partial(self.model.step, params, memory, heads=heads))
        features, used, after = step(
            cache.inner, token[:, None], attention=None if attention is None else attention[:, None]
        )
        return features[:, 0], used[:, 0], _ResumedCache(after, jnp.zeros_like(cache.is_fresh))
