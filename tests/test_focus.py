"""One span of a target: against the whole map, a plain loop, and through every interface."""

import csv
import dataclasses
import json

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT

import faithjax
from faithjax.analysis.source_contrast import changes
from faithjax.analysis.spans import find_span
from faithjax.attribution.methods import METHODS, is_supported
from faithjax.errors import InputError
from faithjax.models.interface import decoder_inputs, encode
from faithjax.storage.records import read_records

KEY = jax.random.key(0)
SIZES = {"source_vocabulary": 11, "target_vocabulary": 9, "width": 8}
MODELS = {
    "transformer": faithjax.Transformer(**SIZES, heads=2, encoder_layers=1, decoder_layers=2),
    "causal": faithjax.Causal(**SIZES, heads=2, decoder_layers=2, instruction_ids=(3, 4)),
    "pointer": faithjax.Pointer(faithjax.LSTM(**SIZES, encoder_layers=1, decoder_layers=1)),
}
SOURCES, TARGETS = [[1, 4, 5, 6, 2], [1, 9, 2]], [[4, 5, 6, 7, 2], [6, 7, 8, 2]]
BATCH = faithjax.make_batch(SOURCES, TARGETS, fixed_ids=[1, 2])
SPAN = np.array([[0, 1, 1, 0, 0], [0, 0, 1, 0, 0]], bool)
SUBWORDS = ROOT / "tests/released/files/models/transformer"
SOURCE, TARGET = "der Hund sieht die Katze .", "the dog sees the cat ."


@pytest.fixture(scope="module")
def loaded():
    return faithjax.load(SUBWORDS)


def scores(model, batch, methods, **options):
    run = lambda params: faithjax.attribute(  # noqa: E731
        model, params, batch, methods, key=KEY, samples=2, steps=2, **options
    )
    return jax.device_get(jax.jit(run)(jax.jit(model.init)(KEY)))


@pytest.mark.parametrize("name", MODELS)
def test_a_focus_is_the_sum_of_its_rows(name):
    model = MODELS[name]
    linear = [m for m in METHODS if is_supported(model, m) and "li" not in m.split("_")]
    methods = linear if name == "transformer" else {"saliency", "posterior"} & {*linear}
    whole = scores(model, BATCH, [*methods], prefix=True)
    found = scores(model, BATCH, [*methods], prefix=True, focus=jnp.asarray(SPAN))
    for method in methods:
        for part in ("signed", "prefix"):
            if (rows := getattr(whole[method], part)) is not None:
                expected = (rows * SPAN[..., None]).sum(axis=1, keepdims=True)
                assert getattr(found[method], part) == pytest.approx(expected, abs=2e-5), method


def log_prob(model, params, source, target, span, embeddings=None):
    """Of one sentence's span, with nothing shared with the code under test but the model."""
    source, target = jnp.array([source]), jnp.array([target])
    inputs = model.embed_target(params, decoder_inputs(model, target))
    embeddings = model.embed_source(params, source) if embeddings is None else embeddings
    memory = encode(model, params, embeddings, source, source >= 0)
    logits = model.logits(params, model.decode(params, memory, inputs).features)
    return sum(jax.nn.log_softmax(logits)[0, t, target[0, t]] for t in span)


def test_a_foil_of_another_length_matches_a_loop():
    model = MODELS["transformer"]
    params = jax.jit(model.init)(KEY)
    instead = jnp.array([[-1, 8, 3, 3, -1], [-1] * 5])
    methods = ["li", "scaled_li", "saliency", "occlusion"]
    found = scores(model, BATCH, methods, focus=jnp.asarray(SPAN), instead=instead)

    @jax.jit
    def ratio(source, embeddings=None):
        ours = log_prob(model, params, source, TARGETS[0], [1, 2], embeddings)
        return ours - log_prob(model, params, source, [4, 8, 3, 3], [1, 2, 3], embeddings)

    clean = model.embed_source(params, jnp.array(SOURCES[:1]))
    (gradient,) = np.array(jax.jit(jax.grad(ratio, argnums=1))(SOURCES[0], clean))
    assert found["li"].signed[0, 0] == pytest.approx(abs(gradient).mean(-1), abs=1e-5)
    scaled = abs(gradient).mean(-1) * np.linalg.norm(clean[0], axis=-1)
    assert found["scaled_li"].signed[0, 0] == pytest.approx(scaled, abs=1e-5)
    assert found["saliency"].signed[0, 0] == pytest.approx(
        (gradient * np.array(clean[0])).sum(-1), abs=1e-5
    )
    falls = [ratio(SOURCES[0]) - ratio(SOURCES[0][:i] + SOURCES[0][i + 1 :]) for i in (1, 2, 3)]
    assert found["occlusion"].signed[0, 0, 1:4] == pytest.approx(np.array(falls), abs=1e-5)
    plain = scores(model, BATCH, ["saliency"], focus=jnp.asarray(SPAN))["saliency"]
    assert found["saliency"].signed[1] == pytest.approx(plain.signed[1], abs=1e-6)


