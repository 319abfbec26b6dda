"""The gradient of `faithful_step`'s loss, by a quicker way."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from faithjax.attribution.saliency import embed, top_position, traced_pass
from faithjax.batch import Batch
from faithjax.faithfulness.entropy import attention_entropy
from faithjax.faithfulness.objectives import Objective
from faithjax.faithfulness.perturbations import perturb
from faithjax.faithfulness.stress import tested_tokens
from faithjax.models.base import OutputLayer
from faithjax.models.interface import Heads, Model, Params, teacher_force
from faithjax.one_step import step_keys
from faithjax.training.output_loss import Terms, read_terms, surely_clipped

Figures = dict[str, Float[Array, ""]]


class Trainable(Model, Protocol):
    """A model whose output layer is linear, as that of each built-in architecture is."""

    def output_layer(self, params: Params) -> OutputLayer: ...


class _Outputs(NamedTuple):
    """All that the loss depends on."""

    clean: Float[Array, "tokens width"]
    perturbed: Float[Array, "terms width"] | None
    layer: OutputLayer
    entropy: Float[Array, ""]


def loss_gradients(
    model: Trainable,
    params: Params,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    objective: Objective,
    saliency: bool,
    heads: Heads,
) -> tuple[Params, Figures]:
    """The gradient and the figures to log, with dropout on, as sums over the real tokens."""
    dropout_keys, shuffle_keys = step_keys(key, batch)
    names, real = sorted(objective.lambdas), batch.target_mask.ravel()

    def forward(params: Params) -> tuple[_Outputs, Array]:
        trace = teacher_force(model, params, batch, key=dropout_keys)
        attention, perturbed = model.attention_score(trace.attention), None
        if names:
            weights = perturb(
                names,
                trace.log_attention,
                batch.perturbable,
                shuffle_keys,
                renormalize=objective.renormalize,
            )
            replayed = jax.vmap(lambda own: model.replay(params, trace, own, heads=heads))(weights)
            perturbed = replayed.reshape(-1, replayed.shape[-1])
        entropy = jnp.sum(attention_entropy(attention), where=batch.target_mask)
        clean = trace.features.reshape(len(real), -1)
        return _Outputs(clean, perturbed, model.output_layer(params), entropy), attention

    outputs, pullback, attention = jax.vjp(forward, params, has_aux=True)
    layer, targets = outputs.layer, batch.target.ravel()
    clean = read_terms(layer, Terms(outputs.clean, targets, -1.0 * real, -jnp.inf), real)
    slopes = _Outputs(
        clean.by_features,
        None,
        clean.by_layer,
        jnp.full_like(outputs.entropy, objective.entropy_weight),
    )
    figures = {
        "cross_entropy": -jnp.sum(clean.log_probs, where=real),
        "faithfulness_loss": jnp.zeros(()),
        "entropy": outputs.entropy,
    }

    if outputs.perturbed is not None:
        tested = tested_tokens(batch).ravel()
        lambdas = jnp.asarray([objective.lambdas[name] for name in names])
        weights = jnp.outer(lambdas, tested * batch.penalty_weights.ravel()).ravel()
        predicted, wanted = (jnp.tile(x, len(names)) for x in (clean.top, tested))
        terms = Terms(outputs.perturbed, predicted, objective.weight * weights, -objective.clip)
        found = read_terms(layer, terms, wanted & ~surely_clipped(layer, terms, targets))
        by_layer = jax.tree.map(jnp.add, clean.by_layer, found.by_layer)
        slopes = slopes._replace(perturbed=found.by_features, layer=by_layer)
        figures["faithfulness_loss"] = jnp.sum(weights * found.log_probs)
        passed = (wanted & (found.top != predicted)).reshape(len(names), -1).sum(axis=1)
        figures |= {f"proxy_{name}": count for name, count in zip(names, passed, strict=True)}

    if saliency:
        inputs = embed(model, params, batch)
        _, read = traced_pass(model, params, batch, inputs, key=dropout_keys, only_saliency=True)
        scores = read(inputs).saliency.source
        peak, salient = (top_position(x, batch.perturbable) for x in (attention, scores))
        figures["saliency_agreement"] = jnp.sum(peak == salient, where=batch.target_mask)
    loss = objective.total(
        *(figures[term] for term in ("cross_entropy", "faithfulness_loss", "entropy"))
    )
    return pullback(slopes)[0], {"loss": loss, **figures}
