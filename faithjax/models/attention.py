"""Dot-product attention, with weights that can be replaced."""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.models.interface import Heads
from faithjax.models.layers import MASKED
from faithjax.models.ragged import ragged_context, ragged_scores, with_last
from faithjax.numerics.derivatives import log_softmax, softmax

PerHead: TypeAlias = Float[Array, "batch head length size"]
Weights: TypeAlias = Float[Array, "batch head span source"]
Lengths: TypeAlias = Int[Array, " tables"] | None
"""If given, a table has the form of ragged.py, and only so many of its positions are read."""

Entries: TypeAlias = Float[Array, "batch *head places entry"]
"""Keys or values. The form of ragged.py has no axis for the heads."""


class Table(NamedTuple):
    """What attention looks things up in."""

    keys: Entries
    values: Entries


class Override(NamedTuple):
    """Weights to use in place of those of the chosen heads. The default replaces nothing."""

    attention: Float[Array, "batch layer head span source"] | None = None
    heads: Heads = None

    def of_layer(self, layer: int) -> "Override":
        """The override in which that layer is the only one."""
        return Override(
            None if self.attention is None else self.attention[:, layer, None],
            None if self.heads is None else self.heads[layer, None],
        )

    def apply(self, layer: int, clean: Weights) -> Weights:
        if self.attention is None:
            return clean
        given = self.attention[:, layer]
        if self.heads is None:
            return given
        return jnp.where(self.heads[layer][None, :, None, None], given, clean)


def replace_head(
    clean: Float[Array, "batch span source"], given: Float[Array, "batch span source"], heads: Heads
) -> Float[Array, "batch span source"]:
    """The weights that a model with a single head uses, which `heads` may leave unchosen."""
    return given if heads is None else jnp.where(heads[0, 0], given, clean)


def step_override(
    attention: Float[Array, "batch layer head source"] | None, heads: Heads
) -> Override:
    """The override for a span of one step."""
    return Override(None if attention is None else attention[:, :, :, None], heads)


def stored(table: Table, new: Table, start: Int[Array, ""], lengths: Lengths) -> Table:
    """The table with the `new` span in it, from position `start`."""
    if lengths is not None:
        return jax.tree.map(lambda x, y: with_last(x, y, lengths), table, new)
    return jax.tree.map(
        lambda x, y: jax.lax.dynamic_update_slice_in_dim(x, y, start, 2), table, new
    )


def _dotted(
    queries: PerHead, keys: Entries, lengths: Lengths
) -> Float[Array, "batch head length places"]:
    if lengths is not None:
        return ragged_scores(queries, keys, lengths)
    return jnp.einsum("bhtd,bhsd->bhts", queries, keys)


def weighted(weights: Weights, values: Entries, lengths: Lengths) -> PerHead:
    return weights @ values if lengths is None else ragged_context(weights, values, lengths)


def log_weights(
    queries: PerHead,
    keys: Entries,
    mask: Bool[Array, "batch source"],
    bias: Float[Array, "#batch head span source"] | float = 0.0,
    lengths: Lengths = None,
) -> Weights:
    scores = _dotted(queries, keys, lengths) + bias
    return log_softmax(jnp.where(mask[:, None, None], scores, MASKED))


def attend_to_past(
    queries: PerHead,
    current: Table,
    past: Table,
    behind: Int[Array, "span past"],
    bias: Float[Array, "#batch head span past"] | float,
    lengths: Lengths = None,
) -> tuple[PerHead, Float[Array, "batch head span past"]]:
    """Causal attention in which a step finds itself in `current`, and all earlier steps in `past`.

    Teacher forcing passes one table as both, and decoding its cache. `replay` passes the clean
    pass as `past`, so that no perturbed step is seen by a later one. It gives the context and
    the weights.
    """
    behind = behind[None, None]
    to_past = _dotted(queries, past.keys, lengths)
    if past is current:
        weights = softmax(jnp.where(behind >= 0, to_past + bias, MASKED))
        return weighted(weights, current.values, lengths), weights
    to_self = jnp.sum(queries * current.keys, axis=-1, keepdims=True)
    scores = jnp.where(behind == 0, to_self, to_past) + bias
    weights = softmax(jnp.where(behind >= 0, scores, MASKED))
    on_self = jnp.sum(weights * (behind == 0), axis=-1, keepdims=True)
    return (weights * (behind > 0)) @ past.values + on_self * current.values, weights


def passed_on_norms(
    values: PerHead, kernel: Float[Array, "head size width"]
) -> Float[Array, "batch head length"]:
    """‖v W‖ for each head, as the root of v (W Wᵀ) vᵀ, which is far narrower than the model."""
    kernel = kernel.astype(values.dtype)
    weighed = jnp.einsum("bhsd,hde->bhse", values, kernel @ kernel.swapaxes(1, 2))
    return jnp.sqrt(jnp.maximum(jnp.sum(weighed * values, axis=-1), 0))


def regrouped(array: PerHead, rows: int) -> Float[Array, "rows head span size"]:
    """Joins the spans of neighbouring rows, or splits them again, so that there are `rows`."""
    if len(array) == rows:
        return array
    _, heads, _, size = array.shape
    return array.swapaxes(1, 2).reshape(rows, -1, heads, size).swapaxes(1, 2)


def split_heads(rows: Float[Array, "batch length inner"], heads: int) -> PerHead:
    return rows.reshape(*rows.shape[:2], heads, -1).swapaxes(1, 2)


def join_heads(rows: PerHead) -> Float[Array, "batch length inner"]:
    return rows.swapaxes(1, 2).reshape(len(rows), rows.shape[2], -1)
