"""The pointer decoder, against a loop that writes out p(y | i) for every step and position."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import lines_of, random_params, tiny_lstm, tiny_transformer, write
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import faithjax
from faithjax import OBJECTIVES
from faithjax.cli.main import run
from faithjax.config import DEMO, load_config
from faithjax.datasets.demo import demo_corpus
from faithjax.experiment import inputs
from faithjax.experiment.plan import make_plan
from faithjax.faithfulness.laws import POINTER_LAWS
from faithjax.formats.corpus import write_corpus
from faithjax.storage.files import read_json, read_json_lines
from faithjax.training.gradients import loss_gradients

KEY = jax.random.key(0)
COPIES = (-1, -1, -1, 3, 7, -1, 4, -1, 8, -1, -1)
SOURCES = [[1, 3, 4, 5, 6, 2], [1, 8, 9, 2], [1, 5, 2]]
TARGETS = [[4, 7, 3, 2], [8, 6, 7, 5, 2], [3, 2]]
BATCH = faithjax.make_batch(SOURCES, TARGETS, fixed_ids=[1, 2])
BODIES = {
    "lstm": tiny_lstm,
    "transformer": lambda: tiny_transformer(tied_output=True, decoder_layers=1),
}
teacher_force = jax.jit(faithjax.teacher_force, static_argnums=0)


def tiny_pointer(body="lstm", seed=0):
    model = faithjax.Pointer(BODIES[body]()[0], copies=COPIES)
    return model, random_params(model, seed)


def by_loop(model, params, source, target):
    """p(y | i) as [target, source, vocabulary], and softmax(b_i). Both bodies scale by √8."""
    p = jax.tree.map(lambda leaf: np.asarray(leaf, float), params)
    table = p["target_embedding"]["table"]

    def dense(layer, x):
        return x @ layer["kernel"] + layer["bias"]

    words = []
    for token in source:
        embedding = p["source_embedding"]["table"][token] * 8**0.5
        words.append(table[:, :4] @ dense(p["pointer.word"], embedding))
        if COPIES[token] >= 0:
            words[-1][COPIES[token]] += 4 + dense(p["pointer.copy"], embedding)[0]
    cell, hidden, rows, lstm = np.zeros(4), np.zeros(4), [], p["pointer.prefix"]
    for previous in [1, *target[:-1]]:
        embedding = p["target_embedding"]["table"][previous] * 8**0.5
        i, f, g, o = np.split(dense(lstm["input"], embedding) + hidden @ lstm["recurrent"], 4)
        cell = expit(f) * cell + expit(i) * np.tanh(g)
        hidden = expit(o) * np.tanh(cell)
        a = table[:, :4] @ np.tanh(dense(p["pointer.say"], hidden)) + p["output"]["bias"]
        rows.append([softmax(a), *(softmax(2 * np.tanh(a / 2) + b) for b in words[1:])])
    return np.array(rows), softmax(words, axis=1)


@pytest.mark.parametrize("body", BODIES)
def test_the_output_the_posterior_and_the_loss_match_a_loop(body):
    model, params = tiny_pointer(body)

    @jax.jit
    def results():
        options = {"key": KEY, "objective": OBJECTIVES["baseline"], "saliency": False}
        return (
            faithjax.teacher_force(model, params, BATCH),
            faithjax.attribute(model, params, BATCH, ["posterior"], key=KEY)["posterior"].signed,
            faithjax.faithful_step(model, params, BATCH, **options),
        )

    (trace, posterior, output), loss = results(), 0
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        given_position, lexicon = by_loop(model, params, source, target)
        cells = row, slice(len(target)), slice(len(source))
        joint = np.asarray(trace.attention[:, 0, 0][cells])[..., None] * given_position
        np.testing.assert_allclose(np.exp(trace.features[cells[:2]]), joint.sum(axis=1), 1e-4)
        shares = joint[np.arange(len(target)), :, target]
        np.testing.assert_allclose(posterior[cells], shares / shares.sum(1)[:, None], atol=1e-5)
        loss -= np.log(shares.sum(axis=1)).sum() + 0.5 * np.log(lexicon[:, target].sum(0)).sum()
    assert output.loss * output.tokens == pytest.approx(loss, rel=1e-5)


def test_the_null_term_matches_a_loop():
    model, params = tiny_pointer()
    params["output"]["bias"] = params["output"]["bias"].at[7].set(4.0)  # It needs no word.
    objective = OBJECTIVES["baseline"].replace(terms={"null": 1.0, "lexicon": 0.0})
    output = jax.jit(
        lambda: faithjax.faithful_step(
            model, params, BATCH, key=KEY, objective=objective, saliency=False
        )
    )()
    attention, terms = teacher_force(model, params, BATCH).attention[:, 0, 0], []
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        given_position, _ = by_loop(model, params, source, target)
        for t, token in enumerate(target[:-2]):  # The last two count as stops.
            from_null, *from_words, _ = given_position[t, :, token]
            needs_none = np.mean(from_words) > 0.3 or from_null > 0.5
            terms.append(-np.log(attention[row, t, 0] * from_null) * needs_none)
    assert 0 < np.count_nonzero(terms) < len(terms)
    found = (output.loss - output.cross_entropy) * output.tokens
    assert found == pytest.approx(sum(terms), rel=1e-4)


@pytest.mark.parametrize("body", BODIES)
def test_a_forecast_adds_the_bodys_own_cross_entropy_and_changes_no_output(body):
    plain, _ = tiny_pointer(body)
    model = dataclasses.replace(plain, forecasts=True)
    params, options = random_params(model), {"key": KEY, "objective": OBJECTIVES["baseline"]}
    without, found = (
        jax.jit(lambda: faithjax.faithful_step(each, params, BATCH, saliency=False, **options))()
        for each in (plain, model)
    )
    states, layer = teacher_force(model.body, params, BATCH).features, params["pointer.forecast"]
    vectors = np.asarray(states) @ np.asarray(layer["kernel"]) + np.asarray(layer["bias"])
    table, bias = map(np.asarray, (params["target_embedding"]["table"], params["output"]["bias"]))
    guesses = softmax(vectors @ table[:, :4].T + bias, axis=-1)
    loss = -sum(np.log(guesses[n, t, y]) for n, ys in enumerate(TARGETS) for t, y in enumerate(ys))
    assert (found.loss - without.loss) * found.tokens == pytest.approx(0.5 * loss, rel=1e-4)
    np.testing.assert_array_equal(
        *(teacher_force(each, params, BATCH).features for each in (plain, model))
    )


@pytest.mark.parametrize("law", POINTER_LAWS)
@pytest.mark.parametrize("body", BODIES)
def test_laws(body, law):
    faithjax.check_laws(*tiny_pointer(body), BATCH, law)


@pytest.mark.parametrize("body", BODIES)
def test_a_body_alone_breaks_the_pointers_law(body):
    with pytest.raises(AssertionError, match="without weight changes the output"):
        faithjax.check_laws(*BODIES[body](), BATCH, "no_weight_no_say")


@jax.jit(static_argnums=0)
def under(model, params, batch, attention):
    return model.replay(params, faithjax.teacher_force(model, params, batch), attention)


@settings(max_examples=30)
@given(st.sampled_from(list(BODIES)), st.integers(0, 2**31), st.floats(0.1, 4))
def test_for_any_weights_only_the_attended_words_count(body, seed, scale):
    model, random = tiny_pointer(body)[0], np.random.default_rng(seed)
    params = random_params(model, seed, scale)
    attended = (random.random(BATCH.source.shape) < 0.5) & np.asarray(BATCH.source_mask)
    attention = jnp.asarray(
        random.random((3, 1, 1, 5, 6)) * attended[:, None, None, None], "float32"
    )
    other = jnp.where(attended, BATCH.source, random.integers(0, 11, attended.shape))
    before, after = (
        under(model, params, BATCH.replace(source=x), attention) for x in (BATCH.source, other)
    )
    assert np.isfinite(before).all()
    np.testing.assert_array_equal(before, after)


@dataclasses.dataclass(frozen=True)
class WithoutMixture:
    """The pointer as any other model, so that the loss goes through `replay` and `logits`."""

    model: faithjax.Pointer

    def decode(self, *args, **options):
        trace = self.model.decode(*args, **options)
        return trace.replace(mixture=None, history=trace)

    def replay(self, params, trace, attention, *, heads=None):
        return self.model.replay(params, trace.history, attention, heads=heads)

    def __getattr__(self, name):
        return getattr(self.model, name)


@pytest.mark.parametrize("name", ["all", "guarded"])
def test_training_by_the_mixture_gives_the_plain_gradient(name):
    model, params = tiny_pointer()
    objective = OBJECTIVES[name].replace(terms=OBJECTIVES[name].terms | {"lexicon": 0.0})
    options = {"key": KEY, "objective": objective, "saliency": False, "heads": None}
    quick, plain = (
        jax.jit(lambda: loss_gradients(each, params, BATCH, **options))()
        for each in (model, WithoutMixture(model))
    )
    del quick[1]["lexicon"], plain[1]["lexicon"]
    assert quick[1]["faithfulness_loss"] < 0
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-3, 1e-4), quick, plain)


@pytest.mark.parametrize(
    "options", [{"width": 9}, {"bound": 0}, {"copies": (1, 2)}, {"copies": (9,) * 11}]
)
def test_settings_that_cannot_work_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        faithjax.Pointer(tiny_lstm()[0], **options)


def test_only_a_pointer_has_a_posterior():
    with pytest.raises(faithjax.InputError, match="posterior does not work on the architecture"):
        faithjax.attribute(*tiny_lstm(), BATCH, ["posterior"], key=KEY)


def test_a_body_that_cannot_take_a_pointer_is_refused_before_training():
    with pytest.raises(faithjax.InputError, match="must be an LSTM or a Transformer"):
        make_plan(
            load_config(DEMO, {"model.architecture": "convs2s", "runs": "pointer"}), "experiment"
        )


def test_with_subwords_every_source_token_can_be_copied():
    flags = {"text.vocabulary": "sentencepiece", "text.vocab_size": "150", "model.width": "8"}
    translator, _ = inputs.starting_point(load_config(DEMO, flags), demo_corpus(300), pointer=True)
    assert translator.model.copies[3:] == tuple(range(3, 150))
    name = "Berta Hundsdorf"
    assert translator.source.encode(name).ids == [1, *translator.target.encode(name).ids]


def test_training_hides_the_full_stop_of_every_eighth_source():
    config, corpus = load_config(DEMO, {"model.width": "8"}), demo_corpus(40)
    translator, data = inputs.starting_point(config, corpus, pointer=True)
    lines = corpus.splits["train"].source
    assert sum(line.endswith(" .") for line in lines[::8]) > 1
    shown = [line.rstrip(" .?!") if n % 8 == 0 else line for n, line in enumerate(lines)]
    assert list(data.sources) == [translator.source.encode(line).ids for line in shown]


@pytest.fixture(scope="module")
def pointer_run(tmp_path_factory):
    """A pointer on the demo's corpus, where every fifth pair starts with a name of its own."""
    folder, corpus = tmp_path_factory.mktemp("pointer"), demo_corpus(3000)
    write_corpus(folder / "data", ("de", "en"), corpus)
    for path in (folder / "data").glob("train.[de][en]"):
        write(path, [f"N{n} : {x}" if n % 5 == 0 else x for n, x in enumerate(lines_of(path))])
    (folder / "data/train.gold").unlink(missing_ok=True)
    flags = (
        f"data.dir={folder / 'data'} runs=pointer model.width=48 train.steps=400 "
        "train.checkpoints=1 train.learning_rate=0.02 finetune.steps=60 finetune.checkpoints=1 "
        "stress.k=2 stress.valid_sentences=20 stress.test_sentences=100 align.methods=attention"
    )
    assert (
        run([f"--workdir={folder / 'run'}", *(f"--config.{flag}" for flag in flags.split())]) == 0
    )
    return folder / "run"


