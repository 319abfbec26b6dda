"""Every score method on the Transformer and ConvS2S, from its definition and PyTorch's autograd."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import torch
from helpers import tiny_convs2s, tiny_transformer
from torch_reference import Peer

import faithjax
from faithjax.attribution.methods import METHODS
from faithjax.attribution.noise import add_noise
from faithjax.numerics import randomness

KEY = jax.random.key(0)
SAMPLES, STEPS, BASELINE = 2, 3, 3


def jacobian(function, point):
    return torch.autograd.functional.jacobian(function, point)


def by_attention(peer, source, target, read, perturbed):
    """`read` and `perturbed` are masks `[layer, head]`."""
    embeddings = peer.embed(source)
    clean = peer(embeddings, target)

    def at_step(t, given):
        now = perturbed[:, :, None, None] & (torch.arange(len(target)) == t)[:, None]
        edited = peer(embeddings, target, lambda n, clean: torch.where(now[n], given[n], clean))
        return edited.log_probs[t, target[t]]

    slopes = sum(jacobian(lambda a: at_step(t, a), clean.attention) for t in range(len(target)))
    picture = clean.attention[read].mean(0)
    return {
        "attention": picture,
        "shifted_attention": torch.cat([picture[1:], picture[-1:]]),
        "norm_attention": (clean.attention * clean.norms[:, :, None])[read].mean(0),
        "attention_gradient": (clean.attention * slopes).sum((0, 1)),
    }


def by_input(peer, source, target, noisy, read):
    clean, blank = peer.embed(source), peer.embed([BASELINE] * len(source))

    def log_probs(point, tokens=target):
        return peer(point, target).log_probs[range(len(target)), tokens]

    others = peer(clean, target).log_probs.scatter(1, torch.tensor(target)[:, None], -np.inf)
    gradient = jacobian(log_probs, clean)
    of_rivals = jacobian(lambda point: log_probs(point, others.argmax(1)), clean)
    smoothed = torch.stack([jacobian(log_probs, point) for point in noisy])
    along_path = sum(
        weight / 2 * jacobian(log_probs, blank + (place + 1) / 2 * (clean - blank))
        for place, weight in zip(*np.polynomial.legendre.leggauss(STEPS), strict=True)
    )
    shorter = [peer.embed(source[:i] + source[i + 1 :]) for i in range(len(source))]
    return {
        "smoothed_attention": sum(peer(p, target).attention[read].mean(0) for p in noisy) / SAMPLES,
        "li": gradient.abs().mean(-1),
        "scaled_li": gradient.abs().mean(-1) * clean.norm(dim=-1),
        "li_smoothgrad": smoothed.abs().mean((0, -1)),
        "saliency": (gradient * clean).sum(-1),
        "smoothgrad": (smoothed.mean(0) * clean).sum(-1),
        "integrated_gradients": (along_path * (clean - blank)).sum(-1),
        "contrastive": ((gradient - of_rivals) * clean).sum(-1),
        "occlusion": torch.stack([log_probs(clean) - log_probs(rest) for rest in shorter], 1),
    }


def assert_row(found, row, expected):
    for name, scores in expected.items():
        padded = np.zeros(found[name].signed.shape[1:])
        padded[: len(scores), : scores.shape[1]] = scores
        np.testing.assert_allclose(found[name].signed[row], padded, 1e-3, 1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("build", "usual"),
    [(tiny_transformer, [[False, False], [True, True]]), (tiny_convs2s, [[True], [True]])],
)
def test_every_method(build, usual, batch):
    model, params = build()
    options = {"key": KEY, "samples": SAMPLES, "steps": STEPS, "baseline_id": BASELINE}
    methods = [name for name in METHODS if name not in ("alti", "posterior")]  # Tested apart.
    found = jax.jit(lambda: faithjax.attribute(model, params, batch, methods, **options))()
    keys = randomness.sentence_keys(KEY, batch.source, batch.source_mask)
    clean = model.embed_source(params, batch.source), batch.source_mask
    copies = [add_noise(*clean, 0.15, randomness.fold(keys, n)) for n in range(SAMPLES)]
    peer, read = Peer(model, params), torch.tensor(usual)
    for row, (source, target) in enumerate(reference.sentences(batch)[:2]):
        noisy = torch.tensor(np.array(copies, float)[:, row, : len(source)])
        expected = by_attention(peer, source, target, read, torch.ones_like(read))
        expected |= by_input(peer, source, target, noisy, read)
        assert expected.keys() == set(methods)
        assert_row(found, row, expected)


@pytest.mark.parametrize(
    ("build", "chosen"),
    [(tiny_transformer, [[True, False], [False, True]]), (tiny_convs2s, [[True], [False]])],
)
def test_attention_methods_read_the_chosen_heads(build, chosen, batch):
    model, params = build()
    (source, target), mask = reference.sentences(batch)[0], torch.tensor(chosen)
    expected = by_attention(Peer(model, params), source, target, mask, mask)
    options = {"key": KEY, "heads": jnp.array(chosen)}
    found = jax.jit(lambda: faithjax.attribute(model, params, batch, list(expected), **options))()
    assert_row(found, 0, expected)
    of_all = by_attention(Peer(model, params), source, target, mask, torch.ones_like(mask))
    assert (of_all["attention_gradient"] - expected["attention_gradient"]).abs().max() > 0.01
