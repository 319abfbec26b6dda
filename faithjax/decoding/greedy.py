"""Greedy search."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.tail import run_out, tail_size
from faithjax.models.interface import (
    Cache,
    Memory,
    Model,
    Params,
    encode,
    is_end,
    search_params,
    target_room,
)
from faithjax.numerics.chunking import is_large
from faithjax.numerics.probabilities import top_tokens

Adjust: TypeAlias = Callable[
    [Float[Array, "rows vocabulary"], Int[Array, "rows max_length"], Int[Array, ""]],
    Float[Array, "rows vocabulary"],
]
"""From the next token's scores, the tokens so far and their number, the scores to go by."""


class Decoded(NamedTuple):
    """Translations, with the end token unless the length limit came first. Padding is 0."""

    tokens: Int[Array, "batch max_length"]
    mask: Bool[Array, "batch max_length"]


class _Search(NamedTuple):
    step: Int[Array, ""]
    cache: Cache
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
) -> Decoded:
    """Takes the most probable token at each step, until every sentence has ended.

    `max_length` is the static length of the output. `limits` may cap each sentence lower.
    `adjust(logits, tokens, step)` may change each step's logits, for example to ban a token.
    `starts` has the tokens that each output must begin with, and -1 after them. They count towards
    its length, and at least one more token follows them before the end.

    >>> found = faithjax.greedy_search(model, params, batch.source, batch.source_mask, max_length=6)
    >>> found.tokens.shape
    (2, 6)
    """
    tail = tail_size(len(source)) if is_large(params) else 0
    params = search_params(model, params, len(source))
    memory, caps = start_search(model, params, source, source_mask, max_length, limits)
    size = len(source)

    def advance(given: tuple[Memory, Int[Array, " rows"]], search: _Search) -> _Search:
        memory, rows = given
        features, _, cache = model.step(params, memory, search.cache, search.previous)
        scores = logits = model.logits(params, features)
        if adjust and len(rows) == size:
            scores = adjust(logits, search.output.tokens, search.step)
        elif adjust:
            # A user's `adjust` may index by sentence, so in the tail's smaller batch each sentence
            # is put back in its original row for the call.
            all_logits, all_tokens = (
                jnp.zeros((size, array.shape[1]), array.dtype).at[rows].set(array)
                for array in (logits, search.output.tokens)
            )
            scores = adjust(all_logits, all_tokens, search.step)[rows]
        if starts is not None:
            scores = with_start(model, jnp.asarray(starts)[rows], search.step, scores, logits)
        token = jnp.where(search.live, top_tokens(scores, 1)[:, 0], 0)
        output = jax.tree.map(
            lambda steps, now: steps.at[:, search.step].set(now),
            search.output,
            Decoded(token, search.live),
        )
        live = search.live & ~is_end(model, token) & (search.step + 1 < caps[rows])
        return _Search(search.step + 1, cache, token, live, output)

    shape = (size, max_length)
    first = _Search(
        step=jnp.int32(0),
        cache=model.init_cache(params, memory, max_length),
        previous=jnp.full(size, model.start_id, jnp.int32),
        live=caps > 0,
        output=Decoded(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, bool)),
    )
    return run_out(
        model,
        advance,
        (memory, jnp.arange(size)),
        first,
        live=lambda search: search.live,
        result=lambda search: search.output,
        tail=tail,
        max_length=max_length,
    )


def with_start(
    model: Model,
    starts: Int[Array, "rows start"],
    step: Int[Array, ""],
    scores: Float[Array, "rows vocabulary"],
    unadjusted: Float[Array, "rows vocabulary"],
) -> Float[Array, "rows vocabulary"]:
    """Leaves only a start's next token, at its unadjusted score, and bars the end right after."""
    margins = jnp.pad(starts, ((0, 0), (1, 1)), constant_values=-1)
    previous, given = (margins.at[:, step + n].get(mode="clip")[:, None] for n in (0, 1))
    ids = jnp.arange(scores.shape[1])[None]
    free = jnp.where((previous >= 0) & is_end(model, ids), -jnp.inf, scores)
    return jnp.where(given < 0, free, jnp.where(ids == given, unadjusted, -jnp.inf))


def start_search(
    model: Model,
    params: Params,
    source: Int[Array, "batch source"],
    source_mask: Bool[Array, "batch source"],
    max_length: int,
    limits: Int[Array, " outputs"] | None,
) -> tuple[Memory, Int[Array, " outputs"]]:
    """The memory, and each output's length limit, which is 0 for a row of padding."""
    memory = encode(model, params, model.embed_source(params, source), source, source_mask)
    caps = max_length if limits is None else jnp.minimum(limits, max_length)
    if (room := target_room(model, source_mask.sum(axis=-1))) is not None:
        caps = jnp.minimum(caps, room)
    return memory, jnp.where(source_mask.any(axis=-1), caps, 0)
