"""`faithjax.wrap`, on the docs' GRU, which has the required members and no others."""

import contextlib
import dataclasses
import re

import hypothesis
import jax
import numpy as np
import pytest
import sentencepiece
import tokenizers
from helpers import ROOT, lines_of
from hypothesis import strategies as st
from released.cases import FILES
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

import faithjax
from faithjax import InputError
from faithjax.attribution.methods import METHODS

pytestmark = pytest.mark.xdist_group("wrap")

SOURCES = ["der Hund sucht den Ball", "der Mann sieht den Baum"]
TARGETS = ["the dog seeks the ball", "the man sees the tree"]
MEMBERS = """start_id end_id init embed_source embed_target encode decode replay logits init_cache
    step attention_score""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def docs(tmp_path_factory):
    """The names that the page's examples define, and the folder in which they ran."""
    page = (ROOT / "docs/own-model.md").read_text(encoding="utf-8")
    first, second = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {"__name__": "example", "folder": tmp_path_factory.mktemp("wrap")}
    with contextlib.chdir(names["folder"]):
        exec(first.partition("model = AttentiveGRU()")[0] + second, names)
    return names


@pytest.fixture(scope="module")
def gru(docs):
    return docs["gru"]


def wrapped(docs, tokenizer, size, **options):
    model = docs["AttentiveGRU"](vocabulary=size)
    params = jax.tree.map(
        lambda leaf: np.random.default_rng(0).normal(size=leaf.shape).astype("f"),
        jax.eval_shape(model.init, jax.random.key(0)),
    )
    return faithjax.wrap(model, params, source=tokenizer, languages="de-en", **options)


def test_the_docs_gru_translates_and_gets_its_page(docs, gru):
    assert gru.translate(docs["sources"]) == docs["targets"]
    assert gru.translate(SOURCES, beam=2) == TARGETS
    assert gru.decode(gru.encode(SOURCES), side="source") == SOURCES
    page = (docs["folder"] / "gru.html").read_text(encoding="utf-8")
    assert "AttentiveGRU" in page
    assert TARGETS[0] in page


def test_its_scores_are_those_of_the_pure_functions(docs, gru):
    ids = [
        [docs["words"].index(word) for word in line.split()] for line in (SOURCES[0], TARGETS[0])
    ]
    batch = faithjax.make_batch([ids[0]], [[*ids[1], 2]])
    expected = jax.jit(faithjax.word_saliency, static_argnums=0)(gru.model, gru.params, batch)
    (record,) = gru.attribute(SOURCES[:1], TARGETS[:1])
    np.testing.assert_allclose(record["scores"]["saliency"], expected[0], 1e-3, 1e-4)


def test_evaluate_runs_each_method_that_needs_no_optional_member(gru):
    summary, _ = gru.evaluate(SOURCES, TARGETS, samples=2, steps=2)
    lacking = {"alti", "norm_attention", "posterior"}
    assert set(METHODS) - set(summary["erasure"]) == lacking
    for name in lacking:
        with pytest.raises(InputError, match=f"{name} does not work on the architecture Attentive"):
            gru.attribute(SOURCES, methods=[name])


def test_the_other_methods_work_too(docs, gru, tmp_path):
    summary, records = gru.stress(SOURCES, references=TARGETS)
    assert summary["bleu"] == pytest.approx(100)
    assert [token["class"] for token in records[0]["tokens"]][:2] == ["function", "content"]
    aligner = gru.calibrate(docs["sources"], docs["targets"], signals=["heads", "spelling"])
    for links in gru.align(SOURCES, TARGETS).links + gru.align(SOURCES, aligner=aligner).links:
        assert links
        assert all(0 <= index < 5 for link in links for index in link)
    (record,) = gru.check(SOURCES[:1], TARGETS[:1])
    assert len(record["check"]["omitted"]) == 5
    assert gru.project([f"<b>{SOURCES[0]}</b>"], TARGETS[:1]).targets == [f"<b>{TARGETS[0]}</b>"]
    assert gru.translate([f"<b>{SOURCES[0]}</b>"], markup=True) == [f"<b>{TARGETS[0]}</b>"]
    steered = gru.steer(SOURCES[0], {"dog": "Ball"})
    assert steered["steering"]["edits"][0]["likeliest"]
    with pytest.raises(InputError, match="Hugging Face"):
        gru.export(tmp_path / "out")


def test_a_span_and_a_context_are_explained(gru):
    (record,) = gru.attribute(SOURCES[:1], TARGETS[:1], focus=["ball"], methods=["occlusion"])
    assert "ball" in str(record["focus"])
    contexts = {"source_contexts": ["der Mann"], "target_contexts": ["the man"]}
    (record,) = gru.context(SOURCES[:1], TARGETS[:1], focus=["dog"], **contexts)
    (span,) = record["context"]["spans"]
    assert [word["text"] for word in span["source_context"]] == ["der", "Mann"]


def test_a_built_in_model_gives_the_results_of_load():
    loaded = faithjax.load(FILES / "models/lstm")
    sides = loaded._translator.source, loaded._translator.target
    source, target = ([s.vocabulary.piece(i)[0] for i in range(len(s.vocabulary))] for s in sides)
    options = {"source": source, "target": target, "languages": ("de", "en")}
    suffix = [2] * sides[0].end_token
    again = faithjax.wrap(loaded.model, loaded.params, **options, source_suffix=suffix)
    lines = lines_of(FILES / "more.de")[:3]
    assert jax.tree.all(jax.tree.map(np.array_equal, again.batch(lines), loaded.batch(lines)))


