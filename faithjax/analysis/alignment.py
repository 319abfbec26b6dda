"""Scoring and aligning text, in either order and with a model for each direction."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence

from faithjax.alignment.aligner import Aligner, Rule
from faithjax.alignment.symmetrize import DEFAULT_HEURISTIC, HEURISTICS
from faithjax.analysis.calibration import fixed_rule
from faithjax.analysis.examine import Direction, Probe, Texts, describe_inputs, examine, to_record
from faithjax.analysis.heads import attention_shape
from faithjax.analysis.paragraphs import check_sentences, examine_paragraphs
from faithjax.analysis.probes.alongside import Alongside
from faithjax.analysis.probes.contrast import Contrasting
from faithjax.analysis.probes.links import Reversing
from faithjax.analysis.probes.scores import AttributionSettings, Scoring, check_names, check_signals
from faithjax.analysis.self_calibration import for_methods
from faithjax.attribution.methods import check_supported, methods_with
from faithjax.errors import InputError
from faithjax.fitted.weights import shipped_aligner
from faithjax.formats.lines import Text
from faithjax.options import ALIGNER
from faithjax.storage.files import Json
from faithjax.storage.translator import Translator

_log = logging.getLogger(__name__)


def score_text(
    direction: Direction,
    sources: Text,
    targets: Text | None,
    settings: AttributionSettings,
    *,
    contrasts: Text | None = None,
    reverse: Direction | None = None,
    heuristic: str = DEFAULT_HEURISTIC,
    before: Sequence[Probe] = (),
    beside: Probe | None = None,
    by_sentence: bool = False,
) -> Iterator[Json]:
    """Yields a record for each source. A `reverse` direction symmetrises the one method's links.

    With `by_sentence`, the model reads the sentences of a line one by one.
    """
    check_names("heuristic", [heuristic], list(HEURISTICS))
    texts = Texts(sources, targets, contrasts=contrasts)
    direction, reverse = for_methods(direction, reverse, texts, settings)
    scoring = Scoring(direction, settings)
    probes = [*before, Alongside(beside, scoring) if beside else scoring]
    described = describe(direction, reverse, texts, settings)
    if contrasts is not None:
        if not (methods := settings.methods_with("contrast")):
            raise InputError(f"a contrast is only for the method `{methods_with('contrast')[0]}`")
        if direction.swap or reverse:
            raise InputError("a contrast needs one model, which translates from source to target")
        _log.info("Words that the contrast shares are held against the model's runner-up instead")
        probes.append(Contrasting(direction.translator, methods))
    if reverse:
        if by_sentence:
            check_sentences(reverse.translator, texts, settings.words, swap=not reverse.swap)
        else:
            texts.check_lengths(reverse.translator, swap=not reverse.swap)
        probes.append(Reversing(Scoring(reverse, settings), heuristic))
        described["heuristic"] = heuristic
    reading: Json = {"beam": settings.beam, "words": settings.words}
    if by_sentence:
        paragraphs = examine_paragraphs(direction, texts, probes, **reading)
        yield from (paragraph.record(direction, described) for paragraph in paragraphs)
    else:
        examples = examine(direction, texts, probes, **reading)
        yield from (to_record(example, direction, described) for example in examples)


def describe(
    direction: Direction, reverse: Direction | None, texts: Texts, settings: AttributionSettings
) -> Json:
    """The `settings` of the records."""
    aligns, other = ALIGNER in settings.methods, {}
    if reverse:
        other = {"revision": reverse.translator.revision}
        other |= reverse.rule.describe() if aligns else {}
    return {
        **describe_inputs(direction, texts, settings.beam),
        **settings.describe(direction.translator),
        **(direction.rule.describe() if aligns else {}),
        **{f"reverse_{key}": value for key, value in other.items()},
        "swapped": direction.swap,
    }


def choose_rule(
    translator: Translator, name: str, given: Aligner | None, threshold: float | None = None
) -> Rule:
    """The first that exists of: `given`, the model folder's, a shipped one, the fixed rule.

    An analysis replaces the last by a calibration on its text: see `self_calibrated`.
    """
    calibration = given or translator.aligner or shipped_aligner(translator.revision)
    rule: Rule = calibration or fixed_rule(translator)
    if isinstance(rule, Aligner):
        check_signals(rule.signals)
        check_supported(translator.model, rule.signals)
        if rule.heads != (shape := attention_shape(translator)):
            raise InputError(
                f"the calibration is for {rule.heads[0]} layers of {rule.heads[1]} heads, and "
                f"{name} has {shape[0]} of {shape[1]}; calibrate this model"
            )
        if given and given.about.get("revision") != translator.revision:
            _log.warning("The calibration was made with other weights than those of %s", name)
    if threshold is None:
        return rule
    if not 0 < threshold < 1:
        raise InputError(f"the threshold must lie between 0 and 1, not {threshold}")
    return dataclasses.replace(rule, threshold=threshold)
