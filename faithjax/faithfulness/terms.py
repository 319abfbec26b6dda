"""The terms of the loss. Both training steps sum this table, with the weights of an `Objective`."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from faithjax.faithfulness.entropy import attention_entropy
from faithjax.faithfulness.perturbations import KEEP_OUTPUT
from faithjax.faithfulness.readers import Reading
from faithjax.faithfulness.step import Step
from faithjax.models.layers import MASKED
from faithjax.numerics import randomness


class Sum(NamedTuple):
    """A term, summed over the batch's tokens, with what it found under each test that it ran."""

    total: Float[Array, ""]
    log_probs: Mapping[str, Float[Array, "batch target"]] = {}
    passed: Mapping[str, Bool[Array, "batch target"]] = {}


Term: TypeAlias = Callable[[Step], Sum]


def cross_entropy(step: Step) -> Sum:
    """-log p(y_t)."""
    return Sum(-step.clean.total)


def entropy(step: Step) -> Sum:
    """The entropy of attention, -Σ_i α_ti log α_ti."""
    return Sum(jnp.sum(attention_entropy(step.picture), where=step.batch.target_mask))


def lexicon(step: Step) -> Sum:
    """-log Σ_i softmax(b_i)[y_t]: IBM Model 1 on a pointer's lexicon, and 0 for other models.

    It ties each source word to its translation early on. Without it, a Transformer learns to point
    at whichever word serves as a code for the output.
    """
    if step.mixture is None:
        return Sum(jnp.zeros(()))
    log_probs = step.mixture.model_1(step.batch.target, step.batch.source_mask)
    return Sum(-jnp.sum(log_probs, where=step.batch.target_mask))


def forecast(step: Step) -> Sum:
    """-log q(y_t), where q is the guess of a pointer's body that `forecasts`, and 0 for others.

    Without it, the body learns only which position was best, and not which word was wanted there.
    """
    if step.mixture is None or step.mixture.forecast is None:
        return Sum(jnp.zeros(()))
    log_probs = step.mixture.forecast_log_probs(step.batch.target)
    return Sum(-jnp.sum(log_probs, where=step.batch.target_mask))


def null(step: Step) -> Sum:
    """-log α_t,NULL · p(y_t | NULL), on a pointer's tokens that need no source word.

    Those are the tokens that it would likely say from any word, or already says from NULL.
    """
    if step.mixture is None:
        return Sum(jnp.zeros(()))
    is_null = step.mixture.lexicon.is_null[:, None]
    words = (
        step.batch.perturbable[:, None]
        / jnp.maximum(step.batch.perturbable.sum(1), 1)[:, None, None]
    )
    attention = jnp.stack(jnp.broadcast_arrays(words, 1.0 * is_null, step.picture * is_null))
    anywhere, alone, joint = step.reader.logits(attention, step.batch.target[..., None])[..., 0]
    needs_none = (anywhere > math.log(_FROM_ANY_WORD)) | (alone > math.log(0.5))
    return Sum(-jnp.sum(joint, where=needs_none & step.batch.target_mask & ~step.stops))


def penalty(step: Step) -> Sum:
    """Σ_k λ_k · max(log p(ŷ_t | attention perturbed by test k), -clip) (Moradi et al., 2021)."""
    objective, names = step.objective, sorted(step.objective.lambdas)
    if kept := set(names) & set(KEEP_OUTPUT):
        raise ValueError(
            f"{kept.pop()} cannot be penalised: a faithful model keeps its output there"
        )
    if not names:
        return Sum(jnp.zeros(()), {}, {})
    features = jax.vmap(step.replay)(step.perturbed(names))
    lambdas = jnp.asarray([objective.lambdas[name] for name in names])
    weights, floor = lambdas[:, None, None] * step.weights[None], -jnp.asarray(objective.clip)
    if objective.rivals is None:
        found = step.reader.read(features, step.predicted, weights, step.tested, floor=floor)
    else:
        found = _among_rivals(step, features, weights, floor, objective.rivals)
    by_test = found.log_probs, found.beaten & step.tested[None]
    return Sum(found.total, *(dict(zip(names, values, strict=True)) for values in by_test))


