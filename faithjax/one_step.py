"""Both papers in one pure function: the loss, the stress results and the saliency."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Key, PRNGKeyArray

from faithjax.attribution.saliency import embed, traced_pass
from faithjax.batch import Batch
from faithjax.faithfulness.entropy import attention_entropy
from faithjax.faithfulness.objectives import OBJECTIVES, Objective
from faithjax.faithfulness.penalty import faithfulness_penalty
from faithjax.models.interface import Heads, Model, Params, teacher_force
from faithjax.probabilities import token_log_probs, top_token
from faithjax.randomness import sentence_keys


class StepOutput(struct.PyTreeNode):
    """The terms of the loss are means over the same `tokens`.

    Attributes:
        loss: What to differentiate.
        cross_entropy: -log p of the target.
        faithfulness_loss: The penalty with its λs, before `Objective.weight`.
        entropy: The entropy of attention.
        tokens: The number of real target tokens.
        proxy_passed: For each test of the objective, whether each token's prediction changed.
            Teacher forcing and a single shuffle make this a proxy for `stress_test`.
        perturbed_log_probs: For each test, the log-probability left to the clean prediction.
        attention: One weight per source position.
        saliency: Word saliency, if asked for.
    """

    loss: Float[Array, ""]
    cross_entropy: Float[Array, ""]
    faithfulness_loss: Float[Array, ""]
    entropy: Float[Array, ""]
    tokens: Int[Array, ""]
    proxy_passed: dict[str, Bool[Array, "batch target"]]
    perturbed_log_probs: dict[str, Float[Array, "batch target"]]
    attention: Float[Array, "batch target source"]
    saliency: Float[Array, "batch target source"] | None


def faithful_step(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    objective: Objective = OBJECTIVES["all"],
    dropout: bool = False,
    saliency: bool = True,
    heads: Heads = None,
) -> StepOutput:
    """Cross-entropy, faithfulness loss, stress results and saliency from one forward pass.

    It works under `jax.jit` (with `model`, `dropout` and `saliency` static), `jax.vmap` and
    `jax.grad`, and the saliency can itself be differentiated.

    Args:
        model: The architecture.
        params: Its parameters.
        batch: Sentence pairs.
        key: Seeds the shuffle and dropout. In training, fold the step number into it.
        objective: The terms of the loss and their weights.
        dropout: Whether dropout is on. All outputs then come from the same masks.
        saliency: Whether to compute saliency, at one backward pass per target position.
        heads: The heads to perturb. By default all.

    >>> output = faithjax.faithful_step(model, params, batch, key=key, saliency=False)
    >>> bool(output.loss < 10)
    True
    """
    dropout_keys, shuffle_keys = step_keys(key, batch)
    keys = dropout_keys if dropout else None
    if saliency:
        embeddings = embed(model, params, batch)
        trace, gradients = traced_pass(
            model, params, batch, embeddings, key=keys, only_saliency=True
        )
        scores = gradients(embeddings).saliency.source
    else:
        trace, scores = teacher_force(model, params, batch, key=keys), None

    logits = model.logits(params, trace.features)
    penalty = faithfulness_penalty(
        trace.attention,
        batch.perturbable,
        lambda weights: model.logits(params, model.replay(params, trace, weights, heads=heads)),
        key=shuffle_keys,
        token_weights=batch.target_mask * batch.penalty_weights,
        lambdas=objective.lambdas,
        clip=objective.clip,
        renormalize=objective.renormalize,
        log_attention=trace.log_attention,
        predicted=top_token(logits),
    )

    mask = batch.target_mask
    count = jnp.maximum(mask.sum(), 1)
    attention = model.attention_score(trace.attention)
    cross_entropy = -jnp.sum(token_log_probs(logits, batch.target), where=mask) / count
    entropy = jnp.sum(attention_entropy(attention), where=mask) / count
    faithfulness = penalty.total / count
    return StepOutput(
        loss=objective.total(cross_entropy, faithfulness, entropy),
        cross_entropy=cross_entropy,
        faithfulness_loss=faithfulness,
        entropy=entropy,
        tokens=mask.sum(),
        proxy_passed={name: passed & mask for name, passed in penalty.proxy_passed.items()},
        perturbed_log_probs=penalty.log_probs,
        attention=attention,
        saliency=scores,
    )


def step_keys(key: PRNGKeyArray, batch: Batch) -> Key[Array, "2 batch"]:
    """Each sentence's key for dropout, and for the shuffle."""
    return jax.vmap(sentence_keys, (0, None, None))(
        jax.random.split(key), batch.source, batch.source_mask
    )
