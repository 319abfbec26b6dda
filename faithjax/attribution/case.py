"""What every score method takes, and what it gives."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from faithjax.models.batch import Batch
from faithjax.models.interface import Heads, Model, Params

Matrix: TypeAlias = Float[Array, "batch target source"]

_T = TypeVar("_T")


class Scores(struct.PyTreeNode):
    """One method's result, 0 on padding.

    Attributes:
        signed: The score itself; for a smoothed method, its mean over the samples.
        shares: Each sample clamped at 0 and normalised over the source, then averaged. Links are
            read from these. A row with no positive score is all 0.
        prefix: On request, the scores of `alti` or a gradient method for the earlier tokens.
        source_share: With `prefix`, the source's part of all absolute scores of each token.
            `alti` always gives it, as the sum of the token's scores.
        foils: For `contrastive`, the token that each target token was held against.
        error: For `integrated_gradients`, a token's sum of scores less what it should add up to.
    """

    signed: Matrix
    shares: Matrix
    prefix: Float[Array, "batch target earlier"] | None = None
    source_share: Float[Array, "batch target"] | None = None
    foils: Int[Array, "batch target"] | None = None
    error: Float[Array, "batch target"] | None = None


class Focus(NamedTuple):
    """The target positions to explain together, and any other tokens to hold them against.

    A foil begins where the span does, may be of another length, and is -1 elsewhere.
    """

    span: Bool[Array, "batch target"]
    foil: Int[Array, "batch target"] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Case:
    """A model, a batch and the options of `attribute`, which describes them.

    With `whole_gradient`, some method needs more of the gradient than its product with the
    source's embeddings, so all share backward passes. With `clean_and_noisy`, gradients are
    needed at the source and at its noisy copies, so one loop takes both and is compiled once.
    """

    model: Model
    params: Params
    batch: Batch
    whole_gradient: bool
    clean_and_noisy: bool
    key: PRNGKeyArray
    samples: int
    copies: int | None
    first_copy: ArrayLike
    sigma: ArrayLike
    noise: str
    steps: int
    baseline_id: ArrayLike
    heads: Heads
    words: Int[Array, "batch source"] | None
    foils: Int[Array, "batch target"] | None
    prefix: bool
    focus: Focus | None = None
    _done: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def shared(self, work: Callable[["Case"], _T]) -> _T:
        """Runs a pass once, however many methods read it."""
        if work not in self._done:
            self._done[work] = work(self)
        return self._done[work]

    def picture(self, weights: Float[Array, "batch layer head target source"]) -> Matrix:
        """The model's usual picture of attention, or the mean of the chosen heads."""
        if self.heads is None:
            return self.model.attention_score(weights)
        return jnp.mean(weights, axis=(1, 2), where=self.heads[None, :, :, None, None])

    def scores(self, signed: Matrix, support: Matrix | None = None) -> Scores:
        """Clears the padding, and makes shares of the positive part of `support` or `signed`."""
        real = self.batch.target_mask[:, :, None] & self.batch.source_mask[:, None]
        positive = jnp.maximum(signed if support is None else support, 0)
        return Scores(jnp.where(real, signed, 0), normalized(jnp.where(real, positive, 0)))


def normalized(weights: Float[Array, "*rows source"]) -> Float[Array, "*rows source"]:
    """Rows that sum to 1. One that is all 0 stays so."""
    total = weights.sum(axis=-1, keepdims=True)
    return weights / jnp.where(total > 0, total, 1)
