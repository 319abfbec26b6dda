"""How a term of the loss reads the output layer. Training has a quicker way of its own."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from faithjax.models.mixture import Mixture
from faithjax.numerics.probabilities import best_tokens, pick, token_log_probs


class Reading(NamedTuple):
    """What the output layer says of some tokens.

    Attributes:
        total: Σ weight · max(log p(token), floor). Only this is sure to carry a gradient.
        log_probs: log p(token). Below the floor, a reader may give the floor.
        beaten: Whether another token is more probable.
        best: The most probable tokens, in order. With a floor, a reader may leave them unset.
    """

    total: Float[Array, ""]
    log_probs: Float[Array, "*shape"]
    beaten: Bool[Array, "*shape"]
    best: Int[Array, "*shape ranks"]


class Reader(Protocol):
    def read(
        self,
        features: Float[Array, "*tests batch target width"],
        tokens: Int[Array, "batch target"],
        weights: Float[Array, "*tests batch target"],
        wanted: Bool[Array, "batch target"],
        *,
        floor: ArrayLike | None = None,
        ranks: int = 1,
    ) -> Reading:
        """A softmax over the vocabulary. Steps that are not `wanted` must have no weight."""

    def logits(
        self,
        features: Float[Array, "*tests batch target width"],
        tokens: Int[Array, "batch #target some"],
    ) -> Float[Array, "*tests batch target some"]:
        """The logits of a few tokens: each step's own, or the same for all steps of a sentence."""


class PlainReader(NamedTuple):
    """A `Reader` for any output layer, which supports derivatives of any mode and order."""

    layer: Callable[[Array], Array]

    def read(
        self,
        features: Float[Array, "*tests batch target width"],
        tokens: Int[Array, "batch target"],
        weights: Float[Array, "*tests batch target"],
        wanted: Bool[Array, "batch target"],
        *,
        floor: ArrayLike | None = None,
        ranks: int = 1,
    ) -> Reading:
        logits, tokens = self._all(features), jnp.broadcast_to(tokens, weights.shape)
        log_probs = token_log_probs(logits, tokens)
        beaten = pick(logits, tokens) < logits.max(axis=-1)
        total = _total(log_probs, weights, wanted, floor)
        # XLA sorts whole rows to rank an array of more than two axes.
        best = best_tokens(logits.reshape(tokens.size, -1), ranks).reshape(*tokens.shape, -1)
        return Reading(total, log_probs, beaten, best)

    def logits(
        self,
        features: Float[Array, "*tests batch target width"],
        tokens: Int[Array, "batch #target some"],
    ) -> Float[Array, "*tests batch target some"]:
        tokens = jnp.broadcast_to(tokens, (*features.shape[:-1], tokens.shape[-1]))
        return jnp.take_along_axis(self._all(features), tokens, axis=-1)

    def _all(self, features: Array) -> Array:
        return self.layer(features) if features.ndim == 3 else jax.vmap(self._all)(features)


class MixtureReader(NamedTuple):
    """Reads a pointer's output, with attention itself as the features.

    All passes then share the mixture's normalisers, and a loss needs no whole distribution.
    """

    mixture: Mixture

    def read(
        self,
        features: Float[Array, "*tests batch target source"],
        tokens: Int[Array, "batch target"],
        weights: Float[Array, "*tests batch target"],
        wanted: Bool[Array, "batch target"],
        *,
        floor: ArrayLike | None = None,
        ranks: int = 1,
    ) -> Reading:
        log_probs = self.logits(features, tokens[..., None])[..., 0]
        # Only the ranks need the whole distribution, and XLA drops it where they go unused.
        ranked = PlainReader(self.mixture.log_probs).read(
            features, tokens, weights, wanted, ranks=ranks
        )
        return ranked._replace(total=_total(log_probs, weights, wanted, floor), log_probs=log_probs)

    def logits(
        self,
        features: Float[Array, "*tests batch target source"],
        tokens: Int[Array, "batch #target some"],
    ) -> Float[Array, "*tests batch target some"]:
        return self.mixture.token_log_probs(features, tokens)


def _total(
    log_probs: Float[Array, "*tests batch target"],
    weights: Float[Array, "*tests batch target"],
    wanted: Bool[Array, "batch target"],
    floor: ArrayLike | None,
) -> Float[Array, ""]:
    terms = weights * (log_probs if floor is None else jnp.maximum(log_probs, floor))
    return jnp.sum(terms, where=jnp.broadcast_to(wanted, terms.shape))
