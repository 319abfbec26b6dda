import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference

import faithjax
from faithjax.faithfulness.perturbations import named_tests

KEY = jax.random.key(0)
stress_test = jax.jit(faithjax.stress_test, static_argnames=("model", "tests", "k", "renormalize"))


@pytest.mark.parametrize("renormalize", [True, False])
def test_matches_a_loop_that_perturbs_one_step(lstm, batch, renormalize):
    tests = named_tests("paper") + named_tests("unseen")
    result = stress_test(*lstm, batch, key=KEY, tests=tests, renormalize=renormalize)
    seen = set()
    for row, (source, target) in enumerate(reference.sentences(batch)[:2]):
        clean, attention = reference.forward(*lstm, source, target)
        for t, token in enumerate(target):
            replacements = reference.replacements(attention[t])
            literal = replacements.pop("literal")
            if not renormalize:
                replacements["zero_out_max"] = literal
            for name, weights in replacements.items():
                after = reference.forward(*lstm, source, target, step=t, weights=weights)[0][t]
                outcome, changed = result.outcomes[name], after.argmax() != clean[t].argmax()
                drop = np.exp(clean[t, token]) - np.exp(after[token])
                assert outcome.token[row, t] == after.argmax()
                assert outcome.passed[row, t] == (changed != (name == "only_max"))
                assert outcome.drop[row, t] == pytest.approx(drop, abs=1e-5)
                assert outcome.probability[row, t] == pytest.approx(np.exp(after.max()), abs=1e-5)
                np.testing.assert_allclose(
                    outcome.attention[row, t, : len(source)], weights, 0, 1e-5
                )
                seen.add(bool(changed))
    assert seen == {True, False}


def test_many_shuffles_find_a_change_exactly_when_one_exists(lstm):
    random = np.random.default_rng(0)
    batch = faithjax.make_batch(*(random.integers(3, 9, (8, 3)).tolist() for _ in range(2)))
    one, many = (
        np.asarray(stress_test(*lstm, batch, key=KEY, k=k).outcomes["random_permute"].passed)
        for k in (1, 60)
    )
    expected = np.zeros_like(many)
    for row, (source, target) in enumerate(reference.sentences(batch)):
        clean, attention = reference.forward(*lstm, source, target)
        for t, order in itertools.product(range(3), itertools.permutations(range(3))):
            weights = attention[t, list(order)]
            if weights.argmax() != attention[t].argmax():
                after = reference.forward(*lstm, source, target, step=t, weights=weights)[0][t]
                expected[row, t] |= after.argmax() != clean[t].argmax()
    np.testing.assert_array_equal(many, expected)
    assert (one <= many).all()
    assert one.sum() < many.sum() < many.size


def test_padding_and_one_word_sources_are_not_tested(lstm, batch):
    result = stress_test(*lstm, batch, key=KEY)
    assert result.tested.sum(axis=1).tolist() == [3, 4, 0]
    assert not any((o.passed & ~result.tested).any() for o in result.outcomes.values())


def test_nothing_passes_when_no_head_is_perturbed(lstm, batch):
    result = stress_test(*lstm, batch, key=KEY, heads=jnp.zeros((1, 1), bool))
    assert not any(outcome.passed.any() for outcome in result.outcomes.values())
