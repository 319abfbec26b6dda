"""What a model provides, so that every method is written once for all architectures."""

from typing import Any, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Key, PRNGKeyArray

from faithjax.models.batch import Batch
from faithjax.models.mixture import Mixture
from faithjax.numerics.randomness import OneOrMoreKeys, as_sentence_keys

Params: TypeAlias = Any
"""A pytree of arrays."""

Memory: TypeAlias = Any
"""The encoder's output: a pytree of the model's choosing whose leaves start with a batch axis."""

Cache: TypeAlias = Any
"""The decoder's state between steps: a pytree whose leaves start with a batch axis."""

Tokens: TypeAlias = Int[Array, "batch length"] | Float[Array, "batch length vocabulary"]
"""Token ids, or one-hot rows."""

Heads: TypeAlias = Bool[Array, "layer head"] | None
"""The heads whose attention is replaced. `None` means all."""

Length = TypeVar("Length", int, Array)


class Trace(struct.PyTreeNode):
    """One teacher-forced pass of the decoder.

    Attributes:
        features: The input of the output layer.
        attention: Weights over the source, 0 on padding.
        log_attention: Their logarithms, finite even where a weight underflows or is padding.
        history: What `replay` needs of the clean pass, dropout masks included.
        value_norms: The norm of what each head would pass on from each position, on request.
        source_mass: Where a head also attends to other things, the source's part of its weights.
            `attention` is then the shares of that part.
        mixture: Where the output is a sum over source positions, as a `Pointer`'s is, its terms.
    """

    features: Float[Array, "batch target width"]
    attention: Float[Array, "batch layer head target source"]
    log_attention: Float[Array, "batch layer head target source"]
    history: Any
    value_norms: Float[Array, "batch layer head source"] | None = None
    source_mass: Float[Array, "batch layer head target"] | None = None
    mixture: Mixture | None = None


class Model(Protocol):
    """A translation model as pure functions of its parameters.

    A model holds only settings and is hashable, so it can be a static argument of `jax.jit`.
    `key` holds one key per sentence and turns dropout on. `faithjax.check_laws` tests a model.
    It may also have `other_end_ids`, `target_room`, `blocks` and more: see docs/own-model.md.
    """

    @property
    def start_id(self) -> int:
        """The decoder's first input."""

    @property
    def end_id(self) -> int:
        """The token that ends a translation."""

    def init(self, key: PRNGKeyArray) -> Params:
        """Random parameters."""

    def embed_source(self, params: Params, tokens: Tokens) -> Float[Array, "batch source width"]:
        """Scaled embeddings without positions. Saliency's gradients and noise apply here."""

    def embed_target(self, params: Params, tokens: Tokens) -> Float[Array, "batch target width"]:
        """The same for the decoder's inputs."""

    def encode(
        self,
        params: Params,
        embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        *,
        key: Key[Array, " batch"] | None = None,
    ) -> Memory:
        """Reads the source."""

    def decode(
        self,
        params: Params,
        memory: Memory,
        target_embeddings: Float[Array, "batch target width"],
        *,
        key: Key[Array, " batch"] | None = None,
        value_norms: bool = False,
    ) -> Trace:
        """Runs the decoder over given inputs, the first of which is the start token."""

    def replay(
        self,
        params: Params,
        trace: Trace,
        attention: Float[Array, "batch layer head target source"],
        *,
        heads: Heads = None,
    ) -> Float[Array, "batch target width"]:
        """For every t, the features when step t alone uses `attention`.

        Earlier steps keep their clean history, and dropout keeps the trace's masks. Heads outside
        `heads` compute their own attention.
        """

    def logits(
        self, params: Params, features: Float[Array, "*shape width"]
    ) -> Float[Array, "*shape vocabulary"]:
        """The output layer."""

    def init_cache(self, params: Params, memory: Memory, max_length: int) -> Cache:
        """The state before the first of at most `max_length` steps."""

    def step(
        self,
        params: Params,
        memory: Memory,
        cache: Cache,
        token: Int[Array, " batch"],
        *,
        attention: Float[Array, "batch layer head source"] | None = None,
        heads: Heads = None,
    ) -> tuple[Float[Array, "batch width"], Float[Array, "batch layer head source"], Cache]:
        """Feeds one token. Gives the features, the attention used and the next cache.

        `attention` replaces the weights of `heads`, which is what `replay` is checked against.
        """

    def attention_score(
        self, attention: Float[Array, "batch layer head target source"]
    ) -> Float[Array, "batch target source"]:
        """One weight per source position: the picture that people plot for this architecture."""


