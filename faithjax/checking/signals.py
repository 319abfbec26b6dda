"""The features of the regressions that score words and sentences. See docs/check.md."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit

from faithjax.alignment.aligner import Grid
from faithjax.alignment.evidence import SPELLING, Evidence

READ, WRITTEN = "read", "written"
"""The model's input and output. With `swap`, it reads the user's translation."""

UNSUPPORTED, UNRELATED, SUBSTITUTED = "unsupported", "unrelated", "substituted"
"""A wrong word is in a run with no counterpart, stands alone, or replaces one of its kind."""

Signals: TypeAlias = dict[str, np.ndarray]

_LOOP = 4
"""Repetition is measured as the share of repeated character n-grams of this length."""


class Judged(NamedTuple):
    """One side's words, with their features and their log-odds of each kind of fault."""

    words: Sequence[str]
    signals: Signals
    odds: Signals


def word_signals(evidence: Evidence, links: Grid) -> dict[str, Signals]:
    """For each side, a value of each signal for each of its units."""
    assert evidence.likelihood is not None
    pieces, (given, best) = evidence.target.pieces, evidence.likelihood.T
    first = pieces.argmax(axis=0)
    written = {
        "surprise": np.log1p(-(given[:, None] * pieces).min(axis=0)),
        "regret": np.log1p(np.maximum(best - given, 0) @ pieces),
        "doubt": -best[first],
        "sure of another piece": (np.minimum(best - given, 12) * np.exp(best) * pieces.T).max(1)
        / 4,
    }
    shares = (links + 1e-3) / (links + 1e-3).sum(axis=0)
    read = {name: values @ shares for name, values in written.items()}
    letters, end = evidence.signals[SPELLING][..., 0], np.log1p(-given[-1])
    sides = evidence.source.texts, evidence.target.texts
    return {
        READ: _side(links.T, letters.T, *sides, read, end),
        WRITTEN: _side(links, letters, *sides[::-1], written, end),
    }


def sentence_signals(evidence: Evidence, original: Judged, translation: Judged) -> Signals:
    """Features by original and translation, so that one set of weights serves both directions."""
    assert evidence.likelihood is not None
    found = {
        "surprise": sum(judged.signals["surprise"].mean() for judged in (original, translation)),
        "surprising end": np.log1p(-evidence.likelihood[-1, 0]),
    }
    loops = _loops(original.words) - _loops(translation.words)
    for side, judged, excess in (
        ("original", original, loops),
        ("translation", translation, -loops),
    ):
        lengths = np.array([len(word) for word in judged.words])
        unsupported = expit(judged.odds[UNSUPPORTED]) @ lengths
        found |= {
            f"{side}: unsupported share": np.log(unsupported / max(lengths.sum(), 1) + 0.01),
            f"{side}: unsupported letters": np.log(unsupported / 6 + 0.1),
            f"{side}: likeliest unrelated word": judged.odds[UNRELATED].max() / 3,
            f"{side}: likeliest substitution": judged.odds[SUBSTITUTED].max() / 3,
            f"{side}: unlinked": 3 * judged.signals["unlinked"].mean(),
            f"{side}: second-best links": 5 * judged.signals["partner has a better link"].mean(),
            f"{side}: loops": 5 * np.maximum(excess, 0),
        }
    return found


def _loops(words: Sequence[str]) -> float:
    text = " ".join(words).lower()
    runs = [text[at : at + _LOOP] for at in range(len(text) - _LOOP + 1)]
    return (len(runs) - len(set(runs))) / max(len(text), 1)