@pytest.mark.xdist_group("pointer")
class TestOnText:
    TEXT = "Zürich : der Hund hat die Katze nicht gesehen ."

    @pytest.fixture
    def loaded(self, pointer_run):
        return faithjax.load(pointer_run / "models/pointer")

    def test_it_translates_steers_and_aligns_with_no_penalty(self, pointer_run):
        found = read_json(pointer_run / "results.json")["runs"]["pointer"]
        rates = found["alignment"]["test"]["methods"]
        assert found["bleu"] > 85
        assert found["unseen"]["content"]["occlusion"] > 0.85
        assert found["unseen"]["content"]["steering"] > 0.75
        assert rates["posterior"]["aer"] < 0.15
        assert rates["aligner"]["aer"] <= rates["attention"]["aer"] + 0.01
        assert "posterior" in read_json(pointer_run / "models/pointer/aligner.json")["signals"]

    def test_the_totals_count_the_tokens_from_no_word(self, pointer_run):
        records = read_json_lines(pointer_run / "evaluation/pointer/test.stress.jsonl")
        pairs = [pair for r in records for pair in zip(r["no_word"], r["tokens"], strict=True)]
        expected = {
            "share": np.mean([share > 0.5 for share, _ in pairs]),
            "passed_or_no_word": np.mean(
                [x > 0.5 or t["tests"]["all"]["passed"] for x, t in pairs]
            ),
        }
        found = read_json(pointer_run / "results.json")["runs"]["pointer"]["no_word"]["overall"]
        assert found == pytest.approx(expected)
        assert 0 < found["share"] < 0.5

    @pytest.mark.parametrize("beam", [1, 3])
    def test_an_unseen_name_is_copied(self, loaded, beam):
        first, empty, plain = loaded.translate([self.TEXT, "", self.TEXT[9:]], beam=beam)
        assert (first, empty) == (f"Zürich : {plain}", "")
        assert "dog" in plain

    def test_a_record_marks_the_copy_and_null(self, loaded):
        (record,) = loaded.attribute([self.TEXT], methods=["posterior"])
        source, target = (record[side]["pieces"] for side in ("source", "target"))
        assert [piece["text"] for piece in source[:2]] == ["NULL", "Zürich"]
        assert [piece["text"] for piece in target if piece.get("copied")] == ["Zürich"]
        posterior = np.array(record["scores"]["posterior"])
        np.testing.assert_allclose(posterior.sum(axis=1), 1, atol=1e-3)
        np.testing.assert_allclose(record["no_word"], posterior[:, [0, -1]].sum(axis=1), atol=1e-3)
        by_word = np.array(record["word_scores"]["posterior"])
        links = {(link["target"], link["source"]) for link in record["links"]["posterior"]}
        assert (0, 0) in links
        assert links == set(map(tuple, np.argwhere(by_word > 0.6).tolist()))
        assert loaded.decode(loaded.encode([self.TEXT[9:]]), side="source") == [self.TEXT[9:]]

    def test_every_command_takes_it(self, pointer_run, cli, tmp_path):
        model = f"--model={pointer_run / 'models/pointer'}"
        source = write(tmp_path / "de", ["der <b>Hund</b> hat die Katze gesehen ."])
        target = write(tmp_path / "en", ["the dog has seen the cat ."])
        status, output, _ = cli("project", model, f"--source={source}", f"--target={target}")
        assert (status, output) == (0, "the <b>dog</b> has seen the cat .\n")
        write(source, ["der Hund hat die Katze gesehen ."])
        sides = model, f"--source={source}", f"--target={target}"
        assert {"1-1", "4-5"} <= set(cli("align", *sides)[1].split())
        assert cli("check", *sides)[0] == 0
        status, output, _ = cli("evaluate", *sides, "--methods=posterior,li,norm_attention")
        assert status == 0
        steer = "--steer=dog:Katze", "--k=1", "--samples=2", f"--text={lines_of(source)[0]}"
        status, output, _ = cli("explain", model, *steer)
        assert status == 0
        assert "the cat ha" in output
        assert "posterior" in output


def test_the_model_folder_names_the_body_and_the_pointer():
    from faithjax.models import describe_model, make_model

    model = tiny_pointer("transformer")[0]
    stored = json.loads(json.dumps(describe_model(model)))
    assert stored["architecture"] == "transformer"
    assert make_model(stored) == model
