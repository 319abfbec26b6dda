"""T5Gemma's architecture on arrays. test_language_models.py compares it with `transformers`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import random_params

import faithjax
from faithjax.faithfulness.laws import LAWS
from faithjax.models.causal_layers import CausalLayers
from faithjax.models.interface import decoder_inputs
from faithjax.models.t5gemma import T5Gemma

SHARED = {"source_vocabulary": 11, "target_vocabulary": 9, "feed_forward": 6, "key_heads": 1}
SHARED |= {"norm_updates": True, "score_cap": 2.0, "window": 2}
MODEL = T5Gemma(
    **SHARED,
    width=8,
    heads=2,
    decoder_layers=2,
    windowed=(True, False),
    encoder=CausalLayers(**SHARED, width=12, heads=3, decoder_layers=1),
)


@pytest.mark.parametrize("law", LAWS)
def test_laws(law, batch):
    faithjax.check_laws(MODEL, random_params(MODEL), batch, law)


def test_the_terms_of_each_block_add_up_to_its_output(batch):
    @jax.jit
    def blocks(params):
        source = MODEL.embed_source(params, batch.source)
        target = MODEL.embed_target(params, decoder_inputs(MODEL, batch.target))
        return MODEL.blocks(params, source, batch.source_mask, target).stacks

    (encoder,), decoder = blocks(random_params(MODEL))
    for block in (encoder, *decoder):
        read = jnp.einsum("lbhqk,lbhkd,lhdw->lbqw", block.weights, block.values, block.kernel)
        np.testing.assert_allclose(block.residual + block.gain * read, block.output, atol=1e-4)
    np.testing.assert_allclose(decoder[0].output, decoder[1].residual, atol=1e-5)
