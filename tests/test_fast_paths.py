"""Each quick way gives what the plain one gives, and compiles for accelerators."""

import functools
import gc
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import lines_of, random_params, tiny_convs2s, tiny_lstm, tiny_transformer
from hypothesis import given
from hypothesis import strategies as st
from released.cases import FILES

import faithjax
from faithjax.analysis import batches, examine
from faithjax.analysis.batches import for_search
from faithjax.analysis.probes import exploring, scores
from faithjax.api.arguments import checked
from faithjax.attribution.saliency import embed, gradient_params, traced_pass
from faithjax.faithfulness.perturbations import _argsort
from faithjax.models import active_units, transformer_layers, turned
from faithjax.models.base import OutputLayer
from faithjax.models.layers import MASKED
from faithjax.models.recurrence import recur
from faithjax.numerics import chunking, derivatives
from faithjax.training.gradients import loss_gradients
from faithjax.training.output_loss import Terms, surely_clipped
from faithjax.training.step import fresh_state, train_step

KEY = jax.random.key(0)
MODELS = {"lstm": tiny_lstm, "transformer": tiny_transformer, "convs2s": tiny_convs2s}
OBJECTIVE = faithjax.OBJECTIVES["all"].replace(entropy_weight=0.1, weight=0.7)
GUARDED = faithjax.OBJECTIVES["guarded"].replace(clip=1.0)


def random_pairs(count, longest, vocabulary):
    random = np.random.default_rng(0)
    return [
        [random.integers(3, vocabulary, random.integers(1, longest)).tolist() for _ in range(count)]
        for _ in range(2)
    ]


def assert_close(actual, expected):
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=2e-3, atol=2e-5), actual, expected
    )


@pytest.mark.parametrize("objective", [OBJECTIVE, GUARDED], ids=["all", "guarded"])
@pytest.mark.parametrize("tied", [True, False])
def test_the_fused_loss_has_the_gradient_of_the_plain_one(tied, objective, monkeypatch):
    """The tied LSTM has several chunks of tokens, with a tail, and the Transformer one."""
    monkeypatch.setattr(chunking, "CPU_FLOATS", 1)
    sizes = {"source_vocabulary": 48, "target_vocabulary": 48, "width": 8, "tied_output": tied}
    sizes |= {"encoder_layers": 1, "decoder_layers": 1}
    model = faithjax.LSTM(**sizes) if tied else faithjax.Transformer(**sizes, heads=2)
    params, batch = (
        random_params(model),
        faithjax.make_batch(*random_pairs(90 if tied else 4, 9, 9)),
    )
    batch = batch.replace(penalty_weights=batch.penalty_weights * (batch.target % 3))
    options = {"key": KEY, "objective": objective, "saliency": False, "heads": None}

    def plain(params):
        output = faithjax.faithful_step(model, params, batch, dropout=True, **options)
        return output.loss * output.tokens, output

    expected, output = jax.jit(jax.grad(plain, has_aux=True))(params)
    found, figures = jax.jit(lambda weights: loss_gradients(model, weights, batch, **options))(
        params
    )
    assert_close(*jax.tree.map(lambda leaf: leaf / output.tokens, (found, expected)))
    for name, mean in {"loss": output.loss, **output.terms}.items():
        assert_close(figures[name] / output.tokens, mean)
    for name, passed in output.proxy_passed.items():
        assert figures[f"proxy_{name}"] == passed.sum()
    clipped = output.perturbed_log_probs["uniform"][batch.target_mask] < -objective.clip
    assert 0 < clipped.mean() < 1


@pytest.mark.parametrize("reverse", [False, True])
def test_the_recurrence_has_the_first_and_second_derivatives_of_the_plain_loop(reverse):
    random = np.random.default_rng(0)
    shapes = (4, 2, 12), (3, 12), (2, 3), (2, 3)
    point, direction = ([random.normal(size=s).astype("f") for s in shapes] for _ in range(2))
    real = np.arange(4)[:, None, None] < np.array([4, 2])[None, :, None]

    def plain(reverse, projected, recurrent, state, real):
        def advance(old, inputs):
            write, keep, candidate, show = jnp.split(inputs[0] + old[1] @ recurrent, 4, axis=-1)
            cell = jax.nn.sigmoid(keep) * old[0] + jax.nn.sigmoid(write) * jnp.tanh(candidate)
            hidden = jnp.where(inputs[1], jax.nn.sigmoid(show) * jnp.tanh(cell), old[1])
            return (jnp.where(inputs[1], cell, old[0]), hidden), hidden

        return jax.lax.scan(advance, state, (projected, real), reverse=reverse)

    def two_orders(loop):
        def total(point):
            outputs = loop(reverse, *point[:2], tuple(point[2:]), real)
            return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(outputs))

        return jax.jit(lambda: jax.jvp(jax.value_and_grad(total), (point,), (direction,)))()

    assert_close(two_orders(recur), two_orders(plain))


