"""What a model expects at each step of a target, to compare with and without a context."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params, is_end, teacher_force
from faithjax.models.layers import MASKED
from faithjax.numerics.chunking import map_wanted, scale
from faithjax.numerics.probabilities import token_log_probs, top_token

_ROWS_AT_ONCE = 64


class Expected(NamedTuple):
    """For each step. All but `log_prob` are given that the output goes on, where it does.

    Behind a context that is a whole sentence, a model often wants to end. That would hide what the
    context does for the first word.

    Attributes:
        log_prob: That of the target's token.
        going_on: The same, on that condition.
        best: The most probable token.
        rival: The most probable one that is not the target's.
    """

    log_prob: Float[Array, "*batch target"]
    going_on: Float[Array, "*batch target"]
    best: Int[Array, "*batch target"]
    rival: Int[Array, "*batch target"]


def expected(
    model: Model, params: Params, batch: Batch, *, wanted: Int[Array, "batch target"]
) -> Expected:
    """The output layer runs only where `wanted` is 1, as a context may be long."""

    def read(features: Array, token: Array) -> Expected:
        logits = model.logits(params, features)
        ids = jnp.arange(logits.shape[-1])[None]
        open_ended = jnp.where(is_end(model, ids) & ~is_end(model, token)[:, None], MASKED, logits)
        return Expected(
            token_log_probs(logits, token),
            token_log_probs(open_ended, token),
            top_token(open_ended),
            top_token(jnp.where(ids == token[:, None], MASKED, open_ended)),
        )

    features, steps = teacher_force(model, params, batch).features, batch.target.size
    rows, size = (features.reshape(steps, -1), batch.target.ravel()), _ROWS_AT_ONCE * scale()
    found = map_wanted(read, wanted.ravel() > 0, *rows, size=min(steps, size))
    return jax.tree.map(lambda array: array.reshape(batch.target.shape), found)
