"""Each family's config.json as settings of our Transformer, and its names for our layers."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from faithjax.errors import InputError
from faithjax.files import Json

_ACTIVATIONS = {"swish": "silu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}


class Family(NamedTuple):
    """How to read the checkpoints of one `model_type`.

    Attributes:
        settings: From config.json, the settings that the weights do not show.
        root: What the names of its tensors start with.
        sublayer: From a stack, a layer and one of our sublayers, the module of each of its parts.
        others: The modules of our remaining layers.
    """

    settings: Callable[[Json], Json]
    root: str
    sublayer: Callable[[str, int, str], Mapping[str, str]]
    others: Mapping[str, str]


def _t5_settings(config: Json) -> Json:
    is_mt5 = config["model_type"] == "mt5"
    projection = config.get("feed_forward_proj", "gated-gelu" if is_mt5 else "relu")
    activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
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
        "activation": _ACTIVATIONS.get(activation, activation),
        "gated": projection.startswith("gated-"),
        "positions": "relative",
        "relative_buckets": config.get("relative_attention_num_buckets", 32),
        "relative_distance": config.get("relative_attention_max_distance", 128),
        "rms_norm": True,
        "norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
        "scale_features": scaled and not is_mt5,
        **dict.fromkeys(("bias", "output_bias", "scale_embeddings", "scale_scores"), False),
    }


def _t5_sublayer(stack: str, layer: int, sublayer: str) -> dict[str, str]:
    order = ("self", "forward") if stack == "encoder" else ("self", "cross", "forward")
    place = f"{stack}.block.{layer}.layer.{order.index(sublayer)}"
    module = {"self": "SelfAttention", "cross": "EncDecAttention", "forward": "DenseReluDense"}
    parts = {"query": "q", "key": "k", "value": "v", "out": "o"}
    if sublayer == "forward":
        parts = {"in": "wi", "gated in": "wi_0", "gate": "wi_1", "out": "wo"}
    named = {part: f"{place}.{module[sublayer]}.{name}" for part, name in parts.items()}
    return {**named, "norm": f"{place}.layer_norm"}


def _fairseq_settings(config: Json) -> Json:
    is_marian = config["model_type"] == "marian"
    for size in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{size}"] != config[f"decoder_{size}"]:
            raise ValueError(f"encoder_{size} must equal decoder_{size}")
    activation = config.get("activation_function", "gelu" if is_marian else "relu")
    return {
        "width": config["d_model"],
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
        "heads": config["decoder_attention_heads"],
        "feed_forward": config["decoder_ffn_dim"],
        "dropout": config.get("dropout", 0.1),
        "activation": _ACTIVATIONS.get(activation, activation),
        "pre_norm": not is_marian,
        "positions": "sinusoids" if is_marian else "fairseq",
        "output_bias": is_marian,
        "scale_embeddings": config.get("scale_embedding", not is_marian),
    }


def _fairseq_sublayer(stack: str, layer: int, sublayer: str) -> dict[str, str]:
    place = f"{stack}.layers.{layer}"
    if sublayer == "forward":
        return {"in": f"{place}.fc1", "out": f"{place}.fc2", "norm": f"{place}.final_layer_norm"}
    module = f"{place}.{'self' if sublayer == 'self' else 'encoder'}_attn"
    parts = {"query": "q", "key": "k", "value": "v", "out": "out"}
    named = {part: f"{module}.{name}_proj" for part, name in parts.items()}
    return {**named, "norm": f"{module}_layer_norm"}


_STACKS = ("encoder", "decoder")
_T5 = Family(
    _t5_settings,
    "",
    _t5_sublayer,
    {f"{stack}.norm": f"{stack}.final_layer_norm" for stack in _STACKS}
    | {
        f"{stack}.distances": f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
        for stack in _STACKS
    },
)
_FAIRSEQ = Family(
    _fairseq_settings,
    "model.",
    _fairseq_sublayer,
    {f"{stack}.norm": f"{stack}.layer_norm" for stack in _STACKS},
)
FAMILIES = {"t5": _T5, "mt5": _T5, "marian": _FAIRSEQ, "m2m_100": _FAIRSEQ}


def family_of(config: Json, name: str) -> Family:
    if (kind := config.get("model_type")) not in FAMILIES:
        raise InputError(
            f"{name} has the architecture {kind!r}, but faithjax loads only T5, Flan-T5, mT5, "
            "Marian, M2M100 and NLLB; to add yours, see docs/own-model.md"
        )
    return FAMILIES[kind]
