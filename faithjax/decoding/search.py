"""Running a search: all sentences in step, or a few at a time in seats that are refilled."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.models.interface import (
    Cache,
    Memory,
    Model,
    Params,
    encode,
    for_rows,
    is_end,
    repeated,
    search_params,
    shortcut,
    target_room,
)

Scores: TypeAlias = Float[Array, "rows vocabulary"]
Adjust: TypeAlias = Callable[[Scores, Int[Array, "rows max_length"], Int[Array, ""]], Scores]
"""From the next token's scores, the tokens so far and their number, the scores to go by."""


class Decoded(NamedTuple):
    """Translations, with the end token unless the length limit came first. Padding is 0."""

    tokens: Int[Array, "batch max_length"]
    mask: Bool[Array, "batch max_length"]


class Step(NamedTuple):
    """What a search chooses the next tokens from. A sentence has a row for each hypothesis.

    Attributes:
        logits: The model's.
        cache: The decoder's, after this step.
        number: How many tokens each sentence has so far.
        caps: How many it may have.
        adjusted: Applies the caller's rules to scores, given the tokens so far.
    """

    logits: Scores
    cache: Cache
    number: Int[Array, " batch"]
    caps: Int[Array, " batch"]
    adjusted: Callable[[Scores, Int[Array, "rows max_length"]], Scores]


class _State(Protocol):
    """Each of its arrays has a row for each sentence. All zeros stand for no sentence."""

    @property
    def previous(self) -> Int[Array, "batch ..."]: ...

    @property
    def live(self) -> Bool[Array, " batch"]: ...

    @property
    def output(self) -> Decoded: ...


_S = TypeVar("_S", bound=_State)


class Strategy(NamedTuple, Generic[_S]):
    """A way to search: its rows for each sentence, its state from the caps, and its choice."""

    beam: int
    first: Callable[[Int[Array, " batch"]], _S]
    choose: Callable[[_S, Step], tuple[_S, Cache]]


class _Sentences(NamedTuple):
    memory: Memory
    cache: Cache
    caps: Int[Array, " batch"]
    starts: Int[Array, "batch start"] | None
    step: Int[Array, " batch"]
    state: Any


def search(
    strategy: Strategy,
    model: Model,
    params: Params,
    source: Int[Array, "batch source"],
    source_mask: Bool[Array, "batch source"],
    max_length: int,
    limits: Int[Array, " batch"] | None,
    adjust: Adjust | None,
    starts: Int[Array, "batch start"] | None,
    at_once: int | None,
) -> Decoded:
    """The arguments are those of `greedy_search`."""
    if at_once is not None and at_once < 1:
        raise ValueError(f"at_once must be at least 1, not {at_once}")
    seats = min(at_once or len(source), len(source))
    in_step, beam = seats == len(source), strategy.beam
    params = search_params(model, params, seats * beam)
    resize = None if in_step else shortcut(model, "resized_cache")

    def read(source: Array, mask: Array, limits: Array | None, starts: Array | None) -> _Sentences:
        """With one row for each sentence, and if it can grow later, the smallest cache."""
        memory, caps = start_search(model, params, source, mask, max_length, limits)
        cache = model.init_cache(params, memory, 0 if resize else max_length)
        return _Sentences(memory, cache, caps, starts, jnp.zeros(len(caps), jnp.int32), None)

    def begin(new: _Sentences) -> _Sentences:
        rows = len(new.caps) * beam
        return new._replace(
            memory=for_rows(model, new.memory, rows),
            cache=repeated(resize(new.cache, max_length) if resize else new.cache, rows),
            state=strategy.first(new.caps),
        )

    def advance(now: _Sentences) -> _Sentences:
        def each(function: Callable[..., Any], *rows: Any) -> Any:
            """A model's rows all stand at one step, so each seat is a batch of its own."""
            if in_step:
                return function(now.step[0], *rows)
            apart = jax.tree.map(lambda x: x.reshape(seats, len(x) // seats, *x.shape[1:]), rows)
            found = jax.vmap(function)(now.step, *apart)
            return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), found)

        def adjusted(scores: Scores, tokens: Array) -> Scores:
            found = each(lambda n, x, y: adjust(x, y, n), scores, tokens) if adjust else scores
            if now.starts is None:
                return found
            starts, step = repeated((now.starts, now.step), len(scores))
            return _with_start(model, starts, step, found, scores)

        inputs = now.memory, now.cache, now.state.previous.ravel()
        features, _, cache = each(lambda _, *rows: model.step(params, *rows), *inputs)
        step = Step(model.logits(params, features), cache, now.step, now.caps, adjusted)
        state, cache = strategy.choose(now.state, step)
        return now._replace(cache=cache, step=now.step + 1, state=state)

    given = source, source_mask, limits, starts
    if in_step:
        return _until(0, advance, begin(read(*given))).state.output
    return _in_seats(seats, min(seats * beam, len(source)), read, begin, advance, given)


