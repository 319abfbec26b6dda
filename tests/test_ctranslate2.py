"""CTranslate2 folders, against CTranslate2 itself and against OpenNMT-py's own translations."""

import dataclasses
import io
import json
import shutil
import struct
import tracemalloc

import checkpoints
import ctranslate2
import hypothesis
import jax
import numpy as np
import pytest
import sentencepiece
import tokenizers
from converted import (
    LAYOUTS,
    TEXT,
    changed,
    fairseq,
    from_transformers,
    marian,
    random_spec,
    save,
    scaled,
    subwords,
    t5,
)
from helpers import ROOT, lines_of, write
from hypothesis import strategies as st
from subword_nmt import apply_bpe, learn_bpe

import faithjax
from faithjax.pretrained.converted.architecture import Architecture
from faithjax.pretrained.converted.binary import Variables
from faithjax.pretrained.request import Request
from faithjax.pretrained.verification import verify

pytestmark = pytest.mark.xdist_group("ctranslate2")

FILES = ROOT / "tests/toolkits"
TRAINED = FILES / "opennmt-py"
SOURCES = ["die Kuh sieht uns .", "der Hund"]


def assert_matches(folder, **options):
    found = verify(Request(str(folder), "de-en", **options), SOURCES)
    assert found["matches"], found
    assert found["largest_difference"]["all_log_probs"] < 1e-4
    assert found["ctranslate2"] == ctranslate2.__version__


def tokens(folder, side, ids):
    path = next(
        p for kind in (side, "shared") if (p := folder / f"{kind}_vocabulary.json").exists()
    )
    return [json.loads(path.read_text())[index] for index in ids]


def frame(folder, languages="de-en", **options):
    """The tokens that the model reads for the source `der`, and those that its decoder is given."""
    loaded = faithjax.load(folder, languages=languages, **options)
    given = *loaded.model.prompt_ids, loaded.model.start_id
    sides = tokens(folder, "source", loaded.encode(["der"])[0]), tokens(folder, "target", given)
    return tuple(map(" ".join, sides))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return save(random_spec(), tmp_path_factory.mktemp("plain"))


@pytest.fixture
def copy(plain, tmp_path):
    return shutil.copytree(plain, tmp_path / "copy")


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_converters_layout_gives_the_results_of_ctranslate2(name, tmp_path):
    assert_matches(save(LAYOUTS[name](), tmp_path), prefix="der" if name == "t5" else None)


@pytest.mark.parametrize("kind", ["int8", "int8_float16", "int16", "float16", "bfloat16"])
def test_narrow_weights_are_widened_as_ctranslate2_does(kind, tmp_path, caplog):
    assert_matches(save(LAYOUTS["marian"](), tmp_path, kind))
    (message,) = caplog.messages
    assert all(part in message for part in [*kind.split("_"), "widened to float32"])


def test_verify_finds_a_wrong_reading(plain, cli, tmp_path, monkeypatch):
    arithmetic = Architecture._arithmetic
    monkeypatch.setattr(
        Architecture, "_arithmetic", lambda *given: arithmetic(*given) | {"activation": "gelu"}
    )
    source = write(tmp_path / "de", SOURCES)
    status, output, _ = cli("verify", f"--model={plain}", "--languages=de-en", f"--source={source}")
    assert status == 1
    assert json.loads(output)["largest_difference"]["log_probs"] > 0.01


def test_relative_positions_and_a_blank_start_obey_the_laws(tmp_path, batch):
    folder = save(marian(with_relative_position=True, pre_norm=False, layers=1), tmp_path)
    loaded = faithjax.load(folder, languages="de-en")
    assert (loaded.model.shared_embeddings, loaded.model.tied_output) == (True, True)
    laws = "replay_identity", "replay_is_one_step", "step_is_teacher_forcing"
    faithjax.check_laws(loaded.model, loaded.params, batch, *laws)


def test_a_model_of_opennmt_py_translates_as_it_did_there(cli):
    flags = f"--model={TRAINED}", "--languages=de-en", f"--source={FILES / 'test.de'}"
    status, output, log = cli("translate", *flags)
    assert (status, output.splitlines()) == (0, lines_of(FILES / "greedy.en")), log
    status, output, log = cli("verify", *flags)
    assert status == 0, output + log


def test_it_is_fine_tuned_and_saved_without_an_end_token(cli, refused, tmp_path):
    settings = [
        f"init={TRAINED}",
        "data.synthetic_pairs=100",
        "train.steps=2",
        "train.checkpoints=1",
    ]
    settings += ["stress.valid_sentences=2", "pretrained.tokenizer=sentencepiece.model"]
    status, _, log = cli("train", f"--workdir={tmp_path}/run", *(f"--config.{s}" for s in settings))
    assert status == 0, log
    (folder,) = tmp_path.glob("run/models/*")
    before, after = faithjax.load(TRAINED, languages="de-en"), faithjax.load(folder)
    assert after.encode(SOURCES) == before.encode(SOURCES)
    assert after.translate(SOURCES[:1]) == ["the cow sees us ."]
    assert "only a model that started" in refused("export", f"--model={folder}", "--output=x")


