"""A pretrained model's rules for generating."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from faithjax.models.interface import Length
from faithjax.numerics.probabilities import joined_log_probs


@dataclasses.dataclass(frozen=True)
class Generation:
    """The defaults leave the search alone. Lengths count generated tokens, the end included.

    Attributes:
        beam: The width to translate with, unless the user gives one.
        length_penalty: The power of the length by which beam search divides.
        max_length: The longest output, or 0 for no limit of the model's own.
        force_end: The last token at that limit is the end token.
        min_length: The end token may only follow so many others.
        banned: Sequences of ids that may not appear.
        no_repeat_ngram: No sequence of this length appears twice; 0 allows any.
        repetition_penalty: Worsens the score of each token so far by this factor.
        renormalize: Turn the scores into log-probabilities again afterwards.
        context: The decoder's given tokens, which count as appearing.
        stretch: An output may usually be so many times as long as its source, and ten tokens more.
        uncounted: So many tokens of the source are a prompt, and do not count for that.
    """

    beam: int = 1
    length_penalty: float = 1.0
    max_length: int = 0
    force_end: bool = False
    min_length: int = 0
    banned: tuple[tuple[int, ...], ...] = ()
    no_repeat_ngram: int = 0
    repetition_penalty: float = 1.0
    renormalize: bool = False
    context: tuple[int, ...] = ()
    stretch: int = 2
    uncounted: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "banned", tuple(map(tuple, self.banned)))  # JSON gives lists.
        object.__setattr__(self, "context", tuple(self.context))
        if self.beam < 1 or self.length_penalty < 0 or self.repetition_penalty <= 0:
            raise ValueError("the beam or a penalty of the generation settings is out of range")

    @property
    def has_rules(self) -> bool:
        """Whether `adjust` changes any score."""
        bans = self.force_end, self.min_length, self.banned, self.no_repeat_ngram
        return any(bans) or self.renormalize or self.repetition_penalty != 1

    @property
    def for_ranking(self) -> Self:
        """The rules for a search that goes by each step's order alone, as a greedy one does."""
        return dataclasses.replace(self, renormalize=False)

    def usual_limit(self, source_length: Length) -> Length:
        return self.stretch * (source_length - self.uncounted) + 10

    def adjust(
        self,
        end_id: int,
        scores: Float[Array, "rows vocabulary"],
        tokens: Int[Array, "rows max_length"],
        step: Int[Array, ""],
    ) -> Float[Array, "rows vocabulary"]:
        """The scores of the next token, after the first `step` of `tokens`."""
        rows, ids = len(scores), jnp.arange(scores.shape[1])[None]
        # A margin of -1 on the left lets every look back stay inside the array.
        margin = max([self.no_repeat_ngram, *map(len, self.banned)])
        given = jnp.array([[-1] * margin + list(self.context)], tokens.dtype)
        history = jnp.concatenate([jnp.tile(given, (rows, 1)), tokens], axis=1)
        now = given.shape[1] + step
        real = (history >= 0) & (jnp.arange(history.shape[1])[None] < now)

        def marked(places: Bool[Array, "rows history"]) -> Bool[Array, "rows vocabulary"]:
            return jnp.zeros(scores.shape, bool).at[jnp.arange(rows)[:, None], history].max(places)

        if self.repetition_penalty != 1:
            factor = jnp.where(scores < 0, self.repetition_penalty, 1 / self.repetition_penalty)
            scores = jnp.where(marked(real), scores * factor, scores)
        if self.no_repeat_ngram:
            follows = real
            for back in range(1, self.no_repeat_ngram):
                follows &= jnp.roll(history, back, axis=1) == history[:, now - back, None]
            scores = jnp.where(marked(follows), -jnp.inf, scores)
        if singles := [ban[0] for ban in self.banned if len(ban) == 1]:
            scores = jnp.where(np.isin(range(scores.shape[1]), singles)[None], -jnp.inf, scores)
        for *lead, last in (ban for ban in self.banned if len(ban) > 1):
            recent = jax.lax.dynamic_slice_in_dim(history, now - len(lead), len(lead), axis=1)
            led = jnp.all(recent == jnp.array([lead], history.dtype), axis=1)
            scores = scores.at[:, last].set(jnp.where(led, -jnp.inf, scores[:, last]))
        if self.min_length:
            scores = jnp.where((ids == end_id) & (step < self.min_length), -jnp.inf, scores)
        if self.force_end and self.max_length:
            only_end = jnp.where(ids == end_id, 0, -jnp.inf)
            scores = jnp.where(step + 1 == self.max_length, only_end, scores)
        return joined_log_probs(scores) if self.renormalize else scores
