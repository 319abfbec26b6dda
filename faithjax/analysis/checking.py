"""Checking translations for hallucinations and omissions."""

from collections.abc import Iterator

from faithjax.analysis.examine import Direction, Texts, describe_inputs, examine, to_record
from faithjax.analysis.probes.check import Checking
from faithjax.files import Json
from faithjax.options import CheckOptions


def check(direction: Direction, texts: Texts, options: CheckOptions) -> Iterator[Json]:
    """Yields a record for each pair, from one pass of the model over it."""
    settings = {
        **describe_inputs(direction, texts, options.beam),
        **direction.rule.describe(),
        "words": options.words,
        "swapped": direction.swap,
        "check_threshold": options.threshold,
    }
    probe = Checking(direction, options.threshold)
    for example in examine(direction, texts, [probe], beam=options.beam, words=options.words):
        yield to_record(example, direction, settings)