def _in_seats(
    seats: int,
    chunk: int,
    read: Callable[..., _Sentences],
    begin: Callable[[_Sentences], _Sentences],
    advance: Callable[[_Sentences], _Sentences],
    given: tuple[Any, ...],
) -> Decoded:
    """Encodes `chunk` sentences at a time, and gives each the first seat that falls free."""
    given = jax.tree.map(jnp.asarray, given)
    size = len(given[0])
    count = jnp.max(jnp.where(given[1].any(axis=1), jnp.arange(size) + 1, 0))  # Less the padding.

    @jax.jit  # So that it is traced once.
    def read_from(first: Int[Array, ""]) -> _Sentences:
        rows = first + jnp.arange(chunk)
        return read(*jax.tree.map(lambda x: x.at[rows].get(mode="fill", fill_value=0), given))

    def begin_one(waiting: _Sentences, number: Int[Array, ""]) -> _Sentences:
        return begin(jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, number, 1), waiting))

    def collected(now: _Sentences, owners: Array, found: Decoded) -> Decoded:
        return jax.tree.map(lambda x, y: x.at[owners].set(y, mode="drop"), found, now.state.output)

    def take_chunk(number: Int[Array, ""], carried: Any) -> Any:
        first = number * chunk
        waiting = read_from(first)

        def take(sentence: Int[Array, ""], carried: Any) -> Any:
            """One more turn than there are sentences waits for them all to end."""
            now, owners, found = carried
            now = _until(jnp.where(sentence < count, seats - 1, 0), advance, now)
            found, seat = collected(now, owners, found), jnp.argmin(now.state.live)
            now = jax.tree.map(
                lambda x, new: jax.lax.dynamic_update_slice_in_dim(x, new, seat * len(new), 0),
                now,
                begin_one(waiting, sentence - first),
            )
            return now, owners.at[seat].set(sentence), found

        end = jnp.where(first + chunk < count, first + chunk, count + 1)
        return jax.lax.fori_loop(first, end, take, carried)

    def zeros(times: int, like: Any) -> Any:
        return jax.tree.map(lambda x: jnp.zeros((times * x.shape[0], *x.shape[1:]), x.dtype), like)

    one = jax.eval_shape(lambda n: begin_one(read_from(n), n), count)
    vacant = zeros(seats, one), jnp.full(seats, size), zeros(size, one.state.output)
    return jax.lax.fori_loop(0, -(-count // chunk), take_chunk, vacant)[2]


def _until(live: Any, advance: Callable[[_Sentences], _Sentences], now: _Sentences) -> _Sentences:
    """Advances until at most so many sentences are live."""
    return jax.lax.while_loop(lambda now: now.state.live.sum() > live, advance, now)


def _with_start(
    model: Model,
    starts: Int[Array, "rows start"],
    step: Int[Array, " rows"],
    scores: Scores,
    unadjusted: Scores,
) -> Scores:
    """Leaves only a start's next token, at its unadjusted score, and bars the end right after."""
    margins = jnp.pad(starts, ((0, 0), (1, 1)), constant_values=-1)
    previous, given = (
        jnp.take_along_axis(margins, step[:, None] + n, axis=1, mode="clip") for n in (0, 1)
    )
    ids = jnp.arange(scores.shape[1])[None]
    free = jnp.where((previous >= 0) & is_end(model, ids), -jnp.inf, scores)
    return jnp.where(given < 0, free, jnp.where(ids == given, unadjusted, -jnp.inf))


def start_search(
    model: Model,
    params: Params,
    source: Int[Array, "batch source"],
    source_mask: Bool[Array, "batch source"],
    max_length: int,
    limits: Int[Array, " outputs"] | None,
) -> tuple[Memory, Int[Array, " outputs"]]:
    """The memory, and each output's length limit, which is 0 for a row of padding."""
    memory = encode(model, params, model.embed_source(params, source), source, source_mask)
    caps = max_length if limits is None else jnp.minimum(limits, max_length)
    if (room := target_room(model, source_mask.sum(axis=-1))) is not None:
        caps = jnp.minimum(caps, room)
    return memory, jnp.where(source_mask.any(axis=-1), caps, 0)
