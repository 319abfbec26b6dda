"""A CPU's search in loops gives what its matrix products give."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import lines_of, random_params
from hypothesis import given, settings
from hypothesis import strategies as st
from released.cases import FILES

import faithjax
from faithjax.analysis import batches, continuations, translation
from faithjax.models import ragged, sparse_rows, transformer, transformer_layers, turned
from faithjax.numerics import chunking

SIZES = {"source_vocabulary": 11, "target_vocabulary": 9, "width": 8, "heads": 2}
assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)
sparse_product = jax.jit(lambda rows, layer: sparse_rows.sparse_product(rows, layer=layer))


def sparse_case(seed, share, shape):
    random = np.random.default_rng(seed)
    rows = (random.normal(size=shape) * (random.random(shape) < share)).astype("f")
    kernel, bias = (random.normal(size=size).astype("f") for size in ((shape[-1], 5), 5))
    return rows, {"kernel": kernel, "bias": bias} | ({turned.TURNED: kernel.T} if seed % 3 else {})


@given(st.integers(0, 999), st.floats(0, 1), st.sampled_from([(3, 7), (9, 70), (20, 128)]))
def test_a_sparse_product_is_the_plain_one(seed, share, shape):
    rows, layer = sparse_case(seed, share**3, shape)
    rows[seed % len(rows)] = seed % 2  # A full row or an empty one.
    assert_close(sparse_product(rows, layer), rows @ layer["kernel"] + layer["bias"], atol=1e-4)


@pytest.mark.parametrize("seed", [0, 1], ids=["plain", "turned"])
def test_only_a_sparse_product_leaves_weights_unread(seed):
    for share, is_read in ((0.03, False), (0.5, True)):
        rows, layer = sparse_case(seed, share, (20, 128))
        rows[:, 77], layer["kernel"][77] = 0, np.nan
        assert np.isnan(sparse_product(rows, layer)).any() == is_read


def test_a_sparse_product_hides_no_nan_and_takes_vmap():
    rows, layer = sparse_case(0, 0.03, (2, 20, 128))
    rows[1, 4, 127] = np.nan
    layers = jax.tree.map(lambda x: np.stack([x, 2 * x]), layer)
    expected = rows @ layer["kernel"] + layer["bias"]
    assert_close(jax.vmap(sparse_product, (0, None))(rows, layer), expected)
    assert_close(jax.vmap(sparse_product)(rows, layers), [expected[0], 2 * expected[1]])
    assert_close(jax.vmap(sparse_product, (None, 0))(rows[0], layers)[1], 2 * expected[0])


@settings(max_examples=20)
@given(st.lists(st.integers(0, 6), min_size=3, max_size=3), st.sampled_from([(1, 4), (3, 5)]))
def test_ragged_products_read_each_rows_positions_and_no_others(lengths, sizes):
    (span, size), random = sizes, np.random.default_rng(lengths)
    queries, weights, table = (
        random.normal(size=shape).astype("f")
        for shape in ((3, 2, span, size), (3, 2, span, 6), (3, 6, 2, size))
    )
    scores, context = np.zeros_like(weights), np.zeros_like(queries)
    for row, length in enumerate(lengths):
        table[row, length:] = np.nan
        for head, place in np.ndindex(2, length):
            scores[row, head, :, place] = queries[row, head] @ table[row, place, head]
            context[row, head] += np.outer(weights[row, head, :, place], table[row, place, head])
    given = table.reshape(3, 6, -1), np.array(lengths, np.int32)
    assert_close(jax.jit(ragged.ragged_scores)(queries, *given), scores)
    assert_close(jax.jit(ragged.ragged_context)(weights, *given), context)


@pytest.mark.parametrize("length", [0, 1])
def test_a_kernel_takes_constants(length):
    """As in a lone sentence's steps over `prompt_ids`. XLA would abort the process."""
    weights, lengths = np.full((1, 2, 1, 5), 3, "f"), np.array([length], np.int32)
    found = jax.jit(lambda x: ragged.ragged_context(weights, x, lengths))(jnp.ones((1, 5, 8)))
    np.testing.assert_array_equal(found, np.full((1, 2, 1, 4), 3 * length))