def test_t5_small_gives_the_results_of_ctranslate2_and_of_its_original(hub, tmp_path):
    name, folder = "google-t5/t5-small", tmp_path / "t5"
    ctranslate2.converters.TransformersConverter(name).convert(str(folder))
    options = {"languages": "en-de", "prefix": "translate English to German:", "tokenizer": name}
    sources = ["The house is wonderful.", "A man sleeps."]
    found = verify(Request(str(folder), **options), sources)
    assert found["matches"], found
    ours, original = faithjax.load(folder, **options), faithjax.load(name, languages="en-de")
    assert ours.encode(sources) == original.encode(sources)
    assert dataclasses.replace(ours.model, dropout=original.model.dropout) == original.model
    assert jax.tree.all(jax.tree.map(np.array_equal, ours.params, original.params))


@pytest.mark.parametrize("family", ["marian", "nllb", "mt5"])
def test_a_checkpoint_of_transformers_reads_the_same_after_conversion(family, tmp_path):
    """Also as older versions converted it, which named no `loader`."""
    (tmp_path / "original").mkdir()
    original, folder = getattr(checkpoints, family)(tmp_path / "original"), tmp_path / "converted"
    ctranslate2.converters.TransformersConverter(str(original)).convert(str(folder))
    options = {"languages": "de-en", "prefix": "die" if family == "mt5" else None}
    expected, config = (
        faithjax.load(original, **options),
        json.loads((folder / "config.json").read_text()),
    )
    for stored in config, {key: value for key, value in config.items() if key != "loader"}:
        (folder / "config.json").write_text(json.dumps(stored))
        loaded = faithjax.load(folder, **options, tokenizer=original)
        for side in ("source", "target"):
            assert loaded.encode(SOURCES, side=side) == expected.encode(SOURCES, side=side)
        assert loaded.model.prompt_ids == expected.model.prompt_ids
        assert loaded.model.blank_start or loaded.model.start_id == expected.model.start_id


NLLB, M2M = ("deu_Latn", "eng_Latn"), ("__de__", "__en__")


@pytest.mark.parametrize(
    ("make", "prefix", "source", "given"),
    [
        (random_spec, None, "▁der", "<s>"),
        (lambda: random_spec(("<s>", "</s>", "<unk>", "en_US")), None, "▁der", "<s>"),
        (fairseq, None, "▁der </s>", "</s>"),
        (LAYOUTS["opennmt-tf"], "die", "<s> ▁die ▁der </s>", "<s>"),
        (t5, "", "▁der </s>", "<pad>"),
        (lambda: marian([">>eng<<", ">>fra<<"]), None, ">>eng<< ▁der </s>", "</s>"),
        (lambda: marian([">>eng<<", ">>fra<<"]), ">>fra<<", ">>fra<< ▁der </s>", "</s>"),
        (lambda: from_transformers(NLLB), None, "deu_Latn ▁der </s>", "</s> eng_Latn"),
        (lambda: from_transformers(M2M), None, "__de__ ▁der </s>", "</s> __en__"),
        (lambda: fairseq(M2M), "__de__", "__de__ ▁der </s>", "</s> __en__"),
        (lambda: fairseq(M2M), "__en__", "__en__ ▁der </s>", "</s>"),
        (lambda: fairseq(M2M), "", "▁der </s>", "</s>"),
        (lambda: from_transformers(["de_DE", "en_XX"], None), None, "▁der </s> de_DE", "en_XX"),
        (
            lambda: from_transformers(["de_DE", "en_XX", "af_ZA"], None),
            None,
            "de_DE ▁der </s>",
            "</s> en_XX",
        ),
    ],
)
def test_each_kind_of_model_gets_its_tags_and_end_token(make, prefix, source, given, tmp_path):
    assert frame(save(make(), tmp_path), prefix=prefix) == (source, given)


@pytest.mark.parametrize(
    ("tags", "start"),
    [(NLLB, "</s>"), (["de_DE", "en_XX"], None), (["de_DE", "en_XX", "af_ZA"], None)],
)
def test_a_forced_tag_gives_the_results_of_ctranslate2(tags, start, tmp_path):
    assert_matches(save(from_transformers(tags, start, layers=1), tmp_path))