@given(st.integers(0, 999), st.floats(0.3, 4))
def test_the_shortlist_rules_out_only_what_is_clipped(seed, scale):
    random = np.random.default_rng(seed)
    table, features = (scale * random.normal(size=(rows, 4)) for rows in (64, 50))
    layer, tokens = OutputLayer(table, random.normal(size=64)), random.integers(64, size=50)
    terms = Terms(features, tokens, np.ones(50), -2.5)
    ruled_out = np.asarray(jax.jit(surely_clipped)(layer, terms, tokens[:9]))
    logits = features @ table.T + layer.bias[None]
    log_probs = logits[range(50), tokens] - np.logaddexp.reduce(logits, axis=1)
    assert (log_probs[ruled_out] < -2.5 + 1e-4).all()
    assert (logits.argmax(axis=1) != tokens)[ruled_out].all()
    assert ruled_out.any() or scale < 1


@pytest.mark.parametrize("name", MODELS)
def test_forward_mode_saliency_is_that_of_reverse_mode(name):
    model, params = MODELS[name]()
    batch = faithjax.make_batch(*random_pairs(3, 5, 9), shape=(4, 9, 9))

    @jax.jit
    def both(params):
        clean = embed(model, params, batch)
        reverse = traced_pass(model, params, batch, clean)[1](clean).saliency.source
        return faithjax.word_saliency(model, params, batch), reverse

    forward, reverse = both(params)
    assert_close(forward, reverse)
    assert forward.any()


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_has_the_first_and_second_derivatives_of_jaxs(name):
    scores = 3 * np.random.default_rng(0).normal(size=(2, 4)).astype("f")
    scores = jnp.asarray(scores).at[1, 2:].set(MASKED)

    def both(function):
        return jax.jacfwd(function)(scores), jax.jacrev(jax.jacrev(function))(scores)

    assert_close(
        *(jax.jit(both, static_argnums=0)(getattr(m, name)) for m in (derivatives, jax.nn))
    )


@pytest.mark.parametrize(
    ("lengths", "settings"),
    [
        ((3, 4), {}),
        ((3, 4), {"rms_norm": True}),
        ((4, 3), {"pre_norm": False, "positions": "shaw"}),
    ],
    ids=["forward", "forward, RMS norm", "reverse"],
)
def test_a_large_models_shortcuts_keep_saliency_and_its_gradient(lengths, settings, monkeypatch):
    """A position needs from one to several blocks of units, and the layer is no multiple of one."""
    model, params = tiny_transformer(feed_forward=30, decoder_layers=1, **settings)
    batch = faithjax.make_batch(*([[3, 4, 5, 6][:n], [7]] for n in lengths))

    def run():
        def total(params):
            found = faithjax.attribute(model, params, batch, ["saliency", "attention"], key=KEY)
            return sum(jnp.sin(3 * scores.signed).sum() for scores in found.values()), found

        def everything(params):
            methods = ["saliency", "smoothgrad"]
            scores = faithjax.attribute(model, params, batch, methods, key=KEY, samples=3)
            return scores, jax.grad(total, has_aux=True)(params)

        traced = jax.jit(everything).trace(params)
        return "through_active_units" in str(traced.jaxpr), traced.lower().compile()(params)

    is_sparse, plain = run()
    assert not is_sparse
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    monkeypatch.setattr(transformer_layers, "FEWEST_UNITS", 30)
    monkeypatch.setattr(transformer_layers, "is_worth_folding", lambda *sides: True)
    monkeypatch.setattr(active_units, "_BLOCK", 4)
    is_sparse, quick = run()
    assert is_sparse
    assert_close(quick, plain)
    assert plain[1][0]["encoder.0.forward.in"]["kernel"].any()


def test_clean_and_noisy_gradients_in_one_loop_are_those_of_two():
    model, params = tiny_lstm()
    batch = faithjax.make_batch(*random_pairs(2, 5, 9))

    @jax.jit
    def scores(params):
        run = functools.partial(faithjax.attribute, model, params, batch, key=KEY, samples=4)
        clean, noisy = ["saliency", "li"], ["smoothgrad", "li_smoothgrad"]
        return run(clean + noisy), run(clean) | run(noisy)

    assert_close(*scores(params))


