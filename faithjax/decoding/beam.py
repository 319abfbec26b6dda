"""Beam search."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.greedy import Adjust, Decoded, start_search
from faithjax.models.interface import Cache, Model, Params
from faithjax.probabilities import pick


class _Search(NamedTuple):
    step: Int[Array, ""]
    cache: Cache
    previous: Int[Array, "batch beam"]
    tokens: Int[Array, "batch beam max_length"]
    log_probs: Float[Array, "batch beam"]  # -inf marks an empty place
    best_tokens: Int[Array, "batch max_length"]
    best_length: Int[Array, " batch"]
    best_score: Float[Array, " batch"]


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
) -> Decoded:
    """Finds a translation with a high log p / length ** length_penalty.

    Each step keeps the `beam` most probable extensions, and those that end leave the beam. So a
    beam of 1 is greedy search. A sentence stops when no live hypothesis can still win. One that
    is cut by the length limit is returned only if none has ended. `adjust` is as in
    `greedy_search`, but gets log-probabilities.
    """
    if beam < 1 or length_penalty < 0:
        raise ValueError("beam must be at least 1 and length_penalty at least 0")
    params = jax.lax.stop_gradient(params)
    memory, caps = start_search(model, params, source, source_mask, max_length, limits)
    memory = jax.tree.map(lambda leaf: jnp.repeat(leaf, beam, axis=0), memory)
    size = len(source)
    rows = jnp.arange(size)

    def advance(search: _Search) -> _Search:
        features, _, cache = model.step(params, memory, search.cache, search.previous.ravel())
        extensions = jax.nn.log_softmax(model.logits(params, features).astype(jnp.float32))
        if adjust:
            extensions = adjust(extensions, search.tokens.reshape(size * beam, -1), search.step)
        totals = search.log_probs[..., None] + extensions.reshape(size, beam, -1)
        log_probs, chosen = jax.lax.top_k(totals.reshape(size, -1), beam)
        parent, token = jnp.divmod(chosen, extensions.shape[-1])
        cache = jax.tree.map(lambda leaf: leaf[(rows[:, None] * beam + parent).ravel()], cache)
        tokens = search.tokens[rows[:, None], parent].at[:, :, search.step].set(token)

        length = search.step + 1
        ended = token == model.end_id
        at_limit = length >= caps
        none_ended = (search.best_length == 0) & ~jnp.any(ended & (log_probs > -jnp.inf), axis=1)
        complete = ended | (at_limit & none_ended)[:, None]
        scores = jnp.where(complete, log_probs / jnp.float32(length) ** length_penalty, -jnp.inf)
        winner = jnp.argmax(scores, axis=1)
        better = pick(scores, winner) > search.best_score
        best_score = jnp.where(better, pick(scores, winner), search.best_score)

        # Log-probabilities only fall, so a hypothesis scores best if it reaches the limit free.
        ceiling = log_probs / jnp.maximum(caps, 1).astype(jnp.float32)[:, None] ** length_penalty
        can_win = jnp.any(~ended & (ceiling > best_score[:, None]), axis=1) & ~at_limit
        return _Search(
            step=length,
            cache=cache,
            previous=token,
            tokens=tokens,
            log_probs=jnp.where(~ended & can_win[:, None], log_probs, -jnp.inf),
            best_tokens=jnp.where(better[:, None], tokens[rows, winner], search.best_tokens),
            best_length=jnp.where(better, length, search.best_length),
            best_score=best_score,
        )

    empty = jnp.full((size, beam), -jnp.inf, jnp.float32)
    first = _Search(
        step=jnp.int32(0),
        cache=model.init_cache(params, memory, max_length),
        previous=jnp.full((size, beam), model.start_id, jnp.int32),
        tokens=jnp.zeros((size, beam, max_length), jnp.int32),
        log_probs=empty.at[:, 0].set(jnp.where(caps > 0, 0, empty[:, 0])),
        best_tokens=jnp.zeros((size, max_length), jnp.int32),
        best_length=jnp.zeros(size, jnp.int32),
        best_score=empty[:, 0],
    )
    last = jax.lax.while_loop(lambda search: jnp.any(search.log_probs > -jnp.inf), advance, first)
    return Decoded(last.best_tokens, jnp.arange(max_length)[None] < last.best_length[:, None])
