"""Rotary positions (Su et al., 2021), and the ways to stretch them over longer texts."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_SCALINGS = ("linear", "llama3", "yarn")


@dataclasses.dataclass(frozen=True)
class Rotary:
    """Each pair of a head's dimensions turns at a frequency of its own.

    Attributes:
        base: The frequencies fall from 1 towards 1 / base.
        factor: How many times slower the scaled ones turn.
        scaling: `linear` scales all. `llama3` and `yarn` scale the slow ones, keep the fast ones,
            and blend those between: by their turns, and by their dimension.
        trained_length: The positions in which turns are counted.
        slow: A frequency is slow up to so many turns.
        fast: It is fast from so many.
        amplitude: Multiplies queries and keys.
    """

    base: float = 10_000.0
    factor: float = 1.0
    scaling: str = "linear"
    trained_length: int = 2048
    slow: float = 1.0
    fast: float = 32.0
    amplitude: float = 1.0

    def __post_init__(self) -> None:
        if self.scaling not in _SCALINGS:
            raise ValueError(f"{self.scaling!r} is not one of {', '.join(_SCALINGS)}")
        if not (self.base > 1 and self.factor > 0 and 0 < self.slow < self.fast):
            raise ValueError("a setting of the rotary positions is out of range")

    def waves(
        self, positions: Int[Array, "batch length"], size: int
    ) -> Float[Array, "2 batch 1 length half"]:
        """The cosines and the sines, for heads of this size."""
        angles = positions[:, None, :, None] * self._frequencies(size)[None, None, None]
        return self.amplitude * jnp.stack([jnp.cos(angles), jnp.sin(angles)])

    def _frequencies(self, size: int) -> Float[np.ndarray, " half"]:
        pairs = np.arange(size // 2)
        plain, kept = self.base ** (-2 * pairs / size), np.zeros(len(pairs))
        if self.scaling == "llama3":
            turns = plain * self.trained_length / math.tau
            kept = np.interp(turns, (self.slow, self.fast), (0, 1))
        elif self.scaling == "yarn":
            first, last = (
                size / 2 * math.log(self.trained_length / (turns * math.tau), self.base)
                for turns in (self.fast, self.slow)
            )
            edges = max(math.floor(first), 0), min(math.ceil(last), size - 1)
            kept = 1 - np.clip((pairs - edges[0]) / (edges[1] - edges[0] or 1e-3), 0, 1)
        return plain * (kept + (1 - kept) / self.factor)


def rotate(
    rows: Float[Array, "batch head length size"], waves: Float[Array, "2 #batch 1 length half"]
) -> Float[Array, "batch head length size"]:
    """Dimension d is paired with d + size / 2."""
    (cosines, sines), (first, second) = waves.astype(rows.dtype), jnp.split(rows, 2, axis=-1)
    turned = first * cosines - second * sines, second * cosines + first * sines
    return jnp.concatenate(turned, axis=-1)