def trained(kind):
    special = {"special_tokens": ["[PAD]", "[BOS]", "[EOS]", "[UNK]"], "show_progress": False}
    model, trainer, decoder = {
        "words": (models.WordLevel, trainers.WordLevelTrainer(**special), None),
        "wordpiece": (
            models.WordPiece,
            trainers.WordPieceTrainer(vocab_size=50, **special),
            decoders.WordPiece(),
        ),
        "suffix": (
            models.BPE,
            trainers.BpeTrainer(vocab_size=50, end_of_word_suffix="</w>", **special),
            decoders.BPEDecoder(),
        ),
        "bytes": (models.BPE, trainers.BpeTrainer(vocab_size=35, **special), decoders.ByteLevel()),
    }[kind]
    tokenizer = tokenizers.Tokenizer(model(unk_token="[UNK]"))
    is_bytes = kind == "bytes"
    tokenizer.pre_tokenizer = (
        pre_tokenizers.ByteLevel(False) if is_bytes else pre_tokenizers.Whitespace()
    )
    if decoder:
        tokenizer.decoder = decoder
    tokenizer.train_from_iterator(SOURCES + TARGETS, trainer)
    tokenizer.post_processor = processors.BertProcessing(("[EOS]", 2), ("[BOS]", 1))
    return tokenizer


@pytest.mark.parametrize("kind", ["words", "wordpiece", "suffix", "bytes"])
def test_a_tokenizer_gives_its_own_ids_and_text(docs, kind):
    tokenizer = trained(kind)
    model = wrapped(docs, tokenizer, tokenizer.get_vocab_size() + 3)

    @hypothesis.given(
        st.lists(st.sampled_from(" ".join(SOURCES + TARGETS).split()), min_size=1, max_size=9)
    )
    def holds(words):
        ids = tokenizer.encode(line := " ".join(words)).ids
        assert (model.encode([line]), model.encode([line], side="target")) == ([ids], [ids[1:]])
        assert model.decode([ids[1:]]) == model.decode([ids], side="source") == [line]

    holds()
    assert model.encode(["der ß"])[0][-2:] == [3, 2]
    assert 2 not in model.encode(["[EOS] der"])[0][:-1]
    (perturbable,) = model.batch(["der"], ["the"]).perturbable.tolist()
    assert perturbable == [False, *[True] * (len(perturbable) - 2), False]


def test_sentencepiece_as_a_file_or_an_object(docs):
    path = ROOT / "tests/toolkits/opennmt-py/sentencepiece.model"
    processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
    ids = processor.encode(SOURCES)
    assert wrapped(docs, path, 400).encode(SOURCES) == ids
    framed = wrapped(docs, processor, 400, source_prefix=[1], source_suffix=[2])
    assert framed.encode(SOURCES) == [[1, *row, 2] for row in ids]


def test_a_source_word_may_have_the_id_of_the_targets_end(docs):
    model = wrapped(docs, ["a", "b", "c", "d"], 4, target=["x", "START", "STOP", "y"])
    assert model.batch(["a c d"], ["y"]).perturbable.all()
    assert model.decode(model.encode(["a c d"]), side="source") == ["a c d"]
    with pytest.raises(InputError, match="line 2: the model's vocabulary lacks 'e'"):
        model.translate(["a", "b e"])


@pytest.mark.parametrize("member", MEMBERS)
@pytest.mark.parametrize("bases", [(), (faithjax.Model,)])
def test_a_missing_member_is_named(docs, gru, member, bases):
    kept = {name: vars(docs["AttentiveGRU"])[name] for name in MEMBERS if name != member}
    with pytest.raises(InputError, match=f"Mine lacks {member} of"):
        faithjax.wrap(
            type("Mine", bases, kept)(), gru.params, source=docs["words"], languages="de-en"
        )


def test_other_faults_are_named(docs, gru):
    words, kind = docs["words"], docs["AttentiveGRU"]

    class Unsteerable(kind):
        def step(self, params, memory, cache, token): ...

    class Untraced(kind):
        def decode(self, *arguments, **keywords): ...

    @dataclasses.dataclass
    class Mutable:
        def __getattr__(self, name):
            return getattr(gru.model, name)

    usual = {"model": gru.model, "params": gru.params, "source": words, "languages": "de-en"}
    for given, cause in [
        ({"model": Unsteerable(19, 32)}, "step of Unsteerable fails with TypeError.*attention"),
        ({"model": Untraced(19, 32)}, "must give a faithjax.Trace"),
        ({"model": Mutable()}, "not hashable"),
        ({"model": kind}, "must be an instance"),
        ({"model": kind(19, 32, end_id=19)}, "end_id"),
        ({"params": {}}, "embed_source of AttentiveGRU fails with KeyError"),
        ({"source": [*words, "more"], "target": words}, "no embedding for the last"),
        ({"target": words[4:]}, "target has 15 tokens, and the model has 19 logits"),
        ({"source": [*words[1:], "der"]}, r"source\[18\] is 'der'"),
        ({"source": set(words)}, "source must be"),
        ({"source": "absent.model"}, "no file"),
        ({"source": ROOT / "README.md"}, "a file of text"),
        ({"source_suffix": 2}, "must be a list of ids"),
        ({"languages": "de"}, "source-target"),
        ({"languages": None}, "languages must be"),
    ]:
        with pytest.raises(InputError, match=cause):
            faithjax.wrap(**usual | given)
