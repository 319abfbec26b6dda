"""Small random checkpoints of each family, against `transformers`."""

import dataclasses
import functools
import json
import pickle
import shutil
import sys

import checkpoints
import jax
import numpy as np
import pytest
import safetensors.numpy
from helpers import lines_of, write
from hypothesis import given
from hypothesis import strategies as st

import faithjax
from faithjax.datasets.demo import demo_corpus
from faithjax.formats.corpus import write_corpus
from faithjax.formats.lines import read_lines
from faithjax.pretrained.loading import Request, open_model
from faithjax.tokenization.byte_pairs import Merges
from faithjax.tokenization.likeliest_split import LikeliestSplit
from faithjax.tokenization.pretrained_tokenizer import PretrainedTokenizer
from faithjax.tokenization.pretrained_vocabulary import PretrainedVocabulary
from faithjax.tokenization.prompt import Prompt
from faithjax.tokenization.splitters import UnicodeSplitter

pytestmark = pytest.mark.xdist_group("pretrained")

FAMILIES = {
    "marian": (checkpoints.marian, {}),
    "tagged": (
        functools.partial(checkpoints.marian, tags=(">>eng<<", ">>fra<<")),
        {"languages": "de-fr"},
    ),
    "fsmt": (checkpoints.fsmt, {}),
    "fsmt_joint": (functools.partial(checkpoints.fsmt, joint=True), {"languages": "deu-eng"}),
    "m2m100": (checkpoints.m2m100, {"languages": "de-zu"}),
    "nllb": (checkpoints.nllb, {"languages": "de-eng_Latn"}),
    "mt5": (checkpoints.mt5, {"languages": "de-en", "prefix": "der Hund"}),
}
SOURCES = ["der Hund sieht die Katze .", "", "die Frau schläft ."]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives a family's folder."""
    return functools.cache(lambda name: FAMILIES[name][0](tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="module")
def opened(saved):
    return functools.cache(lambda name: open_model(Request(str(saved(name)), **FAMILIES[name][1])))


def flags(name):
    return [f"--{key}={value}" for key, value in FAMILIES[name][1].items()]


@pytest.mark.parametrize("name", FAMILIES)
def test_matches_transformers(name, saved, cli, tmp_path):
    source = write(tmp_path / "source", SOURCES)
    status, output, _ = cli("verify", f"--model={saved(name)}", f"--source={source}", *flags(name))
    result = json.loads(output)
    assert result["lines_that_differ"] == {"tokens": [], "greedy_output": []}
    assert 0 < max(result["largest_difference"].values()) < 1e-4
    assert (status, result["sentences"]) == (0, 2)


def test_verify_notices_a_difference(saved, cli, tmp_path, monkeypatch):
    from faithjax.models.transformer_settings import ACTIVATIONS

    monkeypatch.setitem(ACTIVATIONS, "gelu", jax.nn.relu)
    folder = shutil.copytree(saved("marian"), tmp_path / "model")
    config = folder / "config.json"
    config.write_text(config.read_text().replace('"swish"', '"gelu"'))
    source = write(tmp_path / "source", SOURCES[:1])
    status, output, _ = cli("verify", f"--model={folder}", f"--source={source}")
    assert (status, json.loads(output)["matches"]) == (1, False)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_saved_model_is_exported_with_the_same_weights(name, saved, opened, tmp_path):
    import torch
    from transformers import AutoModelForSeq2SeqLM

    opened(name).save(tmp_path / "ours")
    model = faithjax.load(tmp_path / "ours")
    model.export(tmp_path / "theirs")
    before, after = (
        AutoModelForSeq2SeqLM.from_pretrained(folder).state_dict()
        for folder in (saved(name), tmp_path / "theirs")
    )
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert model.model == opened(name).model
    sentence = opened(name).source.encode(SOURCES[0])
    assert model.batch(SOURCES[:1], ["dog"]).source[0].tolist() == sentence.ids
    with pytest.raises(faithjax.InputError, match="never overwritten"):
        model.export(tmp_path / "theirs")


@pytest.mark.parametrize("name", ["tagged", "nllb", "mt5"])
def test_a_prefix_is_neither_perturbed_nor_aligned(name, saved):
    model = faithjax.load(saved(name), **FAMILIES[name][1])
    source, target = SOURCES[:1], ["the dog sees the cat ."]
    (links,), (record,) = model.align(source, target, method="attention")
    start, end = record["source"]["span"]
    pieces = record["source"]["pieces"]
    assert start > 0
    assert [bool(piece["words"]) for piece in pieces] == [start <= i < end - 1 for i in range(end)]
    assert model.batch(source, target).perturbable[0].tolist() == [bool(p["words"]) for p in pieces]
    assert {j for _, j in links} == set(range(6))
    assert "".join(piece["text"] for piece in record["target"]["pieces"]) == "thedogseesthecat.</s>"


def test_a_one_way_model_aligns_in_either_order(saved, cli, tmp_path):
    german = write(tmp_path / "de", SOURCES[:1])
    english = write(tmp_path / "en", ["the dog sees the cat ."])
    model = ["align", f"--model={saved('marian')}"]
    _, one, log = cli(*model, f"--source={german}", f"--target={english}", "--threshold=0.1")
    turned = [f"--source={english}", f"--target={german}", "--languages=en-de", "--threshold=0.1"]
    other = cli(*model, *turned)[1]
    assert "fixed rule" in log
    assert {"-".join(link.split("-")[::-1]) for link in other.split()} == set(one.split()) != set()


@pytest.mark.parametrize("name", ["marian", "nllb", "mt5"])
@given(
    line=st.text(max_size=20)
    | st.lists(st.sampled_from(["</s>", "<pad>", " ", "½", "der", "eng_Latn", "\u200b"])).map(
        "".join
    )
)
def test_any_text_gives_ordered_pieces_and_no_special_id(name, opened, line):
    tokenizer = opened(name).source
    body = tokenizer.encode(line).pieces[len(tokenizer.prompt.before) : -1]
    shown = {tokenizer.vocabulary.piece(piece.id)[0] for piece in body}
    assert not shown & {"</s>", "<pad>", "eng_Latn"}
    edges = [0, *(edge for piece in body for edge in piece.span[1:]), len(line)]
    assert edges == sorted(edges)


@pytest.mark.parametrize("name", ["marian", "mt5"])
def test_the_models_tokeniser_reads_the_whole_line(name, opened):
    tokenizer, line = opened(name).source, "der\u200bHund\u200csieht, die"
    sentence = tokenizer.encode(line)
    assert sentence.ids == tokenizer.encode("der Hund sieht, die").ids
    body = sentence.pieces[len(tokenizer.prompt.before) : -1]
    assert all(line[start:end] == text for _, (text, start, end), _ in body)


@pytest.fixture(scope="module")
def fsmt_tokenizer(saved):
    import transformers

    return transformers.AutoTokenizer.from_pretrained(saved("fsmt_joint"))


@given(
    parts=st.lists(
        st.sampled_from(
            ["der", "Hund", "sieht", "the", "dog", "'s", "1", *' "„“…-–,.(&？\u200d猫']
        ),
        min_size=1,
    )
)
def test_fsmt_reads_and_writes_text_as_transformers_does(opened, fsmt_tokenizer, parts):
    ours, line = opened("fsmt_joint"), f"die {''.join(parts)}"
    sentence = ours.source.encode(line)
    assert sentence.ids == fsmt_tokenizer(line)["input_ids"]
    edges = [0, *(edge for piece in sentence.pieces for edge in piece.span[1:]), len(line)]
    assert edges == sorted(edges)
    known = [index for index in sentence.ids[:-1] if index != ours.source.unknown_id]
    written = fsmt_tokenizer.decode(known, clean_up_tokenization_spaces=False)
    assert ours.target.decode(known).text == written or "@" in written  # It leaves a lone `@-@`.


def test_fsmt_splits_a_target_by_its_vocabulary_if_its_merges_are_missing(opened):
    ours, line = opened("fsmt"), checkpoints.TEXT.target[0]
    sentence = ours.target.encode(line)
    assert ours.target.unknown_id not in sentence.ids
    assert ours.target.decode(sentence.ids).words == line.split()
    assert len(sentence.ids) < 2.5 * len(line.split())
    assert ours.model.tied_output
    assert not ours.model.shared_embeddings


def test_a_split_by_the_vocabulary_is_nearly_that_of_the_merges(corpora):
    train, test = (read_lines(corpora / f"multi30k/{name}.cs.gz") for name in ("train", "test"))
    merges, pieces = checkpoints.byte_pairs(train[:5000], 4000)
    exact = Merges("\n".join(["#version: 0.2", *map(" ".join, merges)]))
    spelt = [p.removesuffix("</w>") if p.endswith("</w>") else f"{p}@@" for p in pieces]
    likeliest, words = LikeliestSplit(spelt, "@@"), " ".join(test).split()
    assert np.mean([likeliest.split(word) == exact.split(word) for word in words]) > 0.9


def test_a_model_stored_with_the_rules_of_moses_drops_a_zero_width_space(opened, tmp_path):
    settings = opened("marian").source.save(tmp_path, "source")
    settings["splitter"] = {
        "rules": "moses",
        "language": "de",
        "tokenized": False,
        "lowercase": False,
    }
    stored = PretrainedTokenizer.load(tmp_path, "source", settings)
    assert stored.encode("der\u200bHund").ids == stored.encode("derHund").ids


def test_byte_level_pieces_keep_their_spaces_and_characters():
    import tokenizers

    learnt, line = tokenizers.ByteLevelBPETokenizer(), "der Hund, 猫 ž sieht"
    learnt.train_from_iterator(checkpoints.TEXT.source, 400, show_progress=False)
    pieces = [*map(learnt.id_to_token, range(learnt.get_vocab_size())), "</s>"]
    vocabulary = PretrainedVocabulary(learnt.to_str().encode(), pieces, [], len(pieces) - 1)
    splitter = UnicodeSplitter("de", tokenized=False, lowercase=False)
    tokenizer = PretrainedTokenizer(splitter, vocabulary, len(pieces) - 1)
    sentence = tokenizer.encode(line)
    assert sentence.ids[:-1] == learnt.encode(line).ids
    assert tokenizer.decode(sentence.ids) == sentence
    assert [piece.span.text for piece in sentence.pieces if piece.word == 3] == ["", "", "", "猫"]
    assert tokenizer.decode(learnt.encode("a\n\nb").ids).text == "a b"


def test_the_tokens_after_a_source_are_not_perturbed(opened):
    translator = opened("marian")
    source = dataclasses.replace(translator.source, prompt=Prompt((5, 6), (7,)))
    sentences = [source.encode(line) for line in SOURCES]
    batch = dataclasses.replace(translator, source=source).batch(
        [sentence.ids for sentence in sentences], [[4]] * 3
    )
    assert sentences[0].ids[-2:] == [translator.model.end_id, 7]
    for row, sentence in zip(batch.perturbable, sentences, strict=True):
        in_words = [i for i, piece in enumerate(sentence.pieces) if piece.word is not None]
        assert np.flatnonzero(row).tolist() == in_words


def test_byte_pieces_become_their_characters(opened):
    tokenizer = opened("mt5").target
    sentence = tokenizer.decode(tokenizer.encode("the 猫, žluťoučký").ids)
    assert (sentence.text, sentence.words) == ("the 猫, žluťoučký", ["the", "猫", ",", "žluťoučký"])


def test_offsets_survive_characters_that_are_spelt_out(opened):
    line = "他说……½我们"
    pieces = opened("mt5").target.encode(line).pieces[:-1]
    covered = {piece.span.text: line[piece.span.start : piece.span.end] for piece in pieces}
    assert [covered[character] for character in "他说2我们"] == list("他说½我们")


def test_a_stray_output_layer_of_marian_is_ignored(saved, opened, tmp_path):
    path = shutil.copytree(saved("marian"), tmp_path / "model") / "model.safetensors"
    tensors = safetensors.numpy.load_file(path)
    tensors["lm_head.weight"] = np.zeros_like(tensors["model.shared.weight"])
    safetensors.numpy.save_file(tensors, path)
    assert faithjax.load(path.parent).model == opened("marian").model


def test_two_letters_find_a_languages_standard_variety(saved):
    assert open_model(Request(str(saved("nllb")), "en-sw")).origin["target_tag"] == "swh_Latn"


def test_languages_against_the_corpus_are_refused(saved, refused, tmp_path):
    given = f"--config.init={saved('nllb')}", "--config.pretrained.languages=eng_Latn-deu_Latn"
    small = "--config.data.synthetic_pairs=9"
    assert "the corpus is de-en" in refused("train", f"--workdir={tmp_path}", small, *given)


def test_translate_takes_the_generation_configs_beam(saved):
    model = faithjax.load(saved("marian"))
    default, wide, greedy = (model.translate(SOURCES, beam=beam) for beam in (None, 3, 1))
    assert default == wide != greedy


def test_fine_tuning_changes_what_transformers_loads(saved, cli, tmp_path):
    write_corpus(tmp_path / "data", ("de", "en"), demo_corpus(20))
    settings = {"init": saved("m2m100"), "data.dir": tmp_path / "data", "train.objective": "all"}
    settings |= {
        "pretrained.languages": "de-zu",
        "train.steps": 3,
        "train.checkpoints": 1,
        "stress.valid_sentences": 1,
    }
    overrides = (f"--config.{key}={value}" for key, value in settings.items())
    status, folder, _ = cli("train", f"--workdir={tmp_path / 'run'}", *overrides)
    assert status == 0
    assert cli("export", f"--model={folder.strip()}", f"--output={tmp_path / 'out'}")[0] == 0

    source = write(tmp_path / "source", lines_of(tmp_path / "data/test.de")[:1])
    assert (
        cli("verify", f"--model={tmp_path / 'out'}", f"--source={source}", *flags("m2m100"))[0] == 0
    )
    start, tuned, exported = (
        faithjax.load(model, languages="de-zu").params
        for model in (saved("m2m100"), folder.strip(), tmp_path / "out")
    )
    jax.tree.map(np.testing.assert_array_equal, exported, tuned)
    assert not np.allclose(*(p["decoder.0.cross.query"]["kernel"] for p in (start, tuned)))


@pytest.mark.parametrize(
    ("name", "given", "fault"),
    [
        ("m2m100", [], "with --languages"),
        ("tagged", [], "with --languages"),
        ("m2m100", ["--languages=de"], "source-target"),
        ("nllb", ["--languages=de-zh"], "zho_Han"),
        ("marian", ["--languages=en-de"], "translates de-en, not en-de"),
        ("tagged", ["--languages=cs-fr"], "not cs-fr; for cs-fr try --model=facebook/m2m100_418M"),
        ("fsmt", ["--languages=ru-en"], "not ru-en; for ru-en try --model=facebook/wmt19-ru-en"),
        ("fsmt", ["--prefix=der"], "takes no --prefix"),
        ("m2m100", ["--languages=de-bo"], "among the 200 languages of --model=facebook/nllb"),
        ("mt5", ["--languages=de-en"], "--prefix="),
        ("marian", ["--revision=main"], "only a hub model has revisions"),
    ],
)
def test_a_task_that_is_not_clear_is_refused(name, given, fault, saved, refused, tmp_path):
    source = write(tmp_path / "source", SOURCES)
    assert fault in refused("translate", f"--model={saved(name)}", f"--source={source}", *given)


@pytest.mark.parametrize(
    ("file", "change", "fault"),
    [
        ("config.json", lambda b: b.replace(b'"marian"', b'"bert"'), "architecture 'bert'"),
        ("config.json", lambda b: b.replace(b'"d_model": 16', b'"d_model": 8'), "does not fit"),
        ("config.json", lambda b: b.replace(b'"d_model"', b'"width"'), "lack 'd_model'"),
        ("config.json", lambda b: b[:50], "damaged"),
        ("model.safetensors", lambda b: b[:-9], "damaged"),
        ("model.safetensors", None, "has neither"),
        ("source.spm", lambda b: b[:50], "cannot load"),
        ("vocab.json", None, "with its tokeniser"),
    ],
)
def test_a_broken_folder_is_named(file, change, fault, saved, tmp_path):
    path = shutil.copytree(saved("marian"), tmp_path / "model") / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(faithjax.InputError, match=fault):
        faithjax.load(path.parent)


def test_pytorch_weights_run_no_code_and_need_the_extra(saved, tmp_path, monkeypatch):
    class MakesAFolder:
        def __reduce__(self):
            return shutil.copytree, (str(saved("mt5")), str(tmp_path / "ran"))

    folder = shutil.copytree(saved("mt5"), tmp_path / "model")
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(MakesAFolder(), protocol=2))
    with pytest.raises(faithjax.InputError, match="more than weights"):
        faithjax.load(folder, **FAMILIES["mt5"][1])
    assert not (tmp_path / "ran").exists()

    marian = saved("marian")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert faithjax.load(marian).languages == ("de", "en")
    with pytest.raises(faithjax.InputError, match=r"faithjax\[torch\]"):
        faithjax.load(saved("mt5"), **FAMILIES["mt5"][1])
