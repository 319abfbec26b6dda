"""A model as it is used to align: which side it reads, and by which rule it draws links."""

import dataclasses
import logging
from typing import NamedTuple

from faithjax.alignment.aligner import Aligner, FixedRule, Rule
from faithjax.analysis.attribution import check_signals
from faithjax.analysis.heads import attention_shape
from faithjax.errors import InputError
from faithjax.translator import Translator

_log = logging.getLogger(__name__)


class Direction(NamedTuple):
    """A model with its name and the rule of its aligner. `swap` has it read the target."""

    translator: Translator
    name: str
    rule: Rule
    swap: bool = False


def choose_rule(
    translator: Translator, name: str, given: Aligner | None, threshold: float | None = None
) -> Rule:
    """The given calibration, or else the model's own, or else the fixed rule."""
    rule: Rule = given or translator.aligner or FixedRule()
    if isinstance(rule, Aligner):
        check_signals(rule.signals)
        if rule.heads != (shape := attention_shape(translator)):
            raise InputError(
                f"the calibration is for {rule.heads[0]} layers of {rule.heads[1]} heads, and "
                f"{name} has {shape[0]} of {shape[1]}; calibrate this model"
            )
        if given and given.about.get("revision") != translator.revision:
            _log.warning("The calibration was made with other weights than those of %s", name)
    else:
        _log.warning("Aligning by a fixed rule. Calibrating %s would help: see `calibrate`.", name)
    if threshold is None:
        return rule
    if not 0 < threshold < 1:
        raise InputError(f"the threshold must lie between 0 and 1, not {threshold}")
    return dataclasses.replace(rule, threshold=threshold)
