"""Calibrating a model's aligner on text."""

import logging
from collections.abc import Sequence

from faithjax.alignment.aligner import Aligner, FixedRule
from faithjax.alignment.calibration import FOLDS, does_as_well, fit_by_agreement, fit_to_gold
from faithjax.alignment.evidence import GRADIENT, HEADS, SPELLING
from faithjax.alignment.formats import Gold, swapped
from faithjax.analysis.alignment import read_pairs
from faithjax.analysis.attribution import AttributionSettings, check_signals, read_evidence
from faithjax.analysis.direction import Direction
from faithjax.analysis.heads import attention_shape
from faithjax.analysis.records import describe_inputs
from faithjax.errors import InputError

SENTENCES = 200
"""How many pairs are used by default. All of them are held in memory."""

FEWEST_SENTENCES = 2 * FOLDS

_CHOICES = [(HEADS, SPELLING), (HEADS, SPELLING, GRADIENT)]
"""The gradient makes aligning a few times slower, so it is kept only where it helps."""

_log = logging.getLogger(__name__)


def calibrate(
    direction: Direction,
    sources: Sequence[str],
    targets: Sequence[str],
    gold: Sequence[Gold] | None,
    *,
    signals: Sequence[str] | None = None,
    sentences: int = SENTENCES,
    words: str = "whitespace",
) -> Aligner:
    """Weighs the signals by the gold links if there are any, and else by agreement."""
    translator = direction.translator
    heads = attention_shape(translator)
    choices = [tuple(dict.fromkeys(signals))] if signals else _CHOICES
    check_signals(choices[-1])
    sources, targets = (lines[: max(sentences, 0)] for lines in (sources, targets))
    settings = AttributionSettings((), words=words)
    pairs, records = read_pairs(direction, sources, targets, settings, {})
    needed = choices[-1] + (() if gold else FixedRule.signals)
    evidence = dict(sorted(read_evidence(translator, pairs, records, needed)))
    if len(evidence) < FEWEST_SENTENCES:
        raise InputError(
            f"calibrating takes at least {FEWEST_SENTENCES} sentence pairs, not {len(evidence)}"
        )
    found = list(evidence.values())
    if gold:
        own = [swapped(gold[index]) if direction.swap else gold[index] for index in evidence]
        if not any(links.sure for links in own):
            raise InputError(f"the first {len(sources)} pairs have no sure link to calibrate on")
        fits = [fit_to_gold(found, own, choice) for choice in choices]
    else:
        fits = [fit_by_agreement(found, choice) for choice in choices]
    fit = next(fit for fit in fits if does_as_well(fit, fits[-1], found))
    about = {
        **describe_inputs(translator, direction.name, sources, targets, 1),
        "languages": translator.languages,
        "sentences": len(evidence),
        "gold": bool(gold),
        "cross_validation": fit.held_out,
    }
    aligner = Aligner(fit.signals, heads, fit.stages, fit.threshold, about)
    _log.info(
        "Calibrated on %d pairs %s. The largest weights: %s",
        len(evidence),
        f"to an AER of {fit.held_out['aer']:.1%} in cross-validation"
        if fit.held_out
        else "without gold links",
        ", ".join(aligner.strongest(6)),
    )
    return aligner