def test_a_long_prompts_backward_pass_keeps_no_layers_weights():
    """Kept, the 16 layers' weights alone would be 16 times one layer's."""
    model = dataclasses.replace(MODELS["causal"], decoder_layers=16)
    batch = faithjax.make_batch([[4] * 1024], [[5, 2]])

    def run(params):
        return faithjax.attribute(model, params, batch, ["li"], key=KEY, focus=batch.target == 5)

    compiled = jax.jit(run).lower(jax.eval_shape(model.init, KEY)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 14 * (4 * model.heads * 1024**2)


def test_the_record_has_the_sum_of_the_maps_rows(loaded):
    options = {"methods": ["saliency", "occlusion"], "target_prefix": True}
    (whole,) = loaded.attribute([SOURCE], [TARGET], **options)
    lines = [SOURCE] * 4 + [""], [TARGET] * 5
    focus = ["dog sees", (4, 12), np.array([5, 11]), None, "dog"]
    records = loaded.attribute(*lines, focus=focus, **options)
    found = records[0]["focus"]
    assert (found["text"], found["start"], found["end"]) == ("dog sees", 4, 12)
    assert records[1]["focus"] == found
    assert ["focus" in record for record in records] == [True] * 3 + [False] * 2
    assert records[2]["focus"]["start"] <= 5 and records[2]["focus"]["end"] >= 11
    rows = slice(*found["pieces"])
    for method in options["methods"]:
        expected = np.sum(whole["scores"][method][rows], axis=0)
        assert found["scores"][method] == pytest.approx(expected, abs=2e-3)
        by_word = [
            sum(
                s
                for s, p in zip(expected, whole["source"]["pieces"], strict=True)
                if n in p["words"]
            )
            for n in range(6)
        ]
        assert found["word_scores"][method] == pytest.approx(by_word, abs=4e-3)
        assert {link["target"] for link in records[0]["links"][method]} == {1, 2}
    earlier = [row[: rows.start] for row in whole["target_prefix"]["saliency"]["scores"][rows]]
    assert found["target_prefix"]["saliency"] == pytest.approx(np.sum(earlier, axis=0), abs=2e-3)


def text_log_prob(loaded, source, target, pieces):
    ids = loaded.encode([source])[0], loaded.encode([target], side="target")[0]
    return float(jax.jit(lambda: log_prob(loaded.model, loaded.params, *ids, range(*pieces)))())


def test_a_contrast_and_a_source_contrast_match_a_loop(loaded):
    other, contrast = "der Mann sieht die Frau .", "the woman sees the cat ."
    (record,) = loaded.attribute(
        [SOURCE], [TARGET], focus=["dog"], contrasts=[contrast], source_contrasts=[other]
    )
    found = record["focus"]
    foil = found["pieces"][0], found["pieces"][0] + len(found["foil"]["ids"])

    def ratio(source):
        ours = text_log_prob(loaded, source, TARGET, found["pieces"])
        return ours - text_log_prob(loaded, source, contrast, foil)

    assert found["foil"]["text"] == "woman"
    assert found["difference"] == pytest.approx(first := ratio(SOURCE), abs=1e-3)
    assert found["source_contrast"]["difference"] == pytest.approx(
        first - (last := ratio(other)), abs=1e-3
    )
    man, woman = found["source_contrast"]["changes"]
    assert (man["text"], man["other"], woman["text"], woman["start"]) == (
        "Hund",
        "Mann",
        "Katze",
        19,
    )
    only, but = ratio("der Mann sieht die Katze ."), ratio("der Hund sieht die Frau .")
    assert man["score"] == pytest.approx((first - only + but - last) / 2, abs=1e-3)
    assert man["score"] + woman["score"] == pytest.approx(first - last, abs=1e-3)


WORDS = st.lists(st.sampled_from(["a", "b", "é", "猫", ",", "ab-c", "😀"]), min_size=1, max_size=8)


@hypothesis.given(WORDS, WORDS)
def test_all_changes_turn_one_source_into_the_other(first, second):
    source, other = " ".join(first), " ".join(second)
    for ours, theirs in reversed(changes(source, other)):
        source = source[: ours.start] + theirs.text + source[ours.end :]
    assert source == other


@pytest.mark.parametrize(
    ("target", "focus", "expected"),
    [
        ("Comment peut-elle voir ?", "elle", (13, 17)),
        ("elle est belle", "elle", (0, 4)),
        ("😀 un cafe\u0301.", "café", (5, 10)),
        ("我爱猫。", "猫", (2, 3)),
        ("a b", " ", None),
    ],
)
def test_a_word_is_found_by_its_text(target, focus, expected):
    assert find_span(target, focus, 1) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": ["the"]}, "more than once; give its span, 0:3 or 13:16"),
        ({"focus": ["do"]}, "'do' is no word of"),
        ({"focus": [(4, 99)]}, "no span of the 22 characters"),
        ({"focus": [(3, 4)]}, "no span"),
        ({"focus": "dog"}, "a list with an entry for each sentence"),
        ({"focus": [4]}, "a word's text, or \\(start, end\\)"),
        ({"focus": ["dog", "cat"]}, "1 sources but 2 focus"),
        ({"focus": ["dog"], "contrasts": ["the dog sees the man ."]}, "does not differ at 'dog'"),
        ({"focus": ["dog"], "swap": True}, "needs a model that writes the target"),
        ({"source_contrasts": ["der Mann"]}, "give a focus too"),
    ],
)
def test_a_wrong_focus_is_refused(loaded, options, message):
    with pytest.raises(InputError, match=message):
        loaded.attribute([SOURCE], [TARGET], **options)


