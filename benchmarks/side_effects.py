"""Asks how each run fails, under flat attention and when left alone.

    python -m benchmarks.side_effects WORKDIR... side-effects.json

It counts the rare tokens that Uniform brings about on the test set, and the validation outputs
that run on. The output keeps the runs that it has already.
"""

from collections import Counter
from collections.abc import Sequence

from benchmarks.experiments import Run, by_seed, measure_each, read_flags
from benchmarks.seeds import RUN_ON, runs_on, translations
from faithjax.analysis.bleu import bleu_metric
from faithjax.experiment.inputs import load_corpus
from faithjax.files import Json, read_json
from faithjax.records.reading import read_records
from faithjax.report.cells import Number, Table, percent, two_decimals
from faithjax.text.corpus import Split
from faithjax.translator import AnyTokenizer, Translator

RARE = 10_000
"""A token is rare if it is less than one in so many of the training targets."""

COMMONEST = 3


def rare_table(results: Json) -> Table:
    rows = []
    for name, run in results["runs"].items():
        uniform = run["uniform"]
        commonest = ", ".join(f"{text} {percent(share)}" for text, share in uniform["commonest"])
        rows.append([name, commonest, percent(uniform["before"]), percent(uniform["after"])])
    title = (
        "The test tokens that Uniform changes, in percent (a rare token is less than one in "
        f"{RARE:,} of the training text)"
    )
    return Table(title, ["Run", "Most often become", "Rare before", "Rare after"], rows, labels=2)


def run_on_table(results: Json) -> Table:
    valid = {name: run["valid"] for name, run in results["runs"].items()}
    rows = [
        [name, Number(own["run_on"]), two_decimals(own["bleu"]), two_decimals(own["rest"])]
        for name, own in valid.items()
    ]
    title = (
        f"The validation outputs that are over {RUN_ON} words longer than their reference, and "
        "BLEU without the sentences on which any run of that seed does so"
    )
    return Table(title, ["Run", "Run on", "BLEU", "BLEU without them"], rows)


def changes_to_rare(tokens: Sequence[Json], counts: Counter[int]) -> Json:
    """Of the records' `tokens` that Uniform changes, the share of rare ones before and after."""
    changed = [token for token in tokens if token["tests"] and token["tests"]["uniform"]["passed"]]
    before = [token["predicted"] for token in changed]
    after = [token["tests"]["uniform"]["token"] for token in changed]
    least = counts.total() / RARE

    def rare(pieces: list[Json]) -> float | None:
        return (
            sum(counts[piece["id"]] < least for piece in pieces) / len(pieces) if pieces else None
        )

    commonest = Counter(piece["text"] for piece in after).most_common(COMMONEST)
    return {
        "changed": len(changed),
        "before": rare(before),
        "after": rare(after),
        "commonest": [[text, count / len(after)] for text, count in commonest],
    }


def measure(run: Run) -> Json:
    splits = load_corpus(run.config).splits
    target = Translator.load(run.workdir / "models" / run.name).target
    counts = Counter(index for line in splits["train"].target for index in target.encode(line).ids)
    records = read_records(run.workdir / "evaluation" / run.name / "test.stress.jsonl")
    tokens = [token for record in records for token in record["tokens"]]
    return {
        "settings": {"run": run.name, "revision": run.revision},
        "uniform": changes_to_rare(tokens, counts),
        "valid": _run_ons(run, splits["valid"], target),
    }


def _run_ons(run: Run, valid: Split, target: AnyTokenizer) -> Json:
    names = read_json(run.workdir / "results.json")["runs"]
    outputs = {
        name: translations(run.workdir / "models" / name, tuple(valid.source), 1) for name in names
    }
    too_long = {name: list(map(runs_on, own, valid.target)) for name, own in outputs.items()}
    pairs = list(zip(outputs[run.name], valid.target, strict=True))
    rest = [pair for pair, *long in zip(pairs, *too_long.values(), strict=True) if not any(long)]
    metric = bleu_metric(target.splitter)

    def bleu(pairs: list[tuple[str, str]]) -> float | None:
        if not pairs:
            return None
        hypotheses, references = zip(*pairs, strict=True)
        return metric.corpus_score(hypotheses, [references]).score

    return {"run_on": sum(too_long[run.name]), "bleu": bleu(pairs), "rest": bleu(rest)}


def main() -> None:
    experiments, output = read_flags(__doc__)
    runs = by_seed([run for own in experiments for run in own.values()])
    results = measure_each(runs, measure, output)
    print(rare_table(results).markdown(), run_on_table(results).markdown(), sep="\n\n")


if __name__ == "__main__":
    main()
