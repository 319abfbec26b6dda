"""The settings, tensor names and tokenisers that the language models share."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from faithjax.models.causal import Causal
from faithjax.models.rotary import Rotary
from faithjax.pretrained.families.family import Family, Naming, Stored, activation, require
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.prompts import language_model_task
from faithjax.pretrained.tokenizers import (
    Subwords,
    from_sentencepiece,
    from_tokenizer_json,
    with_added_tokens,
)
from faithjax.pretrained.wiring import wire_language_model
from faithjax.storage.files import Json

FULL, SLIDING = "full_attention", "sliding_attention"


class CausalLayout(NamedTuple):
    """The `Naming` of a language model.

    Attributes:
        modules: The checkpoint's module for each of our layers.
        roots: What their names may start with.
        transposed: Whether a kernel has its outputs first.
    """

    modules: Mapping[str, str]
    roots: Sequence[str] = ("model.", "")
    transposed: bool = True
    outputs: Sequence[str] = ("lm_head.weight",)

    def tables(self, stack: str) -> list[str]:
        source = self.modules["source_embedding"]
        table = source if stack == "encoder" else self.modules.get("target_embedding", source)
        return [root + table for root in self.roots]

    def module(self, model: Any, layer: str) -> Stored:
        """Layers that share a module, as in GPT-2's `c_attn`, are equal slices of it, in order."""
        name = self.modules[layer]
        sharing = [other for other, module in self.modules.items() if module == name]
        part = sharing.index(layer), len(sharing)
        return Stored([root + name for root in self.roots], self.transposed, part)


def in_layers(place: str, modules: Mapping[str, str]) -> dict[str, str]:
    return {f"layers.{ours}": f"{place}.{{}}.{theirs}" for ours, theirs in modules.items()}


MODULES = {"source_embedding": "embed_tokens", "decoder.norm": "norm"} | in_layers(
    "layers",
    {
        "self.norm": "input_layernorm",
        "self.query": "self_attn.q_proj",
        "self.key": "self_attn.k_proj",
        "self.value": "self_attn.v_proj",
        "self.out": "self_attn.o_proj",
        "self.query_norm": "self_attn.q_norm",
        "self.key_norm": "self_attn.k_norm",
        "forward.norm": "post_attention_layernorm",
        "forward.in": "mlp.gate_proj",
        "forward.gate": "mlp.up_proj",
        "forward.out": "mlp.down_proj",
    },
)
"""Llama's names. The activation applies to its `gate_proj`, which is our `forward.in`."""


def settings(config: Json) -> Json:
    """`Causal`'s settings from a Llama config, into which a family has put its defaults."""
    kinds, rope = config.get("layer_types") or [], rope_settings(config)
    if unknown := set(kinds) - {FULL, SLIDING}:
        raise ValueError(f"its setting layer_types = {unknown.pop()!r} is not implemented")
    window = (config["sliding_window"] if SLIDING in kinds else None) or 0
    biases = ("query", "key", "value", "out") * bool(config.get("attention_bias"))
    return {
        "width": config["hidden_size"],
        "decoder_layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "key_heads": config.get("num_key_value_heads") or 0,
        "head_width": config.get("head_dim") or 0,
        "feed_forward": config["intermediate_size"],
        "dropout": 0.0,
        "window": window,
        "windowed": [kind == SLIDING for kind in kinds],
        "rotary": rotary(rope, config),
        # Up to this length, dynamic scaling is none.
        "max_positions": config["max_position_embeddings"] if _kind(rope) == "dynamic" else 0,
        "activation": activation(config.get("hidden_act", "silu")),
        "biases": biases + ("forward",) * bool(config.get("mlp_bias")),
        "norm_epsilon": config.get("rms_norm_eps", 1e-6),
        "scale_embeddings": False,
        **({} if config.get("tie_word_embeddings") else {"tied_output": False}),
    }


def rope_settings(config: Json) -> Json:
    """The settings of rotary positions, from a config of `transformers` 4 or 5."""
    nested = config.get("rope_parameters") or {}
    apart = {key: config.get(key) for key in ("rope_theta", "partial_rotary_factor")}
    merged = [
        *apart.items(),
        *(nested.get(FULL) or nested).items(),
        *(config.get("rope_scaling") or {}).items(),
    ]
    return {key: value for key, value in merged if value is not None}


def rotary(rope: Json, config: Json) -> Rotary:
    require(rope, partial_rotary_factor=1, truncate=True)
    kind, base = _kind(rope), rope.get("rope_theta", 10_000.0)
    if kind in ("default", "dynamic"):
        return Rotary(base)
    if kind == "linear":
        return Rotary(base, rope["factor"])
    if kind not in ("llama3", "yarn"):
        raise ValueError(f"its setting rope_type = {kind!r} is not implemented")
    length = rope.get("original_max_position_embeddings") or config["max_position_embeddings"]
    factor = rope.get("factor") or config["max_position_embeddings"] / length
    if kind == "llama3":
        return Rotary(base, factor, kind, length, rope["low_freq_factor"], rope["high_freq_factor"])
    require(rope, mscale=1, mscale_all_dim=0)
    amplitude = rope.get("attention_factor", 1 + 0.1 * math.log(max(factor, 1)))
    turns = rope.get("beta_slow") or 1, rope.get("beta_fast") or 32
    return Rotary(base, factor, kind, length, *turns, amplitude)


def layer_types(config: Json, is_sliding: Callable[[int], bool]) -> Json:
    """The config with the kind of each layer, which older ones leave to a rule."""
    kinds = [SLIDING if is_sliding(n) else FULL for n in range(config["num_hidden_layers"])]
    return config | {"layer_types": config.get("layer_types") or kinds}


def _kind(rope: Json) -> str:
    return rope.get("rope_type") or rope.get("type") or "default"


def _read_subwords(repository: Repository) -> Subwords:
    if repository.has("tokenizer.model") and not repository.has("tokenizer.json"):
        plain = from_sentencepiece(repository, "tokenizer.model")
        return plain._replace(special=frozenset({"<s>", "</s>"} & plain.ids.keys()))
    return from_tokenizer_json(repository)


def family(
    title: str,
    settings: Callable[[Json], Json],
    layout: Naming = CausalLayout(MODULES),  # noqa: B008
    read: Callable[[Repository], Subwords] = _read_subwords,
) -> Family:
    def subwords(repository: Repository) -> tuple[Subwords, Subwords]:
        both = with_added_tokens(read(repository), repository)
        return both, both

    parts = settings, layout, subwords, language_model_task
    return Family(title, *parts, architecture=Causal, wire=wire_language_model)
