"""Calibrating a model's aligner on text."""

import dataclasses
import logging
from collections.abc import Sequence

from faithjax.alignment.aligner import Aligner, FixedRule
from faithjax.alignment.calibration import FOLDS, does_as_well, fit_by_agreement, fit_to_gold
from faithjax.alignment.evidence import GRADIENT, HEADS, POSTERIOR, SPELLING, Evidence
from faithjax.analysis.examine import Direction, Texts, describe_inputs, read_chunks
from faithjax.analysis.heads import attention_shape
from faithjax.analysis.probes.scores import check_signals, read_evidence
from faithjax.attribution.methods import is_supported
from faithjax.errors import InputError
from faithjax.formats.lines import Text
from faithjax.formats.links import Gold, swapped
from faithjax.options import CalibrationOptions, Decoding
from faithjax.storage.translator import Translator

FEWEST_SENTENCES = 2 * FOLDS

_CHOICES = [(HEADS, SPELLING), (HEADS, SPELLING, GRADIENT)]
"""The gradient makes aligning a few times slower, so it is kept only where it helps."""

_POINTER_CHOICES = [(HEADS, SPELLING, POSTERIOR)]
"""A pointer's posterior is the gradient's exact counterpart, and takes no backward pass."""

_log = logging.getLogger(__name__)


def calibrate(
    direction: Direction,
    sources: Text,
    targets: Text,
    gold: Sequence[Gold] | None,
    options: CalibrationOptions | None = None,
) -> Aligner:
    """Fits an aligner to the gold links, or without any by self-training from the fixed rule."""
    translator, options = direction.translator, options or CalibrationOptions()
    signals = tuple(dict.fromkeys(options.signals or ()))
    check_signals(signals)
    texts = Texts(sources, targets).first(max(options.sentences, 0))
    evidence = gather_evidence(direction, texts, options.words, signals, has_gold=bool(gold))
    if len(evidence) < FEWEST_SENTENCES:
        raise InputError(
            f"calibrating takes at least {FEWEST_SENTENCES} sentence pairs, not {len(evidence)}"
        )
    references = None
    if gold:
        references = [swapped(gold[index]) if direction.swap else gold[index] for index in evidence]
        if not any(links.sure for links in references):
            raise InputError(
                f"the first {len(texts.sources)} pairs have no sure link to calibrate on"
            )
    aligner = fit_aligner(translator, list(evidence.values()), references, signals)
    held_out = aligner.about["cross_validation"]
    about = {
        **describe_inputs(direction, texts, Decoding.beam),
        "languages": translator.languages,
        "sentences": len(evidence),
        "gold": bool(gold),
        "cross_validation": held_out,
    }
    _log.info(
        "Calibrated on %d pairs %s. The largest weights: %s",
        len(evidence),
        f"to an AER of {held_out['aer']:.1%} in cross-validation"
        if held_out
        else "without gold links",
        ", ".join(aligner.strongest(6)),
    )
    return dataclasses.replace(aligner, about=about)


def gather_evidence(
    direction: Direction,
    texts: Texts,
    words: str,
    signals: tuple[str, ...] = (),
    *,
    has_gold: bool = False,
    warn: bool = True,
) -> dict[int, Evidence]:
    """All that `fit_aligner` needs, by the index of each pair with words on both sides."""
    translator, evidence = direction.translator, dict[int, Evidence]()
    needed = _choices(translator, signals)[-1]
    needed += () if has_gold else fixed_rule(translator).signals
    for examples in read_chunks(direction, texts, words=words, warn=warn):
        read = read_evidence(translator, examples, needed)
        evidence |= {example.line - 1: found for example, found in read}
    return dict(sorted(evidence.items()))


def fit_aligner(
    translator: Translator,
    evidence: Sequence[Evidence],
    gold: Sequence[Gold] | None = None,
    signals: tuple[str, ...] = (),
) -> Aligner:
    """The fit with these `signals`, or else with the cheapest that do as well as any."""
    choices = _choices(translator, signals)
    if gold:
        fits = [fit_to_gold(evidence, gold, choice) for choice in choices]
    else:
        fits = [fit_by_agreement(evidence, choice, fixed_rule(translator)) for choice in choices]
    fit = next(fit for fit in fits if does_as_well(fit, fits[-1], evidence))
    about = {"cross_validation": fit.held_out}
    return Aligner(fit.signals, attention_shape(translator), fit.stages, fit.threshold, about)


def fixed_rule(translator: Translator) -> FixedRule:
    """The aligner's rule without a calibration. It reads the posterior if the model has one."""
    return FixedRule(has_posterior=is_supported(translator.model, POSTERIOR))


def _choices(translator: Translator, signals: tuple[str, ...]) -> Sequence[tuple[str, ...]]:
    """The sets of signals to try, from the cheapest to the dearest."""
    if signals:
        return [signals]
    return _POINTER_CHOICES if fixed_rule(translator).has_posterior else _CHOICES
