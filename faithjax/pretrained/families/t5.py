"""T5, Flan-T5, mT5, ByT5 and MADLAD, which are asked to translate by a text before the source."""

import functools
import re

from faithjax.errors import DirectionError
from faithjax.language.known_pairs import advice
from faithjax.pretrained import tokenizers
from faithjax.pretrained.families.family import STACKS, Family, Layout, activation
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Task, find_tag, required_languages, short_codes
from faithjax.pretrained.request import Request
from faithjax.pretrained.tokenizers import Subwords
from faithjax.storage.files import Json

_MADLAD_TAG = re.compile(r"<2[a-z]{2,3}([-_]\w+)?>")


def _settings(config: Json, is_mt5: bool = False) -> Json:
    projection = config.get("feed_forward_proj", "gated-gelu" if is_mt5 else "relu")
    function = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
    # Only the first T5 scales its features, and older configs say so by tying the output layer.
    scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    return {
        "width": config["d_model"],
        "encoder_layers": config["num_layers"],
        "decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "heads": config["num_heads"],
        "head_width": config["d_kv"],
        "feed_forward": config["d_ff"],
        "dropout": config.get("dropout_rate", 0.1),
        "activation": activation(function),
        "gated": projection.startswith("gated-"),
        "positions": "relative",
        "relative_buckets": config.get("relative_attention_num_buckets", 32),
        "relative_distance": config.get("relative_attention_max_distance", 128),
        "rms_norm": True,
        "norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
        "scale_features": scaled and not is_mt5,
        **dict.fromkeys(("bias", "output_bias", "scale_embeddings", "scale_scores"), False),
    }


def _sublayer(stack: str, layer: int, sublayer: str) -> dict[str, str]:
    order = ("self", "forward") if stack == "encoder" else ("self", "cross", "forward")
    place = f"{stack}.block.{layer}.layer.{order.index(sublayer)}"
    module = {"self": "SelfAttention", "cross": "EncDecAttention", "forward": "DenseReluDense"}
    parts = {"query": "q", "key": "k", "value": "v", "out": "o"}
    if sublayer == "forward":
        parts = {"in": "wi", "gated in": "wi_0", "gate": "wi_1", "out": "wo"}
    named = {part: f"{place}.{module[sublayer]}.{name}" for part, name in parts.items()}
    return {**named, "norm": f"{place}.layer_norm"}


def _subwords(repository: Repository) -> tuple[Subwords, Subwords]:
    stored = repository.json("config.json") | repository.json("tokenizer_config.json")
    if stored.get("tokenizer_class") == "ByT5Tokenizer":
        plain = tokenizers.from_bytes(["<pad>", "</s>", "<unk>"])
    elif repository.has("spiece.model") and not repository.has("tokenizer.json"):
        plain = tokenizers.from_sentencepiece(repository, "spiece.model")
        sentinels = [f"<extra_id_{n}>" for n in reversed(range(stored.get("extra_ids", 100)))]
        if "▁<extra_id_0>" not in plain.ids:  # mT5's are among its pieces.
            plain = plain._replace(ids=tokenizers.numbered(sentinels, len(plain.ids)) | plain.ids)
    else:
        plain = tokenizers.from_tokenizer_json(repository)
    both = tokenizers.with_added_tokens(plain, repository)
    return both, both


def _task(repository: Repository, subwords: Subwords, request: Request) -> Task:
    name, config = repository.name, repository.json("config.json")
    known = {
        task.removeprefix("translation_").replace("_to_", "-"): settings["prefix"]
        for task, settings in (config.get("task_specific_params") or {}).items()
        if task.startswith("translation_") and "prefix" in settings
    }
    pair = required_languages(name, request.languages, ", ".join(known) or "en-de")
    prefix = known.get("-".join(short_codes(pair))) if request.prefix is None else request.prefix
    if prefix is None and (tags := list(filter(_MADLAD_TAG.fullmatch, subwords.ids))):
        # A prefix, not a `source_tag`: MADLAD's tokeniser reads it as text, with a space before it.
        prefix = find_tag(name, pair[1], tags)
    if prefix is None:
        # A prefix that a model was not trained on gives fluent nonsense, so other models go first.
        has = f"translates {', '.join(known)}, not" if known else "lists no prefix for"
        raise DirectionError(
            f"{name} {has} {'-'.join(pair)}; {advice(pair)}; or, only if it was trained on that "
            "pair, give the text that it expects as --prefix= (in a config: pretrained.prefix)"
        )
    return Task(pair, prefix)


_DISTANCES = "block.0.layer.0.SelfAttention.relative_attention_bias"
_LAYOUT = Layout(
    "",
    _sublayer,
    {f"{stack}.norm": f"{stack}.final_layer_norm" for stack in STACKS}
    | {f"{stack}.distances": f"{stack}.{_DISTANCES}" for stack in STACKS},
)
T5 = Family("T5, Flan-T5, ByT5, MADLAD", _settings, _LAYOUT, _subwords, _task)
MT5 = T5._replace(title="mT5", settings=functools.partial(_settings, is_mt5=True))
