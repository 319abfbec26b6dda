"""Gemma 2, and the part of Gemma 3 and TranslateGemma that reads text."""

from faithjax.pretrained.families import causal
from faithjax.pretrained.families.family import activation, require
from faithjax.storage.files import Json

_DEFAULTS = {
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "tie_word_embeddings": True,
}
"""Gemma 3's configs leave out whatever has its default."""


def _settings(config: Json, period: int) -> Json:
    """One layer in every `period` has full attention, and the others a sliding window."""
    require(config, use_bidirectional_attention=False)
    config = causal.layer_types(_DEFAULTS | config, lambda layer: (layer + 1) % period > 0)
    return causal.settings(config) | {
        "activation": activation(config.get("hidden_activation") or "gelu_pytorch_tanh"),
        "norm_offset": 1.0,
        "norm_updates": True,
        "scale_embeddings": True,
        "score_scale": config["query_pre_attn_scalar"] ** -0.5,
        "score_cap": config.get("attn_logit_softcapping") or 0.0,
        "logit_cap": config.get("final_logit_softcapping") or 0.0,
    }


def gemma2_settings(config: Json) -> Json:
    return _settings({"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0} | config, 2)


def _gemma3(config: Json) -> Json:
    require(config, attn_logit_softcapping=None)
    local = {"rope_theta": config.get("rope_local_base_freq", 10_000.0)}
    local |= (config.get("rope_parameters") or {}).get(causal.SLIDING) or {}
    shared = _settings({"rope_theta": 1e6} | config, config.get("sliding_window_pattern", 6))
    return shared | {"norm_heads": True, "window_rotary": causal.rotary(local, config)}


def _text_config(config: Json) -> Json:
    kind = {"model_type": "gemma3_text", "architectures": ["Gemma3ForCausalLM"]}
    outer = {key: config[key] for key in ("eos_token_id", "torch_dtype", "dtype") if key in config}
    return {"vocab_size": 262_208} | config["text_config"] | outer | kind


_NORMS = {
    "self.out_norm": "post_attention_layernorm",
    "forward.norm": "pre_feedforward_layernorm",
    "forward.out_norm": "post_feedforward_layernorm",
}
MODULES = causal.MODULES | causal.in_layers("layers", _NORMS)
_LAYOUT = causal.CausalLayout(
    MODULES,
    roots=("model.", "language_model.model.", "model.language_model.", ""),
    outputs=("lm_head.weight", "language_model.lm_head.weight"),
)
GEMMA2 = causal.family("Gemma 2", gemma2_settings, _LAYOUT)
GEMMA3_TEXT = causal.family("Gemma 3, TranslateGemma", _gemma3, _LAYOUT)
GEMMA3 = GEMMA3_TEXT._replace(config=_text_config)
