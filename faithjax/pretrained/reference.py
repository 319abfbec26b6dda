"""What `verify` asks of the library that it compares with."""

import abc
from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Forced(NamedTuple):
    """A teacher-forced pass. `largest_logit` is the largest magnitude of any step's top logit."""

    log_probs: Float[np.ndarray, "target vocabulary"]
    attention: Float[np.ndarray, "layer head target source"]
    largest_logit: float


class Reference(abc.ABC):
    """Its methods take the same source ids as our model."""

    def has_tokens(self, line: str, source: list[int]) -> bool | None:
        """Whether its tokeniser makes these ids of the user's raw line, or None if it has none."""
        return None

    @abc.abstractmethod
    def greedy(self, source: list[int], limit: int) -> list[int]: ...

    @abc.abstractmethod
    def forced(self, source: list[int], target: list[int]) -> Forced: ...

    def shown(self, attention: Float[np.ndarray, "layer head target source"]) -> np.ndarray:
        """As much of our attention as `forced` gives of its own."""
        return attention
