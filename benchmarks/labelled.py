"""What the studies of `check` and `project` share: reading the labelled sets, and fitting."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import scipy.stats

from faithjax.alignment.calibration import fit_choices
from faithjax.analysis.alignment import choose_rule
from faithjax.analysis.examine import Direction
from faithjax.fitted.weights import BIAS
from faithjax.formats.corpus import read_split
from faithjax.formats.lines import LineFile
from faithjax.pretrained.loading import Request, open_model
from faithjax.report.cells import Cell, percent
from faithjax.storage.files import Json

MODEL = "google-t5/t5-small"


def read_set(data: Path, name: str) -> list[Json]:
    return [json.loads(line) for line in LineFile.open(data / f"{name}.jsonl.gz")]


def read_pairs(folder: Path, name: str, language: str) -> tuple[list[str], list[str]]:
    """A corpus's English sentences and their translations."""
    return read_split(folder, name, ("en", language), "utf-8", "lines")[:2]


def from_english(language: str, name: str = MODEL) -> Direction:
    """The model with the calibration that is shipped for it."""
    translator = open_model(Request(name, f"en-{language}"))
    return Direction(translator, name, choose_rule(translator, name, None))


def fit(
    features: Sequence[Mapping[str, np.ndarray]], right: Sequence[np.ndarray], ridge: float
) -> dict[str, float]:
    """`fit_choices` on named features, whose arrays together have an entry for each option."""
    names = list(features[0])
    cells = np.concatenate([np.column_stack([table[name] for name in names]) for table in features])
    weights = fit_choices(cells.astype(np.float32), right, ridge)
    return dict(zip([*names, BIAS], weights.round(4).tolist(), strict=True))


def auroc(scores: Sequence[float] | np.ndarray, labels: Sequence[bool] | np.ndarray) -> float:
    """The chance that a positive scores above a negative. A tie counts half."""
    is_positive = np.asarray(labels, bool)
    positives, negatives = is_positive.sum(), (~is_positive).sum()
    above = scipy.stats.rankdata(scores)[is_positive].sum() - positives * (positives + 1) / 2
    return float(above / (positives * negatives))


def share_cell(share: Json | None) -> Cell:
    return percent(share["value"], share["interval"]) if share else ""
