"""Greedy decoding of many branches of one translation, each under its own edits of attention.

Branches differ much in length, so they share a few rows: a row whose branch has ended takes the
next one. The first row reads the translation itself, the trunk, and lends its cache to each branch
where the two part. A model's rows all stand at one position, so each is a batch of its own here,
under `vmap`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.caches import inherit, kept_or_undone
from faithjax.decoding.search import Adjust, start_search
from faithjax.models.interface import Cache, Heads, Model, Params, is_end
from faithjax.numerics.probabilities import pick, row_log_probs, top_tokens

LIKELIEST = 5
"""The first token after the given start may be any of so many most probable ones."""

_FLOOR = 1e-30
"""A sharp softmax leaves exact zeros, which could not be scaled up when its peak is hidden."""

_CLEAN, _EDITED, _CLEAN_AGAIN = range(3)
"""A step's tries. The first gives the weights to edit, and the last follows an edit that ends.

The trunk stays at the last for as long as it waits.
"""


class Edits(NamedTuple):
    """A head's weight on the movable positions is shared out as kept · weight + given.

    Attributes:
        given: Weights to put in, on any scale.
        kept: 1 where a head keeps its own weight, up to scale.
        movable: The positions to edit. The others keep their weight.
    """

    given: Float[Array, "edit source"]
    kept: Float[Array, "edit source"]
    movable: Bool[Array, " source"]


class Branches(NamedTuple):
    """What to decode.

    Attributes:
        start: The tokens to force, and then -1.
        edit: For each step, the number of one of the `Edits`, or -1.
        rank: That of the token after the start, from 0 for the best. -1 marks padding.
        word_only: Past that token, the branch ends where a new word would start.
    """

    start: Int[Array, "branch target"]
    edit: Int[Array, "branch target"]
    rank: Int[Array, " branch"]
    word_only: Bool[Array, " branch"]


class Steered(NamedTuple):
    """The translations, their start included, with the attention that each step used."""

    tokens: Int[Array, "branch max_length"]
    mask: Bool[Array, "branch max_length"]
    edited: Bool[Array, "branch max_length"]
    log_probs: Float[Array, "branch max_length"]
    attention: Float[Array, "branch max_length source"]


class _Rows(NamedTuple):
    """Each row's branch, step and try, its last weights, and if the step before was edited."""

    cache: Cache
    live: Bool[Array, " rows"]
    branch: Int[Array, " rows"]
    step: Int[Array, " rows"]
    attempt: Int[Array, " rows"]
    weights: Float[Array, "rows layer head source"]
    was_edited: Bool[Array, " rows"]


class _Search(NamedTuple):
    begun: Int[Array, ""]
    rows: _Rows
    output: Steered


