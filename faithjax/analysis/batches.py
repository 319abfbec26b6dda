"""Running a pure function over sentences of any lengths, compiled and on all devices."""

import collections
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from faithjax.models.interface import Model, Params, search_params, shortcut
from faithjax.numerics import chunking
from faithjax.runtime import capacity, devices
from faithjax.runtime.batching import Group, inference_groups
from faithjax.runtime.machine import cpu_threads
from faithjax.runtime.precision import chosen_precision, reduced_precision
from faithjax.runtime.programs import (
    SIDE_BY_SIDE,
    Options,
    Programs,
    chooses_level,
    compiler_options,
)
from faithjax.runtime.progress import progress_bar
from faithjax.storage.translator import Translator

_LONG_TEXT = 10_000
"""Beyond this many sentences, compiling more batch shapes pays off even for a small model."""

_FEW_TOKENS, _FEW_PASSES = 1_000, 3_000
"""A job's first so many tokens run unoptimised, unless a call takes more passes of a token."""

_AHEAD = 8
"""The most batches whose results wait for the caller."""

_copying = threading.Lock()

Weights: TypeAlias = Callable[[Model, Params], Params]


class Job(NamedTuple):
    """What to run on each batch: `function(model, params, batch, **static, **traced)`.

    Attributes:
        label: Names the progress bar.
        function: Returns arrays with a row for each sentence.
        static: Arguments whose values are compiled in.
        traced: Arguments that may change without compiling anew.
        tokens: The positions in a batch on one CPU, for a large model.
        passes: The cost of a sentence in forward passes, roughly: one figure, or one for each.
        dealt: Each batch gets sentences of all its shape's lengths, and so as much work.
        weights: Adds the copies of parameters that the function would make on each call.
        heavy: Even one sentence is worth the compiler's optimising.
    """

    label: str
    function: Callable[..., Any]
    static: Mapping[str, Any]
    traced: Mapping[str, Any]
    tokens: int
    passes: float | Sequence[float]
    dealt: bool = False
    weights: Weights | None = None
    heavy: bool = False


def for_search(model: Model, params: Params) -> Params:
    """The `weights` of a search of several rows."""
    return search_params(model, params, rows=2)


def can_loop(translator: Translator) -> bool:
    """Whether the model's `in_loops` would pay, and compute what its matrix products do."""
    if reduced_precision() or devices.is_split(translator.params) or not chooses_level():
        return False
    return chunking.is_large(translator.params) and bool(shortcut(translator.model, "in_loops"))


def map_ids(
    translator: Translator,
    job: Job,
    sources: Sequence[Sequence[int]],
    targets: Sequence[Sequence[int]] | None,
    extras: Mapping[str, tuple[str, Sequence[np.ndarray]]] | None = None,
) -> Iterator[tuple[int, Any]]:
    """Yields each sentence's index with its row of the output, as NumPy arrays.

    Sentences come grouped by length, and those with an empty side are left out. `extras` are
    further keywords: the names of their axes, such as `"target source"`, and an array for each
    sentence. They are padded with -1 along those two axes.
    """
    if not any(sources):
        return
    static = _static(job)
    shared = devices.replicate((kept_weights(translator, job.weights), dict(job.traced)))
    split = devices.is_split(translator.params)
    usual = (
        job.tokens
        * capacity.batch_factor(translator.params)
        * (1 if split else devices.mesh().size)
    )
    tokens = translator.batch_tokens or usual
    lengths = [(len(s), len(t)) for s, t in zip(sources, targets or sources, strict=True)]
    translator.sentences[job.function] += sum(map(all, lengths))
    is_long = translator.sentences[job.function] > _LONG_TEXT
    cost = 1.0 if is_long else capacity.position_cost(translator.params)
    groups = inference_groups(
        lengths,
        tokens=tokens,
        passes=np.multiply(job.passes, cost / chunking.scale()).tolist(),
        known=translator.shapes.setdefault((job.function, static), {}),
        dealt=job.dealt,
        stored=bool(jax.config.values["jax_compilation_cache_dir"]),
    )
    options = compiler_options(optimized=job.heavy or _is_busy(translator, job, static, lengths))
    programs, precision = Programs(), chosen_precision()

    def start(indices: Sequence[int], shape: tuple[int, int, int]) -> Any:
        programs.make_room_for(shape)
        rows, sizes = devices.whole_rows(shape[0]), {"source": shape[1], "target": shape[2]}
        share = devices.local_rows(rows)
        local, count = indices[share], share.stop - share.start
        sides = [sources[i] for i in local], [targets[i] if targets else () for i in local]
        padded = {
            name: _stack(arrays, local, count, [sizes.get(axis) for axis in axes.split()])
            for name, (axes, arrays) in (extras or {}).items()
        }
        by_row = devices.split((translator.batch(*sides, (count, *shape[1:])), padded), rows)
        with jax.default_matmul_precision(precision):
            return _run(options, job.function, translator.model, static, split, shared, by_row)

    bar = progress_bar(job.label, total=sum(map(all, lengths)), unit="sentence", keep=False)
    with bar, capacity.when_out_of_memory(f"give a --batch_tokens below {tokens}"):
        run = _side_by_side if len(groups) > 1 and has_spare_cores() else _in_turn
        for indices, found in run(start, groups):
            leaves, structure = jax.tree.flatten(found)
            for row, index in enumerate(indices):
                yield index, jax.tree.unflatten(structure, [leaf[row] for leaf in leaves])
            bar.update(len(indices))


