"""Corpus totals of stress records, with confidence intervals from resampling sentences."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from faithjax.faithfulness.perturbations import AVERAGE_TEST
from faithjax.faithfulness.stress import STRESS_TESTS, UNSEEN_TESTS
from faithjax.files import Json
from faithjax.text.word_classes import CONTENT, FUNCTION, TAGS, UNCLASSIFIED

RESAMPLES = 1000
METRIC_COLUMNS = (*STRESS_TESTS, "all")
UNSEEN_COLUMNS = (*UNSEEN_TESTS, "agreement")
GROUPS = ("overall", CONTENT, FUNCTION)


def stress_totals(records: Sequence[Json], *, seed: int = 0) -> Json:
    """The share of tokens that pass each test, by word class and by tag.

    A group with no token is empty, never 0. Tokens whose source cannot be perturbed are counted
    apart, and enter only the entropy.
    """
    everything = [token for record in records for token in record["tokens"]]
    sentences = [tokens for r in records if (tokens := [t for t in r["tokens"] if t["tests"]])]
    tested = [token for sentence in sentences for token in sentence]
    totals: Json = {
        "sentences": len(records),
        "tokens": len(tested),
        "untested_tokens": len(everything) - len(tested),
    }
    intervals: Json = {"level": 0.95, "resamples": RESAMPLES}
    by_class = {group: _in_class(group) for group in GROUPS}
    by_tag = {tag: _has_tag(tag) for tag in TAGS if any(t["pos"] == tag for t in tested)}
    ran = tested[0]["tests"] if tested else {}
    metric = METRIC_COLUMNS + (AVERAGE_TEST,) * (AVERAGE_TEST in ran)
    sections = {"faithfulness": (by_class, metric), "pos": (by_tag, metric)}
    if UNSEEN_COLUMNS[0] in ran:
        sections["unseen"] = (by_class, UNSEEN_COLUMNS)
    for section, (groups, columns) in sections.items():
        totals[section], intervals[section] = {}, {}
        for group, belongs in groups.items():
            members = [[token for token in sentence if belongs(token)] for sentence in sentences]
            totals[section][group], intervals[section][group] = _shares(members, columns, seed)

    if tested and (maps := [record["by_head"] for record in records if "by_head" in record]):
        totals["by_head"] = {
            test: {
                name: (np.sum([sums[test][name] for sums in maps], axis=0) / len(tested)).tolist()
                for name in measures
            }
            for test, measures in maps[0].items()
        }

    counted = {**by_class, UNCLASSIFIED: _in_class(UNCLASSIFIED), **by_tag}
    return {
        **totals,
        "entropy": {
            "mean": _mean([token["entropy"] for token in everything]),
            "normalized": _mean([token["normalized_entropy"] for token in everything]),
        },
        "probability_drop": {
            name: _mean([token["tests"][name]["drop"] for token in tested]) for name in STRESS_TESTS
        },
        "fixed_weight": _mean([token["fixed_weight"] for token in everything]),
        "counts": {group: sum(map(belongs, tested)) for group, belongs in counted.items()},
        "intervals": intervals,
    }


def ratio_intervals(
    hits: Float[np.ndarray, "sentences columns"], counts: Float[np.ndarray, " sentences"], seed: int
) -> Float[np.ndarray, "columns 2"]:
    """The 95% percentile bootstrap interval of Σ hits / Σ counts.

    Whole sentences are drawn, because the tokens of one sentence are not independent.
    """
    random, size = np.random.default_rng(seed), len(counts)
    ratios = []
    for _ in range(RESAMPLES):
        times = np.bincount(random.integers(size, size=size), minlength=size)
        if total := times @ counts:
            ratios.append(times @ hits / total)
    return np.percentile(ratios, [2.5, 97.5], axis=0).T


def _shares(sentences: list[list[Json]], columns: Sequence[str], seed: int) -> tuple[Json, Json]:
    counts = np.array([len(tokens) for tokens in sentences], float)
    if not counts.any():
        return {}, {}
    hits = np.array(
        [[sum(t["tests"][c]["passed"] for t in tokens) for c in columns] for tokens in sentences],
        float,
    )
    shares, bounds = hits.sum(axis=0) / counts.sum(), ratio_intervals(hits, counts, seed)
    return (
        dict(zip(columns, shares.tolist(), strict=True)),
        dict(zip(columns, bounds.tolist(), strict=True)),
    )


def _in_class(group: str) -> Callable[[Json], bool]:
    return lambda token: group in ("overall", token["class"])


def _has_tag(tag: str) -> Callable[[Json], bool]:
    return lambda token: token["pos"] == tag


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