@pytest.mark.parametrize("name", MODELS)
def test_the_steps_lower_for_accelerators(name, batch):
    """No branch, call to the host or unknown shape is left in them."""
    model, params = MODELS[name]()
    options = {"key": KEY, "step": 0, "objective": OBJECTIVE, "heads": None, "slices": 1}
    options |= {"learning_rate": 0.1, "gradient_clip": 1.0, "saliency": False}

    def steps(state):
        return (
            faithjax.stress_test(model, state.params, batch, key=KEY),
            faithjax.word_saliency(model, state.params, batch),
            train_step(model, state, batch, **options),
        )

    with faithjax.matmul_precision("bfloat16"):
        traced = jax.jit(steps).trace(jax.eval_shape(fresh_state, params))
        for platform in ("tpu", "cuda"):
            lines = traced.lower(lowering_platforms=(platform,)).as_text().splitlines()
            assert not any("callback" in line or "tensor<?" in line for line in lines)
            products = [line for line in lines if "dot_general" in line]
            assert products
            assert all("lhs_precision_type = bf16" in line for line in products)
            assert all(line.endswith("f32>") for line in products)


@pytest.mark.parametrize("length", [1, 7, 256, 257])
@given(seed=st.integers(0, 2**32 - 1))
def test_draws_are_sorted_with_ties_in_order(length, seed):
    steps = [0, 1, 2, 2**22, 2**23 - 2, 2**23 - 1, 2**23]
    rows = np.float32(np.random.default_rng(seed).choice(steps, (2, length)) / 2**23)
    assert (jax.jit(_argsort)(rows) == np.argsort(rows, kind="stable")).all()


@pytest.mark.parametrize("size", [3, 7, 9])
@given(flags=st.lists(st.booleans(), min_size=14, max_size=14))
def test_the_wanted_rows_come_first_and_in_order(size, flags):
    wanted = np.reshape(flags, (2, 7))
    expected = [[*np.flatnonzero(row), *[7] * size][:size] for row in wanted]
    assert jax.jit(chunking.wanted_first, static_argnums=1)(wanted, size).tolist() == expected


def test_the_precision_reaches_every_product_and_nothing_else(lstm, batch):
    """A CPU may compute more exactly than it is asked to, so this reads the lowered program."""
    asked = {"float32": "precision = [HIGHEST, HIGHEST]", "bfloat16": "lhs_precision_type = bf16"}
    losses = []
    for precision, mark in asked.items():
        step = functools.partial(faithjax.faithful_step, lstm[0], key=KEY, saliency=False)
        with jax.default_matmul_precision("default"), faithjax.matmul_precision(precision):
            lowered = jax.jit(step).lower(lstm[1], batch)
        lines = lowered.as_text().splitlines()
        products = [line for line in lines if "dot_general" in line]
        assert products
        assert all(mark in line for line in products)
        assert [line for line in lines if "bf16" in line] == products * (precision == "bfloat16")
        losses.append(float(lowered.compile()(lstm[1], batch).cross_entropy))
    assert losses[1] == pytest.approx(losses[0], rel=0.05)


def test_the_benchmarks_pytorch_peer_has_our_loss():
    from benchmarks.speed.torch_lstm import TorchLSTM, tensors

    model, params = tiny_lstm(encoder_layers=2, decoder_layers=2, tied_output=True)
    sources, targets = random_pairs(6, 7, 9)
    objective = faithjax.Objective({"zero_out_max": 0.5, "uniform": 0.375})
    step = functools.partial(faithjax.faithful_step, model, key=KEY, saliency=False)
    ours = jax.jit(step)(params, faithjax.make_batch(sources, targets), objective=objective)
    pairs = list(zip(sources, targets, strict=True))
    theirs = TorchLSTM(model, params).eval()(*tensors(pairs, "cpu"), objective.lambdas)
    assert theirs.item() == pytest.approx(float(ours.loss), rel=1e-4)


@pytest.mark.parametrize("batch_tokens", [None, 1])
@pytest.mark.parametrize(("samples", "clean", "each"), [(14, ["saliency"], 2), (17, [], 3)])
def test_a_lone_sentences_copies_in_parts_give_the_scores_of_one_batch(
    batch_tokens, samples, clean, each, monkeypatch
):
    model = faithjax.load(FILES / "models/lstm", batch_tokens=batch_tokens)
    methods = ["smoothgrad", "occlusion", "attention", *clean, "smoothed_attention"]
    texts = lines_of(FILES / "more.de")[:1], lines_of(FILES / "more.en")[:1]
    (whole,) = model.attribute(*texts, methods=methods, samples=samples)

    monkeypatch.setattr(scores, "is_large", lambda _: True)
    monkeypatch.setattr(scores, "has_spare_cores", lambda: True)
    (parted,) = model.attribute(*texts, methods=methods, samples=samples)
    assert any(("copies", each) in static for _, static in model._translator.shapes)
    assert list(parted["scores"]) == methods
    for name in methods:
        np.testing.assert_allclose(parted["scores"][name], whole["scores"][name], atol=1e-5)
        links = ([[*link.values()] for link in each["links"][name]] for each in (parted, whole))
        np.testing.assert_allclose(*links, atol=1e-5)