def test_a_package_of_argos_translate_knows_its_languages(plain, tmp_path):
    shutil.copytree(plain, tmp_path / "model")
    (tmp_path / "model/sentencepiece.model").rename(tmp_path / "sentencepiece.model")
    (tmp_path / "metadata.json").write_text('{"from_code": "de", "to_code": "en"}')
    pieces = json.loads((plain / "source_vocabulary.json").read_text())
    (tmp_path / "model/source_vocabulary.json").unlink()
    (tmp_path / "model/source_vocabulary.txt").write_bytes("\r\n".join([*pieces, ""]).encode())
    expected = faithjax.load(plain, languages="de-en").encode(SOURCES)
    for folder in tmp_path, tmp_path / "model":
        loaded = faithjax.load(folder)
        assert (loaded.languages, loaded.encode(SOURCES)) == (("de", "en"), expected)
    with pytest.raises(faithjax.InputError, match="translates de-en, not en-de"):
        faithjax.load(tmp_path, languages="en-de")


def test_a_hub_model_is_fetched_with_its_tokeniser(plain, tmp_path, monkeypatch):
    def download(name, allow_patterns, **options):
        for path in (path for pattern in allow_patterns for path in plain.glob(pattern)):
            shutil.copy(path, tmp_path)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    loaded, expected = (faithjax.load(m, languages="de-en") for m in ("someone/converted", plain))
    assert loaded.encode(SOURCES) == expected.encode(SOURCES)


def test_each_form_of_tokenizer_gives_the_tokens_of_its_library(tmp_path, caplog):
    lines = [f"{line[:-2].lower()}, it's." for line in TEXT.source]
    tokenised = [line.replace(", it's.", " , it &apos;s .") for line in lines]
    with (codes := tmp_path / "codes").open("w", encoding="utf-8") as file:
        learn_bpe.learn_bpe(io.StringIO("\n".join(tokenised)), file, 80)
    with codes.open(encoding="utf-8") as file:
        split = list(map(apply_bpe.BPE(file).segment, tokenised))
    pieces = sorted({piece for line in split for piece in line.split()})
    folder = save(fairseq(pieces=pieces), tmp_path / "bpe", tokenizer=False)
    texts = {codes: tokenised[0], f"moses+{codes}": lines[0].upper()[:3] + lines[0][3:]}
    for tokenizer, line in (texts | {"none": split[0], (codes, codes): tokenised[0]}).items():
        (ids,) = faithjax.load(folder, languages="en-de", tokenizer=tokenizer).encode([line])
        assert tokens(folder, "source", ids) == [*split[0].split(), "</s>"]
    assert not caplog.messages
    faithjax.load(folder, languages="en-de", tokenizer=codes).encode(lines)
    (warning,) = caplog.messages
    assert "moses+CODES" in warning

    made = tokenizers.SentencePieceBPETokenizer()
    made.train_from_iterator(
        lines, 90, special_tokens=["<unk>", "<s>", "</s>"], show_progress=False
    )
    made.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 1))
    folder = save(random_spec((), sorted(made.get_vocab())), tmp_path / "json", tokenizer=False)
    made.save(str(folder / "tokenizer.json"))
    (ids,) = faithjax.load(folder, languages="de-en").encode(lines[:1])
    assert tokens(folder, "source", ids) == made.encode(lines[0]).tokens

    for model, tokenizer in (folder, codes), (tmp_path / "bpe", TRAINED):
        with pytest.raises(faithjax.InputError, match="is not this model's tokeniser"):
            faithjax.load(model, languages="de-en", tokenizer=tokenizer)


def test_sentencepiece_gives_its_own_tokens_and_several_files_are_a_question(copy):
    pieces = sentencepiece.SentencePieceProcessor(model_proto=subwords()[0]).encode(
        SOURCES, out_type=str
    )
    shutil.copy(copy / "sentencepiece.model", copy / "en.model")
    with pytest.raises(faithjax.InputError, match=r"several tokenisers \(en.model, sent"):
        faithjax.load(copy, languages="de-en")
    loaded = faithjax.load(copy, languages="de-en", tokenizer="sentencepiece.model,en.model")
    assert [tokens(copy, "source", ids) for ids in loaded.encode(SOURCES)] == pieces
    assert loaded.decode(loaded.encode(SOURCES), side="source") == SOURCES


