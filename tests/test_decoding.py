import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import random_params, tiny_convs2s, tiny_lstm, tiny_transformer

import faithjax
from faithjax.decoding import beam as beam_module
from faithjax.decoding import caches
from faithjax.decoding.generation import Generation
from faithjax.models import turned
from faithjax.numerics import chunking

MODEL = faithjax.LSTM(
    source_vocabulary=11, target_vocabulary=4, width=8, encoder_layers=1, decoder_layers=1
)
SOURCES = [[3, 4, 5, 6], [7, 8], [9], []]
LIMITS = [4, 4, 2, 4]


@functools.partial(jax.jit, static_argnames=("beam", "penalty"))
def _search(params, beam, penalty):
    batch = faithjax.make_batch(SOURCES, [[]] * len(SOURCES))
    arguments = (MODEL, params, batch.source, batch.source_mask)
    options = {"max_length": 4, "limits": jnp.array(LIMITS)}
    if beam is None:
        return faithjax.greedy_search(*arguments, **options)
    return faithjax.beam_search(*arguments, beam=beam, length_penalty=penalty, **options)


def search(params, beam=None, penalty=1.0):
    tokens, mask = jax.device_get(_search(params, beam, penalty))
    return [row[real].tolist() for row, real in zip(tokens, mask, strict=True)]


@pytest.mark.parametrize("seed", range(8))
def test_greedy_and_a_beam_of_one_match_a_loop(seed):
    params = random_params(MODEL, seed)
    expected = []
    for source, limit in zip(SOURCES, LIMITS, strict=True):
        output = []
        while source and len(output) < limit and MODEL.end_id not in output:
            output.append(
                int(reference.forward(MODEL, params, source, [*output, 0])[0][-1].argmax())
            )
        expected.append(output)
    assert search(params) == expected
    assert search(params, beam=1) == expected


@pytest.mark.parametrize("penalty", [0.0, 1.0])
@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_finds_the_best_of_all_translations(seed, penalty):
    params = random_params(MODEL, seed)

    def score(source, target):
        log_probs, _ = reference.forward(MODEL, params, source, target)
        return log_probs[np.arange(len(target)), target].sum() / len(target) ** penalty

    found = search(params, beam=128, penalty=penalty)
    assert found[-1] == []
    for source, limit, output in zip(SOURCES[:-1], LIMITS, found, strict=False):
        everything = [
            [*words, MODEL.end_id]
            for length in range(limit)
            for words in itertools.product([0, 1, 3], repeat=length)
        ]
        assert output == max(everything, key=functools.partial(score, source))


def test_early_stopping_is_a_loop_that_counts_the_ended_hypotheses():
    def loop(params, source, beam):
        live, ended = [(0.0, [])], []
        while live and len(ended) < beam and len(live[0][1]) < 8:
            grown = [
                (total + log_prob, [*tokens, token])
                for total, tokens in live
                for token, log_prob in enumerate(
                    reference.forward(MODEL, params, source, [*tokens, 0])[0][-1]
                )
            ]
            best = sorted(grown, reverse=True)[:beam]
            ended += [hypothesis for hypothesis in best if hypothesis[1][-1] == MODEL.end_id]
            live = [hypothesis for hypothesis in best if hypothesis[1][-1] != MODEL.end_id]
        return max(ended or live, key=lambda hypothesis: hypothesis[0] / len(hypothesis[1]))[1]

    batch = faithjax.make_batch(SOURCES[:3], [[]] * 3)
    find = functools.partial(faithjax.beam_search, MODEL, beam=3, max_length=8)
    find, differs = jax.jit(find, static_argnames="early_stopping"), False
    for params in (random_params(MODEL, seed) for seed in range(8)):
        early, full = (
            find(params, batch.source, batch.source_mask, early_stopping=on) for on in (True, False)
        )
        found = [row[real].tolist() for row, real in zip(*jax.device_get(early), strict=True)]
        assert found == [loop(params, source, 3) for source in SOURCES[:3]]
        differs |= (early.tokens != full.tokens).any()
    assert differs


def test_a_model_that_never_ends_is_cut_at_the_limit():
    params = random_params(MODEL)
    params["output"]["bias"] = params["output"]["bias"].at[MODEL.end_id].set(-1e4)
    for beam in (None, 2):
        assert [len(output) for output in search(params, beam)] == [4, 4, 2, 0]


