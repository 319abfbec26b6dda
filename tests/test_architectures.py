"""The Transformer and ConvS2S. test_pretrained.py compares the former with `transformers`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import tiny_convs2s, tiny_transformer

import faithjax
from faithjax.laws import LAWS
from faithjax.models.interface import decoder_inputs

RELATIVE = {"positions": "relative", "relative_buckets": 4, "relative_distance": 3}
MODELS = {
    "convs2s": tiny_convs2s,
    "pre-norm": tiny_transformer,
    "post-norm with a prompt": lambda: tiny_transformer(pre_norm=False, prompt_ids=(2,)),
    "like T5": lambda: tiny_transformer(**RELATIVE, rms_norm=True, gated=True, head_width=3),
}
teacher_force = jax.jit(faithjax.teacher_force, static_argnums=0)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("name", ["convs2s", "pre-norm"])
def test_laws(name, law, batch):
    faithjax.check_laws(*MODELS[name](), batch, law)


@pytest.mark.parametrize("name", ["post-norm with a prompt", "like T5"])
def test_replay_and_step_of_the_pretrained_forms(name, batch):
    laws = "replay_identity", "replay_is_one_step", "step_is_teacher_forcing"
    faithjax.check_laws(*MODELS[name](), batch, *laws)


def test_convs2s_matches_pytorch_convolutions(batch):
    import torch
    from torch.nn import functional

    model, params = tiny_convs2s(kernel=5)
    p = jax.tree.map(lambda leaf: torch.tensor(np.asarray(leaf)), params)
    half, width = 0.5**0.5, model.width

    def dense(name, x):
        return x @ p[name]["kernel"] + p[name].get("bias", 0)

    def convolve(name, x, padding):
        weight = p[name]["kernel"].reshape(5, width, -1).permute(2, 1, 0)
        wide = functional.conv1d(functional.pad(x.T, padding), weight, p[name]["bias"])
        return functional.glu(wide.T)

    def embed(name, ids):
        angles = torch.arange(len(ids))[:, None] / 1e4 ** (torch.arange(0, width, 2) / width)
        return p[name]["table"][ids] * width**0.5 + torch.cat([angles.sin(), angles.cos()], 1)

    trace = teacher_force(model, params, batch)
    for row, (source, target) in enumerate(reference.sentences(batch)):
        e, g = embed("source_embedding", source), embed("target_embedding", [1, *target[:-1]])
        z, h = dense("encoder.in", e), dense("decoder.in", g)
        for n in range(2):
            z = (z + convolve(f"encoder.{n}.convolution", z, (2, 2))) * half
        z = dense("encoder.out", z)
        for n in range(2):
            x = convolve(f"decoder.{n}.convolution", h, (4, 0))
            a = ((dense(f"decoder.{n}.query", x) + g) * half @ z.T / width**0.5).softmax(-1)
            c = dense(f"decoder.{n}.context", a @ (z + e) * half * len(source) ** 0.5)
            h = (h + (x + c) * half) * half
            ours = trace.attention[row, n, 0, : len(target), : len(source)]
            np.testing.assert_allclose(ours, a, atol=1e-5)
        logits = model.logits(params, trace.features[row, : len(target)])
        np.testing.assert_allclose(logits, dense("output", dense("decoder.out", h)), atol=1e-4)


@pytest.mark.parametrize(
    ("make", "layer"),
    [(tiny_convs2s, "decoder.1.context"), (tiny_transformer, "decoder.1.cross.out")],
)
def test_value_norms_are_those_of_what_the_last_head_passes_on(make, layer, batch):
    model, params = make()
    memory = model.encode(params, model.embed_source(params, batch.source), batch.source_mask)
    inputs = model.embed_target(params, decoder_inputs(model, batch.target))
    norms = model.decode(params, memory, inputs, value_norms=True).value_norms
    values = np.asarray(memory.values if make is tiny_convs2s else memory.tables[1].values[:, -1])
    passed_on = values @ np.asarray(params[layer]["kernel"])[-values.shape[-1] :]
    np.testing.assert_allclose(norms[:, 1, -1], np.linalg.norm(passed_on, axis=-1), 1e-5)


@pytest.mark.parametrize("name", ["convs2s", "post-norm with a prompt"])
def test_beam_search_keeps_each_hypothesis_with_its_cache(name, batch):
    """A beam that holds every prefix must find the best of all translations."""
    model, params = MODELS[name]()
    source, mask = batch.source[:1], batch.source_mask[:1]
    found = faithjax.beam_search(model, params, source, mask, beam=81, max_length=3)
    words = [token for token in range(9) if token != model.end_id]
    bodies = [[], *([a] for a in words), *([a, b] for a in words for b in words)]
    every = faithjax.make_batch([source[0].tolist()] * len(bodies), [[*b, 2] for b in bodies])
    log_probs = jax.nn.log_softmax(
        model.logits(params, teacher_force(model, params, every).features)
    )
    chosen = jnp.take_along_axis(log_probs, every.target[..., None], axis=-1)[..., 0]
    best = bodies[int(jnp.mean(chosen, axis=1, where=every.target_mask).argmax())]
    assert found.tokens[found.mask].tolist() == [*best, 2]


@pytest.mark.parametrize(
    ("make", "options"),
    [(tiny_transformer, {"heads": 3}), (tiny_convs2s, {"kernel": 4})],
)
def test_sizes_that_cannot_work_are_refused(make, options):
    with pytest.raises(ValueError, match="must be"):
        make(**options)
