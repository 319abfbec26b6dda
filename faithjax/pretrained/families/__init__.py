"""The kinds of checkpoint that can be loaded. A new one takes a file here and a line below."""

from faithjax.errors import InputError
from faithjax.pretrained.families import (
    bart,
    fsmt,
    gemma,
    gpt2,
    llama,
    m2m_100,
    marian,
    qwen,
    t5,
    t5gemma,
)
from faithjax.pretrained.families.family import Family
from faithjax.storage.files import Json

FAMILIES = {
    "t5": t5.T5,
    "mt5": t5.MT5,
    "marian": marian.MARIAN,
    "fsmt": fsmt.FSMT,
    "m2m_100": m2m_100.M2M_100,
    "bart": bart.BART,
    "mbart": bart.MBART,
    "llama": llama.LLAMA,
    "mistral": llama.MISTRAL,
    "qwen2": qwen.QWEN2,
    "qwen3": qwen.QWEN3,
    "gemma2": gemma.GEMMA2,
    "gemma3_text": gemma.GEMMA3_TEXT,
    "gemma3": gemma.GEMMA3,
    "t5gemma": t5gemma.T5GEMMA,
    "gpt2": gpt2.GPT2,
}
"""By the `model_type` of config.json."""


def family_of(config: Json, name: str) -> Family:
    if not isinstance(kind := config.get("model_type"), str) or kind not in FAMILIES:
        known = ", ".join(dict.fromkeys(family.title for family in FAMILIES.values()))
        raise InputError(
            f"{name} has the architecture {kind!r}, but faithjax loads only {known}; "
            "to add yours, see docs/own-model.md"
        )
    return FAMILIES[kind]
