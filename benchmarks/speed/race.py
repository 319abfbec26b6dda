"""Timing two programs in turn, each in a process of its own, so that each has its own memory."""

import collections
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, Self

from faithjax.cli.allocator import reuse_freed_memory
from faithjax.storage.files import Json


class Setup(NamedTuple):
    """With `every`, the jobs on Hansards take only one in so many of their sentences.

    `before` is a checkout of another version, to race `explain` against.
    """

    data: Path
    workdir: Path
    every: int = 1
    before: Path | None = None


class Task(NamedTuple):
    """What a side gives once it has loaded all that it needs.

    Attributes:
        run: Does the work to its end, and returns something to check it by.
        tokens: The target tokens in that work.
        flops: The arithmetic in the plain method's matrix products, without padding.
        about: Further facts for the record.
        warm: It has run already, so no untimed run is needed.
    """

    run: Callable[[], Any]
    tokens: int = 0
    flops: float = 0.0
    about: Json | None = None
    warm: bool = False


class Worker:
    """A process that prepares a task, and then waits to be told to run it."""

    def __init__(self, prepare: Callable[..., Task], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, other = context.Pipe()
        self._process = context.Process(target=_serve, args=(other, prepare, arguments))
        self._process.start()
        other.close()
        self.task: Json = self._pipe.recv()

    def run(self) -> Json:
        self._pipe.send(True)
        return self._pipe.recv()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pipe.close()
        self._process.join()


def once(*task: Any) -> Json:
    """One run in a new process."""
    with Worker(*task) as worker:
        return worker.run()


def race(
    ours: Callable[[Setup], Task], peer: Callable[[Setup], Task], setup: Setup, rounds: int
) -> Json:
    """`ratio` is the peer's time over ours: the median of the rounds, with the extremes."""
    with Worker(ours, setup) as one, Worker(peer, setup) as other:
        first = [{} if worker.task["warm"] else worker.run() for worker in (one, other)]
        runs = [[worker.run() for worker in (one, other)] for _ in range(rounds)]
    ratios = [theirs["seconds"] / our_run["seconds"] for our_run, theirs in runs]
    found: Json = {"ratio": statistics.median(ratios), "range": [min(ratios), max(ratios)]}
    for index, (name, worker) in enumerate((("ours", one), ("peer", other))):
        seconds = statistics.median(pair[index]["seconds"] for pair in runs)
        found[name] = {
            **{key: worker.task[key] for key in ("tokens", "flops", "about")},
            "seconds": seconds,
            # What the first run took more, since compiling may overlap with running.
            "compile_seconds": max(first[index].get("seconds", 0.0) - seconds, 0.0),
            "peak_bytes": runs[-1][index]["peak_bytes"],
        }
    our_value, theirs = (run["value"] for run in runs[-1])
    if isinstance(our_value, list) and isinstance(theirs, list):
        found["same_outputs"] = statistics.mean(
            a == b for a, b in zip(our_value, theirs, strict=True)
        )
    if isinstance(our_value, tuple) and isinstance(
        theirs, tuple
    ):  # An array of scores for each pair.
        gaps = (abs(a - b).max() / abs(b).max() for a, b in zip(our_value, theirs, strict=True))
        found["largest_relative_difference"] = float(max(gaps))
    return found


def best_size(sizes: Sequence[int], run: Callable[[int], object]) -> tuple[int, dict[int, float]]:
    """The quickest batch size, and the time of each that was tried. It stops past the best."""
    seconds: dict[int, float] = {}
    for size in sizes:
        start = time.perf_counter()
        run(size)
        seconds[size] = time.perf_counter() - start
        if seconds[size] > 1.1 * min(seconds.values()):
            break
    return min(seconds, key=seconds.__getitem__), seconds


def _serve(pipe: Connection, prepare: Callable[..., Task], arguments: tuple[Any, ...]) -> None:
    reuse_freed_memory()  # As the command line does. It helps the peers too.
    timed = stopwatch()
    task = prepare(*arguments)
    pipe.send(task._replace(run=None)._asdict())
    while True:
        try:
            pipe.recv()
        except EOFError:
            return
        pipe.send(timed(task.run))


def stopwatch() -> Callable[[Callable[[], Any]], Json]:
    """Times calls. Threads may compile at once, and their seconds of compiling are added."""
    import jax

    spent: dict[str, list[float]] = collections.defaultdict(list)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: spent[event.rpartition("/")[2]].append(seconds)
    )

    def timed(run: Callable[[], Any]) -> Json:
        spent.clear()
        start = time.perf_counter()
        value = run()
        seconds, compiled = time.perf_counter() - start, spent["backend_compile_duration"]
        return {
            "value": value,
            "seconds": seconds,
            "compile_seconds": sum(compiled) + sum(spent["jaxpr_to_mlir_module_duration"]),
            "compilations": len(compiled),
            "peak_bytes": _peak_bytes(),
        }

    return timed


def _peak_bytes() -> int:
    """Of the accelerator if there is one, and else of the process."""
    import jax

    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if statistics := jax.local_devices()[0].memory_stats():
        return statistics["peak_bytes_in_use"]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
