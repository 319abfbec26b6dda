"""Replacements for attention weights.

Each takes log-weights `[batch, ..., source]`, a mask `[batch, source]` and one key per sentence,
and returns weights. Positions outside the mask keep their weight. Log-weights go in because a
sharp softmax leaves exact zeros in float32, and those cannot be renormalised or ranked.
They need two perturbable positions, which `perturb` sees to.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax.models.layers import MASKED
from faithjax.numerics import randomness

Weights: TypeAlias = Float[Array, "batch *rows source"]
Mask: TypeAlias = Bool[Array, "batch source"]
Keys: TypeAlias = Key[Array, " batch"]
_Shared: TypeAlias = Float[Array, "batch *#rows source"]
_Positions: TypeAlias = Bool[Array, "batch *rows source"]


def zero_out_max(
    log_weights: Weights, perturbable: Mask, key: Keys | None = None, *, renormalize: bool = True
) -> Weights:
    """Removes the largest weight. The paper's text does not renormalise the rest."""
    return zero_out(log_weights, perturbable, peak_of=log_weights, renormalize=renormalize)


def zero_out_average(
    log_weights: Weights, perturbable: Mask, key: Keys, *, renormalize: bool, average: _Shared
) -> Weights:
    """Removes from every head the one position at which their average points."""
    return zero_out(log_weights, perturbable, peak_of=average, renormalize=renormalize)


def zero_out(
    log_weights: Weights, perturbable: Mask, *, peak_of: _Shared, renormalize: bool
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
    draw = jax.vmap(lambda keys: randomness.uniform(keys, log_weights.shape[1:]), in_axes=1)
    for_peak, draws = draw(randomness.spread(key, (2,)))
    landing = _largest(for_peak, inside & ~peak)

    # The peak takes `landing`. The other weights, in random order, fill the other places.
    order = _argsort(jnp.where(inside & ~peak, draws, 1))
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
    draws = randomness.uniform(randomness.fold(key, 2), log_weights.shape[1:])
    return _share_out(log_weights, inside, _largest(draws, rest))


def point_at(log_weights: Weights, perturbable: Mask, place: Int[Array, "#batch ..."]) -> Weights:
    """Puts all weight on the given positions. One row of them may serve several heads."""
    inside = _broadcast(perturbable, log_weights)
    chosen = jax.nn.one_hot(place, log_weights.shape[-1], dtype=bool)
    return _share_out(log_weights, inside, inside & chosen)


class StressTest(NamedTuple):
    """A perturbation, and what its test needs.

    Attributes:
        perturbation: From log-weights, the mask and the keys to new weights.
        heading: Its name in tables and pages.
        role: The `paper`'s tests make up `all`. An `unseen` one is a check that the paper's
            objective never sees, and an `extra` one stands beside the paper's.
        options: The keywords of `perturb` that it takes.
        keeps_output: A faithful model keeps its output under it, instead of changing it.
        repeated: It gets k tries, and is passed if any of them changes the output.
        several_heads: It is run only on a model with more than one head.
    """

    perturbation: Callable[..., Weights]
    heading: str
    role: Literal["paper", "unseen", "extra"] = "unseen"
    options: tuple[str, ...] = ()
    keeps_output: bool = False
    repeated: bool = False
    several_heads: bool = False


TESTS = {
    "zero_out_max": StressTest(zero_out_max, "ZeroOutMax", "paper", ("renormalize",)),
    "uniform": StressTest(uniform, "Uniform", "paper"),
    "random_permute": StressTest(random_permute, "RandomPermute", "paper", repeated=True),
    "only_max": StressTest(only_max, "OnlyMax", keeps_output=True),
    "second_max": StressTest(second_max, "SecondMax"),
    "random_position": StressTest(random_position, "RandomPosition"),
    "zero_out_average": StressTest(
        zero_out_average, "ZeroOutAverage", "extra", ("renormalize", "average"), several_heads=True
    ),
}

KEEP_OUTPUT = tuple(name for name, test in TESTS.items() if test.keeps_output)


def named_tests(role: str) -> tuple[str, ...]:
    return tuple(name for name, test in TESTS.items() if test.role == role)


def perturb(
    names: Sequence[str],
    log_weights: Weights,
    perturbable: Mask,
    key: Keys,
    *,
    renormalize: bool,
    average: _Shared | None = None,
) -> Float[Array, "names batch *rows source"]:
    """Stacks the named perturbations for `jax.vmap`. A repeated name gets a new draw each time.

    No gradient flows through the result. A sentence that cannot be perturbed keeps its weights.
    `zero_out_average` needs the heads' `average`, with as many axes as the weights.
    """
    log_weights = jax.lax.stop_gradient(log_weights)
    given = {"renormalize": renormalize, "average": average}
    known = [
        name for name, test in TESTS.items() if all(given[o] is not None for o in test.options)
    ]
    stacks, order = [], list[int]()
    for name in dict.fromkeys(names):
        if name not in known:
            raise ValueError(f"unknown test {name!r}; choose from {', '.join(known)}")
        keys, test = randomness.spread(key, (names.count(name),)), TESTS[name]
        one = functools.partial(
            test.perturbation, **{option: given[option] for option in test.options}
        )
        draw = jax.vmap(one, in_axes=(None, None, 1))
        stacks.append(draw(log_weights, perturbable, keys))
        order += (place for place, other in enumerate(names) if other == name)
    movable = _broadcast(can_perturb(perturbable)[:, None], log_weights)
    stacked = jnp.concatenate(stacks)
    if order != sorted(order):
        stacked = stacked[np.argsort(order)]
    return jnp.where(movable[None], stacked, jnp.exp(log_weights)[None])


def can_perturb(perturbable: Mask) -> Bool[Array, " batch"]:
    """Whether a sentence has the two positions that it takes to move attention."""
    return perturbable.sum(-1) > 1


def _argsort(draws: Weights) -> Int[Array, "batch *rows source"]:
    """Of multiples of 2⁻²³ from 0 to 1, as uniform draws are.

    A CPU sorts lone integers far more quickly than pairs, so each draw carries its place in the
    eight bits that it leaves free.
    """
    if draws.shape[-1] > 256:
        return jnp.argsort(draws, axis=-1).astype(jnp.int32)
    places = jax.lax.broadcasted_iota(jnp.uint32, draws.shape, draws.ndim - 1)
    return jnp.int32(jnp.sort(jnp.uint32(draws * 2**23) << 8 | places, stable=False) & 255)


def _broadcast(mask: Bool[Array, "batch #source"], like: Weights) -> _Positions:
    rows = tuple(range(1, like.ndim - 1))
    return jnp.broadcast_to(jnp.expand_dims(mask, rows), like.shape)


def _largest(values: _Shared, among: _Positions) -> _Positions:
    top = jnp.argmax(jnp.where(among, values, -jnp.inf), axis=-1)
    return jax.nn.one_hot(top, values.shape[-1], dtype=bool) & among


def _index(one_hot: _Positions) -> Int[Array, "batch *rows 1"]:
    return jnp.argmax(one_hot, axis=-1, keepdims=True)


def _share_out(log_weights: Weights, inside: _Positions, shares: Array) -> Weights:
    """Divides the weight inside the mask by `shares`, and keeps the weight outside."""
    weights = jnp.exp(log_weights)
    total = jnp.sum(weights, axis=-1, where=inside, keepdims=True)
    return jnp.where(inside, total * shares.astype(weights.dtype), weights)
