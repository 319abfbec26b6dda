"""The faithfulness penalty, for any model that takes attention as an argument."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from faithjax.faithfulness.perturbations import KEEP_OUTPUT, can_perturb, perturb
from faithjax.models.layers import MASKED
from faithjax.probabilities import pick, token_log_probs, top_token
from faithjax.randomness import OneOrMoreKeys, as_row_keys

PAPER_LAMBDAS = MappingProxyType({"zero_out_max": 0.5, "uniform": 0.375, "random_permute": 0.125})
PAPER_CLIP = 2.5


class Penalty(struct.PyTreeNode):
    """Sums and counts, so that batches and devices add up exactly.

    Attributes:
        total: Σ_k λ_k · `sums[k]`. Divide it by the count that divides your cross-entropy.
        sums: For each test, the weighted sum of clipped log-probabilities.
        count: The sum of the weights of the tokens that were penalised.
        log_probs: For each test, log p(ŷ_t) under the perturbation, before the clip.
        proxy_passed: For each test, whether ŷ_t lost its first place. With teacher forcing and
            one shuffle, this only approximates the stress tests.
    """

    total: Float[Array, ""]
    sums: dict[str, Float[Array, ""]]
    count: Float[Array, ""]
    log_probs: dict[str, Float[Array, "batch target"]]
    proxy_passed: dict[str, Bool[Array, "batch target"]]


def faithfulness_penalty(
    attention: Float[Array, "batch *heads target source"],
    perturbable: Bool[Array, "batch source"],
    log_probs_fn: Callable[
        [Float[Array, "batch *heads target source"]], Float[Array, "batch target vocabulary"]
    ],
    *,
    key: OneOrMoreKeys,
    token_weights: Float[Array, "batch target"] | Bool[Array, "batch target"] | None = None,
    lambdas: Mapping[str, ArrayLike] = PAPER_LAMBDAS,
    clip: ArrayLike = PAPER_CLIP,
    renormalize: bool = True,
    log_attention: Float[Array, "batch *heads target source"] | None = None,
    predicted: Int[Array, "batch target"] | None = None,
) -> Penalty:
    """Σ_t w_t Σ_k λ_k · max(log p(ŷ_t | attention perturbed by test k), -clip).

    ŷ_t is the model's own most probable token. Gradients flow through whatever `log_probs_fn`
    closes over, and not into the perturbed weights. From Moradi, Kambhatla and Sarkar (2021),
    "Measuring and Improving Faithfulness of Attention in Neural Machine Translation".

    >>> values = jnp.eye(3)[None]
    >>> attention = jnp.array([[[0.98, 0.01, 0.01]]])
    >>> penalty = faithfulness_penalty(
    ...     attention, jnp.ones((1, 3), bool), lambda a: 9 * a @ values, key=jax.random.key(0))
    >>> float(penalty.sums["zero_out_max"]), float(penalty.count)
    (-2.5, 1.0)

    Args:
        attention: The clean weights.
        perturbable: The source words. Sentences with fewer than two are left out.
        log_probs_fn: Log-probabilities, or logits, when each step alone uses the given weights.
        key: For the shuffles. With one key per sentence they do not depend on the row.
        token_weights: w_t. Give 0 to padding and to exempt tokens. By default 1.
        lambdas: λ by test. The values may be traced; only the tests named are computed.
        clip: The depth below which a token gives no gradient.
        renormalize: Whether `zero_out_max` renormalises the remaining weights.
        log_attention: Log-weights, which keep `zero_out_max` exact where weights underflow.
        predicted: ŷ, if you have it. It saves one call of `log_probs_fn`.
    """
    if log_attention is None:
        log_attention = jnp.log(jnp.maximum(attention, jnp.finfo(attention.dtype).tiny))
    log_attention = jnp.maximum(log_attention, MASKED)
    tokens = top_token(log_probs_fn(attention)) if predicted is None else predicted
    active = jnp.broadcast_to(can_perturb(perturbable)[:, None], tokens.shape)
    weights = active.astype(jnp.float32) * (1 if token_weights is None else token_weights)
    names = sorted(lambdas)
    if kept := set(names) & set(KEEP_OUTPUT):
        raise ValueError(
            f"{kept.pop()} cannot be penalised: a faithful model keeps its output there"
        )
    if not names:
        return Penalty(jnp.zeros(()), {}, weights.sum(), {}, {})

    def test(perturbed: Array) -> tuple[Array, Array]:
        logits = log_probs_fn(perturbed)
        return token_log_probs(logits, tokens), active & (pick(logits, tokens) < logits.max(-1))

    keys = as_row_keys(key, len(attention))
    perturbed = perturb(names, log_attention, perturbable, keys, renormalize=renormalize)
    log_probs, passed = jax.vmap(test)(perturbed)
    sums = jnp.sum(weights[None] * jnp.maximum(log_probs, -jnp.asarray(clip)), axis=(1, 2))
    return Penalty(
        total=jnp.sum(sums * jnp.asarray([lambdas[name] for name in names])),
        sums=dict(zip(names, sums, strict=True)),
        count=weights.sum(),
        log_probs=dict(zip(names, log_probs, strict=True)),
        proxy_passed=dict(zip(names, passed, strict=True)),
    )
