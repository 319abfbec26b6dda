"""The jobs on the Multi30k LSTM of width 256."""

import functools
import subprocess
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

import faithjax
from benchmarks.speed.machine import position_flops, torch_device
from benchmarks.speed.race import Setup, Task
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.config import DEMO, load_config
from faithjax.experiment import inputs
from faithjax.experiment.plan import make_plan
from faithjax.formats.lines import read_lines
from faithjax.training.trainer import Trainer

CONFIG = str(Path(DEMO).with_name("multi30k.py:de-en"))

STEPS = 24
_ONE_EPOCH = {
    "train.objective": "all",
    "train.epochs": "1",
    "train.learning_rate": "0.002",
    "train.warmup_steps": "30",
    "train.decay_share": "0",
    "train.checkpoints": "1",
}


def model_folder(setup: Setup, objective: str) -> str:
    return str(setup.workdir / objective / "models" / objective)


def train_models(setup: Setup) -> None:
    """With cross-entropy, and from there with `all` for one epoch."""
    first = model_folder(setup, "baseline")
    for objective, settings in (("baseline", {}), ("all", {"init": first, **_ONE_EPOCH})):
        if not (setup.workdir / objective / "models" / objective).exists():
            settings |= {"data.dir": str(setup.data / "multi30k")}
            flags = [f"--config.{key}={value}" for key, value in settings.items()]
            command = [sys.executable, "-m", "faithjax", "train", f"--config={CONFIG}", *flags]
            subprocess.run(
                [*command, f"--workdir={setup.workdir / objective}"], check=True, stdout=2
            )


def _training(setup: Setup, objective: str) -> tuple[Trainer, Any, list[tuple[list, list]], Task]:
    """The trainer and its model, the pairs of the first steps, and the size of that work."""
    reuse_freed_memory(training=True)
    settings = {"data.dir": str(setup.data / "multi30k")}
    if objective != "baseline":  # A penalty's cost depends on the weights, and cross-entropy's not.
        settings["init"] = model_folder(setup, "all")
    settings |= {"train.objective": objective, "train.learning_rate": "1e-6"}  # It stays as it is.
    config = load_config(CONFIG, settings)
    translator, data = inputs.starting_point(config, inputs.load_corpus(config))
    trainer = Trainer(translator, data, *make_plan(config, "train").runs)
    indices = [index for step in range(STEPS) for index in trainer.schedule[step].indices]
    pairs = [(data.sources[index], data.targets[index]) for index in indices]
    source, target, output = position_flops(translator.params, len(translator.target.vocabulary))
    sources, targets = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    read_outs = 1 + len(faithjax.OBJECTIVES[objective].lambdas)
    flops = 3 * (sources * source + targets * (target + read_outs * output))
    return trainer, translator, pairs, Task(list, targets, flops)


def _ours(objective: str, setup: Setup) -> Task:
    trainer, _, _, size = _training(setup, objective)
    states = [trainer.start()]

    def run() -> float:
        for step in range(STEPS):
            with faithjax.matmul_precision("float32"):
                states[0], figures = trainer.advance(states[0], step)
        return float(jax.block_until_ready((states, figures))[1]["loss"])

    return size._replace(run=run)


def _torch(objective: str, setup: Setup) -> Task:
    """It gets the same pairs in as many steps, but sorted, since it needs no fixed shapes."""
    import torch

    from benchmarks.speed.torch_lstm import TorchLSTM, tensors

    _, translator, pairs, size = _training(setup, objective)
    model = TorchLSTM(translator.model, translator.params).to(torch_device())
    optimizer = torch.optim.Adam(model.parameters(), 1e-6, fused=True)
    pairs.sort(key=lambda pair: (max(map(len, pair)), len(pair[0])))
    steps = (np.cumsum([len(target) for _, target in pairs]) - 1) * STEPS // size.tokens
    batches = [[pairs[index] for index in np.flatnonzero(steps == n)] for n in range(STEPS)]

    def run() -> float:
        for batch in batches:
            optimizer.zero_grad()
            loss = model(*tensors(batch, torch_device()), faithjax.OBJECTIVES[objective].lambdas)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        return loss.item()

    return size._replace(run=run)


our_cross_entropy, our_all, our_guarded = (
    functools.partial(_ours, name) for name in ("baseline", "all", "guarded")
)
torch_cross_entropy, torch_all = (functools.partial(_torch, name) for name in ("baseline", "all"))


def _test_set(setup: Setup) -> tuple[faithjax.TextModel, list[str], int]:
    """The cross-entropy model needs the most shuffles, as few of its tokens change."""
    model = faithjax.load(model_folder(setup, "baseline"))
    sources = read_lines(setup.data / "multi30k/test.de.gz")
    references = read_lines(setup.data / "multi30k/test.en.gz")
    return model, sources, int(np.sum(np.asarray(model.batch(sources, references).target_mask)))


def stress_tests(setup: Setup) -> Task:
    """All that `stress --skip_unseen` does: it translates, tests, and makes records and totals."""
    model, sources, tokens = _test_set(setup)
    return Task(lambda: model.stress(sources, unseen=False).summary["tokens"], tokens)


def greedy_translation(setup: Setup) -> Task:
    model, sources, tokens = _test_set(setup)
    return Task(lambda: len(model.translate(sources)), tokens)
