"""Running a search: all sentences in step, or a few at a time in the seats of seats.py."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from faithjax.decoding.seats import Sentences, Size, Stages, in_seats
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
from faithjax.models.turned import TILE
from faithjax.numerics import chunking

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
        params: The model's, in the form for this search.
        features: The input of its output layer.
        cache: The decoder's, after this step.
        number: How many tokens each sentence has so far.
        caps: How many it may have.
        adjusted: Applies the caller's rules to scores, given the tokens so far.
    """

    params: Params
    features: Float[Array, "rows width"]
    cache: Cache
    number: Int[Array, " batch"]
    caps: Int[Array, " batch"]
    adjusted: Callable[[Scores, Int[Array, "rows max_length"]], Scores]


class _State(Protocol):
    """A named tuple whose arrays have a row for each sentence. All zeros stand for no sentence.

    A sentence that is not `live`, by its own end or by its seat's choice, stays so.
    """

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
    is_large, params = chunking.is_large(params), search_params(model, params, seats * beam)
    resize = None if in_step else shortcut(model, "resized_cache")

    def read(source: Array, mask: Array, limits: Array | None, starts: Array | None) -> Sentences:
        """With one row for each sentence, and if it can grow later, the smallest cache."""
        memory, caps = start_search(model, params, source, mask, max_length, limits)
        cache = model.init_cache(params, memory, 0 if resize else max_length)
        return Sentences(memory, cache, caps, starts, jnp.zeros(len(caps), jnp.int32), None)

    def with_room(now: Sentences, steps: int) -> Sentences:
        return now._replace(cache=resize(now.cache, steps)) if resize else now

    def begin(new: Sentences) -> Sentences:
        rows = len(new.caps) * beam
        return new._replace(
            memory=for_rows(model, new.memory, rows),
            cache=repeated(new.cache, rows),
            state=strategy.first(new.caps),
        )

    def advance(now: Sentences) -> Sentences:
        def each(function: Callable[..., Any], *rows: Any) -> Any:
            """A model's rows all stand at one step, so each seat is a batch of its own."""
            if in_step:
                return function(now.step[0], *rows)
            count = len(now.step)
            apart = jax.tree.map(lambda x: x.reshape(count, len(x) // count, *x.shape[1:]), rows)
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
        step = Step(params, features, cache, now.step, now.caps, adjusted)
        state, cache = strategy.choose(now.state, step)
        return now._replace(cache=cache, step=now.step + 1, state=state)

    given = source, source_mask, limits, starts
    if in_step:
        first = begin(read(*given))
        return jax.lax.while_loop(lambda now: now.state.live.any(), advance, first).state.output
    sizes = [Size(seats, max_length)]
    if is_large:  # A small model would gain less than a second step takes to compile.
        room = -(-max_length // 2)  # A limit is usually over twice the length of a translation.
        back_seats = max(1, min(TILE // beam, seats // 2))
        sizes = [Size(seats, room if resize else max_length), Size(back_seats, max_length)]
    return in_seats(Stages(read, begin, with_room, advance), given, sizes, seats * beam)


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
