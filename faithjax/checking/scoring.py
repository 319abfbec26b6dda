"""From the signals to scores from 0 to 1 for each word and for the sentence.

A fault has several kinds, or ways, each with a logistic regression on the features. The odds of
the fault are the sum of their odds: p = sigmoid(log sum_k exp(w_k . x)).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from faithjax.alignment.aligner import Grid
from faithjax.alignment.evidence import Evidence
from faithjax.checking.signals import (
    READ,
    UNSUPPORTED,
    WRITTEN,
    Judged,
    Signals,
    sentence_signals,
    word_signals,
)
from faithjax.fitted.weights import weigh
from faithjax.storage.files import Json

WEIGHTS = "check"
HALLUCINATION, OMISSION = FAULTS = "hallucination", "omission"


class Verdict(NamedTuple):
    """The sentence's score for each fault, and the scores of the units of the model's sides."""

    faults: dict[str, float]
    read: Float[np.ndarray, " source"]
    written: Float[np.ndarray, " target"]


def judge(evidence: Evidence, links: Grid, weights: Json, *, swap: bool) -> Verdict:
    """With `swap`, the model has read the translation, and the original is what it writes."""
    sides = judge_words(evidence, word_signals(evidence, links), weights)
    whole = sentence_signals(evidence, *sides[:: -1 if swap else 1])
    faults = {fault: float(any_of(log_odds(whole, weights[fault]))) for fault in FAULTS}
    return Verdict(faults, *(any_of(side.odds) for side in sides))


def supported(evidence: Evidence, links: Grid, weights: Json) -> tuple[np.ndarray, np.ndarray]:
    """For each unit that the model reads and writes, the chance that it has a counterpart."""
    read, written = judge_words(evidence, word_signals(evidence, links), weights)
    return expit(-read.odds[UNSUPPORTED]), expit(-written.odds[UNSUPPORTED])


def judge_words(evidence: Evidence, signals: Mapping[str, Signals], weights: Json) -> list[Judged]:
    return [
        Judged(units.texts, signals[side], log_odds(signals[side], weights[side]))
        for side, units in ((READ, evidence.source), (WRITTEN, evidence.target))
    ]


def log_odds(signals: Signals, ways: Json) -> Signals:
    return {way: weigh(signals, weights) for way, weights in ways.items()}


def any_of(odds: Signals) -> Float[np.ndarray, "..."]:
    return np.asarray(expit(np.logaddexp.reduce(list(odds.values()))))
