"""Corpus totals of stress records, with confidence intervals from resampling sentences."""

import collections
from collections.abc import Iterable

import numpy as np

from faithjax.analysis.resampling import MOST_BLOCKS, RESAMPLES, ratio_intervals
from faithjax.faithfulness.perturbations import AVERAGE_TEST
from faithjax.faithfulness.stress import STRESS_TESTS, UNSEEN_TESTS
from faithjax.files import Json
from faithjax.text.word_classes import CONTENT, FUNCTION, TAGS, UNCLASSIFIED

METRIC_COLUMNS = (*STRESS_TESTS, "all")
UNSEEN_COLUMNS = (*UNSEEN_TESTS, "agreement")
GROUPS = ("overall", CONTENT, FUNCTION)

_ROWS = {name: row for row, name in enumerate((*GROUPS, UNCLASSIFIED, *TAGS))}
_COLUMNS = (*METRIC_COLUMNS, AVERAGE_TEST, *UNSEEN_COLUMNS)
_MEANS = ("entropy", "normalized_entropy", "fixed_weight")


class Totals:
    """The share of tokens that pass each test, by word class and by tag, record by record."""

    def __init__(self) -> None:
        self.sentences = self.tokens = self._tested_sentences = 0
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._ran: set[str] = set()
        self._by_head: Json = {}
        # For each block and group: the tokens that pass each test, and then all tested ones.
        self._blocks = np.zeros((MOST_BLOCKS, len(_ROWS), len(_COLUMNS) + 1), np.int32)
        self._means = np.zeros((MOST_BLOCKS, len(_MEANS) + 1))  # Their sums, and all tokens.

    def add(self, record: Json) -> None:
        own = [sum(token[name] for token in record["tokens"]) for name in _MEANS]
        self._means[self.sentences % MOST_BLOCKS] += [*own, len(record["tokens"])]
        self.sentences += 1
        self.tokens += len(record["tokens"])
        for name, total in zip(_MEANS, own, strict=True):
            self._sums[name] += total
        for test, measures in record.get("by_head", {}).items():
            sums = self._by_head.setdefault(test, {})
            sums |= {name: sums.get(name, 0) + np.array(rows) for name, rows in measures.items()}
        if not (tested := [token for token in record["tokens"] if token["tests"]]):
            return
        self._ran |= tested[0]["tests"].keys()
        for name in STRESS_TESTS:
            self._sums[name] += sum(token["tests"][name]["drop"] for token in tested)
        members = np.zeros((len(_ROWS), len(tested)), np.int32)
        members[0] = 1
        for column, token in enumerate(tested):
            for group in filter(None, (token["class"], token["pos"])):
                members[_ROWS[group], column] = 1
        passed = [
            [*(name in tests and tests[name]["passed"] for name in _COLUMNS), True]
            for tests in (token["tests"] for token in tested)
        ]
        self._blocks[self._tested_sentences % MOST_BLOCKS] += members @ np.array(passed, np.int32)
        self._tested_sentences += 1

    def summary(self, seed: int = 0) -> Json:
        """A group with no token is empty, never 0.

        Tokens whose source cannot be perturbed are counted apart, and enter only the entropy.
        """
        blocks = self._blocks[: self._tested_sentences].astype(float)
        counts = {group: int(blocks[:, row, -1].sum()) for group, row in _ROWS.items()}
        tested, tags = counts["overall"], [tag for tag in TAGS if counts[tag]]
        totals: Json = {
            "sentences": self.sentences,
            "tokens": tested,
            "untested_tokens": self.tokens - tested,
        }
        present = [group for group in (*GROUPS, *tags) if counts[group]]
        chosen = blocks[:, [_ROWS[group] for group in present]]
        hits, sizes = chosen[..., :-1], chosen[..., -1:]
        found = {"shares": hits.sum(axis=0) / sizes.sum(axis=0)}
        found["bounds"] = ratio_intervals(hits, sizes, seed) if tested else found["shares"]

        def section(kind: str, groups: Iterable[str], columns: Iterable[str]) -> Json:
            values = dict(zip(present, found[kind].tolist(), strict=True))
            return {
                group: {
                    name: values[group][_COLUMNS.index(name)] for name in columns if counts[group]
                }
                for group in groups
            }

        metric = METRIC_COLUMNS + (AVERAGE_TEST,) * (AVERAGE_TEST in self._ran)
        sections = {"faithfulness": (GROUPS, metric), "pos": (tags, metric)}
        if UNSEEN_COLUMNS[0] in self._ran:
            sections["unseen"] = (GROUPS, UNSEEN_COLUMNS)
        totals |= {name: section("shares", *axes) for name, axes in sections.items()}
        if tested and self._by_head:
            totals["by_head"] = {
                test: {name: (rows / tested).tolist() for name, rows in sums.items()}
                for test, sums in self._by_head.items()
            }

        def mean(name: str, count: int = self.tokens) -> float | None:
            return self._sums[name] / count if count else None

        bounds = {name: section("bounds", *axes) for name, axes in sections.items()}
        if self.tokens:
            means = self._means[: self.sentences]
            plain, normalized, _ = ratio_intervals(means[:, :-1], means[:, -1:], seed).tolist()
            bounds["entropy"] = {"mean": plain, "normalized": normalized}
        return {
            **totals,
            "entropy": {"mean": mean("entropy"), "normalized": mean("normalized_entropy")},
            "probability_drop": {name: mean(name, tested) for name in STRESS_TESTS},
            "fixed_weight": mean("fixed_weight"),
            "counts": {group: counts[group] for group in (*GROUPS, UNCLASSIFIED, *tags)},
            "intervals": {"level": 0.95, "resamples": RESAMPLES, **bounds},
        }
