"""What someone waits for who starts with an empty cache: each run has a new process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import faithjax
from benchmarks.speed import explain_twice, peer_inseq, t5
from benchmarks.speed.race import Setup, Task, once
from faithjax.cli.main import run
from faithjax.storage.files import Json, write_lines

SENTENCES, PAIRS, EXPLAIN_ROUNDS = 12, 96, 5


def sentences(setup: Setup) -> Json:
    """Saliency with one call for each sentence, once the model is loaded."""
    ours, peer = (once(_one_by_one, side, setup) for side in (_saliency, peer_inseq.saliency))
    return {
        "ours": ours["seconds"],
        "peer": peer["seconds"],
        "each": [ours["value"], peer["value"]],
    }


def explain(setup: Setup) -> Json:
    """The first default `explain` in a process and the next, perhaps of another version too."""
    ((text, _),) = _with_words(setup, np.array([12]))
    command = [sys.executable, explain_twice.__file__, t5.MODEL, text]

    def seconds(checkout: Path) -> list[float]:
        settings = os.environ | {"PYTHONPATH": str(checkout)}
        return json.loads(subprocess.check_output(command, env=settings))

    sides = {"ours": Path(faithjax.__file__).parents[1]}
    sides |= {"peer": setup.before} if setup.before else {}
    rounds = [list(map(seconds, sides.values())) for _ in range(EXPLAIN_ROUNDS)]
    return dict(zip(sides, np.median(rounds, axis=0).tolist(), strict=True))


def process(setup: Setup) -> Json:
    """Saliency from files, with Python's start, the imports and loading the model."""
    files = [setup.workdir / f"process.{side}" for side in ("en", "fr")]
    for path, lines in zip(files, t5.pairs(setup, "saliency"), strict=True):
        write_lines(path, [lines[round(i)] for i in np.linspace(0, len(lines) - 1, PAIRS)])
    flags = [f"--model={t5.MODEL}", "--languages=en-fr", "--method=saliency", "--quiet"]
    commands = {
        "ours": ["faithjax", "align", *flags, f"--source={files[0]}", f"--target={files[1]}"],
        "peer": [peer_inseq.__name__, *map(str, files)],
    }
    options: Any = {"check": True, "stdout": subprocess.DEVNULL}
    options["env"] = os.environ | {"FAITHJAX_CACHE": ""}
    return {
        side: _seconds(subprocess.run, [sys.executable, "-m", *command], **options)
        for side, command in commands.items()
    }


def demo(setup: Setup) -> Json:
    found = once(_demo)
    return {"ours": found["seconds"], "peer": found["seconds"] - found["compile_seconds"]}


def _seconds(function: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def _with_words(setup: Setup, counts: np.ndarray) -> list[tuple[str, str]]:
    """For each count, a pair whose source has about so many words."""
    pairs = zip(*t5.pairs(setup, "saliency"), strict=True)
    by_words = {len(pair[0].split()): pair for pair in pairs}
    return [by_words[min(by_words, key=lambda words: abs(words - count))] for count in counts]


def _saliency() -> Callable[..., object]:
    return faithjax.load(t5.MODEL, languages="en-fr").attribute


def _one_by_one(load: Callable[[], Callable[..., object]], setup: Setup) -> Task:
    counts = np.random.default_rng(0).permutation(np.linspace(5, 30, SENTENCES))
    saliency, pairs = load(), _with_words(setup, counts)
    return Task(lambda: [_seconds(saliency, [source], [target]) for source, target in pairs])


def _demo() -> Task:
    def experiment() -> None:
        with tempfile.TemporaryDirectory() as folder:
            if run(["experiment", "--config=configs/demo.py", f"--workdir={folder}", "--quiet"]):
                raise RuntimeError("the demo failed")

    return Task(experiment)
