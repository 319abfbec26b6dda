"""Greedy decoding on from a given start, under edited attention."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.greedy import Adjust, Choice, token_by_token
from faithjax.models.edited import Edited, EditedParams
from faithjax.models.interface import Model
from faithjax.numerics.probabilities import pick, token_log_probs, top_token

LIKELIEST = 5
"""The first token after the given start may be any of so many most probable ones."""


class Steered(NamedTuple):
    """The translations, their start included, with the attention that each step used."""

    tokens: Int[Array, "batch max_length"]
    mask: Bool[Array, "batch max_length"]
    edited: Bool[Array, "batch max_length"]
    log_probs: Float[Array, "batch max_length"]
    attention: Float[Array, "batch max_length source"]


def steered_search(
    edited: Edited,
    params: EditedParams,
    source: Int[Array, "batch source"],
    source_mask: Bool[Array, "batch source"],
    *,
    start: Int[Array, "batch target"],
    start_length: Int[Array, " batch"],
    rank: Int[Array, " batch"],
    max_length: int,
    limits: Int[Array, " batch"] | None = None,
    adjust: Adjust | None = None,
    goes_on: Bool[Array, " vocabulary"] | None = None,
) -> Steered:
    """Forces the tokens of `start`, takes the token of this `rank` (from 0), and goes on greedily.

    Past that token, one that `goes_on` does not mark becomes the end token.
    The other arguments are those of `greedy_search`.
    """

    def choose(choice: Choice) -> tuple[Int[Array, " batch"], Any]:
        step, scores = choice.step, choice.scores
        ranks, most = jnp.where(step == start_length, rank, 0), min(LIKELIEST, scores.shape[1])
        token = jax.lax.cond(
            ranks.any(),
            lambda: pick(jax.lax.top_k(scores, most)[1], jnp.minimum(ranks, most - 1)),
            lambda: top_token(scores),
        )
        token = jnp.where(step < start_length, start.at[:, step].get(mode="clip"), token)
        if goes_on is not None:
            token = jnp.where((step <= start_length) | goes_on[token], token, edited.end_id)
        log_probs = token_log_probs(choice.logits.astype(jnp.float32), token)
        picture = edited.model.attention_score(choice.attention[:, :, :, None])[:, 0]
        return token, (choice.cache.edited, log_probs, picture.astype(jnp.float32))

    shape = (len(source), max_length)
    blank = (
        jnp.zeros(shape, bool),
        jnp.zeros(shape, jnp.float32),
        jnp.zeros((*shape, source.shape[1]), jnp.float32),
    )
    decoded, observed = token_by_token(
        cast(Model, edited),
        params,
        source,
        source_mask,
        choose=choose,
        blank=blank,
        max_length=max_length,
        limits=limits,
        adjust=adjust,
    )
    return Steered(*decoded, *observed)
