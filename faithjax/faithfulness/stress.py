"""The stress tests: does the output change when attention is replaced at one step?"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from faithjax.batch import Batch
from faithjax.faithfulness.perturbations import KEEP_OUTPUT, can_perturb, perturb
from faithjax.models.interface import Heads, Model, Params, teacher_force
from faithjax.probabilities import token_log_probs, top_token
from faithjax.randomness import sentence_keys

STRESS_TESTS = ("zero_out_max", "uniform", "random_permute")
"""The paper's tests, which the objective trains on."""

UNSEEN_TESTS = ("only_max", "second_max", "random_position")
"""Perturbations that no built-in objective sees."""


class Outcome(struct.PyTreeNode):
    """One test on every token. For `random_permute`: the first shuffle that passed, if any.

    Attributes:
        passed: Whether the model behaved as a faithful one would. False where not `tested`.
        token: The most probable token under the perturbation.
        drop: The probability of the target token, clean minus perturbed.
    """

    passed: Bool[Array, "batch target"]
    token: Int[Array, "batch target"]
    drop: Float[Array, "batch target"]


class StressResult(struct.PyTreeNode):
    """What `stress_test` finds.

    Attributes:
        outcomes: By test.
        tested: The real tokens of sentences that can be perturbed.
        predicted: The most probable token with clean attention.
        log_probs: The clean log-probability of the target token.
        attention: The clean attention, as one weight per position.
    """

    outcomes: dict[str, Outcome]
    tested: Bool[Array, "batch target"]
    predicted: Int[Array, "batch target"]
    log_probs: Float[Array, "batch target"]
    attention: Float[Array, "batch target source"]


def stress_test(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    tests: Sequence[str] = STRESS_TESTS,
    k: int = 10,
    renormalize: bool = True,
    heads: Heads = None,
) -> StressResult:
    """Runs each test at each step of `batch.target`, with all earlier steps left clean.

    A token passes when the most probable output changes (for `only_max`: when it stays). With the
    model's greedy output as the target, passed / tested is the metric of Moradi et al. (2021).

    Args:
        model: The architecture.
        params: Its parameters.
        batch: Sources with the translations to examine.
        key: Seeds the random tests.
        tests: Any of `zero_out_max`, `uniform`, `random_permute` (the default three), `only_max`,
            `second_max`, `random_position` and `zero_out_average`. The last goes by the model's
            `attention_score`, or, given `heads`, by the mean of those.
        k: The number of shuffles that `random_permute` tries.
        renormalize: Whether `zero_out_max` renormalises the remaining weights.
        heads: The heads to perturb. By default all.
    """
    if k < 1 or not tests:
        raise ValueError("a stress test needs at least one test and k of at least 1")
    tries = {name: k if name == "random_permute" else 1 for name in tests}
    names = [name for name, count in tries.items() for _ in range(count)]
    trace = teacher_force(model, params, batch)
    keys = sentence_keys(key, batch.source, batch.source_mask)
    attention = model.attention_score(trace.attention)
    average = attention[:, None, None]
    if heads is not None:
        chosen = heads[None, :, :, None, None]
        average = jnp.sum(trace.attention * chosen, axis=(1, 2), keepdims=True)
    perturbed = perturb(
        names,
        trace.log_attention,
        batch.perturbable,
        keys,
        renormalize=renormalize,
        average=average,
    )
    features = jax.vmap(lambda weights: model.replay(params, trace, weights, heads=heads))(
        perturbed
    )

    # The output layer takes the passes in turn, so only one array of logits exists at a time.
    tokens, log_probs = jax.lax.map(
        lambda rows: read_output(model, params, rows, batch.target),
        jnp.concatenate([trace.features[None], features]),
    )
    tested = batch.target_mask & can_perturb(batch.perturbable)[:, None]

    outcomes = {}
    for name, count in tries.items():
        own = slice(1 + names.index(name), 1 + names.index(name) + count)
        passed = (tokens[own] == tokens[:1]) if name in KEEP_OUTPUT else (tokens[own] != tokens[:1])
        first = jnp.argmax(passed, axis=0, keepdims=True)
        log_prob = jnp.take_along_axis(log_probs[own], first, axis=0)[0]
        outcomes[name] = Outcome(
            passed=passed.any(axis=0) & tested,
            token=jnp.take_along_axis(tokens[own], first, axis=0)[0],
            drop=jnp.exp(log_probs[0]) - jnp.exp(log_prob),
        )
    return StressResult(outcomes, tested, tokens[0], log_probs[0], attention)


def read_output(
    model: Model,
    params: Params,
    features: Float[Array, "batch target width"],
    target: Int[Array, "batch target"],
) -> tuple[Int[Array, "batch target"], Float[Array, "batch target"]]:
    """The most probable token, and the log-probability of the target token."""
    logits = model.logits(params, features)
    return top_token(logits), token_log_probs(logits, target)