def has_run(translator: Translator, job: Job) -> bool:
    return (job.function, _static(job)) in translator.shapes


def _static(job: Job) -> tuple[tuple[str, Any], ...]:
    return tuple(sorted(job.static.items()))


def _is_busy(translator: Translator, job: Job, static: Any, lengths: Sequence[Any]) -> bool:
    """Counts a call in. On a few dozen sentences, slow code loses less than optimising it takes."""
    tokens = np.max(lengths, axis=1)
    translator.tokens[job.function, static] += tokens.sum()
    is_old = translator.tokens[job.function, static] > _FEW_TOKENS
    return bool(is_old or np.sum(tokens * job.passes) > _FEW_PASSES)


def kept_weights(translator: Translator, weights: Weights | None) -> Params:
    """A large model keeps a job's copies until a user replaces one of its parameters."""
    params = translator.params
    if not (weights and chunking.is_large(params)) or devices.is_split(params):
        return params
    leaves = jax.tree.leaves(params)
    if not all(isinstance(leaf, jax.Array) for leaf in leaves):  # NumPy's may change in place.
        return params
    with _copying, capacity.when_out_of_memory("load the model with --dtype=bfloat16"):
        made_from, kept = translator.derived.get(weights, ([], params))
        if [*map(id, made_from)] != [*map(id, leaves)]:
            kept = jax.block_until_ready(weights(translator.model, params))
            translator.derived[weights] = leaves, kept
    return kept


def has_spare_cores() -> bool:
    """Several devices must all start their programs in one order, which threads would upset."""
    return jax.default_backend() == "cpu" and devices.mesh().size == 1 and cpu_threads() > 1


def _in_turn(start: Callable[..., Any], groups: list[Group]) -> Iterator[tuple[Sequence[int], Any]]:
    """The devices work on the next batch while the caller reads this one."""
    running = start(*groups[0]) if groups else None
    for number, (indices, _) in enumerate(groups, 1):
        done, running = running, start(*groups[number]) if number < len(groups) else None
        yield indices, jax.device_get(done)


def _side_by_side(
    start: Callable[..., Any], groups: list[Group]
) -> Iterator[tuple[Sequence[int], Any]]:
    """Runs the batches in threads, a few ahead of the caller."""

    def run(group: Group) -> tuple[Sequence[int], Any]:
        return group.indices, jax.device_get(start(*group))

    # One batch of each shape goes first, so that the shapes compile side by side too.
    firsts = {group.shape: group for group in reversed(groups)}
    groups = sorted(groups, key=lambda group: group is not firsts[group.shape])
    pool = ThreadPoolExecutor(SIDE_BY_SIDE)
    pending: collections.deque[Future] = collections.deque()
    try:
        for group in groups:
            pending.append(pool.submit(run, group))
            if len(pending) > _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _run(options: Options, *arguments: Any) -> Any:
    return _jitted(options)(*arguments)


@functools.cache
def _jitted(options: Options) -> Callable[..., Any]:
    return jax.jit(_program, static_argnums=(0, 1, 2, 3), compiler_options=dict(options))


def _program(
    function: Callable[..., Any], model: Any, static: Any, split: bool, shared: Any, by_row: Any
) -> Any:
    def on_device(shared: Any, by_row: Any) -> Any:
        (params, traced), (batch, extras) = shared, by_row
        return function(model, params, batch, **dict(static), **traced, **extras)

    return devices.on_each(on_device, summed=False, split_weights=split)(shared, by_row)


def _stack(
    arrays: Sequence[np.ndarray], indices: Sequence[int], rows: int, sizes: Sequence[int | None]
) -> np.ndarray:
    shape = (size or given for size, given in zip(sizes, arrays[0].shape, strict=True))
    stacked = np.full((rows, *shape), -1, arrays[0].dtype)
    for row, index in enumerate(indices):
        stacked[row][tuple(map(slice, arrays[index].shape))] = arrays[index]
    return stacked
