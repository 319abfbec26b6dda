import jax
import jax.numpy as jnp
import numpy as np
import pytest

from faithjax.decoding.generation import Generation


@pytest.mark.parametrize("ngram", [0, 1, 3])
def test_the_rules_are_those_of_transformers(ngram):
    import torch
    import transformers

    banned, context = [[4], [3, 1], [1, 1, 0]], (2, 3)
    ours = Generation(
        max_length=8,
        force_end=True,
        min_length=3,
        banned=banned,
        no_repeat_ngram=ngram,
        repetition_penalty=1.3,
        context=context,
    )
    theirs = [
        transformers.RepetitionPenaltyLogitsProcessor(1.3),
        *([transformers.NoRepeatNGramLogitsProcessor(ngram)] if ngram else []),
        transformers.NoBadWordsLogitsProcessor(banned, 2),
        transformers.MinLengthLogitsProcessor(5, 2),
        transformers.ForcedEOSTokenLogitsProcessor(10, 2),
    ]
    random, adjust = np.random.default_rng(0), jax.jit(ours.adjust)
    tokens = random.choice([0, 1, 3], (40, 8))
    for step in range(8):
        scores = random.normal(size=(40, 6)).astype("float32")
        history = torch.tensor([[*context, *row[:step]] for row in tokens])
        expected = transformers.LogitsProcessorList(theirs)(history, torch.tensor(scores))
        actual = adjust(2, jnp.asarray(scores), jnp.asarray(tokens), step)
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_has_rules_tells_whether_any_setting_changes_a_score():
    changes = {"force_end": True, "min_length": 3, "banned": [[4]], "no_repeat_ngram": 1}
    changes |= {"repetition_penalty": 2.0, "renormalize": True, "context": [4], "max_length": 3}
    changes |= {"beam": 2, "length_penalty": 2.0, "stretch": 3, "uncounted": 1}
    assert changes.keys() == vars(Generation()).keys()
    scores, tokens = jnp.ones((1, 6)), jnp.array([[3, 4, 0]])
    for name, value in changes.items():
        rules = Generation(**{"max_length": 3, name: value})
        assert rules.has_rules == bool((rules.adjust(2, scores, tokens, jnp.int32(2)) != 1).any())