def follow(step: Step) -> Sum:
    """-log p(y_u) at step t, when t borrows the attention of another step u of its sentence.

    It teaches the model to say the word that it looks at. A candidate u has a token that is yet to
    be said, peaks at another source position than t, and attends to that position more than any
    other step does. u is drawn with odds of its peak weight squared, which favours content words.
    """
    batch, target = step.batch, step.batch.target
    real = batch.target_mask[:, :, None] & batch.perturbable[:, None]
    picture = jnp.where(real, jax.lax.stop_gradient(step.picture), 0)
    peak, height = picture.argmax(axis=-1), picture.max(axis=-1)
    lends = ~step.stops & (height >= jnp.take_along_axis(picture.max(axis=1), peak, axis=1))
    unsaid = jnp.cumsum(target[:, :, None] == target[:, None], axis=1) == 0
    differs = unsaid & (peak[:, :, None] != peak[:, None])
    odds = jnp.cumsum(differs * (lends * height**2)[:, None], axis=-1)
    draws = randomness.uniform(randomness.fold(step.keys, _FOLLOW), target.shape[1:])
    lender = jnp.argmax(odds > draws[..., None] * odds[..., -1:], axis=-1)

    attention = jnp.exp(jax.lax.stop_gradient(step.log_attention))
    rows = jnp.expand_dims(lender[..., None], range(1, attention.ndim - 2))
    features = step.replay(jnp.take_along_axis(attention, rows, axis=-2))
    words, weights = jnp.take_along_axis(target, lender, axis=1), step.weights * (odds[..., -1] > 0)
    return Sum(-step.reader.read(features, words, weights, weights > 0).total)


_FOLLOW = 2**31 - 1
"""Folded into the key, so that `follow` draws other numbers than the tests, which count from 0."""

_FROM_ANY_WORD = 0.3
"""A token's mean probability over the source words, above which no one of them is behind it."""

LEXICON_WEIGHT = FORECAST_WEIGHT = 0.5
"""A pointer's loss has those terms at these weights, unless the objective's `terms` name them."""

TERMS: dict[str, Term] = {
    "cross_entropy": cross_entropy,
    "faithfulness_loss": penalty,
    "entropy": entropy,
    "follow": follow,
    "lexicon": lexicon,
    "forecast": forecast,
    "null": null,
}


def sum_terms(step: Step, *, without: str | None = None) -> tuple[Float[Array, ""], dict[str, Sum]]:
    """The step's objective summed over the batch's tokens, and each term before its weight."""
    weights = {name: x for name, x in step.objective.weights().items() if name != without}
    if step.mixture is not None:
        weights.setdefault("lexicon", LEXICON_WEIGHT)
        if step.mixture.forecast is not None:
            weights.setdefault("forecast", FORECAST_WEIGHT)
    if unknown := weights.keys() - TERMS.keys():
        raise ValueError(f"unknown term {unknown.pop()!r}; choose from {', '.join(TERMS)}")
    sums = {name: TERMS[name](step) for name in weights}
    return jnp.asarray(sum(weights[name] * term.total for name, term in sums.items())), sums


def _among_rivals(
    step: Step,
    features: Float[Array, "tests batch target width"],
    weights: Float[Array, "tests batch target"],
    floor: Float[Array, ""],
    nats: ArrayLike,
) -> Reading:
    """A softmax over ŷ, the tokens near the clean runner-up, and the words yet to be said.

    A word that was said already is no rival, or the model would learn to repeat it.
    """
    best, target = step.clean.best, step.batch.target
    clean = step.reader.logits(step.features, best)
    is_near = clean >= clean[..., 1:2] - nats
    # No token may count twice.
    repeats = jnp.tril(target[:, :, None] == target[:, None], -1).any(axis=-1)
    listed = jnp.any((best[..., None] == target[:, None, None]) & is_near[..., None], axis=2)
    is_to_come = jnp.triu((step.batch.target_mask & ~step.stops & ~repeats)[:, None] & ~listed)
    features = jnp.concatenate([step.features[None], features])
    parts = (
        jnp.where(counts[None], step.reader.logits(features, tokens), MASKED)
        for tokens, counts in ((best, is_near), (target[:, None], is_to_come))
    )
    logits = jnp.concatenate(list(parts), axis=-1)
    prediction, rivals = logits[..., 0], logits[..., 1:]
    log_odds = prediction - jax.nn.logsumexp(rivals, axis=-1)
    log_probs = jax.nn.log_sigmoid(log_odds[1:])
    slopes = jax.lax.stop_gradient(jnp.where(log_probs > floor, -jnp.expm1(log_probs), 0))
    given_back = _GIVEN_BACK * slopes * ((best[..., 0] == target) * log_odds[0])[None]
    total = jnp.sum(weights * (jnp.maximum(log_probs, floor) - given_back))
    return Reading(total, log_probs, (prediction < rivals.max(axis=-1))[1:], best)


_GIVEN_BACK = 0.5
"""The passes share weights, so pushing a right ŷ down in one would push it down in all. This share
of the push lifts it under the real attention."""
