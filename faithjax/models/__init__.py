"""The model interface and the architectures behind it."""

from collections.abc import Callable

from faithjax.models.causal import Causal
from faithjax.models.convs2s import ConvS2S
from faithjax.models.interface import Model
from faithjax.models.lstm import LSTM
from faithjax.models.transformer import Transformer

ARCHITECTURES: dict[str, Callable[..., Model]] = {
    "lstm": LSTM,
    "convs2s": ConvS2S,
    "transformer": Transformer,
    "causal": Causal,
}
"""Constructors by the name that configs and model folders use."""
