"""The stress tests: does the output change when attention is replaced at one step?"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from faithjax.faithfulness.perturbations import TESTS, can_perturb, named_tests, perturb
from faithjax.models.batch import Batch
from faithjax.models.interface import Heads, Model, Params, Trace, teacher_force
from faithjax.numerics.chunking import if_needed, map_wanted, scale
from faithjax.numerics.probabilities import row_log_probs, top_tokens
from faithjax.numerics.randomness import sentence_keys
from faithjax.options import StressSettings

STRESS_TESTS = named_tests("paper")
"""The paper's tests, which its objective trains on."""

_OUTPUT_ROWS = 128
"""The tokens that pass the output layer at a time."""


class Outcome(struct.PyTreeNode):
    """One test on every token. For `random_permute`: the first shuffle that passed, if any.

    Attributes:
        passed: Whether the model behaved as a faithful one would. False where not `tested`.
        token: The most probable token under the perturbation.
        drop: The probability of the target token, clean minus perturbed.
        probability: That of `token`.
        attention: The perturbed weights, as one for each position. Heads that were not perturbed
            count with their clean weights.
    """

    passed: Bool[Array, "batch target"]
    token: Int[Array, "batch target"]
    drop: Float[Array, "batch target"]
    probability: Float[Array, "batch target"]
    attention: Float[Array, "batch target source"]


class Output(NamedTuple):
    """The most probable token and its probability, and the target token's log-probability."""

    token: Int[Array, "batch target"]
    probability: Float[Array, "batch target"]
    log_prob: Float[Array, "batch target"]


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
    k: int = StressSettings.k,
    renormalize: bool = StressSettings.renormalize,
    heads: Heads = None,
    trace: Trace | None = None,
) -> StressResult:
    """Runs each test at each step of `batch.target`, with all earlier steps left clean.

    A token passes when the most probable output changes (for `only_max`: when it stays). With the
    model's greedy output as the target, passed / tested is the metric of Moradi et al. (2021).

    Args:
        model: The architecture.
        params: Its parameters.
        batch: Sources with the translations to examine.
        key: Seeds the random tests.
        tests: Any names of `perturbations.TESTS`, by default the paper's three. `zero_out_average`
            goes by the model's `attention_score`, or, given `heads`, by the mean of those.
        k: The number of shuffles that `random_permute` tries.
        renormalize: Whether `zero_out_max` renormalises the remaining weights.
        heads: The heads to perturb. By default all.
        trace: The result of `teacher_force` on this batch, if you have it.

    >>> found = faithjax.stress_test(model, params, batch, key=key)
    >>> sorted(found.outcomes), found.outcomes["uniform"].passed.shape
    (['random_permute', 'uniform', 'zero_out_max'], (2, 4))
    """
    if k < 1 or not tests:
        raise ValueError("a stress test needs at least one test and k of at least 1")
    tries = {name: k if name in TESTS and TESTS[name].repeated else 1 for name in tests}
    names = [name for name, count in tries.items() for _ in range(count)]
    if trace is None:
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
    predicted, _, log_probs = read_output(model, params, trace.features, batch, batch.target_mask)

    def attempt(unchanged: Array, entry: tuple[Array, Array]) -> tuple[Array, Any]:
        """A further shuffle goes only to the tokens that no earlier one has changed."""
        weights, is_first = entry
        wanted = jnp.where(is_first, batch.target_mask, unchanged)

        def read() -> Output:
            features = model.replay(params, trace, weights, heads=heads)
            return read_output(model, params, features, batch, wanted)

        output = if_needed(wanted.any(), read)
        changed = wanted & (output.token != predicted)
        used = weights if heads is None else jnp.where(chosen, weights, trace.attention)
        return wanted & ~changed & tested, (model.attention_score(used), changed, *output)

    tested = tested_tokens(batch)
    firsts = jnp.array([index == 0 for count in tries.values() for index in range(count)])
    _, attempts = jax.lax.scan(attempt, tested, (perturbed, firsts))

    outcomes = {}
    for name, count in tries.items():
        pictures, *outputs = (values[names.index(name) :][:count] for values in attempts)
        first = jnp.argmax(outputs[0], axis=0, keepdims=True)
        changed, token, top, log_prob = (jnp.take_along_axis(x, first, axis=0)[0] for x in outputs)
        passed = tested & (changed != TESTS[name].keeps_output)
        picture = jnp.take_along_axis(pictures, first[..., None], axis=0)[0]
        drop = jnp.exp(log_probs) - jnp.exp(log_prob)
        outcomes[name] = Outcome(passed, token, drop, top, picture)
    return StressResult(outcomes, tested, predicted, log_probs, attention)


def tested_tokens(batch: Batch) -> Bool[Array, "batch target"]:
    return batch.target_mask & can_perturb(batch.perturbable)[:, None]


def read_output(
    model: Model,
    params: Params,
    features: Float[Array, "batch target width"],
    batch: Batch,
    wanted: Bool[Array, "batch target"],
) -> Output:
    """All three are 0 for a token that is not wanted."""

    def read(rows: Float[Array, "rows width"], tokens: Int[Array, " rows"]) -> Output:
        logits = model.logits(params, rows[None])[0]
        best = top_tokens(logits, 1)[:, 0]
        by_token, each = row_log_probs(logits, best).T, jnp.arange(len(rows))
        return Output(best, jnp.exp(by_token[best, each]), by_token[tokens, each])

    inputs = features.reshape(wanted.size, -1), batch.target.ravel()
    found = map_wanted(read, wanted.ravel(), *inputs, size=min(wanted.size, _OUTPUT_ROWS * scale()))
    return jax.tree.map(lambda values: values.reshape(wanted.shape), found)
