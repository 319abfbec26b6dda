"""The settings and tensor names that families descended from fairseq's Transformer share."""

from faithjax.pretrained.families.family import STACKS, Layout, activation
from faithjax.storage.files import Json


def settings(config: Json) -> Json:
    """A family first fills in its own defaults of `activation_function` and `scale_embedding`."""
    if config["encoder_attention_heads"] != config["decoder_attention_heads"]:
        raise ValueError("encoder_attention_heads must equal decoder_attention_heads")
    inner = config["encoder_ffn_dim"], config["decoder_ffn_dim"]
    return {
        "width": config["d_model"],
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
        "heads": config["decoder_attention_heads"],
        "feed_forward": inner[1],
        **({} if inner[0] == inner[1] else {"encoder_feed_forward": inner[0]}),
        "dropout": config.get("dropout", 0.1),
        "activation": activation(config["activation_function"]),
        "scale_embeddings": config["scale_embedding"],
    }


def _sublayer(stack: str, layer: int, sublayer: str) -> dict[str, str]:
    place = f"{stack}.layers.{layer}"
    if sublayer == "forward":
        return {"in": f"{place}.fc1", "out": f"{place}.fc2", "norm": f"{place}.final_layer_norm"}
    module = f"{place}.{'self' if sublayer == 'self' else 'encoder'}_attn"
    parts = {"query": "q", "key": "k", "value": "v", "out": "out"}
    named = {part: f"{module}.{name}_proj" for part, name in parts.items()}
    return {**named, "norm": f"{module}_layer_norm"}


_OTHERS = {
    "norm": "layer_norm",
    "positions": "embed_positions",
    "embedding_norm": "layernorm_embedding",
}
LAYOUT = Layout(
    "model.",
    _sublayer,
    {
        f"{stack}.{ours}": f"{stack}.{theirs}"
        for stack in STACKS
        for ours, theirs in _OTHERS.items()
    },
)
