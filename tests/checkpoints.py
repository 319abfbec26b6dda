"""Small random checkpoints with tokenisers, written by `transformers` itself."""

import collections
import io
import json

import pytest
import safetensors.numpy
import sentencepiece

from faithjax.datasets.demo import demo_corpus

SIZES = {
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 24,
}
TEXT = demo_corpus(200).splits["train"]


def _subwords(path, lines, **options):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=proto,
        vocab_size=400,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    path.write_bytes(proto.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    return [processor.id_to_piece(index) for index in range(processor.get_piece_size())]


def _numbered(path, pieces):
    ids = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    path.write_text(json.dumps(ids), encoding="utf-8")
    return ids


def _save(folder, model, tokenizer=None, **options):
    import torch

    random = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
            is_fixed = "embed_positions" in name and "bart" not in model.config.model_type
            if not (is_fixed or "rotary" in name or "embed_scale" in name or "_ids" in name):
                is_scale = ("norm" in name or "ln_" in name) and name.endswith("weight")
                tensor.copy_(is_scale + 0.3 * torch.randn(tensor.shape, generator=random))
    model.save_pretrained(folder, **options)
    if tokenizer:
        tokenizer.save_pretrained(folder)
    return folder


def marian(folder, tags=()):
    import transformers

    pieces = _subwords(folder / "source.spm", TEXT.source)[3:]
    pieces += _subwords(folder / "target.spm", TEXT.target)[3:]
    ids = _numbered(folder / "vocab.json", ["</s>", "<unk>", *tags, *pieces, "<pad>"])
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer = transformers.MarianTokenizer(*files, source_lang="de", target_lang="en")
    pad = ids["<pad>"]
    config = transformers.MarianConfig(
        **SIZES,
        vocab_size=len(ids),
        pad_token_id=pad,
        decoder_start_token_id=pad,
        activation_function="swish",
        scale_embedding=True,
    )
    model = transformers.MarianMTModel(config)
    model.generation_config.update(
        bad_words_ids=[[pad]], num_beams=3, max_length=50, no_repeat_ngram_size=2
    )
    return _save(folder, model, tokenizer)


def m2m100(folder):
    import transformers

    spm = folder / "sentencepiece.bpe.model"
    pieces = _subwords(spm, TEXT.source + TEXT.target, model_type="bpe")[3:]
    ids = _numbered(folder / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *pieces])
    tokenizer = transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(spm))
    config = transformers.M2M100Config(**SIZES, vocab_size=len(ids) + 108)
    model = transformers.M2M100ForConditionalGeneration(config)
    model.generation_config.update(repetition_penalty=1.5, suppress_tokens=[1], min_length=5)
    return _save(folder, model, tokenizer, max_shard_size="40KB")


def nllb(folder):
    import tokenizers

    transformers = pytest.importorskip("transformers", "5")  # 4 needs a SentencePiece file here.
    learnt = tokenizers.SentencePieceBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    learnt.train_from_iterator(
        TEXT.source + TEXT.target, vocab_size=300, special_tokens=special, show_progress=False
    )
    bpe = json.loads(learnt.to_str())["model"]
    tokenizer = transformers.NllbTokenizer(vocab=bpe["vocab"], merges=[*map(tuple, bpe["merges"])])
    config = transformers.M2M100Config(**SIZES, vocab_size=len(tokenizer))
    model = transformers.M2M100ForConditionalGeneration(config)
    model.generation_config.update(suppress_tokens=[1], no_repeat_ngram_size=1)
    return _save(folder, model, tokenizer)


def byte_pairs(lines, size):
    """Merges and a vocabulary in FSMT's form: of Moses tokens, with the most frequent first."""
    import tokenizers

    words = [word for line in lines for word in line.split()]
    model = tokenizers.models.BPE(end_of_word_suffix="</w>")
    learnt = tokenizers.Tokenizer(model)
    learnt.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    options = {"end_of_word_suffix": "</w>", "show_progress": False}
    learnt.train_from_iterator(words, tokenizers.trainers.BpeTrainer(vocab_size=size, **options))
    counts = collections.Counter(learnt.encode(" ".join(words)).tokens)
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *(piece for piece, _ in counts.most_common())]
    return json.loads(learnt.to_str())["model"]["merges"], pieces


def fsmt(folder, *, joint=False):
    """As the WMT19 models: one vocabulary and table, or two with the source's merges alone."""
    import transformers

    marks = ["&quot; &apos;s @-@ , ... 1 - ( ) &amp; ?"]
    sides = [TEXT.source + TEXT.target] * 2 if joint else [TEXT.source, TEXT.target]
    (merges, source), (_, target) = (byte_pairs(side + marks, 130) for side in sides)
    target = source if joint else target  # The trainer breaks ties at random.
    (folder / "merges.txt").write_text("".join(f"{a} {b} 7\n" for a, b in merges), encoding="utf-8")
    _numbered(folder / "vocab-src.json", source)
    _numbered(folder / "vocab-tgt.json", target)
    (folder / "tokenizer_config.json").write_text('{"langs": ["de", "en"]}')
    config = transformers.FSMTConfig(
        **SIZES | {"encoder_ffn_dim": 40},
        langs=["de", "en"],
        src_vocab_size=len(source),
        tgt_vocab_size=len(target),
        tie_word_embeddings=joint,
    )
    model = transformers.FSMTForConditionalGeneration(config)
    model.generation_config.update(suppress_tokens=[1], max_length=12)
    _save(folder, model)
    if not joint:
        tensors = safetensors.numpy.load_file(folder / "model.safetensors")
        table = tensors["model.decoder.embed_tokens.weight"]
        tensors["model.decoder.output_projection.weight"] = table
        safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def mt5(folder):
    """As on the hub: a bare SentencePiece model, and PyTorch weights with an output layer."""
    import safetensors.torch
    import torch
    import transformers

    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    pieces = _subwords(
        folder / "spiece.model", TEXT.source + TEXT.target, byte_fallback=True, **ids
    )
    sizes = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2}
    config = transformers.MT5Config(**sizes, num_heads=2, vocab_size=len(pieces) + 4)
    _save(folder, transformers.MT5ForConditionalGeneration(config))
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    tensors["lm_head.weight"] = tensors["shared.weight"].roll(1, 0)
    torch.save(tensors, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    (folder / "tokenizer_config.json").write_text('{"extra_ids": 0}')
    return folder
