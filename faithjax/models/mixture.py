"""The output distribution of a pointer decoder: an exact sum over source positions.

    p(y | i)    = softmax(c · tanh(a_t / c) + b_i)[y]
    p(y | NULL) = softmax(a_t)[y]
    p(y)        = Σ_i α_ti · p(y | i)

a_t are logits from the output so far, and b_i logits from source token i alone. As in the exact
hard attention of Wu et al. (2018), nothing is sampled. The softmax factors into exp(a) · exp(b), so
all its normalisers are one matrix product, and no array of [target, source, vocabulary] is made.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class OutputLayer(NamedTuple):
    """logits = table · features + bias."""

    table: Float[Array, "vocabulary width"]
    bias: Float[Array, " vocabulary"]


class Lexicon(NamedTuple):
    """What each source token says by itself: b_i = table · vector_i, plus a boost for its copy.

    Attributes:
        vectors: The input of the output layer, for each position.
        copies: The target id that is spelt like the token, or -1.
        boosts: What is added to the logit of that id.
        is_null: True at NULL, whose b serves Model 1 alone.
        normalizers: log Σ exp(b).
        shift: The largest of each position's logits.
        odds: exp(b - shift).
    """

    vectors: Float[Array, "batch source width"]
    copies: Int[Array, "batch source"]
    boosts: Float[Array, "batch source"]
    is_null: Bool[Array, "batch source"]
    normalizers: Float[Array, "batch source"]
    shift: Float[Array, "batch source"]
    odds: Float[Array, "batch source vocabulary"]

    @classmethod
    def of(
        cls,
        table: Float[Array, "vocabulary width"],
        vectors: Float[Array, "batch source width"],
        copies: Int[Array, "batch source"],
        boosts: Float[Array, "batch source"],
        is_null: Bool[Array, "batch source"],
    ) -> Self:
        is_copy = jnp.arange(len(table))[None, None] == copies[..., None]
        logits = _logits(table, vectors) + jnp.where(is_copy, boosts[..., None], 0)
        shift = jax.lax.stop_gradient(logits.max(axis=-1))
        odds = jnp.exp(logits - shift[..., None])
        return cls(vectors, copies, boosts, is_null, shift + jnp.log(odds.sum(-1)), shift, odds)


class Mixture(NamedTuple):
    """p(y | i) for every step and position. Attention is an argument of its methods.

    Attributes:
        layer: The output layer, which both streams share. Its bias belongs to a_t.
        lexicon: The source's side.
        vectors: The input of the output layer, for each step.
        bound: c. It lets the prefix choose a word's form, but not overrule the pointed word.
        odds: exp(c · tanh(a / c)).
        null_logits: a.
        null_normalizer: log Σ exp(a).
        normalizers: Σ_y odds_t[y] · lexicon.odds_i[y].
        forecast: The body's own input to the output layer, if it has one. Only training reads it.
    """

    layer: OutputLayer
    lexicon: Lexicon
    vectors: Float[Array, "batch target width"]
    bound: float | Float[Array, ""]
    odds: Float[Array, "batch target vocabulary"]
    null_logits: Float[Array, "batch target vocabulary"]
    null_normalizer: Float[Array, "batch target"]
    normalizers: Float[Array, "batch target source"]
    forecast: Float[Array, "batch target width"] | None = None

    @classmethod
    def of(
        cls,
        layer: OutputLayer,
        lexicon: Lexicon,
        vectors: Float[Array, "batch target width"],
        bound: float,
    ) -> Self:
        logits = _logits(layer.table, vectors) + layer.bias[None, None]
        odds = jnp.exp(bound * jnp.tanh(logits / bound))  # Bounded, so it needs no shift.
        normalizers = jnp.einsum("btv,bsv->bts", odds, lexicon.odds)
        null_normalizer = jax.nn.logsumexp(logits, axis=-1)
        return cls(layer, lexicon, vectors, bound, odds, logits, null_normalizer, normalizers)

    def log_probs(
        self, attention: Float[Array, "batch target source"]
    ) -> Float[Array, "batch target vocabulary"]:
        """log p(y), for the whole vocabulary."""
        is_null = self.lexicon.is_null[:, None]
        from_words = jnp.where(is_null, 0, attention / self.normalizers) @ self.lexicon.odds
        on_null = jnp.sum(attention, axis=-1, where=is_null, keepdims=True)
        from_null = jnp.exp(self.null_logits - self.null_normalizer[..., None])
        return _safe_log(self.odds * from_words + on_null * from_null)

    def token_log_probs(
        self,
        attention: Float[Array, "*tests batch target source"],
        tokens: Int[Array, "batch #target some"],
    ) -> Float[Array, "*tests batch target some"]:
        """log p(y) for a few tokens, without a pass over the vocabulary."""
        given = jnp.exp(self._given_position(tokens))
        return _safe_log(jnp.einsum("...bts,btks->...btk", attention, given))

    def posterior(
        self, log_attention: Float[Array, "batch target source"], tokens: Int[Array, "batch target"]
    ) -> Float[Array, "batch target source"]:
        """α_ti · p(y_t | i) / p(y_t): each position's exact share in the token."""
        return jax.nn.softmax(log_attention + self._given_position(tokens[..., None])[:, :, 0])

    def model_1(
        self, tokens: Int[Array, "batch target"], mask: Bool[Array, "batch source"]
    ) -> Float[Array, "batch target"]:
        """log Σ_i softmax(b_i)[y_t]: IBM Model 1 (Brown et al., 1993), less its constant log S."""
        normalizers = (self.lexicon.normalizers - self.lexicon.shift)[:, None]
        log_probs = self._lexicon_logits(tokens[..., None])[:, :, 0] - normalizers
        return _safe_log(jnp.sum(jnp.exp(log_probs), axis=-1, where=mask[:, None]))

    def forecast_log_probs(
        self, tokens: Int[Array, "batch target"]
    ) -> Float[Array, "batch target"]:
        """log q(y_t), where q is the body's own guess at the token."""
        assert self.forecast is not None
        table, bias = self.layer
        normalizer = jax.nn.logsumexp(_logits(table, self.forecast) + bias[None, None], axis=-1)
        return jnp.sum(self.forecast * table[tokens], axis=-1) + bias[tokens] - normalizer

    def _given_position(
        self, tokens: Int[Array, "batch #target some"]
    ) -> Float[Array, "batch target some source"]:
        """log p(y | i). The logits are computed anew, as picking them has a dense gradient."""
        rows = self.layer.table[tokens]
        prefix = jnp.sum(self.vectors[:, :, None] * rows, axis=-1) + self.layer.bias[tokens]
        bounded = self.bound * jnp.tanh(prefix / self.bound)
        joint = bounded[..., None] + self._lexicon_logits(tokens)
        return jnp.where(
            self.lexicon.is_null[:, None, None],
            (prefix - self.null_normalizer[..., None])[..., None],
            joint - jnp.log(self.normalizers)[:, :, None],
        )

    def _lexicon_logits(
        self, tokens: Int[Array, "batch steps some"]
    ) -> Float[Array, "batch steps some source"]:
        """b_i[y], less the shift."""
        lexicon = self.lexicon
        logits = jnp.einsum("btkw,bsw->btks", self.layer.table[tokens], lexicon.vectors)
        is_copy = tokens[..., None] == lexicon.copies[:, None, None]
        return logits + is_copy * lexicon.boosts[:, None, None] - lexicon.shift[:, None, None]


def _logits(
    table: Float[Array, "vocabulary width"], vectors: Float[Array, "batch length width"]
) -> Float[Array, "batch length vocabulary"]:
    """As one plain matrix product, whose gradient is quickest on a CPU."""
    rows = jnp.einsum("rw,vw->rv", vectors.reshape(-1, vectors.shape[-1]), table)
    return rows.reshape(*vectors.shape[:2], -1)


def _safe_log(probabilities: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Finite at 0, with a floor whose square, which a second derivative takes, is a float32."""
    return jnp.log(probabilities + 1e-18)
