"""The score methods that differentiate with respect to the embeddings."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from faithjax.attribution.case import Case, Scores
from faithjax.attribution.focus import focused_pass
from faithjax.attribution.noise import clean_copy, noisy_mean, on_copies
from faithjax.attribution.saliency import Embeddings, GradientScores, Sides, embed, traced_pass
from faithjax.models.interface import Trace, teacher_force
from faithjax.numerics.probabilities import token_log_probs, top_token


class Copies(NamedTuple):
    """What the passes over the noisy copies give, with the copies as the first axis."""

    gradients: GradientScores
    attention: Array


def saliency(case: Case) -> Scores:
    """e_i · ∂ log p(y_t) / ∂e_i (Ding et al., 2019)."""
    return _with_source_share(_scores(case, case.shared(_clean_gradients).saliency))


def li(case: Case) -> Scores:
    """The mean of |∂ log p(y_t) / ∂e_i| over the embedding's dimensions (Li et al., 2016)."""
    return _with_source_share(_scores(case, case.shared(_clean_gradients).li))


def scaled_li(case: Case) -> Scores:
    """`li` times ‖e_i‖: about what log p changes by if e_i moves by its length in any direction.

    A short embedding has a large gradient for the same effect, which this makes up for.
    """
    sizes = (
        jnp.linalg.norm(e, axis=-1)[:, None] for e in embed(case.model, case.params, case.batch)
    )
    scaled = Sides(*map(jnp.multiply, case.shared(_clean_gradients).li, sizes))
    return _with_source_share(_scores(case, scaled))


def smoothgrad(case: Case) -> Scores:
    """The mean of `saliency`, with the gradient taken at noisy copies of the source."""
    return _smoothed(case, case.shared(passes_of_copies).gradients.saliency)


def li_smoothgrad(case: Case) -> Scores:
    """The mean of `li` over the same copies."""
    return _smoothed(case, case.shared(passes_of_copies).gradients.li)


def contrastive(case: Case) -> Scores:
    """`saliency` for log p(y_t) - log p(foil_t) (Yin and Neubig, 2022)."""
    model, params, batch = case.model, case.params, case.batch
    trace, gradients = case.shared(_clean_pass)
    logits = model.logits(params, trace.features)
    is_target = jax.nn.one_hot(batch.target, logits.shape[-1], dtype=bool)
    foils = top_token(jnp.where(is_target, -jnp.inf, logits))
    if case.foils is not None:
        foils = jnp.where(case.foils < 0, foils, case.foils)
    found = _scores(case, gradients(embed(model, params, batch), foils).saliency)
    return _with_source_share(dataclasses.replace(found, foils=foils * batch.target_mask))


def integrated_gradients(case: Case) -> Scores:
    """(e_i - b) · the mean gradient on the line from a baseline b (Sundararajan et al., 2017).

    A token's scores add up to its log-probability less that at the baseline, if the steps are
    fine enough for the path. `error` tells.
    """
    model, params, batch = case.model, case.params, case.batch
    hidden = dataclasses.replace(
        batch,
        source=jnp.where(batch.perturbable, case.baseline_id, batch.source),
        target=jnp.full_like(batch.target, case.baseline_id) if case.prefix else batch.target,
    )
    start = embed(model, params, hidden)
    way = jax.tree.map(jnp.subtract, embed(model, params, batch), start)

    def term(node: Array) -> Sides:
        place, weight = node
        point = jax.tree.map(lambda origin, length: origin + place * length, start, way)
        _, gradients = _pass(case, point)
        return jax.tree.map(lambda score: weight * score, gradients(way).saliency)

    places, weights = np.polynomial.legendre.leggauss(case.steps)
    nodes = jnp.asarray(np.stack([places + 1, weights], axis=1) / 2, start.source.dtype)
    total = jax.tree.map(lambda terms: terms.sum(axis=0), jax.lax.map(term, nodes))
    real, blank = (
        token_log_probs(
            model.logits(params, teacher_force(model, params, x).features), batch.target
        )
        for x in (batch, hidden)
    )
    error = (
        sum(side.sum(axis=-1) for side in jax.tree.leaves(total))
        - (real - blank) * batch.target_mask
    )
    return _with_source_share(dataclasses.replace(_scores(case, total), error=error))


def _pass(case: Case, point: Sides) -> tuple[Trace, Callable[..., GradientScores]]:
    if case.focus is not None:
        return focused_pass(case, point)
    only_saliency = not case.whole_gradient
    return traced_pass(case.model, case.params, case.batch, point, only_saliency=only_saliency)


def _clean_pass(case: Case) -> tuple[Trace, Callable[..., GradientScores]]:
    return _pass(case, embed(case.model, case.params, case.batch))


def _clean_gradients(case: Case) -> GradientScores:
    if case.clean_and_noisy:
        return clean_copy(case, case.shared(passes_of_copies).gradients)
    _, gradients = case.shared(_clean_pass)
    return gradients(embed(case.model, case.params, case.batch))


def passes_of_copies(case: Case) -> Copies:
    clean = embed(case.model, case.params, case.batch)

    def score(source: Embeddings) -> Copies:
        trace, gradients = _pass(case, Sides(source, clean.prefix))
        return Copies(gradients(clean), case.picture(trace.attention))

    return on_copies(case, score, with_clean=case.clean_and_noisy)


def _smoothed(case: Case, copies: Sides) -> Scores:
    each = jax.vmap(functools.partial(_scores, case))(copies)
    return _with_source_share(noisy_mean(case, each))


def _scores(case: Case, sides: Sides) -> Scores:
    scores = case.scores(sides.source)
    if not case.prefix:
        return scores
    # Token p is the decoder's input p + 1, and the start token is no part of the translation.
    by_token = jnp.pad(sides.prefix[:, :, 1:], ((0, 0), (0, 0), (0, 1)))
    return dataclasses.replace(scores, prefix=by_token)


def _with_source_share(scores: Scores) -> Scores:
    if scores.prefix is None:
        return scores
    source, prefix = (jnp.abs(side).sum(axis=-1) for side in (scores.signed, scores.prefix))
    total = source + prefix
    return dataclasses.replace(scores, source_share=source / jnp.where(total > 0, total, 1))
