"""The most probable token in float32, from an output layer that mostly runs in bfloat16.

With ŵ and ĥ rounded to bfloat16, w · h ≤ ŵ · ĥ + ‖ŵ‖ ‖h − ĥ‖ + ‖w − ŵ‖ ‖h‖. So one product in
bfloat16 gives each logit a ceiling, and only the tokens with the highest ones need their true
logit. If none of those beats the other ceilings, the whole layer runs in float32 after all.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.search import Scores
from faithjax.models.interface import Params
from faithjax.models.mixture import OutputLayer
from faithjax.models.turned import MOST_COPIED, turned_product
from faithjax.numerics.probabilities import pick, top_tokens

CANDIDATES = 8

SMALLEST = 2**22
"""A layer of fewer numbers saves less than the screen takes to compile."""

_SPARE = 8
"""Three further columns are needed, and the product is quicker with so many."""

_ROWS_AT_ONCE = 128


class Screen(NamedTuple):
    """An output layer, and in bfloat16 its table beside the bias and the two norms of each row."""

    layer: OutputLayer
    rough: Float[Array, "vocabulary columns"]

    @classmethod
    def of(cls, model: Any, params: Params) -> Self | None:
        """None unless the model's logits are those of a linear layer that is worth screening."""
        # A subclass or a wrapper that changes the logits may still inherit `output_layer`.
        owner = next((kind for kind in type(model).__mro__ if "logits" in vars(kind)), object)
        layer = model.output_layer(params) if "output_layer" in vars(owner) else None
        if layer is None or not SMALLEST <= layer.table.size <= MOST_COPIED:
            return None
        table, bias = layer = jax.lax.stop_gradient(jax.tree.map(jnp.asarray, layer))
        if table.dtype != jnp.float32:
            return None
        size, error = jax.lax.map(_norms, table, batch_size=_ROWS_AT_ONCE)
        return cls(layer, _rough(table, *map(_raised, (bias, size, error))))

    def ceilings(self, features: Float[Array, "rows width"]) -> Scores:
        size, error = jax.vmap(_norms)(features)
        of_sums = features.shape[1] * 2.0**-23 * size  # What float32 may lose in the two products.
        rough = _rough(
            features, jnp.ones_like(size), _raised(error + of_sums), _raised(size + error)
        )
        found = jnp.inner(self.rough, rough, precision="default", preferred_element_type="float32")
        return jax.lax.optimization_barrier(found).T

    def top_token(
        self,
        features: Float[Array, "rows width"],
        adjusted: Callable[[Scores], Scores],
        wanted: Bool[Array, " rows"],
    ) -> Int[Array, " rows"]:
        """That of the `adjusted` logits, in the wanted rows. `adjusted` may only ban and add."""
        table, bias = self.layer
        ceilings = self.ceilings(features)
        scores = adjusted(ceilings)
        ids = top_tokens(scores, CANDIDATES)
        ceilings, scores = (x.T[ids, jnp.arange(len(ids))[:, None]] for x in (ceilings, scores))
        logits = jnp.einsum("rcw,rw->rc", table[ids], features) + bias[ids]
        found = jnp.where(scores > -jnp.inf, logits + (scores - ceilings), -jnp.inf)
        return jax.lax.cond(
            jnp.all(found.max(axis=1) > scores[:, -1], where=wanted),
            lambda: pick(ids, found.argmax(axis=1)),
            lambda: top_tokens(adjusted(turned_product(features, table, bias)), 1)[:, 0],
        )


def _norms(row: Float[Array, " width"]) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """Those of the rounded row and of its error. XLA may leave out the rounding of a plain cast."""
    rounded = jax.lax.reduce_precision(row, exponent_bits=8, mantissa_bits=7)
    return jnp.linalg.norm(rounded), jnp.linalg.norm(row - rounded)


def _raised(values: Float[Array, " rows"]) -> Float[Array, " rows"]:
    """By more than rounding to bfloat16 takes off."""
    return values * (1 + jnp.sign(values) * 2.0**-7)


def _rough(
    rows: Float[Array, "rows width"], *columns: Float[Array, " rows"]
) -> Float[Array, "rows columns"]:
    width = rows.shape[1]
    joined = jnp.pad(rows, ((0, 0), (0, _SPARE)))  # To concatenate would copy them in float32.
    for place, column in enumerate(columns, width):
        joined = jnp.where(jnp.arange(width + _SPARE)[None] == place, column[:, None], joined)
    return joined.astype(jnp.bfloat16)
