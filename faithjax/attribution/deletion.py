"""What happens to a token when source words are deleted: occlusion, and the erasure scores."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from faithjax.attribution.case import Case, Matrix, Scores
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params, decoder_inputs, encode
from faithjax.numerics.probabilities import pick, token_log_probs
from faithjax.options import ErasureOptions

_ROWS = 160
"""A smaller batch runs several deletions as one pass, to read the weights less often."""

Words: TypeAlias = Int[Array, "batch source"]
"""A number for each position that the pieces of one word share, and -1 outside the words."""


class Erasure(struct.PyTreeNode):
    """Two falls in the examined token's probability. Both are 0 where it was not tested.

    Attributes:
        comprehensiveness: When its top words are deleted. A faithful score makes this high.
        sufficiency: When all other words are. A faithful score makes this low.
        tested: The real tokens of sentences with two words or more.
    """

    comprehensiveness: Float[Array, "batch steps"]
    sufficiency: Float[Array, "batch steps"]
    tested: Bool[Array, "batch steps"]


def occlusion(case: Case) -> Scores:
    """How far log p(y_t) falls when one source word is deleted. Its first token gets the score."""
    return case.scores(deletion_falls(case.model, case.params, case.batch, case.words))


def deletion_falls(model: Model, params: Params, batch: Batch, words: Words | None) -> Matrix:
    """The scores of `occlusion`, with anything on the target's padding."""
    # Most pieces start no word, so the passes go by word and stop after the longest sentence.
    leaders = _leaders(batch, words)
    leads = leaders == jnp.arange(leaders.shape[1])[None]
    nth = jnp.cumsum(leads, axis=1) - 1
    word = jnp.where(leaders < 0, -2, jnp.take_along_axis(nth, leaders, axis=1))

    def without(numbers: Int[Array, " size"]) -> Float[Array, "size batch target"]:
        features = jax.vmap(lambda n: _features_without(model, params, batch, word == n))(numbers)
        # Under `vmap`, the output layer would take its rows for few, and transpose the logits.
        logits = model.logits(params, jax.lax.collapse(features, 0, 2))
        found = token_log_probs(logits, jnp.tile(batch.target, (len(numbers), 1)))
        return found.reshape(len(numbers), *batch.target.shape)

    def chunk(numbers: Int[Array, " size"]) -> Float[Array, "size batch target"]:
        run = jax.jit(lambda: without(numbers))  # So that it is traced once.
        unused = jax.eval_shape(run)
        return jax.lax.cond(
            numbers[0] <= nth.max(), run, lambda: jnp.zeros(unused.shape, unused.dtype)
        )

    # Word -1 is none, so the clean pass needs no code of its own.
    size = max(1, _ROWS // max(batch.source.size, batch.target.size))
    numbers = jnp.arange(-(-(leaders.shape[1] + 1) // size) * size).reshape(-1, size) - 1
    found = jax.lax.map(chunk, numbers).reshape(-1, *batch.target.shape).transpose(1, 2, 0)
    by_piece = jnp.take_along_axis(found, nth[:, None] + 1, axis=2)
    return jnp.where(leads[:, None], found[:, :, :1] - by_piece, 0)


def erasure(
    model: Model,
    params: Params,
    batch: Batch,
    scores: Matrix,
    *,
    top: ArrayLike = ErasureOptions.top,
    words: Words | None = None,
    steps: Int[Array, "batch steps"] | None = None,
) -> Erasure:
    """Tests an explanation by deleting the words that it ranks highest, and then all others.

    From DeYoung et al. (2020), "ERASER: A Benchmark to Evaluate Rationalized NLP Models". Each
    token takes two passes of its own, under the unchanged target prefix.

    Args:
        model: The architecture.
        params: Its parameters.
        batch: Sources with the translations to examine.
        scores: The explanation. A word has the sum of its pieces, and ties go to the earlier word.
        top: The share of the words that count as the top. It is at least one word, and never all.
        words: As for `attribute`.
        steps: The target positions to test, with -1 for none. By default all.

    >>> scores = faithjax.teacher_force(model, params, batch).attention[:, 0, 0]
    >>> faithjax.erasure(model, params, batch, scores).comprehensiveness.shape
    (2, 4)
    """
    leaders = _leaders(batch, words)
    positions = jnp.arange(leaders.shape[1])
    leads = leaders == positions[None]
    count = leads.sum(axis=1, keepdims=True)
    size = jnp.maximum(jnp.minimum(jnp.floor(top * count + 0.5), count - 1), 1)
    if steps is None:
        steps = jnp.broadcast_to(jnp.arange(batch.target.shape[1]), batch.target.shape)
    tested = (steps >= 0) & jnp.take_along_axis(batch.target_mask, steps, axis=1) & (count > 1)
    rows = jnp.arange(len(leaders))
    clean = _features_without(model, params, batch, jnp.zeros_like(leads))

    def falls(step: Int[Array, " batch"]) -> Float[Array, "2 batch"]:
        def probability(features: Array) -> Array:
            logits = model.logits(params, features[rows, step])
            return jnp.exp(token_log_probs(logits, pick(batch.target, step)))

        members = leaders[:, None] == positions[None, :, None]
        by_word = jnp.sum(jnp.asarray(scores)[rows, step][:, None] * members, axis=-1)
        ranks = jnp.argsort(jnp.argsort(jnp.where(leads, -by_word, jnp.inf)))
        is_top = jnp.take_along_axis(ranks < size, leaders, axis=1)
        gone = (leaders >= 0)[None] & jnp.stack([is_top, ~is_top])
        after = jax.vmap(lambda some: probability(_features_without(model, params, batch, some)))
        return probability(clean)[None] - after(gone)

    found = jnp.where(tested[None], jax.lax.map(falls, steps.T).transpose(1, 2, 0), 0)
    return Erasure(found[0], found[1], tested)


def _leaders(batch: Batch, words: Words | None) -> Int[Array, "batch source"]:
    """For each piece, the position of its word's first piece, or -1 if it cannot be deleted."""
    if words is None:
        words = jnp.broadcast_to(jnp.arange(batch.source.shape[1]), batch.source.shape)
    words = jnp.where(batch.perturbable, words, -1)
    return jnp.where(words < 0, -1, jnp.argmax(words[:, :, None] == words[:, None], axis=-1))


def _features_without(
    model: Model, params: Params, batch: Batch, gone: Bool[Array, "batch source"]
) -> Float[Array, "batch target width"]:
    """The features with these source tokens deleted. An empty source is one zero embedding."""
    kept = batch.source_mask & ~gone
    order = jnp.argsort(~kept)
    source, mask = (jnp.take_along_axis(x, order, axis=1) for x in (batch.source, kept))
    embeddings = model.embed_source(params, source) * mask[..., None]
    memory = encode(model, params, embeddings, source, mask.at[:, 0].set(True))
    inputs = model.embed_target(params, decoder_inputs(model, batch.target))
    return model.decode(params, memory, inputs).features