def umt5():
    table = np.ones((8, 2), np.float32)
    return changed(t5(), decoder__layer_1__self_attention__relative_attention_bias=table)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: random_spec(activation=5), "activation = 5"),
        (lambda: random_spec(multi_query_attention=True), "multi_query_attention"),
        (lambda: random_spec(num_source_embeddings=2), "encoder/embeddings_1/weight"),
        (lambda: random_spec(no_final_norm=True), "lacks decoder/layer_norm"),
        (lambda: changed(random_spec(), decoder__alibi=True), "decoder/alibi"),
        (lambda: changed(random_spec(), decoder__pre_norm=False), "decoder/pre_norm = 0"),
        (lambda: changed(random_spec(), decoder__num_heads=np.int16(4)), "decoder/num_heads = 4"),
        (lambda: changed(random_spec(), decoder__final_logit_softcapping=3.0), "softcapping"),
        (lambda: changed(random_spec(), decoder__layer_1__layer_scalar=2.0), "layer_scalar"),
        (
            lambda: changed(
                random_spec(), encoder__layer_0__self_attention__sliding_window=np.int32(4)
            ),
            "sliding_window",
        ),
        (
            lambda: changed(random_spec(), decoder__layer_1__attention__queries_scale=1.0),
            "queries_scale",
        ),
        (lambda: changed(random_spec(), quantization_type=1), "quantization_type = 1"),
        (lambda: changed(random_spec(), decoder_start_token=None), "decoder_start_token is null"),
        (lambda: changed(random_spec(), eos_token="<eos>"), "lacks the token '<eos>'"),
        (lambda: changed(random_spec(), add_source_eos="yes"), "add_source_eos"),
        (lambda: scaled(random_spec(), 3.0), "scale_embeddings = 3"),
        (lambda: random_spec(("<s>", "</s>", "<unk>", "￭.")), "joiner"),
        (lambda: fairseq(M2M), "--prefix=__de__"),
        (umt5, "decoder/layer_1/self_attention/relative_attention_bias"),
        (t5, "--prefix"),
    ],
)
def test_what_we_lack_or_cannot_know_is_refused_by_name(make, named, tmp_path):
    with pytest.raises(faithjax.InputError, match=named):
        faithjax.load(save(make(), tmp_path), languages="de-en")


def test_a_wrong_request_gets_one_line(copy, refused, tmp_path):
    source = f"--source={write(tmp_path / 'de', SOURCES)}"

    def error(*flags, model=copy):
        return refused("translate", f"--model={model}", source, *flags)

    assert "--languages" in error()
    for flag, cause in {
        "--tokenizer=absent": "no tokeniser absent",
        "--tokenizer=a,b,c": "cannot read --tokenizer",
        "--tokenizer=config.json": "no tokenizer.json",
        "--tokenizer=model.bin": "cannot read the tokeniser",
        "--tokenizer=moses+sentencepiece.model": "only before the codes",
        "--prompt={source}": "for language models",
        f"--output={copy}/model.bin": "part of a model",
    }.items():
        assert cause in error("--languages=de-en", flag)
    assert "name its folder" in error(model=copy / "model.bin")
    assert "convert it with CTranslate2" in error(model=write(tmp_path / "best.pt", []))
    assert "has its own" in error(
        "--tokenizer=none", model=ROOT / "tests/released/files/models/lstm"
    )
    whole = (copy / "model.bin").read_bytes()
    for content, cause in {
        struct.pack("I", 5) + whole[4:]: "binary version 5",
        whole.replace(b"TransformerSpec", b"WhisperSpecSpec"): "WhisperSpec",
        b"version https://git-lfs.github.com/spec/v1": "Git LFS",
        whole + b"x": "damaged",
        whole[: len(whole) // 2]: "cut off",
        whole[:-500] + b"\xff" * 400 + whole[-100:]: "NaN",
    }.items():
        (copy / "model.bin").write_bytes(content)
        assert cause in error("--languages=de-en")
    (copy / "sentencepiece.model").unlink()
    assert "has no tokeniser" in error("--languages=de-en")
    (copy / "target_vocabulary.json").write_text('["a"]')
    assert "lists 1 target tokens" in error("--languages=de-en")


@pytest.fixture(scope="module")
def damageable(tmp_path_factory):
    """A file, and the places in it of all that is no array's content."""
    path = save(t5(), tmp_path_factory.mktemp("damaged"), "int8") / "model.bin"
    whole, variables = path.read_bytes(), Variables(path)
    is_header = np.ones(len(whole), bool)
    for _, shape, dtype, offset in variables._entries.values():
        is_header[offset : offset + np.prod(shape, dtype=int) * dtype.itemsize * bool(shape)] = (
            False
        )
    return path, whole, np.flatnonzero(is_header).tolist()


@hypothesis.settings(max_examples=80)
@hypothesis.given(st.data(), st.sampled_from([b"\0", b"\1", b"\x7f", b"\xff\xff\xff\x7f", None]))
def test_damage_anywhere_is_refused_or_harmless_in_little_memory(damageable, data, written):
    path, whole, places = damageable
    at = data.draw(st.sampled_from(places))
    path.write_bytes(whole[:at] + (written + whole[at + len(written) :] if written else b""))
    tracemalloc.start()
    try:
        faithjax.load(path.parent, languages="de-en", prefix="")
        assert written, "a file that is cut off was read"
    except faithjax.InputError as error:
        assert "\n" not in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 50 * 2**20
