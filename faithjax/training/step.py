"""One compiled update of the parameters."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from faithjax.attribution.saliency import top_position
from faithjax.batch import Batch
from faithjax.faithfulness.objectives import Objective
from faithjax.models.interface import Heads, Model, Params
from faithjax.one_step import StepOutput, faithful_step


class TrainState(NamedTuple):
    params: Params
    optimizer: optax.OptState


def _optimizer(learning_rate: ArrayLike, gradient_clip: ArrayLike) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(gradient_clip), optax.adam(learning_rate))


@jax.jit
def fresh_state(params: Params) -> TrainState:
    """A new optimiser and a copy of the parameters, which `train_step` may then consume."""
    return TrainState(jax.tree.map(jnp.copy, params), _optimizer(1.0, 1.0).init(params))


@functools.partial(jax.jit, static_argnames=("model", "saliency"), donate_argnames="state")
def train_step(
    model: Model,
    state: TrainState,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    objective: Objective,
    learning_rate: ArrayLike,
    gradient_clip: ArrayLike,
    saliency: bool,
    heads: Heads,
) -> tuple[TrainState, StepOutput, dict[str, Float[Array, ""]]]:
    """One Adam step. Returns the new state, the step's whole output, and its figures to log.

    The rate is an argument, so stages with the same tests share their compiled steps.
    """

    def loss(params: Params) -> tuple[Array, StepOutput]:
        output = faithful_step(
            model,
            params,
            batch,
            key=key,
            objective=objective,
            dropout=True,
            saliency=saliency,
            heads=heads,
        )
        return output.loss, output

    gradients, output = jax.grad(loss, has_aux=True)(state.params)
    updates, optimizer = _optimizer(learning_rate, gradient_clip).update(gradients, state.optimizer)
    state = TrainState(optax.apply_updates(state.params, updates), optimizer)
    return state, output, _figures(output, batch)


def _figures(output: StepOutput, batch: Batch) -> dict[str, Float[Array, ""]]:
    figures = {
        "loss": output.loss,
        "cross_entropy": output.cross_entropy,
        "faithfulness_loss": output.faithfulness_loss,
        "entropy": output.entropy,
    }
    flags = {f"proxy_{name}": passed for name, passed in output.proxy_passed.items()}
    if output.saliency is not None:
        peak = top_position(output.attention, batch.perturbable)
        flags["saliency_agreement"] = peak == top_position(output.saliency, batch.perturbable)
    return figures | {name: jnp.mean(flag, where=batch.target_mask) for name, flag in flags.items()}
