"""Times faithjax beside its peers on the default device, and prints the tables.

inseq needs transformers 4, so give this an environment of its own:

    pip install -e . inseq==0.7.1 transformers==4.57.6 torch==2.13.0 ctranslate2
    python -m benchmarks.speed $DATA --output=speed.json

Most jobs on the LSTM first train it in the work folder. Run nothing else meanwhile.
If the output exists, it keeps the jobs that are there, and measures the others.
"""

import argparse
import os
import sys
from pathlib import Path

from benchmarks.speed import calls, limits, lstm, smollm2, t5, waiting
from benchmarks.speed.machine import describe_machine
from benchmarks.speed.race import Setup, once, race
from benchmarks.speed.tables import tables
from faithjax.storage.files import Json, read_json, write_json

RACES = {
    "cross_entropy": (lstm.our_cross_entropy, lstm.torch_cross_entropy),
    "all": (lstm.our_all, lstm.torch_all),
    "guarded": (lstm.our_guarded, lstm.our_all),
    "saliency": (t5.our_saliency, t5.inseq_saliency),
    "causal_saliency": (smollm2.our_saliency, smollm2.inseq_saliency),
    "greedy": (t5.our_greedy, t5.ctranslate2_greedy),
    "beam": (t5.our_beam, t5.ctranslate2_beam),
    "early_beam": (t5.our_early_beam, t5.ctranslate2_beam),
    "transformers_greedy": (t5.our_greedy, t5.transformers_greedy),
    "transformers_beam": (t5.our_beam, t5.transformers_beam),
    "stress": (lstm.stress_tests, lstm.greedy_translation),
}
ONE_ROUND = {"saliency", "causal_saliency"}
"""A run of these takes minutes."""
LIMITS = {"memory": limits.memory, "scaling": limits.scaling, "calls": calls.calls}
LIMITS |= {
    job.__name__: job for job in (waiting.sentences, waiting.explain, waiting.process, waiting.demo)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds multi30k and hansards")
    parser.add_argument("--workdir", type=Path, default=Path("runs/speed"))
    parser.add_argument("--jobs", nargs="+", choices=[*RACES, *LIMITS], default=[*RACES, *LIMITS])
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each side")
    parser.add_argument("--output", type=Path, help="also write the figures as JSON")
    parser.add_argument("--every", type=int, default=1, help="thin the Hansards text so much")
    parser.add_argument("--before", type=Path, help="a checkout to race `explain` against")
    flags = parser.parse_args()
    # Both sides hold a GPU at once, and every compilation is to be counted.
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_COMPILATION_CACHE_DIR": ""}
    setup = Setup(flags.data, flags.workdir, flags.every, flags.before)
    flags.workdir.mkdir(parents=True, exist_ok=True)
    if {"all", "guarded", "stress", "scaling"} & {*flags.jobs}:
        lstm.train_models(setup)

    results = {
        "machine": once(describe_machine, setup)["value"],
        "rounds": flags.rounds,
        "races": {},
    }
    results["every"] = flags.every
    if flags.output and flags.output.exists():
        earlier = read_json(flags.output)
        if _conditions(earlier) != _conditions(results):
            parser.error(f"{flags.output} is from another machine, other versions or other flags")
        results = earlier
    for name in flags.jobs:
        if name in results or name in results["races"]:
            continue
        print(f"Measuring {name}", file=sys.stderr)
        if name in RACES:
            ours, peer = RACES[name]
            rounds = 1 if name in ONE_ROUND and flags.every == 1 else flags.rounds
            results["races"][name] = race(ours, peer, setup, rounds)
        else:
            results[name] = LIMITS[name](setup)
        if flags.output:
            write_json(flags.output, results)
    print("\n\n".join(table.markdown() for table in tables(results)))


def _conditions(results: Json) -> Json:
    given = results.get("rounds"), results.get("every", 1)
    return {**results.get("machine", {}), "flops_per_second": None, "flags": given}


if __name__ == "__main__":
    main()