def test_the_commands_take_a_focus_and_a_file_of_sentences(cli, refused, tmp_path):
    files = {"de": [SOURCE, "", "die Frau schläft ."], "en": [TARGET, "", "the woman sleeps ."]}
    for name, lines in (files | {"focus": ["17:20", "", "woman"]}).items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    texts = f"--model={SUBWORDS}", f"--source={tmp_path}/de", f"--target={tmp_path}/en"
    _, whole, _ = cli("align", *texts)
    outputs = f"--records={tmp_path}/r.jsonl", f"--table={tmp_path}/t.csv"
    _, links, _ = cli("align", *texts, f"--focus={tmp_path}/focus", *outputs)
    kept = [
        [link for link in line.split() if link.endswith(f"-{word}")]
        for line, word in zip(whole.splitlines(), (4, 0, 1), strict=True)
    ]
    assert [line.split() for line in links.splitlines()] == kept
    assert [r.get("focus", {}).get("text") for r in read_records(tmp_path / "r.jsonl")] == [
        *("cat", None, "woman")
    ]
    rows = list(csv.DictReader((tmp_path / "t.csv").open()))
    assert [row["word"] for row in rows if row["target"] == "woman"] == files["de"][2].split()

    status, shown, _ = cli("explain", *texts, "--focus=.", "--methods=saliency")
    assert (status, shown.count("“.” (p = ")) == (0, 2)
    status, shown, _ = cli("explain", *texts, "--methods=attention", f"--output={tmp_path}/p.html")
    assert status == 0 and "line 1" in shown and "line 3" in shown
    for kind in ("html", "svg"):
        assert (
            cli("explain", f"--records={tmp_path}/r.jsonl", f"--output={tmp_path}/f.{kind}")[0] == 0
        )
    assert "line 1: the focus 'woman' is no word" in refused("align", *texts, "--focus=woman")
    assert "give either --text" in refused("explain", *texts, "--text=a")
    assert "overwrite" in refused(
        "align", *texts, f"--focus={tmp_path}/focus", f"--output={tmp_path}/focus"
    )

    damaged = json.loads((tmp_path / "r.jsonl").read_text().splitlines()[0])
    damaged["focus"]["word_scores"]["aligner"].pop()
    (tmp_path / "r.jsonl").write_text(json.dumps(damaged))
    assert "damaged" in refused("explain", f"--records={tmp_path}/r.jsonl")
