import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from faithjax.faithfulness import perturbations
from faithjax.faithfulness.entropy import attention_entropy, normalize_entropy

NAMES = tuple(name for name, test in perturbations.TESTS.items() if not test.several_heads)


@jax.jit
def perturb_all(log_weights, mask, seed):
    keys = jax.random.split(jax.random.key(seed), len(mask))
    stacked = perturbations.perturb(NAMES, log_weights, mask, keys, renormalize=True)
    literal = perturbations.zero_out_max(log_weights, mask, renormalize=False)
    return dict(zip(NAMES, stacked, strict=True), literal=literal)


@given(st.integers(0, 10**6), st.lists(st.booleans(), min_size=6, max_size=6))
def test_each_head_follows_the_definitions(seed, flags):
    inside = np.array(flags)
    weights = np.random.default_rng(seed).dirichlet(np.ones(6), size=(1, 2, 3, 2))
    results = jax.device_get(perturb_all(jnp.log(weights), inside[None], seed))
    assert all(np.isfinite(result).all() for result in results.values())
    for index in np.ndindex(weights.shape[:-1]) if inside.sum() > 1 else ():
        alpha = weights[index]
        mass, peak = alpha[inside].sum(), alpha[inside].argmax()
        for result in results.values():
            np.testing.assert_allclose(result[index][~inside], alpha[~inside], atol=1e-6)
        for name, expected in reference.replacements(alpha[inside] / mass).items():
            np.testing.assert_allclose(results[name][index][inside], mass * expected, atol=1e-5)
        shuffled, single = (
            results[n][index][inside] for n in ("random_permute", "random_position")
        )
        np.testing.assert_allclose(np.sort(shuffled), np.sort(alpha[inside]), atol=1e-6)
        assert single.max() == pytest.approx(mass, abs=1e-5)
        assert peak not in (shuffled.argmax(), single.argmax())


def test_shuffles_are_uniform_among_those_that_move_the_peak():
    log_weights = jnp.log(jnp.tile(jnp.array([0.1, 0.2, 0.4, 0.3]), (1, 9000, 1)))
    shuffled = np.asarray(perturb_all(log_weights, jnp.ones((1, 4), bool), 0)["random_permute"])
    counts = collections.Counter(map(tuple, np.rint(10 * shuffled[0]).astype(int).tolist()))
    assert set(counts) == {p for p in itertools.permutations([1, 2, 3, 4]) if p[2] != 4}
    assert 420 < min(counts.values()) <= max(counts.values()) < 580


def test_zero_out_max_survives_weights_that_underflow():
    log_weights = jnp.array([[[0.0, -300.0, -300.0 + np.log(3)]]])
    result = perturbations.zero_out_max(log_weights, jnp.ones((1, 3), bool))
    np.testing.assert_allclose(result[0, 0], [0, 0.25, 0.75], atol=1e-4)


def test_entropy():
    weights = jnp.array([[[0.5, 0.5, 0, 0]], [[1, 0, 0, 0]], [[0.5, 0.25, 0.25, 0]]])
    mask = jnp.array([[1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 1, 1]], bool)
    entropy = attention_entropy(weights)
    np.testing.assert_allclose(entropy[:, 0], np.log(2) * np.array([1, 0, 1.5]), atol=1e-6)
    np.testing.assert_allclose(normalize_entropy(entropy, mask)[:, 0], [1, 0, 0.75], atol=1e-6)
    assert np.isfinite(jax.grad(lambda w: attention_entropy(w).sum())(weights)).all()


def test_the_random_position_is_drawn_apart_from_the_shuffle():
    log_weights = jnp.log(jnp.tile(jnp.array([0.1, 0.2, 0.4, 0.3]), (1, 9000, 1)))
    results = perturb_all(log_weights, jnp.ones((1, 4), bool), 0)
    same = results["random_permute"].argmax(-1) == results["random_position"].argmax(-1)
    assert same.mean() == pytest.approx(1 / 3, abs=0.02)


def test_names_in_any_order_get_their_own_draws_in_that_order():
    weights = np.log(np.random.default_rng(0).dirichlet(np.ones(6), size=(1, 3)))
    given = weights, np.ones((1, 6), bool), jax.random.split(jax.random.key(0), 1)
    names = "random_permute", "uniform", "random_permute", "only_max", "uniform"
    mixed, grouped = (
        perturbations.perturb(each, *given, renormalize=True) for each in (names, sorted(names))
    )
    np.testing.assert_array_equal(mixed, np.array(grouped)[[1, 3, 2, 0, 4]])
    assert not np.array_equal(mixed[0], mixed[2])
