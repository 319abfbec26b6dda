"""Running a search to its end. On a CPU, the last few sentences go on as a smaller batch."""

import functools
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from faithjax.models.interface import Cache, Model, shortcut
from faithjax.numerics.chunking import only_on_cpu


class _Search(Protocol):
    @property
    def step(self) -> Int[Array, ""]: ...

    @property
    def cache(self) -> Cache: ...

    def _replace(self, *, cache: Cache) -> Self: ...


_State = TypeVar("_State", bound=_Search)
_Result = TypeVar("_Result")

_SHARE, _FEWEST = 4, 8
"""The tail is a quarter of a batch that has at least eight sentences."""

_FREE_ROWS = 8
"""Up to so many rows, a step waits for its weights to come from memory, so fewer save little."""


def tail_size(sentences: int, rows_each: int = 1) -> int:
    """The sentences in the smaller batch, or 0 for none."""
    if sentences < _FEWEST:
        return 0
    return min(max(sentences // _SHARE, _FREE_ROWS // rows_each), sentences // 2)


def run_out(
    model: Model,
    advance: Callable[[Any, _State], _State],
    given: Any,
    first: _State,
    *,
    live: Callable[[_State], Bool[Array, " batch"]],
    result: Callable[[_State], _Result],
    tail: int,
    max_length: int,
) -> _Result:
    """Repeats `advance(given, state)` until no sentence is live.

    Each array of `given` and the state is a scalar, or has equally many rows for each sentence.
    Each array of the result has one.

    A step reads the whole cache, and few outputs come near `max_length`. So if the model can
    resize its cache, the full batch runs with one of two thirds of that. Sentences that need more
    are finished in the small batch, the tail, with a cache of the full length.
    """
    advance = jax.jit(advance)  # So that it is traced once for each size.
    resize = shortcut(model, "resized_cache")
    room = -(-2 * max_length // 3) if resize else max_length

    def with_room(state: _State, steps: int) -> _State:
        return state._replace(cache=resize(state.cache, steps)) if resize else state

    def run(given: Any, state: _State, leave: int = 0, steps: int = max_length) -> _State:
        def goes_on(now: _State) -> Bool[Array, ""]:
            return (live(now).sum() > leave) & (now.step < steps)

        return jax.lax.while_loop(goes_on, functools.partial(advance, given), state)

    def in_one_batch() -> _Result:
        return result(run(given, first))

    def with_a_tail() -> _Result:
        most = run(given, with_room(first, room), tail, room)
        order = jnp.argsort(~live(most))

        def finish(part: Int[Array, ""], found: _Result) -> _Result:
            kept = order.at[part * tail + jnp.arange(tail)].get(mode="clip")

            def keep(leaf: Array) -> Array:
                if leaf.ndim == 0:
                    return leaf
                each = len(leaf) // len(order)
                return leaf[(kept[:, None] * each + jnp.arange(each)[None]).ravel()]

            tail_given, state = jax.tree.map(keep, (given, most))
            last = run(tail_given, with_room(state, max_length))
            return jax.tree.map(lambda old, new: old.at[kept].set(new), found, result(last))

        return jax.lax.fori_loop(0, -(-live(most).sum() // tail), finish, result(most))

    return only_on_cpu(with_a_tail, in_one_batch) if tail else in_one_batch()