@pytest.mark.parametrize("make", [tiny_lstm, tiny_transformer])
def test_a_narrow_beam_is_the_search_that_copies_all_rows(make, monkeypatch):
    model, params = make()
    random = np.random.default_rng(0)
    sources = [random.integers(3, 11, random.integers(1, 6)).tolist() for _ in range(12)]
    batch = faithjax.make_batch(sources, [[]] * 12)
    options = {"beam": 3, "max_length": 14, "limits": jnp.arange(3, 15)}

    def run():
        find = functools.partial(faithjax.beam_search, model, **options)
        return jax.device_get(jax.jit(find)(params, batch.source, batch.source_mask))

    quick = run()
    monkeypatch.setattr(caches, "only_on_cpu", lambda saving, plain: plain())
    monkeypatch.setattr(beam_module, "_near_parents", lambda parent: jnp.indices(parent.shape)[1])
    monkeypatch.setattr(faithjax.Transformer, "shares_memory", False)
    np.testing.assert_equal(quick, run())
    assert len(set(quick.mask.sum(axis=1))) > 2


def test_a_subclass_keeps_its_own_cache_and_a_row_of_memory_for_each_hypothesis():
    class Counting(faithjax.Transformer):
        def init_cache(self, params, memory, max_length):
            return super().init_cache(params, memory, max_length), memory.mask.sum(axis=1)

        def step(self, params, memory, cache, token):
            *found, inner = super().step(params, memory, cache[0], token)
            return *found, (inner, cache[1] + memory.mask.sum(axis=1))

    model, params = tiny_transformer()
    batch = faithjax.make_batch([[3 + n, 4, 2] for n in range(8)], [[]] * 8)
    found = [
        jax.jit(functools.partial(faithjax.beam_search, each, beam=2, max_length=6, at_once=3))(
            params, batch.source, batch.source_mask
        )
        for each in (model, Counting(**dataclasses.asdict(model)))
    ]
    np.testing.assert_equal(*jax.device_get(found))


def _prompted_transformer():
    model, params = tiny_transformer()
    return dataclasses.replace(model, prompt_ids=(3,)), params


def _tiny_pointer():
    model = faithjax.Pointer(tiny_lstm()[0])
    return model, random_params(model)


def _tiny_causal():
    sizes = {"width": 8, "heads": 2, "feed_forward": 6, "decoder_layers": 1}
    model = faithjax.Causal(source_vocabulary=11, target_vocabulary=9, **sizes)
    return model, random_params(model)


@pytest.mark.parametrize(
    ("make", "beam", "at_once", "as_if_large"),
    [
        (_prompted_transformer, None, 4, False),
        (_prompted_transformer, 3, 2, True),
        (tiny_transformer, None, 1, True),
        (tiny_lstm, 2, 3, False),
        (tiny_convs2s, None, 5, False),
        (_tiny_pointer, None, 3, True),
        (_tiny_causal, 2, 4, True),
    ],
)
def test_a_few_sentences_at_once_give_the_outputs_of_all_in_step(
    make, beam, at_once, as_if_large, monkeypatch
):
    """With limits, forced starts, rules that look back, and padding within and at the end."""
    monkeypatch.setattr(chunking, "is_large", lambda _: as_if_large)
    model, params = make()
    random = np.random.default_rng(0)
    lengths = [5, 1, 3, 0, 2, 4, 5, 1, 2, 3, 4, 2, 0, 0]
    batch = faithjax.make_batch([random.integers(3, 11, n).tolist() for n in lengths], [[]] * 14)
    starts = np.where(np.arange(2) < random.integers(3, size=(14, 1)), [[4, 5]], -1)
    rules = Generation(no_repeat_ngram=2, min_length=2)
    options = {
        "max_length": 12,
        "limits": random.integers(3, 14, 14),
        "starts": starts,
        "adjust": functools.partial(rules.adjust, model.end_id),
    }
    search = functools.partial(faithjax.beam_search, beam=beam) if beam else faithjax.greedy_search
    in_step, seated = (
        jax.jit(functools.partial(search, model, at_once=size, **options))(
            params, batch.source, batch.source_mask
        )
        for size in (None, at_once)
    )
    np.testing.assert_equal(*jax.device_get((seated, in_step)))
    np.testing.assert_array_equal(seated.mask.any(axis=1), np.array(lengths) > 0)
    assert len(set(seated.mask.sum(axis=1).tolist())) > 3


