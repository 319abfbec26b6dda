"""Beam search."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.caches import inherit
from faithjax.decoding.greedy import Adjust, Decoded, start_search, with_start
from faithjax.decoding.tail import run_out, tail_size
from faithjax.models.interface import (
    Cache,
    Memory,
    Model,
    Params,
    for_rows,
    is_end,
    repeated,
    search_params,
)
from faithjax.numerics.probabilities import pick, top_tokens


class _Search(NamedTuple):
    step: Int[Array, ""]
    cache: Cache
    previous: Int[Array, "batch beam"]
    tokens: Int[Array, "batch beam max_length"]
    log_probs: Float[Array, "batch beam"]  # -inf marks an empty place
    best_tokens: Int[Array, "batch max_length"]
    best_length: Int[Array, " batch"]
    best_score: Float[Array, " batch"]
    ended: Int[Array, " batch"]  # The number of hypotheses that have.


def beam_search(
    model: Model,
    params: Params,
    source: Int[Array, "batch source"],
    source_mask: Bool[Array, "batch source"],
    *,
    beam: int,
    max_length: int,
    limits: Int[Array, " batch"] | None = None,
    length_penalty: float = 1.0,
    adjust: Adjust | None = None,
    early_stopping: bool = False,
    starts: Int[Array, "batch start"] | None = None,
) -> Decoded:
    """Finds a translation with a high log p / length ** length_penalty.

    Each step keeps the `beam` most probable extensions, and those that end leave the beam. So a
    beam of 1 is greedy search. A sentence stops when no live hypothesis can still win, or with
    `early_stopping` once `beam` of them have ended. One that is cut by the length limit is
    returned only if none has ended. `adjust` is as in `greedy_search`, but gets
    log-probabilities, and perhaps only the rows that are still live. So is `starts`.

    >>> source = batch.source, batch.source_mask
    >>> faithjax.beam_search(model, params, *source, beam=3, max_length=6).tokens.shape
    (2, 6)
    """
    if beam < 1 or length_penalty < 0:
        raise ValueError("beam must be at least 1 and length_penalty at least 0")
    params = search_params(model, params, len(source) * beam)
    memory, caps = start_search(model, params, source, source_mask, max_length, limits)

    def advance(given: tuple[Memory, Int[Array, " batch"], Any], search: _Search) -> _Search:
        memory, caps, starts = given
        size, rows = len(caps), jnp.arange(len(caps))
        features, _, cache = model.step(params, memory, search.cache, search.previous.ravel())
        extensions = plain = jax.nn.log_softmax(model.logits(params, features).astype(jnp.float32))
        if adjust:
            extensions = adjust(extensions, search.tokens.reshape(size * beam, -1), search.step)
        if starts is not None:
            extensions = with_start(model, starts.repeat(beam, 0), search.step, extensions, plain)
        best = top_tokens(extensions, beam)  # No other extension of a hypothesis can be kept.
        extensions = jnp.take_along_axis(extensions, best, axis=1)
        totals = search.log_probs[..., None] + extensions.reshape(size, beam, -1)
        log_probs, chosen = jax.lax.top_k(totals.reshape(size, -1), beam)
        order = _near_parents(chosen // best.shape[1])
        log_probs, chosen = (jnp.take_along_axis(x, order, axis=1) for x in (log_probs, chosen))
        parent = chosen // best.shape[1]
        token = jnp.take_along_axis(best.reshape(size, -1), chosen, axis=1)
        ended = is_end(model, token)
        goes_on = (log_probs > -jnp.inf) & ~ended
        cache = inherit(cache, (rows[:, None] * beam + parent).ravel(), goes_on.ravel())
        tokens = search.tokens[rows[:, None], parent].at[:, :, search.step].set(token)

        length = search.step + 1
        at_limit = length >= caps
        count = search.ended + jnp.sum(ended & (log_probs > -jnp.inf), axis=1, dtype=jnp.int32)
        complete = ended | (at_limit & (count == 0))[:, None]
        scores = jnp.where(complete, log_probs / jnp.float32(length) ** length_penalty, -jnp.inf)
        winner = jnp.argmax(scores, axis=1)
        better = pick(scores, winner) > search.best_score
        best_score = jnp.where(better, pick(scores, winner), search.best_score)

        # Log-probabilities only fall, so a hypothesis scores best if it reaches the limit free.
        ceiling = log_probs / jnp.maximum(caps, 1).astype(jnp.float32)[:, None] ** length_penalty
        can_win = jnp.any(~ended & (ceiling > best_score[:, None]), axis=1) & ~at_limit
        if early_stopping:
            can_win &= count < beam
        return _Search(
            step=length,
            cache=cache,
            previous=token,
            tokens=tokens,
            log_probs=jnp.where(~ended & can_win[:, None], log_probs, -jnp.inf),
            best_tokens=jnp.where(better[:, None], tokens[rows, winner], search.best_tokens),
            best_length=jnp.where(better, length, search.best_length),
            best_score=best_score,
            ended=count,
        )

    size = len(source)
    empty = jnp.full((size, beam), -jnp.inf, jnp.float32)
    first = _Search(
        step=jnp.int32(0),
        cache=model.init_cache(params, repeated(memory, size * beam), max_length),
        previous=jnp.full((size, beam), model.start_id, jnp.int32),
        tokens=jnp.zeros((size, beam, max_length), jnp.int32),
        log_probs=empty.at[:, 0].set(jnp.where(caps > 0, 0, empty[:, 0])),
        best_tokens=jnp.zeros((size, max_length), jnp.int32),
        best_length=jnp.zeros(size, jnp.int32),
        best_score=empty[:, 0],
        ended=jnp.zeros(size, jnp.int32),
    )
    tokens, length = run_out(
        model,
        advance,
        (for_rows(model, memory, size * beam), caps, starts),
        first,
        live=lambda search: jnp.any(search.log_probs > -jnp.inf, axis=1),
        result=lambda search: (search.best_tokens, search.best_length),
        tail=tail_size(size, beam),
        max_length=max_length,
    )
    return Decoded(tokens, jnp.arange(max_length)[None] < length[:, None])


def _near_parents(parent: Int[Array, "batch beam"]) -> Int[Array, "batch beam"]:
    """An order of the new hypotheses that puts each parent's best child in the parent's row.

    That child then needs no copy of the decoder's cache.
    """
    is_child = parent[:, None] == jnp.arange(parent.shape[1])[None, :, None]
    is_heir = is_child & (jnp.cumsum(is_child, axis=2) == 1)
    taken = is_heir.any(axis=2)
    others = jnp.argsort(is_heir.any(axis=1), axis=1, stable=True)
    spare = jnp.take_along_axis(others, jnp.maximum(jnp.cumsum(~taken, axis=1) - 1, 0), axis=1)
    return jnp.where(taken, jnp.argmax(is_heir, axis=2), spare)
