import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference

import faithjax
from faithjax import randomness
from faithjax.attribution.methods import METHODS, add_noise

KEY = jax.random.key(0)


def slow_scores(model, params, source, target, clean, point):
    """Attention, Li and saliency at `point`, by finite differences on the NumPy model."""

    def log_probs(embeddings):
        scores, _ = reference.forward(model, params, source, target, embeddings=embeddings)
        return scores[np.arange(len(target)), target]

    gradient = np.zeros((len(target), *point.shape))
    for index in np.ndindex(point.shape):
        nudge = np.zeros(point.shape)
        nudge[index] = 1e-6
        gradient[:, *index] = (log_probs(point + nudge) - log_probs(point - nudge)) / 2e-6
    attention = reference.forward(model, params, source, target, embeddings=point)[1]
    return np.array([attention, np.abs(gradient).mean(-1), (gradient * clean).sum(-1)])


def test_all_six_methods_match_finite_differences(lstm, batch):
    model, params = lstm
    results = jax.jit(lambda: faithjax.attribute(*lstm, batch, list(METHODS), key=KEY, samples=3))()
    clean = model.embed_source(params, batch.source)
    keys = randomness.sentence_keys(KEY, batch.source, batch.source_mask)
    noisy = [add_noise(clean, batch.source_mask, 0.15, randomness.fold(keys, n)) for n in range(3)]
    families = {
        ("attention", "li", "saliency"): [clean],
        ("smoothed_attention", "li_smoothgrad", "smoothgrad"): noisy,
    }
    for row, (source, target) in enumerate(reference.sentences(batch)):
        for names, points in families.items():
            own, *points = (np.asarray(e[row, : len(source)], float) for e in (clean, *points))
            samples = np.array([slow_scores(*lstm, source, target, own, p) for p in points])
            positive = samples.clip(min=0)
            shares = positive / positive.sum(-1, keepdims=True).clip(min=1e-30)
            padding = ((0, 4 - len(target)), (0, 5 - len(source)))
            for name, signed, share in zip(names, samples.mean(0), shares.mean(0), strict=True):
                found = results[name]
                np.testing.assert_allclose(found.signed[row], np.pad(signed, padding), atol=1e-4)
                np.testing.assert_allclose(found.shares[row], np.pad(share, padding), atol=1e-3)


def test_noise_scales_with_each_sentences_own_range():
    embeddings = np.zeros((2, 3, 4000), np.float32)
    embeddings[0, 0, 0], embeddings[0, 1, 0], embeddings[1, 0, 0] = -1, 3, 10
    embeddings[:, 2] = 1000  # Padding.
    mask = jnp.array([[True, True, False]] * 2)
    noise = add_noise(jnp.asarray(embeddings), mask, 0.15, jax.random.split(KEY)) - embeddings
    np.testing.assert_allclose(noise[:, :2].std(axis=(1, 2)), [0.6, 1.5], rtol=0.03)


def test_an_unknown_method_is_named(lstm, batch):
    with pytest.raises(ValueError, match="unknown method 'lime'"):
        faithjax.attribute(*lstm, batch, ["lime"], key=KEY)
