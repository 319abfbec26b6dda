"""Confidence intervals from resampling sentences."""

import numpy as np
from jaxtyping import Float

RESAMPLES = 1000

MOST_BLOCKS = 10_000
"""Beyond so many, sentences are resampled in blocks, so that memory does not grow with them."""


def resampled_sums(
    values: Float[np.ndarray, "sentences *columns"], seed: int
) -> Float[np.ndarray, "resamples *columns"]:
    """The column sums of bootstrap samples. One seed draws the same sentences for any values.

    Whole sentences are drawn, because the tokens of one sentence are not independent.
    """
    random, size = np.random.default_rng(seed), len(values)
    rows = values.reshape(size, -1).astype(float)
    sums = [
        np.bincount(random.integers(size, size=size), minlength=size) @ rows
        for _ in range(RESAMPLES)
    ]
    return np.reshape(sums, (RESAMPLES, *values.shape[1:]))


def ratio_intervals(
    hits: Float[np.ndarray, "sentences *groups columns"],
    counts: Float[np.ndarray, "sentences *groups 1"],
    seed: int,
) -> Float[np.ndarray, "*groups columns 2"]:
    """The 95% percentile bootstrap interval of Σ hits / Σ counts."""
    return interval(ratios(resampled_sums(np.concatenate([hits, counts], axis=-1), seed)))


def ratios(sums: Float[np.ndarray, "*rows columns+1"]) -> Float[np.ndarray, "*rows columns"]:
    """Each column over the last, and NaN where that is 0."""
    return sums[..., :-1] / np.where(sums[..., -1:] > 0, sums[..., -1:], np.nan)


def interval(samples: Float[np.ndarray, "resamples *shape"]) -> Float[np.ndarray, "*shape 2"]:
    """The middle 95% of the samples."""
    return np.moveaxis(np.nanpercentile(samples, [2.5, 97.5], axis=0), 0, -1)
