"""Running a search to its end. On a CPU, the last few sentences go on as a smaller batch."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from faithjax.chunking import only_on_cpu

_State = TypeVar("_State")
_Result = TypeVar("_Result")

_SHARE, _FEWEST = 4, 8
"""The tail is a quarter of a batch that has at least eight sentences."""

_FREE_ROWS = 16
"""Up to so many rows, a step waits for its weights to come from memory, so fewer save little."""


def tail_size(sentences: int, rows_each: int = 1) -> int:
    """The sentences in the smaller batch, or 0 for none."""
    if sentences < _FEWEST:
        return 0
    return min(max(sentences // _SHARE, _FREE_ROWS // rows_each), sentences // 2)


def run_out(
    advance: Callable[[Any, _State], _State],
    given: Any,
    first: _State,
    *,
    live: Callable[[_State], Bool[Array, " batch"]],
    result: Callable[[_State], _Result],
    tail: int,
) -> _Result:
    """Repeats `advance(given, state)` until no sentence is live.

    Each array of `given` and the state is a scalar, or has equally many rows for each sentence.
    Each array of the result has one.
    """
    advance = jax.jit(advance)  # So that it is traced once for each size.

    def run(given: Any, state: _State, leave: int = 0) -> _State:
        step = functools.partial(advance, given)
        return jax.lax.while_loop(lambda now: live(now).sum() > leave, step, state)

    def in_one_batch() -> _Result:
        return result(run(given, first))

    def with_a_tail() -> _Result:
        most = run(given, first, leave=tail)
        order = jnp.argsort(~live(most))
        kept = order[:tail]

        def keep(leaf: Array) -> Array:
            if leaf.ndim == 0:
                return leaf
            each = len(leaf) // len(order)
            return leaf[(kept[:, None] * each + jnp.arange(each)[None]).ravel()]

        last = run(*jax.tree.map(keep, (given, most)))
        return jax.tree.map(lambda old, new: old.at[kept].set(new), result(most), result(last))

    return only_on_cpu(with_a_tail, in_one_batch) if tail else in_one_batch()
