import functools

import jax
import numpy as np
import pytest

import faithjax
from benchmarks.guidance_forms import FORMS
from faithjax import randomness
from faithjax.attribution.guidance import guidance_loss, sample_saliency
from faithjax.attribution.noise import add_noise
from faithjax.attribution.saliency import embed, traced_pass

SOURCES, TARGETS = [[3, 4, 5, 6], [7, 8, 9], [5]], [[4, 5, 6, 7, 2], [6, 2], [2]]
BATCH = faithjax.make_batch(SOURCES, TARGETS, shape=(4, 5, 6))
KEYS = randomness.sentence_keys(jax.random.key(0), BATCH.source, BATCH.source_mask)
ATTENTION = np.random.default_rng(0).random((4, 6, 5), np.float32)


def test_with_every_token_it_is_the_cross_entropy_against_a_sample_of_smoothgrad(lstm):
    model, params = lstm

    @jax.jit
    def both():
        clean = embed(model, params, BATCH)
        noisy = add_noise(clean.source, BATCH.source_mask, 0.15, randomness.fold(KEYS, 2))
        _, scores = traced_pass(model, params, BATCH, clean._replace(source=noisy))
        loss = functools.partial(guidance_loss, model, tokens=9, noise="range")
        found = jax.value_and_grad(lambda own: loss(own, BATCH, ATTENTION, KEYS))(params)
        return scores(clean).saliency.source, found

    saliency, (loss, by_params) = jax.device_get(both())
    expected = 0
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        for t in range(len(target)):
            support, weights = (x[row, t, : len(source)].clip(0) for x in (saliency, ATTENTION))
            if support.any():
                expected -= support @ np.log(weights / weights.sum()) / support.sum()
    assert loss == pytest.approx(expected, rel=1e-4)
    assert expected > 1
    assert not any(leaf.any() for leaf in jax.tree.leaves(by_params))


def test_each_token_counts_once_on_average_whatever_the_padding(lstm):
    def counts(batch):
        def draw(key):
            keys = randomness.sentence_keys(key, batch.source, batch.source_mask)
            sample = sample_saliency(*lstm, batch, keys, tokens=2, noise="range")
            return (jax.nn.one_hot(sample.steps, 6) * sample.weights[..., None]).sum(axis=1)

        return jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 2000))

    padded = counts(BATCH)
    np.testing.assert_allclose(padded.mean(axis=0), BATCH.target_mask, atol=0.1)
    np.testing.assert_array_equal(padded[:, :3], counts(faithjax.make_batch(SOURCES, TARGETS)))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_the_benchmark_falls_along_its_gradient(lstm, form):
    loss = functools.partial(FORMS[form], *lstm, BATCH, keys=KEYS, tokens=2, noise="range")
    step = jax.jit(jax.value_and_grad(lambda scores: loss(jax.nn.softmax(scores))))
    before, slope = step(ATTENTION)
    assert step(ATTENTION - 0.1 * slope)[0] < before
