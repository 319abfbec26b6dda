"""T5Gemma: an encoder and a decoder of Gemma 2's layers, which may differ in size."""

import functools

from faithjax.models.t5gemma import T5Gemma
from faithjax.pretrained.families import causal, gemma
from faithjax.pretrained.families.family import STACKS
from faithjax.pretrained.prompts import language_model_task
from faithjax.pretrained.wiring import wire_prompted_encoder
from faithjax.storage.files import Json


def _settings(config: Json) -> Json:
    encoder, decoder = (gemma.gemma2_settings(config[stack]) for stack in STACKS)
    decoder.pop("tied_output", None)  # The weights show it.
    # The encoder has no tables and no output layer of its own to size.
    encoder |= {"source_vocabulary": 1, "target_vocabulary": 1}
    dropout = config.get("dropout_rate", 0.0)
    return decoder | {"encoder": encoder, "dropout": dropout, "shared_embeddings": False}


_GEMMA = {
    ours.removeprefix("layers."): theirs.removeprefix("layers.{}.")
    for ours, theirs in gemma.MODULES.items()
    if ours.startswith("layers.")
}
_ENCODER = _GEMMA | {
    "self.norm": "pre_self_attn_layernorm",
    "self.out_norm": "post_self_attn_layernorm",
}
_DECODER = _ENCODER | {
    ours.replace("self", "cross"): theirs.replace("self", "cross")
    for ours, theirs in _ENCODER.items()
}
_MODULES = {
    "source_embedding": "encoder.embed_tokens",
    "target_embedding": "decoder.embed_tokens",
    **{f"{stack}.norm": f"{stack}.norm" for stack in STACKS},
    **{f"encoder.{n}": m for n, m in causal.in_layers("encoder.layers", _ENCODER).items()},
    **causal.in_layers("decoder.layers", _DECODER),
}
_LAYOUT = causal.CausalLayout(_MODULES, outputs=("lm_head.out_proj.weight",))

T5GEMMA = causal.family("T5Gemma", _settings, _LAYOUT)._replace(
    task=functools.partial(language_model_task, has_encoder=True),
    architecture=T5Gemma,
    wire=wire_prompted_encoder,
)