@pytest.mark.parametrize(
    "kind",
    [
        {"positions": "relative", "rms_norm": True, "bias": False, "head_width": 3},
        {"positions": "shaw", "pre_norm": False, "gated": True, "prompt_ids": (4, 5)},
    ],
)
def test_steps_in_loops_give_the_logits_of_teacher_forcing(kind, monkeypatch):
    monkeypatch.setattr(sparse_rows, "MOST_FILLED", 1)
    model = faithjax.Transformer(
        **SIZES, **kind, feed_forward=40, encoder_layers=1, decoder_layers=2
    )
    params = random_params(model)
    batch = faithjax.make_batch([[3, 4], [5, 6, 7, 8, 9], [4]], [[3, 4, 5, 2]] * 3)
    batch = batch.replace(source_mask=np.array(batch.source_mask) & (np.arange(5) != 2)[None])
    trace, looped = faithjax.teacher_force(model, params, batch), model.in_loops(params)
    memory = model.encode(looped, model.embed_source(looped, batch.source), batch.source_mask)
    cache = model.resized_cache(model.init_cache(looped, memory, 0), 4)
    assert cache.past[0].keys.ndim == 3
    for number, token in enumerate([model.start_id, 3, 4, 5]):
        features, weights, cache = jax.jit(model.step)(looped, memory, cache, jnp.full(3, token))
        assert_close(
            model.logits(looped, features), model.logits(params, trace.features[:, number])
        )
        assert_close(weights, trace.attention[:, :, :, number])


@pytest.mark.parametrize(
    ("beam", "at_once", "x64"), [(1, 4, False), (3, 4, True), (2, None, False)]
)
def test_a_search_in_loops_finds_the_same(beam, at_once, x64, monkeypatch):
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    monkeypatch.setattr(sparse_rows, "MOST_FILLED", 1)
    model = faithjax.Transformer(**SIZES, feed_forward=12, encoder_layers=1, decoder_layers=1)
    params, random = random_params(model), np.random.default_rng(0)
    sources = [random.integers(3, 11, random.integers(6)).tolist() for _ in range(20)]
    batch = faithjax.make_batch(sources, [[]] * 20)
    wide = functools.partial(faithjax.beam_search, beam=beam)
    search = functools.partial(wide if beam > 1 else faithjax.greedy_search, model, max_length=8)
    expected = search(params, batch.source, batch.source_mask)
    with jax.enable_x64(x64):
        found = search(model.in_loops(params), batch.source, batch.source_mask, at_once=at_once)
    np.testing.assert_equal(*jax.device_get((found, expected)))
    assert expected.mask[:, 4].any()


@pytest.mark.parametrize("size", [64, 2**14])
def test_loops_are_taken_if_and_only_if_xla_can_compile_them(size):
    """JAX 0.10 cannot with the wider heads."""
    try:
        jax.jit(ragged.ragged_scores)(
            jnp.ones((2, 2, 3, size)), jnp.ones((2, 4, 2 * size)), jnp.ones(2, int)
        )
    except jax.errors.JaxRuntimeError:
        assert size > 64
        assert not faithjax.Transformer(**SIZES, head_width=size).in_loops({})
    else:
        assert faithjax.Transformer(**SIZES, head_width=size).in_loops({})


def test_translate_takes_loops_from_its_first_large_call_on(monkeypatch):
    def takes_loops(lines):
        jobs.clear()
        assert model.translate(lines) == expected[: len(lines)]
        return jobs[0].static["looped"]

    lines = lines_of(FILES / "more.de")[3:9]  # In the third line, two tokens tie.
    jobs, run = [], translation.map_ids
    model = faithjax.load(FILES / "models/transformer")
    expected, asked = model.translate(lines), []
    monkeypatch.setattr(translation, "map_ids", lambda *x: jobs.append(x[1]) or run(*x))
    monkeypatch.setattr(transformer, "compiles", lambda *sizes: not asked.append(sizes))
    monkeypatch.setattr(translation, "_LOOPED_TOKENS", sum(len(x.split()) for x in lines))
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    assert not takes_loops(lines)  # The tests turn the compiler's optimising off.
    monkeypatch.setattr(batches, "chooses_level", lambda: True)
    assert not takes_loops(lines[:1])
    assert not asked
    assert takes_loops(lines)
    assert asked
    assert takes_loops(lines[:1])
    with faithjax.matmul_precision("bfloat16"):
        assert not batches.can_loop(model._translator)


@pytest.mark.parametrize("most_filled", [0, 1])
def test_pointing_in_loops_finds_the_same(most_filled, monkeypatch):
    def pointed():
        model = faithjax.load(FILES / "models/transformer")
        (record,) = model.explain(lines_of(FILES / "more.de")[3], methods=[]).records.values()
        return [cell for row in record[0]["pointing"] for cell in row]

    def counted(rows, layer):
        layers.append(layer)
        return sparse_rows.sparse_product(rows, layer=layer)

    expected, layers = pointed(), []
    jax.clear_caches()
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    monkeypatch.setattr(continuations, "_MANY_BRANCHES", 0)
    monkeypatch.setattr(batches, "chooses_level", lambda: True)
    monkeypatch.setattr(sparse_rows, "MOST_FILLED", most_filled)
    monkeypatch.setattr(transformer_layers, "sparse_product", counted)
    found = pointed()
    assert layers
    assert len({cell["text"] for cell in expected}) > 1
    assert found == [x | {"probability": pytest.approx(x["probability"], 1e-3)} for x in expected]
