"""The model interface and the architectures behind it."""

from collections.abc import Callable

from faithjax.models.interface import Model
from faithjax.models.lstm import LSTM

ARCHITECTURES: dict[str, Callable[..., Model]] = {"lstm": LSTM}
"""Constructors by the name that configs and model folders use."""
