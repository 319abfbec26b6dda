import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faithjax
from faithjax.attribution import saliency
from faithjax.numerics.probabilities import (
    joined_log_probs,
    pick,
    row_log_probs,
    token_log_probs,
    top_tokens,
)

LOGIT = st.one_of(st.floats(-35, 35, width=32), st.sampled_from([0.0, 1.0, -np.inf, -1e30]))
with_gradient = jax.jit(jax.value_and_grad(token_log_probs))
with_hessian = jax.jit(jax.hessian(token_log_probs))


@given(st.lists(LOGIT, min_size=4, max_size=4).filter(lambda x: max(x) > -99), st.integers(0, 3))
def test_log_probs_and_their_derivatives_keep_their_digits(logits, token):
    exact = np.exp(np.array(logits) - max(logits))
    p = exact / exact.sum()
    rest = np.delete(p, token).sum()
    expected = np.log1p(-rest) if rest < 0.5 else logits[token] - max(logits) - np.log(exact.sum())
    gradient = np.where(np.arange(4) == token, rest, -p)

    found = with_gradient(jnp.array(logits), jnp.array(token))
    np.testing.assert_allclose(found[0], expected, rtol=1e-4)
    np.testing.assert_allclose(found[1], gradient, rtol=1e-4)
    hessian = with_hessian(jnp.array(logits), jnp.array(token))
    np.testing.assert_allclose(hessian, np.outer(p, p) - np.diag(p), atol=1e-6)


def test_a_vocabulary_of_one_has_no_gradient():
    assert [x.tolist() for x in with_gradient(jnp.array([3.0]), jnp.array(0))] == [0, [0]]


def test_a_certain_model_in_float32_has_the_saliency_of_float64(lstm):
    model, params = lstm
    params = params | {"output": params["output"] | {"bias": 25 * jax.nn.one_hot(4, 9)}}
    batch = faithjax.make_batch([[3, 4, 5, 6, 7], [8, 9, 4]], [[4, 4, 4], [4, 4]])
    found = jax.jit(faithjax.word_saliency, static_argnums=0)(model, params, batch)

    with jax.enable_x64(True):
        wide = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float64), params)

        def log_probs(scales):
            rows = model.embed_source(wide, batch.source) * scales[None, :, None]
            trace = faithjax.teacher_force(model, wide, batch, source_embeddings=rows)
            return jax.nn.log_softmax(model.logits(wide, trace.features))[..., 4]

        expected = np.asarray(jax.jit(jax.jacfwd(log_probs))(jnp.ones(5)))
    real = np.asarray(batch.target_mask)
    assert 0 < np.abs(expected).max() < 1e-7
    np.testing.assert_allclose(found[real], expected[real], rtol=2e-3, atol=1e-14)


def test_the_batch_law_catches_a_gradient_that_cancels(lstm, batch, monkeypatch):
    def cancelling(logits, tokens):
        return pick(logits, tokens) - jax.nn.logsumexp(logits, axis=-1)

    monkeypatch.setattr(saliency, "token_log_probs", cancelling)
    with pytest.raises(AssertionError, match="a confident model depends on the batch"):
        faithjax.check_laws(*lstm, batch, "batching_changes_nothing")


@pytest.mark.parametrize(("size", "count"), [(3, 4), (2_100, 1), (8_200, 4)])
def test_top_tokens_are_those_of_a_stable_sort(size, count):
    random = np.random.default_rng(0)
    logits = random.normal(size=(6, size)).astype(np.float32)
    logits[1] = logits[1].round()  # Ties.
    logits[2, -3:] = 9  # In one block, the padded one.
    logits[3, :-1] = logits[4] = -np.inf
    expected = np.argsort(-logits, axis=1, kind="stable")[:, :count]
    np.testing.assert_array_equal(jax.jit(top_tokens, static_argnums=1)(logits, count), expected)


@given(st.lists(LOGIT, min_size=18, max_size=18), st.floats(-1e4, 1e4, width=32))
def test_a_searchs_log_probs_are_the_plain_ones_in_any_grouping(values, first):
    logits = np.insert(np.reshape(values, (2, 3, 3)), 0, first, axis=-1).astype("f")
    expected = logits - np.logaddexp.reduce(logits.astype("d"), axis=-1, keepdims=True)
    for found in (
        jax.jit(jax.vmap(joined_log_probs))(logits),
        jax.jit(jax.vmap(jax.vmap(joined_log_probs)))(logits[:, :, None])[:, :, 0],
        jax.jit(jax.vmap(row_log_probs))(logits, logits.argmax(axis=-1)),
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
