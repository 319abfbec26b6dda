"""Replacements for attention weights.

Each takes log-weights `[batch, ..., source]`, a mask `[batch, source]` and one key per sentence,
and returns weights. Positions outside the mask keep their weight. Log-weights go in because a
sharp softmax leaves exact zeros in float32, and those cannot be renormalised or ranked.
They need two perturbable positions, which `perturb` sees to.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax import randomness
from faithjax.chunking import only_on_cpu
from faithjax.models.layers import MASKED

Weights: TypeAlias = Float[Array, "batch *rows source"]
Mask: TypeAlias = Bool[Array, "batch source"]
Keys: TypeAlias = Key[Array, " batch"]
_Positions: TypeAlias = Bool[Array, "batch *rows source"]


def zero_out_max(log_weights: Weights, perturbable: Mask, key: Keys | None = None) -> Weights:
    """Removes the largest weight and renormalises the rest."""
    return zero_out(log_weights, perturbable, peak_of=log_weights, renormalize=True)


def zero_out_max_literal(
    log_weights: Weights, perturbable: Mask, key: Keys | None = None
) -> Weights:
    """Removes the largest weight and leaves the rest, as the paper writes it."""
    return zero_out(log_weights, perturbable, peak_of=log_weights, renormalize=False)


def zero_out(
    log_weights: Weights, perturbable: Mask, *, peak_of: Weights, renormalize: bool
) -> Weights:
    """Removes the weight where `peak_of` is largest. One row of it may serve several heads."""
    inside = _broadcast(perturbable, log_weights)
    peak = _largest(peak_of, inside)
    if not renormalize:
        return jnp.where(peak, 0, jnp.exp(log_weights))
    shares = jax.nn.softmax(jnp.where(inside & ~peak, log_weights, MASKED))
    return _share_out(log_weights, inside, shares)


def uniform(log_weights: Weights, perturbable: Mask, key: Keys | None = None) -> Weights:
    """Gives every position the same weight."""
    inside = _broadcast(perturbable, log_weights)
    return _share_out(log_weights, inside, inside / jnp.maximum(inside.sum(-1, keepdims=True), 1))


def random_permute(log_weights: Weights, perturbable: Mask, key: Keys) -> Weights:
    """Shuffles the weights, uniformly among the shuffles that move the largest."""
    inside = _broadcast(perturbable, log_weights)
    peak = _largest(log_weights, inside)
    landing = _random_one(inside & ~peak, randomness.fold(key, 0))

    # The peak takes `landing`. The other weights, in random order, fill the other places.
    draws = randomness.uniform(randomness.fold(key, 1), log_weights.shape[1:])
    order = _argsort(jnp.where(inside & ~peak, draws, 2))
    place = jnp.maximum(jnp.cumsum(inside & ~landing, axis=-1) - 1, 0)
    origin = jnp.where(landing, _index(peak), jnp.take_along_axis(order, place, axis=-1))
    weights = jnp.exp(log_weights)
    return jnp.where(inside, jnp.take_along_axis(weights, origin, axis=-1), weights)


def only_max(log_weights: Weights, perturbable: Mask, key: Keys | None = None) -> Weights:
    """Puts all weight on the most attended position."""
    inside = _broadcast(perturbable, log_weights)
    return _share_out(log_weights, inside, _largest(log_weights, inside))


def second_max(log_weights: Weights, perturbable: Mask, key: Keys | None = None) -> Weights:
    """Puts all weight on the runner-up."""
    inside = _broadcast(perturbable, log_weights)
    rest = inside & ~_largest(log_weights, inside)
    return _share_out(log_weights, inside, _largest(log_weights, rest))


def random_position(log_weights: Weights, perturbable: Mask, key: Keys) -> Weights:
    """Puts all weight on a random position other than the most attended one."""
    inside = _broadcast(perturbable, log_weights)
    rest = inside & ~_largest(log_weights, inside)
    return _share_out(log_weights, inside, _random_one(rest, randomness.fold(key, 2)))


PERTURBATIONS: dict[str, Callable[[Weights, Mask, Keys], Weights]] = {
    "zero_out_max": zero_out_max,
    "uniform": uniform,
    "random_permute": random_permute,
    "only_max": only_max,
    "second_max": second_max,
    "random_position": random_position,
}

AVERAGE_TEST = "zero_out_average"
"""Removes from every head the one position at which their average points."""

KEEP_OUTPUT = ("only_max",)
"""Perturbations under which a faithful model keeps its output. It changes it under the others."""


def perturb(
    names: Sequence[str],
    log_weights: Weights,
    perturbable: Mask,
    key: Keys,
    *,
    renormalize: bool,
    average: Weights | None = None,
) -> Float[Array, "names batch *rows source"]:
    """Stacks the named perturbations for `jax.vmap`. A repeated name gets a new draw each time.

    No gradient flows through the result. A sentence that cannot be perturbed keeps its weights.
    `zero_out_average` needs the heads' `average`, with as many axes as the weights.
    """
    log_weights = jax.lax.stop_gradient(log_weights)
    table = dict(PERTURBATIONS)
    if not renormalize:
        table["zero_out_max"] = zero_out_max_literal
    if average is not None:
        table[AVERAGE_TEST] = lambda weights, mask, _: zero_out(
            weights, mask, peak_of=average, renormalize=renormalize
        )
    stacks = {}
    for name in dict.fromkeys(names):
        if name not in table:
            raise ValueError(f"unknown test {name!r}; choose from {', '.join(table)}")
        keys = randomness.spread(key, (names.count(name),))
        draw = jax.vmap(table[name], in_axes=(None, None, 1))
        stacks[name] = iter(draw(log_weights, perturbable, keys))
    movable = _broadcast(can_perturb(perturbable)[:, None], log_weights)
    clean = jnp.exp(log_weights)
    return jnp.stack([jnp.where(movable, next(stacks[name]), clean) for name in names])


def can_perturb(perturbable: Mask) -> Bool[Array, " batch"]:
    """Whether a sentence has the two positions that it takes to move attention."""
    return perturbable.sum(-1) > 1


def _argsort(values: Weights) -> Int[Array, "batch *rows source"]:
    """XLA sorts short rows slowly on a CPU, so there it counts the values before each one."""
    places = jax.lax.broadcasted_iota(jnp.int32, values.shape, values.ndim - 1)

    def count(place: Array, ranks: Array) -> Array:
        other = jax.lax.dynamic_index_in_dim(values, place, -1)
        return ranks + ((other < values) | ((other == values) & (place < places)))

    def by_counting() -> Array:
        ranks = jax.lax.fori_loop(0, values.shape[-1], count, jnp.zeros_like(places))
        return jnp.put_along_axis(places, ranks, places, axis=-1, inplace=False)

    return only_on_cpu(by_counting, lambda: jnp.argsort(values, axis=-1).astype(jnp.int32))


def _broadcast(mask: Mask, like: Weights) -> _Positions:
    rows = tuple(range(1, like.ndim - 1))
    return jnp.broadcast_to(jnp.expand_dims(mask, rows), like.shape)


def _largest(values: Weights, among: _Positions) -> _Positions:
    top = jnp.argmax(jnp.where(among, values, -jnp.inf), axis=-1)
    return jax.nn.one_hot(top, values.shape[-1], dtype=bool) & among


def _random_one(among: _Positions, key: Keys) -> _Positions:
    return _largest(randomness.uniform(key, among.shape[1:]), among)


def _index(one_hot: _Positions) -> Int[Array, "batch *rows 1"]:
    return jnp.argmax(one_hot, axis=-1, keepdims=True)


def _share_out(log_weights: Weights, inside: _Positions, shares: Array) -> Weights:
    """Divides the weight inside the mask by `shares`, and keeps the weight outside."""
    weights = jnp.exp(log_weights)
    total = jnp.sum(weights, axis=-1, where=inside, keepdims=True)
    return jnp.where(inside, total * shares.astype(weights.dtype), weights)
