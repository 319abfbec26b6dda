"""The calibration that a model without one gets: on a sample of the text that it is to align.

It depends on nothing but the model and that sample, so the cache only ever saves time.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from faithjax import __version__
from faithjax.alignment.aligner import Aligner
from faithjax.analysis.calibration import FEWEST_SENTENCES, fit_aligner, gather_evidence
from faithjax.analysis.examine import Direction, Texts
from faithjax.analysis.example import Side
from faithjax.analysis.pairs import Pair
from faithjax.analysis.probes.scores import AttributionSettings
from faithjax.analysis.sampling import clean_pairs, fits, sample
from faithjax.errors import InputError
from faithjax.options import ALIGNER
from faithjax.runtime import hosts
from faithjax.runtime.precision import reduced_precision
from faithjax.storage.files import cache_folder, fingerprint
from faithjax.tokenization.words import word_splits

FEWEST_PAIRS, MOST_PAIRS = 32, 64
"""With fewer, a calibration can be worse than the fixed rule. More gain little, and take longer."""

_LONGEST_LINE = 400
"""In characters. Longer lines are left out, as they would take most of the time and memory."""

_log = logging.getLogger(__name__)


def self_calibrated(
    direction: Direction, texts: Texts, words: str, threshold: float | None = None
) -> Direction:
    """Replaces the fixed rule by a calibration without gold links, if the text is long enough.

    `words` is what links count, and `threshold` one that the user has chosen.
    """
    # A pointer's rule reads an exact posterior, and a calibration without gold did no better.
    if isinstance(direction.rule, Aligner) or direction.rule.has_posterior:
        return direction
    if direction.swap and texts.targets is None:  # There is no text for the model to read yet.
        return direction
    splits = word_splits(words)[:: -1 if direction.swap else 1]
    pairs = _sample(direction, texts) if len(texts.sources) >= FEWEST_PAIRS else []
    aligner = _calibration(direction, pairs, splits) if len(pairs) >= FEWEST_PAIRS else None
    if not aligner:
        _log.warning(
            "Aligning by a fixed rule, as %s has no calibration and the text has fewer than %d "
            "different sentences to make one on: see `calibrate`.",
            *(direction.name, FEWEST_PAIRS),
        )
        return direction
    _log.info(
        "%s has no calibration, so it is calibrated on %d pairs of this text. To use one "
        "calibration for several texts, see `calibrate`.",
        *(direction.name, aligner.about["sentences"]),
    )
    rule = aligner if threshold is None else dataclasses.replace(aligner, threshold=threshold)
    return direction._replace(rule=rule)


def for_methods(
    direction: Direction, reverse: Direction | None, texts: Texts, settings: AttributionSettings
) -> tuple[Direction, Direction | None]:
    """Both models `self_calibrated`, if the aligner is among the methods."""
    if ALIGNER not in settings.methods:
        return direction, reverse
    texts.check_lengths(direction.translator, swap=direction.swap)  # A refusal need not wait.
    options = texts, settings.words, settings.threshold
    direction = self_calibrated(direction, *options)
    if reverse:  # Its `swap` is that of the first model, whose pairs it reads turned round.
        turned = self_calibrated(reverse._replace(swap=not reverse.swap), *options)
        reverse = reverse._replace(rule=turned.rule)
    return direction, reverse


def _sample(direction: Direction, texts: Texts) -> list[Pair]:
    """Where the model is to translate, the targets are empty."""
    translator, lines = direction.translator, clean_pairs(texts, swap=direction.swap)
    usable = (p for p in lines if p[0] != p[1] and max(map(len, p)) <= _LONGEST_LINE)
    pairs = (
        Pair(translator.source.encode(source), translator.target.encode(target))
        for source, target in sample(usable, MOST_PAIRS)
    )
    return [pair for pair in pairs if fits(translator, pair)]


def _calibration(
    direction: Direction, pairs: Sequence[Pair], splits: Sequence[str]
) -> Aligner | None:
    path, aligner = _cache_path(direction, pairs, splits), None
    with contextlib.suppress(InputError):  # It is not there yet, or is damaged.
        aligner = Aligner.load(path) if path else None
    if not hosts.highest(int(aligner is None)):  # Hosts must all run the model, or none.
        return aligner
    sources, targets = ([sentence.text for sentence in side] for side in zip(*pairs, strict=True))
    texts, translator = Texts(sources, targets if any(targets) else None), direction.translator
    # A copy knows no earlier batch shapes, which would change the rounding and so the weights.
    afresh = direction._replace(translator=dataclasses.replace(translator), swap=False)
    evidence = gather_evidence(afresh, texts, ",".join(splits), warn=False)
    if len(evidence) < FEWEST_SENTENCES:  # The model's own translations may be empty.
        return None
    # Nothing in `about` may name the text or a prompt, since the cache keeps it.
    about = {"revision": translator.revision, "sentences": len(evidence), "gold": False}
    aligner = dataclasses.replace(fit_aligner(translator, list(evidence.values())), about=about)
    if path and hosts.is_first():
        try:
            aligner.save(path)
        except OSError as error:
            _log.info("The calibration is not cached, as %s: %s", path.parent, error.strerror)
    return aligner


def _cache_path(direction: Direction, pairs: Sequence[Pair], splits: Sequence[str]) -> Path | None:
    """Named by a hash of all that the calibration depends on."""
    translator = direction.translator
    model = translator.revision, translator.model, translator.generation
    rounding = translator.batch_tokens, reduced_precision()
    sides = (Side(*side) for pair in pairs for side in zip(pair, splits, strict=True))
    read = ((side.sentence.text, side.sentence.ids, side.words_by_piece) for side in sides)
    key = fingerprint(map(repr, (__version__, *model, *rounding, *splits, *read)))
    return folder / "aligners" / f"{key}.json" if (folder := cache_folder()) else None
