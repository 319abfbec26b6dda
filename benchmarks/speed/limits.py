"""The memory of the largest jobs, and how time and memory grow with the corpus."""

import jax
import numpy as np

import faithjax
from benchmarks.speed import lstm, t5
from benchmarks.speed.race import Setup, Task, once
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.cli.main import run
from faithjax.formats.lines import read_lines
from faithjax.storage.files import Json, write_lines
from faithjax.training.step import fresh_state, train_step

LINES = 2048
COMMANDS = {"translate": [], "stress": ["--skip_unseen"], "align": ["--target={}.en"]}
_KEPT = ("seconds", "compile_seconds", "compilations", "peak_bytes")


def memory(setup: Setup) -> Json:
    return {task.__name__: _once(task) for task in (paper_step, long_smoothgrad)}


def scaling(setup: Setup) -> Json:
    for side in ("de", "en"):
        lines = read_lines(setup.data / f"multi30k/train.{side}.gz")
        for size in (LINES, 10 * LINES):
            write_lines(setup.workdir / f"{size}.{side}", lines[:size])
    return {
        name: {size: _once(_command, setup, name, size) for size in (LINES, 10 * LINES)}
        for name in COMMANDS
    }


def paper_step() -> Task:
    """One `all` step from random weights, where no term is clipped."""
    reuse_freed_memory(training=True)
    model = faithjax.LSTM(source_vocabulary=50_000, target_vocabulary=50_000)
    batch = faithjax.make_batch(*np.random.default_rng(0).integers(4, 50_000, (2, 64, 50)).tolist())
    states = [fresh_state(jax.jit(model.init)(jax.random.key(0)))]
    options = {"objective": faithjax.OBJECTIVES["all"].replace(clip=100.0), "heads": None}
    options |= {"key": jax.random.key(0), "step": 0, "learning_rate": 1e-3, "gradient_clip": 5.0}

    def step() -> float:
        _, figures = train_step(model, states.pop(), batch, saliency=False, slices=1, **options)
        return float(figures["loss"])

    return Task(step)


def long_smoothgrad() -> Task:
    """The copies are scored one after another, so two take the memory of thirty."""
    model = faithjax.load(t5.MODEL, languages="en-fr")
    pair = [" ".join(["house"] * 194)], [" ".join(["maison"] * 199)]
    batch = model.batch(*pair)
    if (batch.source.shape[1], batch.target.shape[1]) != (200, 200):
        raise ValueError("the pair should have 200 pieces a side")
    return Task(lambda: len(model.attribute(*pair, methods=["smoothgrad"], samples=2)))


def _command(setup: Setup, name: str, size: int) -> Task:
    stem = setup.workdir / str(size)
    flags = [f"--model={lstm.model_folder(setup, 'all')}", f"--source={stem}.de", "--quiet"]
    flags += [f"--output={stem}.output", *(flag.format(stem) for flag in COMMANDS[name])]

    def command() -> None:
        if run([name, *flags]):
            raise RuntimeError(f"{name} failed")

    return Task(command)


def _once(*task: object) -> Json:
    found = once(*task)
    return {key: found[key] for key in _KEPT}