def _side(
    links: Float[np.ndarray, "word other"],
    letters: Float[np.ndarray, "word other"],
    words: Sequence[str],
    others: Sequence[str],
    likelihood: Signals,
    end: np.floating,
) -> Signals:
    strongest, partner = links.max(axis=1), links.argmax(axis=1)
    unlinked, surprise = 1 - strongest, likelihood["surprise"]
    numbers, other_numbers = ([_digits(word) for word in side] for side in (words, others))
    lone, other_lone = _lone(numbers, other_numbers), _lone(other_numbers, numbers)
    every, rival = np.ones(len(words)), likelihood["sure of another piece"]
    other_unlinked, places = 1 - links.max(axis=0), np.arange(len(words))
    is_mark = np.array([not any(map(str.isalnum, word)) for word in words])
    length = np.log([min(len(word), 12) + 1 for word in words])
    return {
        "unlinked": unlinked,
        "faint link": np.log(strongest + 0.02),
        "all links": np.minimum(links.sum(axis=1), 1),
        "partner has a better link": links.max(axis=0)[partner] - strongest,
        "unlinked neighbours": _around(unlinked, 1),
        "unlinked surroundings": _around(unlinked, 3),
        "unlinked sentence": every * unlinked.mean(),
        "unlinked other side": every * other_unlinked.mean(),
        "more words": every * np.log(len(words) / len(others)),
        "more unlinked words": unlinked * np.log((unlinked.sum() + 1) / (other_unlinked.sum() + 1)),
        **gap_signals(links),
        **likelihood,
        "surprise though linked": surprise * strongest,
        "surprise though well linked around": surprise * (1 - _around(unlinked, 2)),
        "surprising neighbours": _around(surprise, 1),
        "surprising sentence": every * surprise.mean(),
        "surprising end": end * unlinked * np.linspace(0, 1, len(words)),
        "linked, but sure of another": rival * strongest,
        "the only such word": rival * strongest * np.exp(-(rival.sum() - rival) / 2),
        "shared letters": letters.max(axis=1),
        "other number": lone,
        "linked to another number": 3 * lone * (links @ other_lone),
        "repeated": _repeated(words) * (1 - _repeated(others).mean()),
        "punctuation": is_mark,
        "unlinked punctuation": unlinked * is_mark,
        "length": length,
        "unlinked length": unlinked * length,
        "unlinked capital": unlinked * [word[:1].isupper() for word in words],
        "first": places == 0,
        "last": places == len(words) - 1,
    }


def gap_signals(links: Float[np.ndarray, "word other"]) -> Signals:
    """Of the gap between each word's nearest linked neighbours, and the one between their partners.

    A free translation leaves unlinked words in both gaps. What is added or left out faces none.
    """
    strongest, places, others = links.max(axis=1), *map(np.arange, links.shape)
    linked = np.flatnonzero(strongest > 0.5)
    bounds = np.r_[-1, linked, len(places)]
    partners = np.r_[-1, links[linked].argmax(axis=1), len(others)]
    before, after = np.searchsorted(linked, places), np.searchsorted(linked, places, "right") + 1
    low, high = np.sort([partners[before], partners[after]], axis=0)[..., None]
    facing = np.log1p(((low < others) & (others < high)) @ (1 - links.max(axis=0)))
    width = np.log(bounds[after] - bounds[before] - 1)
    return {
        "gap": width,
        "unlinked in a gap": (1 - strongest) * width,
        "facing unlinked words": facing,
        "unlinked, facing such words": (1 - strongest) * facing,
        "unlinked, facing no gap": (1 - strongest) * (high - low <= 1)[:, 0],
    }


def _around(values: Float[np.ndarray, " word"], reach: int) -> Float[np.ndarray, " word"]:
    """The mean over so many words on each side, without the word itself unless it is alone."""
    window = np.ones(2 * reach + 1)
    window[reach] = 1e-6  # Not 0, which would divide by zero for a sentence of one word.
    total, count = (
        np.convolve(series, window)[reach:-reach] for series in (values, values * 0 + 1)
    )
    return total / count


def _lone(numbers: Sequence[str], others: Sequence[str]) -> Bool[np.ndarray, " word"]:
    return np.array([bool(number) and number not in others for number in numbers])


def _digits(word: str) -> str:
    return "".join(filter(str.isdecimal, word))


def _repeated(words: Sequence[str]) -> Bool[np.ndarray, " word"]:
    """Marks the words of each bigram that has occurred before."""
    seen, found = set(), np.zeros(len(words), bool)
    for n in range(1, len(words)):
        found[n - 1 : n + 1] |= (pair := (words[n - 1].lower(), words[n].lower())) in seen
        seen.add(pair)
    return found
