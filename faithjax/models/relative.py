"""Relative position representations (Shaw et al., 2018), as OpenNMT's models have them."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from faithjax.models.attention import PerHead, Weights


class RelativeVectors(nn.Module):
    """A learned key and value for each distance up to `reach`, which all heads of a layer share.

    With d = clip(j - i, -reach, reach), query i scores position j as q_i · (k_j + keys_d), and
    reads v_j + values_d from it.
    """

    reach: int
    size: int

    def setup(self) -> None:
        shape, initializer = (2 * self.reach + 1, self.size), nn.initializers.glorot_uniform()
        self.keys = self.param("keys", initializer, shape)
        self.values = self.param("values", initializer, shape)

    def __call__(self, example: Array) -> Array:
        """Only for `init`."""
        return self.keys


def relative_scores(
    keys: Float[Array, "distance size"], queries: PerHead, behind: Int[Array, "query key"]
) -> Weights:
    """What the distances add to the scores. `behind` is the query's position minus the key's."""
    by_distance = jnp.einsum("bhtd,rd->bhtr", queries, keys)
    return jnp.einsum("bhtr,tpr->bhtp", by_distance, _distances(behind, len(keys)))


def relative_context(
    values: Float[Array, "distance size"], weights: Weights, behind: Int[Array, "query key"]
) -> PerHead:
    """What they add to the context."""
    by_distance = jnp.einsum("bhtp,tpr->bhtr", weights, _distances(behind, len(values)))
    return jnp.einsum("bhtr,rd->bhtd", by_distance, values)


def _distances(behind: Int[Array, "query key"], rows: int) -> Float[Array, "query key distance"]:
    """Each pair's row of the tables, one-hot."""
    reach = rows // 2
    return jax.nn.one_hot(reach - jnp.clip(behind, -reach, reach), rows)