def steered_search(
    model: Model,
    params: Params,
    source: Int[Array, "1 source"],
    source_mask: Bool[Array, "1 source"],
    *,
    trunk: Int[Array, " target"],
    branches: Branches,
    edits: Edits,
    heads: Heads,
    continuing: Bool[Array, " vocabulary"],
    word_starts: Bool[Array, " vocabulary"],
    rows: int,
    max_length: int,
    limits: Int[Array, " branch"],
    adjust: Adjust,
) -> Steered:
    """Forces each branch's start, takes the token of its rank, and goes on greedily.

    A branch's last edit holds for as long as the model says a token that `continuing` marks, both
    with the edit and without it. `rows` are at least two, and the last three arguments are
    `greedy_search`'s.
    """
    memory, caps = start_search(model, params, source, source_mask, max_length, limits)
    count, places = jnp.sum(branches.rank >= 0), jnp.arange(len(trunk))[None]
    is_shared = (branches.start == trunk[None]) & (branches.edit < 0) & (branches.start >= 0)
    forks = jnp.where(is_shared, len(trunk), places).min(axis=1)
    forks = jnp.where(branches.rank >= 0, forks, max_length)
    order, is_trunk = jnp.argsort(forks), jnp.arange(rows) == 0

    # The trunk is one more branch, and the last.
    start, edit, rank, word_only = jax.tree.map(
        lambda part, of_trunk: jnp.concatenate([part, of_trunk]),
        branches,
        Branches(trunk[None], 0 * places - 1, jnp.zeros(1, jnp.int32), jnp.zeros(1, bool)),
    )
    lengths, last_edits = jnp.sum(start >= 0, axis=1), jnp.where(edit >= 0, places, -1).max(axis=1)

    def run(cache: Cache, token: Array, weights: Array, is_edited: Array) -> tuple[Array, ...]:
        chosen = jnp.ones(weights.shape[:2], bool) if heads is None else heads
        features, used, after = model.step(
            params, memory, cache, token[None], attention=weights[None], heads=chosen & is_edited
        )
        return features[0], used[0], after

    def refill(search: _Search) -> _Search:
        """Gives the free rows the branches that part where the trunk stands."""
        now = search.rows
        # This counts the free rows before each one, in fewer kernels than `cumsum` would.
        numbers = search.begun + jnp.sum(jnp.tri(rows, k=-1, dtype=bool) & ~now.live[None], axis=1)
        takes = ~now.live & (numbers < jnp.sum(forks <= now.step[0]))
        parent, new = jnp.where(takes, 0, jnp.arange(rows)), order.at[numbers].get(mode="clip")
        # A trunk that waits has made the branch's clean try already.
        is_ready = (now.attempt[0] == _CLEAN_AGAIN) & (edit[new, now.step[0]] >= 0)
        now = _Rows(
            cache=inherit(now.cache, parent, takes),
            live=now.live | takes,
            branch=jnp.where(takes, new, now.branch),
            step=now.step[parent],
            attempt=jnp.where(takes, jnp.where(is_ready, _EDITED, _CLEAN), now.attempt),
            weights=now.weights[parent],
            was_edited=now.was_edited & ~takes,
        )
        return _Search(search.begun + takes.sum(dtype=jnp.int32), now, search.output)

    def choose(logits: Array, history: Array, branch: Array, step: Array) -> Int[Array, " rows"]:
        scores = jax.vmap(adjust)(logits[:, None], history[:, None], step)[:, 0]
        ranks = jnp.where(step == lengths[branch], rank[branch], 0)
        best = top_tokens(scores, LIKELIEST)
        token = pick(best, jnp.minimum(ranks, best.shape[1] - 1))
        is_beyond = word_only[branch] & (step > lengths[branch]) & word_starts[token]
        token = jnp.where(is_beyond, model.end_id, token)
        return jnp.where(step < lengths[branch], pick(history, step), token)

    def advance(search: _Search) -> _Search:
        begun, now, output = refill(search)
        branch, step, history = now.branch, now.step, output.tokens[now.branch]
        previous = jnp.where(step > 0, pick(history, jnp.maximum(step - 1, 0)), model.start_id)
        is_edited = now.attempt == _EDITED
        number = edit[branch, jnp.minimum(step, last_edits[branch])]
        weights = _shared_out(now.weights, edits.given[number], edits.kept[number], edits.movable)
        features, used, after = jax.vmap(run)(now.cache, previous, weights, is_edited)
        logits = model.logits(params, features).astype(jnp.float32)

        likeliest = top_tokens(logits, LIKELIEST)[:, 0]  # Without rules, `choose` shares this.
        is_due = (step <= last_edits[branch]) & (number >= 0)
        holds = now.was_edited & (step > last_edits[branch]) & continuing[likeliest]
        retries = now.live & (now.attempt < _CLEAN_AGAIN) & ((is_due | holds) != is_edited)
        trunk_waits = (begun < jnp.sum(forks <= step[0])) | (begun == count)
        stands = now.live & ~retries & ~(is_trunk & trunk_waits)

        token = choose(logits, history, branch, step)
        log_probs = pick(row_log_probs(logits, likeliest), token)
        picture = model.attention_score(used[:, :, :, None])[:, 0].astype(jnp.float32)
        written = jnp.where(stands, step, max_length)
        output = jax.tree.map(
            lambda steps, new: steps.at[branch, written].set(new, mode="drop"),
            output,
            Steered(token, stands, is_edited, log_probs, picture),
        )
        ends = is_end(model, token) | (step + 1 >= caps.at[branch].get(mode="clip"))
        now = _Rows(
            cache=kept_or_undone(now.cache, after, stands),
            live=now.live & ~(stands & ends & ~is_trunk),
            branch=branch,
            step=step + stands,
            attempt=jnp.where(retries, now.attempt + 1, jnp.where(stands, _CLEAN, _CLEAN_AGAIN)),
            weights=used,
            was_edited=jnp.where(stands, is_edited, now.was_edited),
        )
        return _Search(begun, now, output)

    cache, shape = model.init_cache(params, memory, max_length), (len(start), max_length)
    weights = jax.eval_shape(model.step, params, memory, cache, trunk[:1])[1]
    zeros = jnp.zeros(rows, jnp.int32)
    first = _Rows(
        cache=jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (rows, *leaf.shape)), cache),
        live=is_trunk,
        branch=zeros + len(order),
        step=zeros,
        attempt=zeros,
        weights=jnp.zeros((rows, *weights.shape[1:]), weights.dtype),
        was_edited=zeros > 0,
    )
    blank = Steered(
        jnp.pad(jnp.maximum(start, 0), ((0, 0), (0, max_length - len(trunk)))),
        mask=jnp.zeros(shape, bool),
        edited=jnp.zeros(shape, bool),
        log_probs=jnp.zeros(shape, jnp.float32),
        attention=jnp.zeros((*shape, source.shape[1]), jnp.float32),
    )
    output = jax.lax.while_loop(
        lambda search: (search.begun < count) | search.rows.live[1:].any(),
        advance,
        _Search(jnp.int32(0), first, blank),
    ).output
    before_fork = (jnp.arange(max_length)[None] < forks[:, None]) & (branches.rank >= 0)[:, None]
    return jax.tree.map(
        lambda x: jnp.where(jnp.expand_dims(before_fork, range(2, x.ndim)), x[-1:], x[:-1]), output
    )


def _shared_out(
    weights: Float[Array, "rows layer head source"],
    given: Float[Array, "rows source"],
    kept: Float[Array, "rows source"],
    movable: Bool[Array, " source"],
) -> Float[Array, "rows layer head source"]:
    given, kept, movable = (x[:, None, None] for x in (given, kept, movable[None]))
    shares = jnp.where(movable, kept * (weights.astype(jnp.float32) + _FLOOR) + given, 0)
    whole, total = (jnp.sum(x * movable, axis=-1, keepdims=True) for x in (shares, weights))
    new = total * (shares / jnp.where(whole > 0, whole, 1))
    return jnp.where(movable & (whole > 0), new.astype(weights.dtype), weights)
