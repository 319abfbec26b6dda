"""Greedy search."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from faithjax.decoding.screen import Screen
from faithjax.decoding.search import Adjust, Decoded, Scores, Step, Strategy, search
from faithjax.models.interface import Cache, Model, Params, is_end
from faithjax.models.turned import FEW_ROWS
from faithjax.numerics.probabilities import top_tokens


class _State(NamedTuple):
    previous: Int[Array, " batch"]
    live: Bool[Array, " batch"]
    output: Decoded


def greedy_search(
    model: Model,
    params: Params,
    source: Int[Array, "batch source"],
    source_mask: Bool[Array, "batch source"],
    *,
    max_length: int,
    limits: Int[Array, " batch"] | None = None,
    adjust: Adjust | None = None,
    starts: Int[Array, "batch start"] | None = None,
    at_once: int | None = None,
    screened: bool = False,
) -> Decoded:
    """Takes the most probable token at each step, until every sentence has ended.

    `max_length` is the static length of the output. `limits` may cap each sentence lower.
    `adjust(logits, tokens, step)` may change each step's logits, for example to ban a token.
    `starts` has the tokens that each output must begin with, and -1 after them. They count towards
    its length, and at least one more token follows them before the end.

    With `at_once`, so many sentences are decoded at a time, and one that ends makes room for the
    next. That saves a CPU time, most of all with the longest first. `adjust` then gets each
    sentence by itself, under `vmap`.

    `screened` finds the same tokens with a large output layer mostly in bfloat16, which is quicker
    on a CPU that multiplies in that. `adjust` may then only ban tokens and add to the logits.

    >>> found = faithjax.greedy_search(model, params, batch.source, batch.source_mask, max_length=6)
    >>> found.tokens.shape
    (2, 6)
    """
    screen = Screen.of(model, params) if screened and len(source) >= FEW_ROWS else None

    def first(caps: Int[Array, " batch"]) -> _State:
        shape = len(caps), max_length
        output = Decoded(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, bool))
        return _State(jnp.full(len(caps), model.start_id, jnp.int32), caps > 0, output)

    def choose(state: _State, step: Step) -> tuple[_State, Cache]:
        def adjusted(scores: Scores) -> Scores:
            return step.adjusted(scores, state.output.tokens)

        if screen and len(step.features) >= FEW_ROWS // 2:
            token = screen.top_token(step.features, adjusted, state.live)
        else:
            token = top_tokens(adjusted(model.logits(step.params, step.features)), 1)[:, 0]
        token = jnp.where(state.live, token, 0)
        is_now = jnp.arange(max_length)[None] == step.number[:, None]
        output = jax.tree.map(
            lambda steps, new: jnp.where(is_now, new[:, None], steps),
            state.output,
            Decoded(token, state.live),
        )
        live = state.live & ~is_end(model, token) & (step.number + 1 < step.caps)
        return _State(token, live, output), step.cache

    given = model, params, source, source_mask
    return search(Strategy(1, first, choose), *given, max_length, limits, adjust, starts, at_once)
