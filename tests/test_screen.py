"""The screen in bfloat16 finds the token that the whole layer in float32 does."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import lines_of, random_params
from hypothesis import given
from hypothesis import strategies as st
from released.cases import FILES

import faithjax
from faithjax.analysis import translation
from faithjax.decoding import greedy, screen
from faithjax.decoding.generation import Generation
from faithjax.models.mixture import OutputLayer
from faithjax.numerics import chunking

SIZES = {"width": 8, "heads": 2, "feed_forward": 12, "encoder_layers": 1, "decoder_layers": 1}
ROWS, VOCABULARY, WIDTH = 5, 300, 6
EVERY = np.ones(ROWS, bool)


@pytest.fixture(autouse=True, scope="module")
def _for_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(screen, "SMALLEST", 0)
        patch.setattr(greedy, "FEW_ROWS", 1)
        yield


class Linear:
    def logits(self, params, features):
        raise NotImplementedError

    def output_layer(self, params):
        return OutputLayer(*params)


@jax.jit
def screened(table, bias, features, banned):
    found = screen.Screen.of(Linear(), (table, bias))
    token = found.top_token(features, lambda x: jnp.where(banned, -jnp.inf, x + 3), EVERY)
    return found.ceilings(features), token


@given(st.integers(0, 2**16), *[st.sampled_from([0, 1e-3, 1, 100])] * 2, st.floats(0, 0.99))
def test_no_logit_is_above_its_ceiling_and_the_best_one_wins(seed, spread, bias_size, share):
    """With a small spread, bfloat16 cannot tell the rows apart."""
    draws = np.random.default_rng(seed)
    table = draws.normal(size=WIDTH) + spread * draws.normal(size=(VOCABULARY, WIDTH))
    given = table, bias_size * draws.normal(size=VOCABULARY), draws.normal(size=(ROWS, WIDTH))
    table, bias, features = given = [x.astype("f") for x in given]
    banned = (draws.random((ROWS, VOCABULARY)) < share) & (np.arange(VOCABULARY) > 0)
    logits = features.astype("d") @ table.astype("d").T + bias

    ceilings, token = screened(*given, banned)
    assert (ceilings >= logits - 1e-7 * abs(logits)).all()
    sizes = np.outer(*(np.linalg.norm(x, axis=1) for x in (features, table))) + abs(bias)
    assert (ceilings <= logits + 2**-5 * sizes).all()
    allowed = np.where(banned, -np.inf, logits)
    np.testing.assert_allclose(allowed[range(ROWS), token], allowed.max(axis=1), 1e-6, 1e-5)


def test_the_whole_layer_runs_only_if_a_wanted_row_is_in_doubt(monkeypatch):
    monkeypatch.setattr(screen, "turned_product", lambda rows, *_: jnp.eye(40)[-len(rows) :])
    found = screen.Screen.of(Linear(), (jnp.eye(40), jnp.zeros(40)))
    features = jnp.stack([jnp.eye(40)[7], jnp.full(40, 0.3)])
    assert found.top_token(features, lambda x: x, jnp.array([True, False]))[0] == 7
    assert found.top_token(features, lambda x: x, jnp.array([True, True]))[0] == 38


@pytest.mark.parametrize(("tied", "at_once"), [(True, None), (False, 2)])
def test_a_screened_search_is_the_plain_one_under_rules_and_starts(tied, at_once):
    model = faithjax.Transformer(
        source_vocabulary=11, target_vocabulary=60, tied_output=tied, **SIZES
    )
    batch = faithjax.make_batch([[3, 4], [5, 6, 7, 8, 9], [4], [10, 3]], [[]] * 4)
    rules = {"no_repeat_ngram": 2, "renormalize": True, "force_end": True, "max_length": 7}
    options = {"adjust": functools.partial(Generation(**rules).adjust, model.end_id)}
    options |= {"starts": jnp.array([[9, 30], [-1, -1], [5, -1], [-1, -1]]), "at_once": at_once}

    @functools.partial(jax.jit, static_argnums=1)
    def search(params, screened):
        source = batch.source, batch.source_mask
        return faithjax.greedy_search(
            model, params, *source, max_length=7, screened=screened, **options
        )

    for params in (random_params(model, seed) for seed in range(4)):
        jax.tree.map(np.testing.assert_array_equal, search(params, True), search(params, False))
    assert "bf16" in search.lower(params, True).as_text()


def test_a_model_with_logits_of_its_own_or_in_bfloat16_is_not_screened():
    class Reversed(faithjax.Transformer):
        def logits(self, params, features):
            return -super().logits(params, features)

    sizes = {"source_vocabulary": 11, "target_vocabulary": 60, **SIZES}
    model = faithjax.Transformer(**sizes)
    params = random_params(model)
    assert screen.Screen.of(model, params)
    assert not screen.Screen.of(Reversed(**sizes), params)
    assert not screen.Screen.of(model, jax.tree.map(lambda x: x.astype(jnp.bfloat16), params))


@pytest.mark.parametrize(
    ("is_quick", "penalty", "is_screened"), [(True, 1, True), (False, 1, False), (True, 2, False)]
)
def test_translate_screens_where_that_is_quick_and_right(
    is_quick, penalty, is_screened, monkeypatch
):
    def translated():
        # As another function, it is traced anew.
        monkeypatch.setattr(translation, "_search", functools.partial(search))
        translator = faithjax.load(FILES / "models/transformer")._translator
        generation = Generation(repetition_penalty=penalty)
        translator = dataclasses.replace(translator, generation=generation)
        return translation.make_pairs(translator, lines_of(FILES / "more.de")[:6])

    search, make = translation._search, screen.Screen.of
    expected, made = translated(), []
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    monkeypatch.setattr(translation, "multiplies_bfloat16", lambda: is_quick)
    monkeypatch.setattr(screen.Screen, "of", lambda *given: made.append(given) or make(*given))
    assert translated() == expected
    assert bool(made) == is_screened
