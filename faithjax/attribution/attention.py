"""The score methods that read attention."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from faithjax.attribution.case import Case, Matrix, Scores, normalized
from faithjax.attribution.gradients import passes_of_copies
from faithjax.attribution.noise import clean_copy, noisy_mean, on_copies
from faithjax.attribution.saliency import Embeddings, embed, log_likelihood
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params, Trace, encode, teacher_force

_ByHead: TypeAlias = Float[Array, "batch layer head target source"]


def attention(case: Case) -> Scores:
    """α_ti: the model's usual picture, or the mean of the chosen heads."""
    if case.clean_and_noisy:  # That loop has the pass already, so no other is compiled.
        return case.scores(clean_copy(case, case.shared(passes_of_copies).attention))
    return case.scores(case.picture(case.shared(_trace).attention))


def smoothed_attention(case: Case) -> Scores:
    """The mean of `attention` over noisy copies of the source (Ding et al., 2019)."""

    def score(source: Embeddings) -> Scores:
        trace = teacher_force(case.model, case.params, case.batch, source_embeddings=source)
        return case.scores(case.picture(trace.attention))

    return noisy_mean(case, on_copies(case, score))


def shifted_attention(case: Case) -> Scores:
    """`attention` at the next step, where the token is the decoder's input (Chen et al., 2020)."""
    weights = _shifted(case.shared(_trace).attention, case.batch.target_mask)
    return case.scores(case.picture(weights))


def norm_attention(case: Case) -> Scores:
    """α_ti times the norm of what the head passes on from position i (Kobayashi et al., 2020)."""
    return case.scores(case.picture(_norm_weighted(case.shared(_trace))))


def attention_gradient(case: Case) -> Scores:
    """α_ti · ∂ log p(y_t) / ∂α_ti, summed over the heads. Shares count the positive heads only.

    `replay` keeps the steps apart, so one backward pass serves all tokens.
    """
    model, params, trace = case.model, case.params, case.shared(_trace)

    def replayed(weights: _ByHead) -> Array:
        features = model.replay(params, trace, weights, heads=case.heads)
        return log_likelihood(model, params, case.batch, features)

    effects = trace.attention * jax.grad(replayed)(trace.attention)
    return case.scores(effects.sum(axis=(1, 2)), jnp.maximum(effects, 0).sum(axis=(1, 2)))


def posterior(case: Case) -> Scores:
    """α_ti · p(y_t | i) / p(y_t): position i's exact share in a pointer's output token."""
    return case.scores(token_shares(case.shared(_trace), case.batch))


def token_shares(trace: Trace, batch: Batch) -> Matrix:
    """The posterior of a pointer's trace."""
    assert trace.mixture is not None
    return trace.mixture.posterior(trace.log_attention[:, 0, 0], batch.target)


def no_word_shares(trace: Trace, batch: Batch) -> Float[Array, "batch target"] | None:
    """For a pointer, each token's share that came from NULL or the end token."""
    if trace.mixture is None:
        return None
    return jnp.minimum(
        jnp.sum(token_shares(trace, batch), -1, where=~batch.perturbable[:, None]), 1
    )


def head_readings(
    model: Model, params: Params, batch: Batch
) -> Float[Array, "batch reading layer head target source"]:
    """Each head's norm-weighted shares, first plain and then shifted.

    For a model that gives no norms, they are the shares of its attention.
    """
    trace = _run(model, params, batch)
    shares = normalized(trace.attention if trace.value_norms is None else _norm_weighted(trace))
    return jnp.stack([shares, _shifted(shares, batch.target_mask)], axis=1)


def _run(model: Model, params: Params, batch: Batch) -> Trace:
    source, prefix = embed(model, params, batch)
    memory = encode(model, params, source, batch.source, batch.source_mask)
    return model.decode(params, memory, prefix, value_norms=True)


def _trace(case: Case) -> Trace:
    return _run(case.model, case.params, case.batch)


def _shifted(weights: _ByHead, mask: Bool[Array, "batch target"]) -> _ByHead:
    """The last token is never an input, so it keeps its own step."""
    has_next = jnp.pad(mask[:, 1:], ((0, 0), (0, 1)))[:, None, None, :, None]
    return jnp.where(has_next, jnp.roll(weights, -1, axis=-2), weights)


def _norm_weighted(trace: Trace) -> _ByHead:
    if trace.value_norms is None:
        raise ValueError("norm_attention needs a model whose `decode` gives `value_norms`")
    mass = 1 if trace.source_mass is None else trace.source_mass[..., None]
    return trace.attention * trace.value_norms[:, :, :, None] * mass
