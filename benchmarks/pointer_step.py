"""Times a training step of the pointer beside that of its body alone, on Multi30k's batches.

python -m benchmarks.pointer_step $DATA pointer.step.json
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import jax

import faithjax
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.config import load_config
from faithjax.experiment import inputs
from faithjax.experiment.plan import make_plan
from faithjax.report.cells import Table
from faithjax.runtime.machine import describe_machine
from faithjax.storage.files import Json, write_json
from faithjax.training.trainer import Trainer

BODIES = {"LSTM": "pointer", "Transformer": "transformer-pointer"}
STEPS, ROUNDS = 16, 3


def timer(data: Path, variant: str, *, pointer: bool) -> Callable[[], float]:
    """A function that runs the first steps, and gives the seconds for a thousand target tokens."""
    config = load_config(
        f"configs/multi30k.py:de-en,{variant}", {"data.dir": str(data / "multi30k")}
    )
    translator, pairs = inputs.starting_point(config, inputs.load_corpus(config), pointer=pointer)
    trainer = Trainer(translator, pairs, *make_plan(config, "train").runs)
    indices = [index for step in range(STEPS) for index in trainer.schedule[step].indices]
    tokens, states = int(pairs.targets.lengths()[indices].sum()), [trainer.start()]

    def run() -> float:
        start = time.perf_counter()
        with faithjax.matmul_precision("float32"):
            for step in range(STEPS):
                states[0], _ = trainer.advance(states[0], step)
        jax.block_until_ready(states)
        return 1000 * (time.perf_counter() - start) / tokens

    run()  # It compiles.
    return run


def measure(data: Path, variant: str) -> Json:
    timers = [timer(data, variant, pointer=pointer) for pointer in (False, True)]
    rounds = [[run() for run in timers] for _ in range(ROUNDS)]
    ratios = [pointer / body for body, pointer in rounds]
    body, pointer = map(statistics.median, zip(*rounds, strict=True))
    spread = [min(ratios), max(ratios)]
    return {"body": body, "pointer": pointer, "ratio": statistics.median(ratios), "range": spread}


def table(results: Json) -> Table:
    rows = [
        [
            name,
            *(f"{found[model]:.3f}" for model in ("body", "pointer")),
            "{:.2f} [{:.2f}, {:.2f}]".format(found["ratio"], *found["range"]),
        ]
        for name, found in results["bodies"].items()
    ]
    title = (
        f"Seconds of training for 1,000 target tokens (medians of {ROUNDS} rounds, and their range)"
    )
    return Table(title, ["Body", "Alone", "With the pointer", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    flags = parser.parse_args()
    reuse_freed_memory(training=True)
    bodies = {name: measure(flags.data, variant) for name, variant in BODIES.items()}
    write_json(flags.output, results := {"machine": describe_machine(), "bodies": bodies})
    print(table(results).markdown())


if __name__ == "__main__":
    main()