def teacher_force(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    source_embeddings: Float[Array, "batch source width"] | None = None,
    key: OneOrMoreKeys | None = None,
) -> Trace:
    """Runs the model over `batch.target`, from the given source embeddings if there are any.

    `key`, which is one key or one per sentence, turns dropout on.

    >>> faithjax.teacher_force(model, params, batch).attention.shape
    (2, 1, 1, 4, 3)
    """
    if key is not None:
        key = as_sentence_keys(key, batch.source, batch.source_mask)
    if source_embeddings is None:
        source_embeddings = model.embed_source(params, batch.source)
    memory = encode(model, params, source_embeddings, batch.source, batch.source_mask, key)
    inputs = decoder_inputs(model, batch.target)
    return model.decode(params, memory, model.embed_target(params, inputs), key=key)


def encode(
    model: Model,
    params: Params,
    embeddings: Float[Array, "batch source width"],
    ids: Int[Array, "batch source"],
    mask: Bool[Array, "batch source"],
    key: Key[Array, " batch"] | None = None,
) -> Memory:
    """`model.encode`, with the ids if the model has `reads_ids`, as one that copies does."""
    extra = {"ids": ids} if getattr(model, "reads_ids", False) else {}
    return model.encode(params, embeddings, mask, key=key, **extra)


def points(model: Model) -> bool:
    """Whether the model's traces have a `mixture`."""
    return getattr(model, "has_mixture", False)


def end_ids(model: Model) -> tuple[int, ...]:
    """All tokens that end a translation."""
    return model.end_id, *getattr(model, "other_end_ids", ())


def is_end(model: Model, tokens: Int[Array, "*shape"]) -> Bool[Array, "*shape"]:
    return jnp.isin(tokens, jnp.array(end_ids(model)))


def target_room(model: Any, source_length: Length) -> Length | None:
    """How many target tokens the model has positions for, if they are limited."""
    return model.target_room(source_length) if hasattr(model, "target_room") else None


def shortcut(model: Any, name: str) -> Any:
    """An optional speed-up, if the model's class itself defines it, and otherwise None.

    An inherited one is ignored, as a subclass or a wrapper may use its cache differently.
    """
    return getattr(model, name) if name in vars(type(model)) else None


def search_params(model: Any, params: Params, rows: int) -> Params:
    """The parameters without gradients, in the form in which the model decodes most quickly."""
    params = jax.lax.stop_gradient(params)
    is_quicker = jax.default_backend() == "cpu" and hasattr(model, "for_search")
    return model.for_search(params, rows) if is_quicker else params


def repeated(memory: Memory, rows: int) -> Memory:
    """Repeats each row equally often, so that there are `rows`."""
    return jax.tree.map(lambda leaf: jnp.repeat(leaf, rows // len(leaf), axis=0), memory)


def for_rows(model: Any, memory: Memory, rows: int) -> Memory:
    """The memory for `rows` hypotheses, where consecutive ones share a source sentence."""
    return memory if shortcut(model, "shares_memory") else repeated(memory, rows)


def decoder_inputs(model: Model, target: Int[Array, "batch target"]) -> Int[Array, "batch target"]:
    """The target shifted right behind the start token."""
    return jnp.pad(target[:, :-1], ((0, 0), (1, 0)), constant_values=model.start_id)
