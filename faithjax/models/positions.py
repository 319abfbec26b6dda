"""How models without recurrence learn where a token stands."""

import math

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def add_sinusoids(
    embeddings: Float[Array, "batch length width"],
    start: Int[Array, ""] | int = 0,
    *,
    fairseq: bool = False,
) -> Float[Array, "batch length width"]:
    """Adds sines to the first half of each row and cosines to the second (Vaswani et al., 2017).

    fairseq's form counts positions from 2, and ends exactly at the frequency 1 / 10000.
    """
    half = embeddings.shape[2] // 2
    frequencies = 10_000.0 ** -(np.arange(half) / max(half - fairseq, 1))
    positions = start + 2 * fairseq + jnp.arange(embeddings.shape[1])
    angles = jnp.outer(positions, jnp.asarray(frequencies))
    table = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=1)
    return embeddings + table[None].astype(embeddings.dtype)


class RelativeBias(nn.Module):
    """T5's learned score for each head and distance (Raffel et al., 2020).

    Near distances have a bucket each, and farther ones share buckets of growing size. An encoder
    gives half of its buckets to each direction.
    """

    heads: int
    buckets: int
    max_distance: int
    both_ways: bool

    @nn.compact
    def __call__(self, behind: Int[Array, "query key"]) -> Float[Array, "head query key"]:
        """`behind` is the query's position minus the key's."""
        shape = (self.buckets, self.heads)
        table = jnp.asarray(self.param("table", nn.initializers.normal(1.0), shape))
        count = self.buckets // 2 if self.both_ways else self.buckets
        by_distance = jnp.array([self._bucket(d, count) for d in range(self.max_distance + 1)])
        bucket = by_distance[jnp.minimum(jnp.abs(behind), self.max_distance)]
        if self.both_ways:
            bucket += count * (behind < 0)
        return jnp.moveaxis(table[bucket], -1, 0)

    def _bucket(self, distance: int, count: int) -> int:
        exact = count // 2
        if distance < exact:
            return distance
        reach = math.log(distance / exact, self.max_distance / exact)
        return min(exact + int(reach * (count - exact) + 1e-9), count - 1)
