"""How likely a model finds each token of a translation."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from faithjax.batch import Batch
from faithjax.models.interface import Model, Params, teacher_force
from faithjax.probabilities import pick


def likelihood(model: Model, params: Params, batch: Batch) -> Float[Array, "batch target 2"]:
    """The log-probability of each token, and that of the token that the model would choose.

    Under `jit` it shares its pass with the readings of the heads.
    """
    logits = model.logits(params, teacher_force(model, params, batch).features)
    top = logits.max(axis=-1)
    best = -jnp.log(jnp.exp(logits - top[..., None]).sum(axis=-1))
    return jnp.stack([best + (pick(logits, batch.target) - top), best], axis=-1)
