"""Asks of each run of an experiment whether its attention is a better explanation.

    python -m benchmarks.joint_question WORKDIR joint.json

It scores attention by occlusion and erasure under the test set's references, so all runs are asked
about the same tokens. The output keeps the runs that it has already.
"""

import argparse
from pathlib import Path

from ml_collections import ConfigDict

import faithjax
from faithjax.analysis.evaluation import ERASURE_SCORES
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.experiment import inputs
from faithjax.files import Json, read_json, write_json
from faithjax.report.method_tables import share_with_interval
from faithjax.report.tables import Table, percent

METHODS = ("attention", "saliency", "occlusion")


def table(results: Json) -> Table:
    rows = [
        [
            name,
            *(share_with_interval(run["agreement"][own]["overall"]) for own in METHODS[:2]),
            *(
                "{} ({})".format(*(percent(run["erasure"][own][score]) for own in METHODS[::2]))
                for score in ERASURE_SCORES
            ),
        ]
        for name, run in results["runs"].items()
    ]
    header = ["Run", "Attention agrees", "Saliency agrees", "Comprehensiveness ↑", "Sufficiency ↓"]
    title = (
        "Agreement with occlusion, and attention's erasure scores with occlusion's own in "
        "parentheses, in percent"
    )
    return Table(title, header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workdir", type=Path)
    parser.add_argument("output", type=Path)
    flags = parser.parse_args()
    reuse_freed_memory()
    experiment = read_json(flags.workdir / "results.json")
    config = ConfigDict(experiment["config"])
    sources, targets, _ = inputs.load_corpus(config).splits["test"]
    words = "whitespace" if config.data.tokenized else "auto"
    results = read_json(flags.output) if flags.output.exists() else {"runs": {}}
    for name, run in experiment["runs"].items():
        if name not in results["runs"]:
            model = faithjax.load(flags.workdir / "models" / name)
            summary = model.evaluate(sources, targets, methods=METHODS, words=words).summary
            results["runs"][name] = summary
            write_json(flags.output, results)
        elif results["runs"][name]["settings"]["revision"] != run["settings"]["revision"]:
            parser.error(f"{flags.output} is of another experiment")
    print(table(results).markdown())


if __name__ == "__main__":
    main()
