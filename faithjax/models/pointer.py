"""A decoder whose attention is faithful by construction: it points, and then says a word."""

import dataclasses
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Key, PRNGKeyArray

from faithjax.models.attention import replace_head
from faithjax.models.base import LayerTable, NamedLayers
from faithjax.models.interface import (
    Cache,
    Heads,
    Length,
    Memory,
    Params,
    Tokens,
    Trace,
    target_room,
)
from faithjax.models.layers import MASKED, LSTMLayer, dropout_scale
from faithjax.models.lstm import LSTM
from faithjax.models.mixture import Lexicon, Mixture, OutputLayer
from faithjax.models.recurrence import LSTMState
from faithjax.models.transformer import Transformer

_WORD_SITE, _INPUT_SITE, _OUTPUT_SITE = range(1000, 1003)
"""The places where the head drops out, numbered beyond those of any body."""

_COPY_BOOST = 4.0
"""What the logit of a token's copy gains before training."""

_JUMPS = (-1, 0, 1, 2)
"""The moves from the last word's position that get a score of their own."""

_COVERAGE_COST = 2.0
"""Before training, what a position's score loses for each word that came from it."""


class _Memory(NamedTuple):
    body: Memory
    mask: Bool[Array, "batch source"]
    lexicon: Lexicon


class _Cache(NamedTuple):
    body: Cache
    state: LSTMState
    past: "_Past"


class _Past(NamedTuple):
    """What the choice of where to point keeps of earlier steps.

    Attributes:
        guess: The last step's log-weights, by content alone.
        coverage: How much of the output so far each position accounts for.
        started: 0 before the first step, whose input is the start token, and then 1.
    """

    guess: Float[Array, "batch source"]
    coverage: Float[Array, "batch source"]
    started: Float[Array, " batch"]


