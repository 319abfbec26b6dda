"""Beam search."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.caches import inherit
from faithjax.decoding.search import Adjust, Decoded, Step, Strategy, search
from faithjax.models.interface import Cache, Model, Params, is_end
from faithjax.numerics.probabilities import pick, row_log_probs, top_tokens


class _State(NamedTuple):
    previous: Int[Array, "batch beam"]
    tokens: Int[Array, "batch beam max_length"]
    log_probs: Float[Array, "batch beam"]  # -inf marks an empty place
    live: Bool[Array, " batch"]
    output: Decoded  # The best hypothesis that has ended.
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
    at_once: int | None = None,
) -> Decoded:
    """Finds a translation with a high log p / length ** length_penalty.

    Each step keeps the `beam` most probable extensions, and those that end leave the beam. So a
    beam of 1 is greedy search. A sentence stops when no live hypothesis can still win, or with
    `early_stopping` once `beam` of them have ended. One that is cut by the length limit is
    returned only if none has ended. `starts`, `at_once` and `adjust` are as in `greedy_search`,
    but `adjust` gets log-probabilities, with `beam` rows for each sentence.

    >>> source = batch.source, batch.source_mask
    >>> faithjax.beam_search(model, params, *source, beam=3, max_length=6).tokens.shape
    (2, 6)
    """
    if beam < 1 or length_penalty < 0:
        raise ValueError("beam must be at least 1 and length_penalty at least 0")
    places = jnp.arange(max_length)[None]

    def first(caps: Int[Array, " batch"]) -> _State:
        size = len(caps)
        empty = jnp.full((size, beam), -jnp.inf, jnp.float32)
        nothing = jnp.zeros((size, max_length), jnp.int32)
        return _State(
            previous=jnp.full((size, beam), model.start_id, jnp.int32),
            tokens=jnp.zeros((size, beam, max_length), jnp.int32),
            log_probs=empty.at[:, 0].set(0),
            live=caps > 0,
            output=Decoded(nothing, nothing > 0),
            best_score=empty[:, 0],
            ended=jnp.zeros(size, jnp.int32),
        )

    def choose(state: _State, step: Step) -> tuple[_State, Cache]:
        size, rows = len(step.caps), jnp.arange(len(step.caps))
        logits = model.logits(step.params, step.features).astype(jnp.float32)
        # Only the best `beam` extensions of a hypothesis can be kept.
        if adjust or starts is not None:
            history = state.tokens.reshape(size * beam, -1)
            extensions = step.adjusted(row_log_probs(logits), history)
            best = top_tokens(extensions, beam)
        else:
            best = top_tokens(logits, beam)
            extensions = row_log_probs(logits, best[:, 0])
        extensions = jnp.take_along_axis(extensions, best, axis=1)
        totals = state.log_probs[..., None] + extensions.reshape(size, beam, -1)
        totals = jnp.where(state.live[:, None], totals.reshape(size, -1), -jnp.inf)
        log_probs, chosen = jax.lax.top_k(totals, beam)
        order = _near_parents(chosen // best.shape[1])
        log_probs, chosen = (jnp.take_along_axis(x, order, axis=1) for x in (log_probs, chosen))
        parent = chosen // best.shape[1]
        token = jnp.take_along_axis(best.reshape(size, -1), chosen, axis=1)
        ended = is_end(model, token)
        is_now = places == step.number[:, None]
        tokens = jnp.where(is_now[:, None], token[..., None], state.tokens[rows[:, None], parent])

        length = step.number[:, None] + 1
        at_limit = length >= step.caps[:, None]
        count = state.ended + jnp.sum(ended & (log_probs > -jnp.inf), axis=1, dtype=jnp.int32)
        complete = ended | (at_limit & (count == 0)[:, None])
        scores = jnp.where(complete, log_probs / jnp.float32(length) ** length_penalty, -jnp.inf)
        winner = jnp.argmax(scores, axis=1)
        better = pick(scores, winner) > state.best_score
        best_score = jnp.where(better, pick(scores, winner), state.best_score)
        output = jax.tree.map(
            lambda new, old: jnp.where(better[:, None], new, old),
            Decoded(tokens[rows, winner], places < length),
            state.output,
        )

        # Log-probabilities only fall, so a hypothesis scores best if it reaches the limit free.
        ceiling = log_probs / jnp.float32(jnp.maximum(step.caps, 1))[:, None] ** length_penalty
        live = jnp.any(~ended & ~at_limit & (ceiling > best_score[:, None]), axis=1)
        if early_stopping:
            live &= count < beam
        log_probs = jnp.where(ended, -jnp.inf, log_probs)
        goes_on = live[:, None] & (log_probs > -jnp.inf)
        cache = inherit(step.cache, (rows[:, None] * beam + parent).ravel(), goes_on.ravel())
        return _State(token, tokens, log_probs, live, output, best_score, count), cache

    strategy, given = Strategy(beam, first, choose), (model, params, source, source_mask)
    return search(strategy, *given, max_length, limits, adjust, starts, at_once)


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