@pytest.mark.parametrize(("beam", "at_once"), [(None, 8), (2, 5)])
def test_sentences_that_outgrow_their_seats_give_the_outputs_of_all_in_step(
    beam, at_once, monkeypatch
):
    """More are read than at once, and more outgrow half the limit than there are seats for them."""
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    model, params = _prompted_transformer()
    search = functools.partial(faithjax.beam_search, beam=beam) if beam else faithjax.greedy_search
    adjust = functools.partial(Generation(min_length=5).adjust, model.end_id)
    in_step, seated = (
        jax.jit(functools.partial(search, model, at_once=size, max_length=9, adjust=adjust))
        for size in (None, at_once)
    )
    for seed in range(20):
        random = np.random.default_rng(seed)
        count, longest = random.integers(1, 71), random.integers(5, 11)
        sources = [random.integers(3, 11, random.integers(6)).tolist() for _ in range(count)]
        batch = faithjax.make_batch(sources, [[]] * count, shape=(70, 5, 1))
        inputs, limits = (params, batch.source, batch.source_mask), random.integers(1, longest, 70)
        expected = in_step(*inputs, limits=limits)
        np.testing.assert_equal(*jax.device_get((seated(*inputs, limits=limits), expected)))
        if seed == 0:
            assert expected.mask[:, 5].sum() > at_once


def test_no_sentence_at_once_is_refused_and_a_batch_of_padding_ends():
    model, params = tiny_transformer()
    nothing = jnp.zeros((3, 2), jnp.int32), jnp.zeros((3, 2), bool)
    assert not faithjax.greedy_search(model, params, *nothing, max_length=4, at_once=2).mask.any()
    with pytest.raises(ValueError, match="at_once must be at least 1"):
        faithjax.greedy_search(model, params, *nothing, max_length=4, at_once=0)


@pytest.mark.parametrize(("tied", "positions"), [(False, "sinusoids"), (True, "shaw")])
def test_turned_kernels_and_skipped_padding_give_the_same_step(tied, positions, monkeypatch):
    monkeypatch.setattr(turned, "SMALLEST", 0)
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    monkeypatch.setattr(chunking, "POSITIONS_AT_ONCE", 4)
    sizes = {"width": 8, "heads": 2, "feed_forward": 12, "encoder_layers": 2, "decoder_layers": 1}
    kind = {"tied_output": tied, "gated": tied, "pre_norm": tied, "positions": positions}
    model = faithjax.Transformer(source_vocabulary=11, target_vocabulary=9, **kind, **sizes)
    params = random_params(model)
    batch = faithjax.make_batch([[3, 4], [5, 6, 7, 8, 9, 10, 3], [4]], [[]] * 3)

    @jax.jit
    def step(params):
        memory = model.encode(params, model.embed_source(params, batch.source), batch.source_mask)
        cache = model.init_cache(params, memory, 2)
        features = model.step(params, memory, cache, jnp.array([1, 4, 5]))[0]
        return model.logits(params, features), memory.tables[0].keys.any(axis=(1, 3))

    quick = model.for_search(params, 3)
    layers = [layer for layer in quick.values() if turned.TURNED in layer]
    assert len(layers) == 9
    for layer in layers:  # So that a step which still read it would show.
        layer["kernel"] = layer["kernel"] * jnp.nan
    (found, was_read), (expected, _) = step(quick), step(params)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(was_read, batch.source_mask)

    monkeypatch.setattr(turned, "MOST_COPIED", 100)
    assert not any(turned.TURNED in layer for layer in model.for_search(params, 3).values())


def test_a_large_tied_table_goes_on_the_left_of_the_same_product(monkeypatch):
    model, params = tiny_transformer(tied_output=True)
    features = np.random.default_rng(0).normal(size=(2, 3, 8)).astype("f")
    table, bias = params["target_embedding"]["table"], params["output"]["bias"]
    for size in (0, table.size + 1):
        monkeypatch.setattr(turned, "SMALLEST", size)
        program = jax.jit(functools.partial(model.logits)).lower(params, features)
        assert ("optimization_barrier" in program.as_text()) == (size == 0)
        expected = features @ np.array(table).T + np.array(bias)
        np.testing.assert_allclose(program.compile()(params, features), expected, atol=1e-5)


@pytest.mark.parametrize("at_once", [None, 2])
@pytest.mark.parametrize("options", [{}, {"beam": 2}], ids=["greedy", "beam"])
def test_a_search_of_a_large_vocabulary_is_the_same_with_64_bits(options, at_once):
    model = dataclasses.replace(MODEL, target_vocabulary=4100)
    params, batch = random_params(model), faithjax.make_batch(SOURCES, [[]] * len(SOURCES))
    function = faithjax.beam_search if options else faithjax.greedy_search
    given = model, params, batch.source, batch.source_mask
    expected = function(*given, max_length=4, **options)
    with jax.enable_x64(True):
        found = function(*given, max_length=4, at_once=at_once, **options)
    jax.tree.map(np.testing.assert_array_equal, found, expected)