@dataclasses.dataclass(frozen=True)
class Pointer(NamedLayers):
    """Implements `Model` with one layer of one head, on top of an LSTM or a Transformer.

    The body sees the whole source and the output so far, and decides only where to point. What is
    said then depends on the pointed token's embedding and on the output so far, which a small LSTM
    of its own reads. `Mixture` has the equations. A token without weight therefore has no say.

    A source is framed as `[start_id, *tokens, end_id]`. The first is NULL, for words that translate
    nothing. The last lets the output end, since the small LSTM cannot know when the source is used
    up. The features are the log-probabilities themselves.

    Attributes:
        body: Its own attention is not examined. Its output layer is tied, as the head needs.
        width: That of the small LSTM and of the output layer. By default half of the body's,
            at which the two passes through that layer cost as much as the body's one would.
        bound: The most that the output so far adds to, or takes from, a pointed word's logits.
        copies: For each source id, the target id that is spelt like it, or -1. Pointing at a
            token raises that id's logit, by a learnt amount.
        forecasts: In training, the body also guesses each token by itself, which teaches it where
            to point. The guess has no part in the output.

    >>> body = faithjax.LSTM(source_vocabulary=11, target_vocabulary=9, width=8)
    >>> pointer = faithjax.Pointer(body)
    >>> framed = faithjax.make_batch([[1, 5, 6, 2]], [[7, 2]], fixed_ids=[1, 2])
    >>> faithjax.teacher_force(pointer, pointer.init(key), framed).attention.shape
    (1, 1, 1, 2, 4)
    """

    body: LSTM | Transformer
    width: int = 0
    bound: float = 2.0
    copies: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    forecasts: bool = False

    reads_ids: ClassVar[bool] = True
    has_mixture: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "copies", tuple(self.copies))  # JSON gives a list.
        if not isinstance(self.body, LSTM | Transformer):
            raise ValueError("a pointer's body must be an LSTM or a Transformer")
        object.__setattr__(self, "body", dataclasses.replace(self.body, tied_output=True))
        if not (0 <= self.width <= self.body.width and self.bound > 0):
            raise ValueError("width must be at most the body's width, and bound above 0")
        if self.copies and (
            len(self.copies) != self.body.source_vocabulary
            or not -1 <= min(self.copies) <= max(self.copies) < self.body.target_vocabulary
        ):
            raise ValueError("copies needs a target id, or -1, for each source id")

    @property
    def start_id(self) -> int:
        return self.body.start_id

    @property
    def end_id(self) -> int:
        return self.body.end_id

    def target_room(self, source_length: Length) -> Length | None:
        return target_room(self.body, source_length)

    def init(self, key: PRNGKeyArray) -> Params:
        """The body's parameters are those that it would start with alone."""
        return self.body.init(key) | self._init_layers(jax.random.fold_in(key, _WORD_SITE))

    def embed_source(self, params: Params, tokens: Tokens) -> Float[Array, "batch source width"]:
        return self.body.embed_source(params, tokens)

    def embed_target(self, params: Params, tokens: Tokens) -> Float[Array, "batch target width"]:
        return self.body.embed_target(params, tokens)

    def encode(
        self,
        params: Params,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        *,
        key: Key[Array, " batch"] | None = None,
        ids: Int[Array, "batch source"] | None = None,
    ) -> _Memory:
        """Without `ids`, nothing is copied, and the first position is taken for NULL."""
        copies = jnp.full(mask.shape, -1)
        if ids is None:
            is_null = jnp.zeros_like(mask).at[:, 0].set(True)
        else:
            is_null = ids == self.start_id
            copies = jnp.asarray(np.array(self.copies, np.int32))[ids] if self.copies else copies
        # They are rescaled and not normalised, as a norm would hide their size from saliency.
        words = self._dropped(embeddings / self.body.embedding_size, key, _WORD_SITE)
        lexicon = Lexicon.of(
            self._output(params).table,
            self._rows(params, "pointer.word", words),
            copies,
            _COPY_BOOST + self._rows(params, "pointer.copy", words)[..., 0],
            is_null,
        )
        return _Memory(self.body.encode(params, embeddings, mask, key=key), mask, lexicon)

    def decode(
        self,
        params: Params,
        memory: _Memory,
        target_embeddings: Float[Array, "batch target width"],
        *,
        key: Key[Array, " batch"] | None = None,
        value_norms: bool = False,
    ) -> Trace:
        states = self.body.decode(params, memory.body, target_embeddings, key=key).features
        log_weights, _ = self._where(params, memory, states, target_embeddings, _no_past(memory))
        mixture, _ = self._what(params, memory, target_embeddings, None, key)
        if self.forecasts:
            mixture = mixture._replace(forecast=self._rows(params, "pointer.forecast", states))
        norms = jnp.linalg.norm(memory.lexicon.vectors, axis=-1) if value_norms else None
        return Trace(
            features=mixture.log_probs(jnp.exp(log_weights)),
            attention=jnp.exp(log_weights)[:, None, None],
            log_attention=log_weights[:, None, None],
            history=None,
            value_norms=None if norms is None else norms[:, None, None],
            mixture=mixture,
        )

    def replay(
        self,
        params: Params,
        trace: Trace,
        attention: Float[Array, "batch layer head target source"],
        *,
        heads: Heads = None,
    ) -> Float[Array, "batch target vocabulary"]:
        assert trace.mixture is not None
        weights = replace_head(trace.attention[:, 0, 0], attention[:, 0, 0], heads)
        return trace.mixture.log_probs(weights)

    def logits(
        self, params: Params, features: Float[Array, "*shape vocabulary"]
    ) -> Float[Array, "*shape vocabulary"]:
        return features

    def output_layer(self, params: Params) -> None:
        """It has no linear one. Training reads the trace's mixture instead."""

    def init_cache(self, params: Params, memory: _Memory, max_length: int) -> _Cache:
        zeros = jnp.zeros_like(memory.lexicon.vectors[:, 0])
        return _Cache(
            self.body.init_cache(params, memory.body, max_length), (zeros, zeros), _no_past(memory)
        )

    def step(
        self,
        params: Params,
        memory: _Memory,
        cache: _Cache,
        token: Int[Array, " batch"],
        *,
        attention: Float[Array, "batch layer head source"] | None = None,
        heads: Heads = None,
    ) -> tuple[Float[Array, "batch vocabulary"], Float[Array, "batch layer head source"], _Cache]:
        states, _, body_cache = self.body.step(params, memory.body, cache.body, token)
        embeddings = self.embed_target(params, token[:, None])
        log_weights, past = self._where(params, memory, states[:, None], embeddings, cache.past)
        weights = jnp.exp(log_weights)
        if attention is not None:
            weights = replace_head(weights, attention[:, 0], heads)
        mixture, state = self._what(params, memory, embeddings, cache.state, None)
        return mixture.log_probs(weights)[:, 0], weights[:, None], _Cache(body_cache, state, past)

    def attention_score(
        self, attention: Float[Array, "batch layer head target source"]
    ) -> Float[Array, "batch target source"]:
        return attention[:, 0, 0]

    def _where(
        self,
        params: Params,
        memory: _Memory,
        states: Float[Array, "batch span width"],
        embeddings: Float[Array, "batch span width"],
        past: _Past,
    ) -> tuple[Float[Array, "batch span source"], _Past]:
        """Log-weights over the source: by content, by coverage and by the jump from the last word.

        The prefix has too little say to end a loop, so coverage (Tu et al., 2016) has to. Jumps
        are as in the HMM of Vogel et al. (1996). Both need the position that each earlier token
        came from, which is estimated from content and the lexicon, so that no step waits for
        another.
        """

        def over_source(scores: Array) -> Array:
            return jax.nn.log_softmax(jnp.where(memory.mask[:, None], scores, MASKED))

        queries = self._rows(params, "pointer.query", states) / self.body.width**0.5
        content = jnp.einsum("btw,bsw->bts", queries, self.body.source_keys(memory.body))
        guesses = jnp.concatenate([past.guess[:, None], over_source(content)], axis=1)

        # The output layer is tied, so an input's embedding is its row of that layer.
        rows = embeddings[..., : self._inner] / self.body.target_scale
        fits = jnp.einsum("btw,bsw->bts", rows, memory.lexicon.vectors)
        origins = jnp.exp(over_source(guesses[:, :-1] + fits - memory.lexicon.normalizers[:, None]))
        origins = origins.at[:, 0].multiply(past.started[:, None])
        coverage = past.coverage[:, None] + jnp.cumsum(origins, axis=1)

        margin, length = max(map(abs, _JUMPS)), origins.shape[-1]
        padded = jnp.pad(origins, ((0, 0), (0, 0), (margin, margin)))
        moves = [padded[..., margin - jump :][..., :length] for jump in _JUMPS]
        # NULL may give any number of words, and the source's end both a stop and the end token.
        is_word = jnp.pad(memory.mask[:, 1:], ((0, 0), (0, 1))) & ~memory.lexicon.is_null
        covered = coverage * is_word[:, None]
        gains = self._rows(params, "pointer.moves", states)
        scores = jnp.einsum("btk,btsk->bts", gains, jnp.stack([*moves, covered], axis=-1))
        after = _Past(guesses[:, -1], coverage[:, -1], jnp.ones_like(past.started))
        return over_source(content + scores - _COVERAGE_COST * covered), after

    def _what(
        self,
        params: Params,
        memory: _Memory,
        embeddings: Float[Array, "batch span inputs"],
        state: LSTMState | None,
        key: Key[Array, " batch"] | None,
    ) -> tuple[Mixture, LSTMState]:
        """What each position would say. Nothing of the body's states may enter here."""
        inputs = self._dropped(embeddings, key, _INPUT_SITE)
        hidden, after = self._apply(params, "pointer.prefix", inputs, state)
        vectors = jnp.tanh(self._rows(params, "pointer.say", hidden))
        vectors = self._dropped(vectors, key, _OUTPUT_SITE)
        return Mixture.of(self._output(params), memory.lexicon, vectors, self.bound), after

    def _dropped(
        self, values: Float[Array, "batch span size"], key: Key[Array, " batch"] | None, site: int
    ) -> Float[Array, "batch span size"]:
        return values * dropout_scale(key, site, self.body.dropout, values)

    @property
    def _inner(self) -> int:
        return self.width or -(-self.body.width // 2)

    def _output(self, params: Params) -> OutputLayer:
        layer = self.body.output_layer(params)
        assert layer is not None
        return OutputLayer(layer.table[:, : self._inner], layer.bias)

    def _layers(self) -> LayerTable:
        width, inner = self.body.width, self._inner
        forecast = {"pointer.forecast": (nn.Dense(inner, parent=None), width)}
        return {
            "pointer.query": (nn.Dense(self.body.key_width, use_bias=False, parent=None), width),
            "pointer.moves": (
                nn.Dense(len(_JUMPS) + 1, kernel_init=nn.initializers.zeros, parent=None),
                width,
            ),
            "pointer.word": (nn.Dense(inner, parent=None), width),
            "pointer.copy": (nn.Dense(1, kernel_init=nn.initializers.zeros, parent=None), width),
            "pointer.prefix": (LSTMLayer(inner, parent=None), width),
            "pointer.say": (nn.Dense(inner, parent=None), inner),
            **(forecast if self.forecasts else {}),
        }


def _no_past(memory: _Memory) -> _Past:
    zeros = jnp.zeros_like(memory.lexicon.shift)
    return _Past(zeros, zeros, zeros[:, 0])
