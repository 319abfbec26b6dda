"""Changing the rows of a decoder's cache, without copying all of it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from faithjax.models.interface import Cache
from faithjax.numerics.chunking import only_on_cpu, wanted_first


def inherit(cache: Cache, parent: Int[Array, " rows"], wanted: Bool[Array, " rows"]) -> Cache:
    """Gives each wanted row its parent's cache. A CPU copies only the rows that change, in place.

    That is safe because no parent's own row changes.
    """
    changes = wanted & (parent != jnp.arange(len(parent)))
    changing = wanted_first(changes, len(parent))

    def copy(number: Array, cache: Cache) -> Cache:
        row = changing[number]
        # The barrier keeps XLA from copying a whole array in order to read it while it writes.
        found = jax.lax.optimization_barrier(jax.tree.map(lambda leaf: leaf[parent[row]], cache))
        return jax.tree.map(
            lambda leaf, inherited: jax.lax.dynamic_update_index_in_dim(leaf, inherited, row, 0),
            cache,
            found,
        )

    return only_on_cpu(
        lambda: jax.lax.fori_loop(0, changes.sum(), copy, cache),
        lambda: jax.tree.map(lambda leaf: leaf[parent], cache),
    )


def kept_or_undone(before: Cache, after: Cache, kept: Bool[Array, " rows"]) -> Cache:
    """Each row's cache after a step, or where that is not `kept`, one as good as that before it.

    A cache that only appends has the method `rewound`, and the next step writes over the last.
    """

    def choose(before: Cache, after: Cache, is_kept: Bool[Array, ""]) -> Cache:
        if hasattr(after, "rewound"):
            return after.rewound(~is_kept)
        return jax.tree.map(lambda new, old: jnp.where(is_kept, new, old), after, before)

    return jax.vmap(choose)(before, after, kept)
