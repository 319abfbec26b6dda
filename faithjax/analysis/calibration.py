"""Calibrating a model's aligner on text."""

import logging
from collections.abc import Sequence

from faithjax.alignment.aligner import Aligner, FixedRule
from faithjax.alignment.calibration import FOLDS, fit_by_agreement, fit_to_gold
from faithjax.alignment.evidence import HEADS, SPELLING
from faithjax.alignment.formats import Gold, swapped
from faithjax.analysis.alignment import Direction, read_pairs
from faithjax.analysis.attribution import AttributionSettings, check_signals, read_evidence
from faithjax.analysis.heads import attention_shape
from faithjax.analysis.records import describe_inputs
from faithjax.errors import InputError

SENTENCES = 200
"""How many pairs are used by default. More gain little, and all are held in memory."""

FEWEST_SENTENCES = 2 * FOLDS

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
    signals = tuple(dict.fromkeys(signals or (HEADS, SPELLING)))
    check_signals(signals)
    sources, targets = (lines[: max(sentences, 0)] for lines in (sources, targets))
    settings = AttributionSettings((), words=words)
    pairs, records = read_pairs(direction, sources, targets, settings, {})
    needed = signals if gold else (*signals, *FixedRule.signals)
    evidence = dict(sorted(read_evidence(translator, pairs, records, needed)))
    if len(evidence) < FEWEST_SENTENCES:
        raise InputError(
            f"calibrating takes at least {FEWEST_SENTENCES} sentence pairs, not {len(evidence)}"
        )
    if gold:
        own = [swapped(gold[index]) if direction.swap else gold[index] for index in evidence]
        if not any(links.sure for links in own):
            raise InputError(f"the first {len(sources)} pairs have no sure link to calibrate on")
        fit = fit_to_gold(list(evidence.values()), own, signals)
    else:
        fit = fit_by_agreement(list(evidence.values()), signals)
    about = {
        **describe_inputs(translator, direction.name, sources, targets, 1),
        "languages": translator.languages,
        "sentences": len(evidence),
        "gold": bool(gold),
        "cross_validation": fit.held_out,
    }
    aligner = Aligner(signals, heads, fit.stages, fit.threshold, about)
    _log.info(
        "Calibrated on %d pairs %s. The largest weights: %s",
        len(evidence),
        f"to an AER of {fit.held_out['aer']:.1%} in cross-validation"
        if fit.held_out
        else "without gold links",
        ", ".join(aligner.strongest(6)),
    )
    return aligner
