"""Decoding many sentences in a few seats, each of which goes to the next sentence when it is free.

Shapes are static, so a step costs the same however many seats are empty, and attention reads all of
a cache however little of it is filled. So there may be two sets of seats. The many front seats
have short caches, if the model can resize its cache. A sentence moves to one of the few back seats
if it outgrows its cache, or if it is among the last.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int

from faithjax.models.interface import Cache, Memory

_READ_AT_ONCE = 32
_T = TypeVar("_T")


class Sentences(NamedTuple):
    """Sentences under search. Each array has equally many rows for each of them."""

    memory: Memory
    cache: Cache
    caps: Int[Array, " batch"]
    starts: Int[Array, "batch start"] | None
    step: Int[Array, " batch"]
    state: Any


class Stages(NamedTuple):
    """The parts of a search.

    Attributes:
        read: Encodes sentences.
        begin: Gives those a state, and a row for each hypothesis.
        with_room: Gives their caches room for so many steps.
        advance: Takes one step.
    """

    read: Callable[..., Sentences]
    begin: Callable[[Sentences], Sentences]
    with_room: Callable[[Sentences, int], Sentences]
    advance: Callable[[Sentences], Sentences]


class Size(NamedTuple):
    """A number of seats, and the steps that their caches hold."""

    seats: int
    room: int


class _Seats(NamedTuple):
    now: Sentences
    owners: Int[Array, " seats"]  # The number of the sentence in each.
    outputs: Any  # By sentence, as far as each came in these seats.

    @property
    def live(self) -> Bool[Array, " seats"]:
        return self.now.state.live


_Pools: TypeAlias = tuple[_Seats, ...]


def in_seats(stages: Stages, given: tuple[Any, ...], sizes: Sequence[Size], rows: int) -> Any:
    """The outputs for the arguments `given` to `read`, of which the second is the source's mask.

    `sizes` are the front's, with so many `rows`, and perhaps the back's.
    """
    given = jax.tree.map(jnp.asarray, given)
    size = len(given[0])
    count = jnp.max(jnp.where(given[1].any(axis=1), jnp.arange(size) + 1, 0))  # Less the padding.
    chunk = min(_READ_AT_ONCE, rows, size)  # Few rows may mean long sentences.

    @jax.jit  # So that it is traced once.
    def read_from(first: Int[Array, ""]) -> Sentences:
        numbers = first + jnp.arange(chunk)
        inputs = jax.tree.map(lambda x: x.at[numbers].get(mode="fill", fill_value=0), given)
        return stages.read(*inputs)

    def begun(waiting: Sentences, number: ArrayLike, room: int) -> Sentences:
        return stages.begin(stages.with_room(_one(waiting, number, chunk), room))

    def take_chunk(number: Int[Array, ""], pools: _Pools) -> _Pools:
        first = number * chunk
        waiting = read_from(first)

        def take(sentence: Int[Array, ""], pools: _Pools) -> _Pools:
            """One more turn than there are sentences waits for them all to end."""
            front, *back = _make_way(stages, sizes, pools, sentence == count)
            return _seated(front, begun(waiting, sentence - first, sizes[0].room), sentence), *back

        end = jnp.where(first + chunk < count, first + chunk, count + 1)
        return jax.lax.fori_loop(first, end, take, pools)

    def vacant(seats: int, room: int) -> _Seats:
        one = jax.eval_shape(lambda n: begun(read_from(n), n, room), count)
        return _Seats(_zeros(seats, one), jnp.full(seats, size), _zeros(size, one.state.output))

    pools = jax.lax.fori_loop(0, -(-count // chunk), take_chunk, tuple(vacant(*n) for n in sizes))
    front, back = pools[0].outputs, pools[-1].outputs
    moved = back.mask.any(axis=1, keepdims=True)
    return jax.tree.map(lambda x, y: jnp.where(moved, x, y), back, front)


def _make_way(
    stages: Stages, sizes: Sequence[Size], pools: _Pools, is_last: Bool[Array, ""]
) -> _Pools:
    """Advances until a front seat is free, or after the last sentence, until all have ended.

    Each `advance` stands in one loop only, so that it is compiled once.
    """
    nobody = len(pools[0].outputs.mask)

    def advanced(pool: _Seats, goes_on: Callable[[_Seats], Array]) -> _Seats:
        return jax.lax.while_loop(goes_on, lambda x: x._replace(now=stages.advance(x.now)), pool)

    def is_busy(front: _Seats) -> Bool[Array, ""]:
        return jnp.where(is_last, front.live.any(), front.live.all())

    if len(pools) == 1:
        return (advanced(pools[0], is_busy),)

    def leaving(front: _Seats) -> Bool[Array, " seats"]:
        are_few = is_last & (front.live.sum() <= sizes[1].seats)
        return front.live & ((front.now.step >= sizes[0].room) | are_few)

    def back_is_due(pools: _Pools) -> Bool[Array, ""]:
        front, back = pools
        return leaving(front).any() | (is_last & ~front.live.any() & back.live.any())

    def move_back(pools: _Pools) -> _Pools:
        """With no sentence to move, it ends those at the back."""
        front, back = pools
        moves, seat = leaving(front).any(), jnp.argmax(leaving(front))
        back = advanced(back, lambda x: jnp.where(moves, x.live.all(), x.live.any()))
        mover = stages.with_room(_one(front.now, seat, sizes[0].seats), sizes[1].room)
        back = _seated(back, mover, jnp.where(moves, front.owners[seat], nobody))
        state = front.now.state._replace(live=front.live.at[seat].set(False))
        return front._replace(now=front.now._replace(state=state)), back

    def turn(pools: _Pools) -> _Pools:
        front = advanced(pools[0], lambda x: is_busy(x) & ~leaving(x).any())
        return jax.lax.while_loop(back_is_due, move_back, (front, pools[1]))

    return jax.lax.while_loop(lambda x: is_busy(x[0]) | back_is_due(x), turn, pools)


def _one(sentences: Sentences, number: ArrayLike, count: int) -> Sentences:
    def rows(array: Array) -> Array:
        each = len(array) // count
        return jax.lax.dynamic_slice_in_dim(array, number * each, each)

    return jax.tree.map(rows, sentences)


def _seated(pool: _Seats, new: Sentences, owner: Int[Array, ""]) -> _Seats:
    """Stores all outputs so far, and puts the new sentence into a free seat."""
    seat, now = jnp.argmin(pool.live), pool.now
    outputs = jax.tree.map(
        lambda x, y: x.at[pool.owners].set(y, mode="drop"), pool.outputs, now.state.output
    )
    now = jax.tree.map(
        lambda x, rows: jax.lax.dynamic_update_slice_in_dim(x, rows, seat * len(rows), 0), now, new
    )
    return _Seats(now, pool.owners.at[seat].set(owner), outputs)


def _zeros(times: int, like: _T) -> _T:
    return jax.tree.map(lambda x: jnp.zeros((times * x.shape[0], *x.shape[1:]), x.dtype), like)
