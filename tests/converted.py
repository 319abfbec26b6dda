"""Small random models, laid out as each toolkit's converter does, and written by CTranslate2."""

import functools
import io

import numpy as np
import sentencepiece
from ctranslate2.specs import Activation, TransformerSpec, model_spec

from faithjax.datasets.demo import demo_corpus

TEXT = demo_corpus(200).splits["train"]
WIDTH, HEADS, HIDDEN = 16, 2, 24


@functools.cache
def subwords():
    """A SentencePiece model of both languages, and its ordinary pieces."""
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT.source + TEXT.target),
        model_writer=proto,
        vocab_size=150,
        model_type="bpe",
        normalization_rule_name="identity",
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    return proto.getvalue(), processor.id_to_piece(list(range(3, len(processor))))


def random_spec(
    first=("<blank>", "<s>", "</s>", "<unk>"),
    pieces=None,
    *,
    tables=True,
    biases=("linear", "projection"),
    shared=False,
    tied=False,
    encoder_hidden=HIDDEN,
    layers=(1, 2),
    **options,
):
    """Unless `shared`, the target's tokens are in another order than the source's."""
    random, pieces = np.random.default_rng(0), pieces or subwords()[1]
    sources, targets = [*first, *pieces], [*first, *pieces] if shared else [*pieces[::-1], *first]
    spec = TransformerSpec.from_config(layers, HEADS, **options)

    def normal(*shape, scale=0.3):
        return (scale * random.normal(size=shape)).astype(np.float32)

    def fill(layer, name, value):
        scope, _, leaf = name.rpartition("/")
        hidden = encoder_hidden if name.startswith("encoder") else HIDDEN
        shapes = {
            "self_attention/linear_0": (3 * WIDTH, WIDTH),
            "/attention/linear_1": (2 * WIDTH, WIDTH),
            "ffn/linear_1": (WIDTH, hidden),
            "ffn/linear_0": (hidden, WIDTH),
            "_noact": (hidden, WIDTH),
            "embeddings_0": (len(sources), WIDTH),
            "embeddings_1": (len(sources), WIDTH),
            "embeddings": (len(sources), WIDTH),
            "projection": (len(sources), WIDTH),
        }
        shape = next((s for end, s in shapes.items() if scope.endswith(end)), (WIDTH, WIDTH))
        if leaf == "weight":
            layer.weight = normal(*shape)
        elif leaf == "bias" and any(part in scope for part in biases):
            layer.bias = normal(shape[0])
        elif leaf in ("gamma", "beta"):
            setattr(layer, leaf, (leaf == "gamma") + normal(WIDTH))
        elif leaf in ("relative_position_keys", "relative_position_values"):
            setattr(layer, leaf, normal(7, WIDTH // HEADS))
        elif leaf == "encodings" and tables:
            layer.encodings = normal(90 if name.startswith("encoder") else 100, WIDTH)

    model_spec.visit_spec(spec, fill)
    for stack in (spec.encoder, spec.decoder) if options.get("relative_attention_bias") else ():
        table = normal(8, HEADS, scale=1)
        for layer in stack.layer:
            layer.self_attention.relative_attention_bias = table
            layer.self_attention.relative_attention_max_distance = np.int32(12)
    if shared:
        spec.decoder.embeddings.weight = spec.encoder.embeddings[0].weight
    if tied:
        spec.decoder.projection.weight = spec.decoder.embeddings.weight
    for _ in spec.encoder.embeddings:
        spec.register_source_vocabulary(sources)
    spec.register_target_vocabulary(targets)
    return spec


def changed(spec, **values):
    """Sets the config's keys, and variables as in `decoder__alibi`."""
    for name, value in values.items():
        if "__" in name:
            scope, _, leaf = name.replace("__", "/").rpartition("/")
            setattr(model_spec.index_spec(spec, scope), leaf, value)
        else:
            spec.config.add_attribute(name, value)
    return spec


def save(spec, folder, quantization=None, tokenizer=True):
    folder.mkdir(parents=True, exist_ok=True)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    if tokenizer:
        (folder / "sentencepiece.model").write_bytes(subwords()[0])
    return folder


def scaled(spec, factor, **values):
    return changed(
        spec, encoder__scale_embeddings=factor, decoder__scale_embeddings=factor, **values
    )


def fairseq(tags=(), **options):
    spec = random_spec(("<s>", "<blank>", "</s>", "<unk>", *tags), tied=True, **options)
    return scaled(spec, WIDTH**0.5, decoder_start_token="</s>", add_source_eos=True)


def marian(tags=(), **options):
    spec = random_spec(("</s>", "<unk>", *tags), shared=True, tied=True, **options)
    return changed(spec, decoder__start_from_zero_embedding=True, add_source_eos=True)


def t5():
    options = {"relative_attention_bias": True, "rms_norm": True, "ffn_glu": True, "biases": ()}
    spec = random_spec(("<pad>", "</s>", "<unk>"), activation=Activation.GELUTanh, **options)
    for layer in (*spec.encoder.layer, *spec.decoder.layer):
        for name in {"self_attention", "attention"} & set(vars(layer)):
            getattr(layer, name).queries_scale = 1.0
    tokens = {"bos_token": "<pad>", "decoder_start_token": "<pad>"}
    return scaled(spec, False, decoder__scale_outputs=WIDTH**-0.5, **tokens)


def from_transformers(tags, start="</s>", **options):
    """As older converters wrote NLLB, M2M100 and mBART: without the name of a `loader`."""
    return changed(
        fairseq(tags, shared=True, **options), add_source_eos=False, decoder_start_token=start
    )


LAYOUTS = {
    "fairseq": lambda: fairseq(
        pre_norm=False, biases=["linear"], encoder_hidden=40, alignment_heads=0
    ),
    "fairseq-gelu": lambda: scaled(
        fairseq(activation=Activation.GELU, layernorm_embedding=True), 1.0
    ),
    "marian": lambda: marian(pre_norm=False, activation=Activation.SWISH, alignment_layer=0),
    "marian-gelu": lambda: marian(activation=Activation.GELUSigmoid, layernorm_embedding=True),
    "opennmt-py": lambda: random_spec(biases=["ffn", "projection"]),
    "opennmt-tf": lambda: changed(
        random_spec(tables=False), add_source_bos=True, add_source_eos=True
    ),
    "opennmt-tf-relative": lambda: random_spec(with_relative_position=True, pre_norm=False),
    "eole": lambda: changed(
        random_spec(rms_norm=True, ffn_glu=True, activation=Activation.SWISH, biases=()),
        layer_norm_epsilon=0.01,
    ),
    "t5": t5,
}
