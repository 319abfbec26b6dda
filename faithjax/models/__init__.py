"""The model interface and the architectures behind it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from faithjax.models.causal import Causal
from faithjax.models.convs2s import ConvS2S
from faithjax.models.interface import Model
from faithjax.models.lstm import LSTM
from faithjax.models.pointer import Pointer
from faithjax.models.t5gemma import T5Gemma
from faithjax.models.transformer import Transformer

ARCHITECTURES: dict[str, Callable[..., Model]] = {
    "lstm": LSTM,
    "convs2s": ConvS2S,
    "transformer": Transformer,
    "causal": Causal,
    "t5gemma": T5Gemma,
}
"""Constructors by the name that configs and model folders use."""


def describe_model(model: Any) -> dict[str, Any]:
    """A built-in model as plain data: its architecture, its settings, and any pointer on top."""
    if isinstance(model, Pointer):
        head = {name: value for name, value in dataclasses.asdict(model).items() if name != "body"}
        return describe_model(model.body) | {"pointer": head}
    name = next(name for name, kind in ARCHITECTURES.items() if kind is type(model))
    return {"architecture": name, "model": dataclasses.asdict(model)}


def make_model(description: Mapping[str, Any]) -> Model:
    """The inverse of `describe_model`."""
    body: Any = ARCHITECTURES[description["architecture"]](**description["model"])
    return Pointer(body, **description["pointer"]) if "pointer" in description else body