@pytest.mark.parametrize("rows", [1, 8, 9, 16, 30, 64, 65])
def test_a_turned_product_is_the_plain_one_for_any_number_of_rows(rows, monkeypatch):
    monkeypatch.setattr(turned, "SMALLEST", 0)
    given, table = (np.random.default_rng(0).normal(size=(n, 5)).astype("f") for n in (rows, 7))
    assert_close(turned.turned_product(jnp.array(given), jnp.array(table), None), given @ table.T)


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_a_steps_product_under_vmap_is_the_plain_one(axes, monkeypatch):
    monkeypatch.setattr(turned, "SMALLEST", 0)
    draws = np.random.default_rng(0)
    rows, table, bias = (draws.normal(size=(3, *n)).astype("f") for n in ((4, 5), (7, 5), (7,)))
    given = rows, {turned.TURNED: table, "bias": bias}
    given = [
        x if n == 0 else jax.tree.map(lambda y: y[0], x) for x, n in zip(given, axes, strict=True)
    ]
    plain = jax.vmap(lambda x, layer: x @ layer[turned.TURNED].T + layer["bias"][None], axes)
    assert_close(
        jax.vmap(lambda x, y: turned.step_product(x, layer=y), axes)(*given), plain(*given)
    )


@pytest.mark.parametrize("tied", [True, False])
def test_the_logits_for_gradients_have_the_plain_derivatives(tied):
    model, params = tiny_transformer(tied_output=tied)
    features = np.random.default_rng(0).normal(size=(2, 3, 8)).astype("f")

    def derivatives(prepare):
        def total(params, features):
            return jnp.sin(model.logits(prepare(params), features)).sum()

        second = jax.grad(lambda *given: jnp.square(jax.grad(total, 1)(*given)).sum(), (0, 1))
        return jax.value_and_grad(total, (0, 1))(params, features), second(params, features)

    assert_close(derivatives(model.for_gradients), derivatives(lambda params: params))
    plain, quick = (
        jax.jvp(functools.partial(model.logits, weights), (features,), (features,))
        for weights in (params, model.for_gradients(params))
    )
    assert_close(quick, plain)


@pytest.mark.parametrize(
    "options",
    [
        {"copies": 0},
        {"copies": None, "first_copy": 2},
        {"prefix": True},
        {"methods": ["occlusion"]},
    ],
)
def test_copies_are_refused_where_their_scores_would_not_add_up(options, batch):
    options = {"copies": 2, "methods": ["smoothgrad"], "key": KEY} | options
    with pytest.raises(ValueError, match="`copies` must be"):
        faithjax.attribute(*tiny_transformer(), batch, **options)


def test_explain_copies_its_kernels_while_it_translates(monkeypatch):
    def explained():
        model = faithjax.load(FILES / "models/transformer")
        return model.explain("der Hund", methods=["saliency"], pointing=False).text()

    def watched(translator, weights):
        callers.setdefault(weights, threading.current_thread())
        return keep(translator, weights)

    expected, callers, keep = explained(), {}, batches.kept_weights
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    monkeypatch.setattr(examine, "has_spare_cores", lambda: True)
    for module in (batches, scores, exploring):
        monkeypatch.setattr(module, "kept_weights", watched)
    assert explained() == expected
    assert callers[for_search] is callers[gradient_params] is not threading.current_thread()


def test_a_large_model_keeps_its_copies_of_kernels_until_a_parameter_is_replaced(monkeypatch):
    def run(model):
        records = model.attribute(lines_of(FILES / "more.de")[:3])
        return [np.array(record["scores"]["saliency"]) for record in records]

    def before_and_after():
        model = faithjax.load(FILES / "models/transformer")
        before, kept = run(model), dict(model._translator.derived)
        run(model)
        assert all(model._translator.derived[key] is kept[key] for key in kept)
        layer = model.params["decoder.0.cross.query"]
        layer["kernel"] = -layer["kernel"]
        return kept, before, run(model)

    kept, *plain = before_and_after()
    assert not kept
    assert not np.array_equal(plain[0][0], plain[1][0])
    monkeypatch.setattr(chunking, "LARGE_MODEL", 0)
    monkeypatch.setattr(turned, "SMALLEST", 0)
    kept, *quick = before_and_after()
    assert len(kept) == 2
    assert turned.TURNED in kept[for_search][1]["decoder.0.cross.query"]
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4), quick, plain)


def test_a_call_collects_garbage_rarely_and_puts_the_threshold_back():
    @checked
    def threshold(fails=False):
        if fails:
            raise KeyError
        return gc.get_threshold()[0]

    usual = gc.get_threshold()
    assert threshold() > usual[0]
    with pytest.raises(KeyError):
        threshold(fails=True)
    assert gc.get_threshold() == usual
    gc.set_threshold(0)  # The user has turned collecting off.
    try:
        assert threshold() == 0
    finally:
        gc.set_threshold(*usual)
