"""Checking translations for hallucinations, omissions and small faults."""

import logging
from collections.abc import Iterator, Sequence

from faithjax.analysis.competence import require_competence
from faithjax.analysis.examine import Direction, Texts, describe_inputs
from faithjax.analysis.pairs import MAX_PIECES
from faithjax.analysis.paragraphs import examine_paragraphs
from faithjax.analysis.probes.check import UNCHECKED, Checking, mark_entry
from faithjax.analysis.self_calibration import self_calibrated
from faithjax.checking.scoring import FAULTS
from faithjax.checking.small_faults import LINE_CHECKS, SMALL_FAULTS, left_out, small_faults
from faithjax.language.codes import short_code
from faithjax.options import CheckOptions
from faithjax.storage.files import Json
from faithjax.storage.joining import join_records, offsets
from faithjax.tokenization.words import SIDES

_log = logging.getLogger(__name__)


def check(direction: Direction, texts: Texts, options: CheckOptions) -> Iterator[Json]:
    """Yields a record for each line, from a pass of the model over each pair of its sentences."""
    if not options.force:
        require_competence(direction, texts, suspect=True)
    direction = self_calibrated(direction, texts, options.words)
    languages = [*map(short_code, direction.translator.languages)][:: -1 if direction.swap else 1]
    settings = {
        **describe_inputs(direction, texts, options.beam),
        **direction.rule.describe(),
        "words": options.words,
        "swapped": direction.swap,
        "check_threshold": options.threshold,
        "checks_left_out": (without := left_out(languages)),
    }
    probes = [Checking(direction, options.threshold, without)]
    reading: Json = {"beam": options.beam, "words": options.words}
    for paragraph in examine_paragraphs(direction, texts, probes, **reading):
        parts = paragraph.records(direction, settings)
        record = join_records(parts, MAX_PIECES)
        lines = [record[side]["text"] for side in SIDES]
        yield record | {"check": _verdict(parts, lines, without)}
    if without:
        _log.warning(
            "Warning: these checks know too little of %s, and were left out: %s",
            *(" or ".join(dict.fromkeys(languages)), ", ".join(without)),
        )


def _verdict(parts: Sequence[Json], texts: Sequence[str], without: Sequence[str]) -> Json:
    """A line has the scores of its worst sentences, and the flags of all."""
    found, starts = [part["check"] for part in parts], {s: offsets(parts, s) for s in SIDES}
    marks = [
        mark | {key: mark[key] + starts[mark["side"]][n] for key in ("start", "end")}
        for n, of_part in enumerate(found)
        for mark in of_part["marks"]
    ]
    if all(map(str.strip, texts)):
        marks += (mark_entry(*mark) for mark in small_faults(LINE_CHECKS, without, *texts))
    flags = {flag for of_part in found for flag in of_part["flags"]} | {m["flag"] for m in marks}
    ((written, _),) = found[0]["log_probs"].items()
    log_probs = [  # The model has not read a sentence that has no partner.
        of_part["log_probs"][written] or [0.0] * len(part[written]["words"]) * (len(parts) > 1)
        for part, of_part in zip(parts, found, strict=True)
    ]
    return {
        **{fault: max(of_part[fault] for of_part in found) for fault in FAULTS},
        **{
            key: [score for of_part in found for score in of_part[key]]
            for key in ("hallucinated", "omitted")
        },
        "log_probs": {written: [value for values in log_probs for value in values]},
        "flags": [flag for flag in (*FAULTS, *SMALL_FAULTS, UNCHECKED) if flag in flags],
        "marks": marks,
    }
