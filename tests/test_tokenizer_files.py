"""Tokenisers in the forms in which checkpoints ship them, against those of `transformers`."""

import json

import checkpoints
import pytest
import transformers

from faithjax.pretrained.loading import Request, open_model

LINE = "der Hund sieht Zappelphilipp , ž"


def small_t5(folder, size):
    config = transformers.T5Config(d_model=4, d_kv=2, d_ff=4, num_layers=1, vocab_size=size)
    config.decoder_start_token_id = 0
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)


def with_config(folder, file, **settings):
    path = folder / file
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


@pytest.mark.parametrize("make", [checkpoints.marian, checkpoints.m2m100])
def test_added_tokens_stay_whole(make, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(make(tmp_path))
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    added = model.config.vocab_size
    model.resize_token_embeddings(added + 1, mean_resizing=False)
    model.save_pretrained(tmp_path)
    listed = {
        str(n): {"content": str(t), "special": True}
        for n, t in tokenizer.added_tokens_decoder.items()
    }
    listed[str(added)] = {"content": "Zappelphilipp", "special": False}
    with_config(tmp_path, "tokenizer_config.json", added_tokens_decoder=listed)
    ours = open_model(Request(str(tmp_path), "de-en"))
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path, src_lang="de")(LINE).input_ids
    assert ours.source.encode(LINE).ids == expected
    assert added in expected
    assert (
        ours.target.decode(ours.target.encode("the Zappelphilipp").ids).text == "the Zappelphilipp"
    )


@pytest.mark.parametrize("with_json", [False, True])
def test_a_special_token_is_one_piece_in_a_prefix_and_text_in_a_line(with_json, tmp_path):
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    size = len(checkpoints._subwords(tmp_path / "spiece.model", checkpoints.TEXT.source, **ids))
    small_t5(tmp_path, size + 2)
    with_config(tmp_path, "added_tokens.json", Zappelphilipp=size, **{"<2de>": size + 1})
    with_config(tmp_path, "tokenizer_config.json", extra_ids=0, additional_special_tokens=["<2de>"])
    peer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    if with_json:
        peer.save_pretrained(tmp_path)
    ours = open_model(Request(str(tmp_path), "en-de", prefix="<2de>")).source
    assert ours.prompt.before == (size + 1,)
    assert ours.encode(LINE).ids == peer(f"<2de> {LINE}").input_ids
    assert size in ours.encode(LINE).ids
    assert size + 1 not in ours.encode("<2de> der").ids[1:]


def test_byt5_reads_bytes(tmp_path):
    small_t5(tmp_path, 384)
    transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    ours = open_model(Request(str(tmp_path), "de-en", prefix="")).target
    sentence = ours.encode(LINE)
    assert sentence.ids == [byte + 3 for byte in LINE.encode()] + [1]
    assert ours.decode(sentence.ids) == sentence


def test_nllb_with_only_its_sentencepiece_model(tmp_path):
    file, tags = tmp_path / "sentencepiece.bpe.model", ["ace_Arab", "deu_Latn", "eng_Latn"]
    pieces = checkpoints._subwords(file, checkpoints.TEXT.source, model_type="bpe")
    config = transformers.M2M100Config(**checkpoints.SIZES, vocab_size=len(pieces) + 5)
    transformers.M2M100ForConditionalGeneration(config).save_pretrained(tmp_path)
    with_config(tmp_path, "special_tokens_map.json", additional_special_tokens=tags)
    ours = open_model(Request(str(tmp_path), "de-en"))
    words = [pieces.index(piece) + 1 for piece in ("▁der", "▁Hund")]  # fairseq adds its padding.
    assert ours.source.encode("der Hund").ids == [len(pieces) + 2, *words, 2]
    assert ours.model.start_id == len(pieces) + 3
