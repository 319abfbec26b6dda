"""What a model reads around the user's sentence."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool


class Prompt(NamedTuple):
    """A model's input is `before`, the sentence with any end token, and `after`.

    These tokens belong to no word, so they get no links and are not perturbed.

    Attributes:
        before: The ids of a task prefix, a language tag or an instruction.
        after: The ids that close the input.
    """

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def span(self, length: int) -> tuple[int, int]:
        """Where the sentence lies in an input of so many tokens. An empty line has no input.

        >>> Prompt(before=(7, 8), after=(9,)).span(6)
        (2, 5)
        """
        return (len(self.before), length - len(self.after)) if length else (0, 0)

    def in_span(self, mask: Bool[np.ndarray, "batch source"]) -> Bool[np.ndarray, "batch source"]:
        """`span` as a mask, for padded inputs with this mask of real tokens."""
        positions, lengths = np.arange(mask.shape[1])[None], mask.sum(axis=1, keepdims=True)
        return (len(self.before) <= positions) & (positions < lengths - len(self.after))
