"""How likely it is that a translation adds to its source, or leaves some of it out."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from faithjax.alignment.aligner import Grid
from faithjax.alignment.evidence import LIKELIHOOD, Evidence
from faithjax.analysis.examine import Direction, Probe
from faithjax.analysis.example import Example, Scored, Side
from faithjax.analysis.probes.links import aligned, no_links
from faithjax.analysis.probes.scores import read_evidence, write_scores
from faithjax.checking.pair import Found, Pair, Sentence
from faithjax.checking.placeholders import words_only
from faithjax.checking.scoring import FAULTS, HALLUCINATION, OMISSION, WEIGHTS, judge
from faithjax.checking.small_faults import CHECKS, small_faults
from faithjax.fitted.weights import shipped_weights
from faithjax.language.codes import short_code
from faithjax.options import ALIGNER
from faithjax.storage.record_parts import rounded, rounded_lists
from faithjax.storage.schema import Findings, Marked
from faithjax.tokenization.cleaning import clean_line
from faithjax.tokenization.words import SIDES

UNCHECKED = "unchecked"
"""The flag of a pair that is over the length limit."""


class Checked(NamedTuple):
    """The arrays are by word, of the model's sides. An unchecked pair has no `faults`."""

    faults: dict[str, float]
    read: Float[np.ndarray, " source"]
    written: Float[np.ndarray, " target"]
    log_probs: Float[np.ndarray, " _target"]
    scores: dict[str, Scored]
    marks: list[tuple[str, Found]]


@dataclasses.dataclass
class Checking(Probe[Checked]):
    """A pair is flagged for each fault whose score is above the threshold.

    Its small faults are marked, but for those whose checks are `left_out`.
    """

    direction: Direction
    threshold: float
    left_out: Sequence[str]

    def run(self, examples: Sequence[Example]) -> Iterator[tuple[Example, Checked]]:
        translator, _, rule, swap = self.direction
        waiting = {id(example): example for example in examples}
        for example, evidence in read_evidence(translator, examples, (*rule.signals, LIKELIHOOD)):
            assert evidence.likelihood is not None
            links, source, target = rule.probabilities(evidence), example.source, example.target
            faults, read, written = judge(evidence, links, shipped_weights(WEIGHTS), swap=swap)
            shares = target.members / np.maximum(target.members.sum(axis=1, keepdims=True), 1)
            found = Checked(
                faults,
                source.units.members(len(source.words)) @ read,
                target.units.members(len(target.words)) @ written,
                evidence.likelihood[:, 0] @ shares,
                {ALIGNER: aligned(links, rule.threshold, evidence)},
                list(small_faults(CHECKS, self.left_out, self._pair(example, evidence, links))),
            )
            yield waiting.pop(id(example)), found
        yield from ((example, self._unread(example)) for example in waiting.values())

    def write(self, found: Checked, example: Example) -> Findings:
        swap, faults = self.direction.swap, {n: rounded(value) for n, value in found.faults.items()}
        omitted, hallucinated = (found.read, found.written)[:: -1 if swap else 1]
        flags = [fault for fault, score in faults.items() if score > self.threshold]
        return {
            **write_scores(found.scores, example),
            "check": {
                "hallucination": faults.get(HALLUCINATION, 0.0),
                "omission": faults.get(OMISSION, 0.0),
                "hallucinated": rounded_lists(hallucinated),
                "omitted": rounded_lists(omitted),
                "log_probs": {"source" if swap else "target": rounded_lists(found.log_probs)},
                "flags": flags if faults else [UNCHECKED],
                "marks": [mark_entry(*mark) for mark in found.marks],
            },
        }

    def blank(self) -> Findings:
        return no_links()

    def _unread(self, example: Example) -> Checked:
        """The result for a pair that the model did not read, as a side is empty or too long."""
        sides = example.source, example.target
        has_text = [bool(clean_line(side.sentence.text)) for side in sides]
        is_skipped = all(has_text)
        read, written = (
            np.full(len(side.words), float(is_filled and not is_skipped))
            for side, is_filled in zip(sides, has_text, strict=True)
        )
        scores = map(float, has_text[:: 1 if self.direction.swap else -1])
        faults = {} if is_skipped else dict(zip(FAULTS, scores, strict=True))
        return Checked(faults, read, written, np.zeros(0), {}, [])

    def _pair(self, example: Example, evidence: Evidence, links: Grid) -> Pair:
        assert evidence.likelihood is not None
        swap, (given, best) = self.direction.swap, evidence.likelihood.T
        read, written = map(
            _sentence, (example.source, example.target), self.direction.translator.languages
        )
        pieces = np.array([piece.span[1:] for piece in example.target.sentence.pieces])
        pieces[:, 1] = np.maximum(pieces[:, 1], pieces[:, 0] + 1)  # As in `Side.words_by_piece`.
        sides, links = ((written, read), links) if swap else ((read, written), links.T)
        return Pair(sides, links, int(not swap), pieces, np.maximum(best - given, 0))


def mark_entry(flag: str, found: Found) -> Marked:
    return {"flag": flag, "side": SIDES[found.side], "start": found.start, "end": found.end}


def _sentence(side: Side, language: str) -> Sentence:
    units = [(side.words[unit[0]].start, side.words[unit[-1]].end) for unit in side.units.words]
    return Sentence(words_only(side.sentence.text), short_code(language), np.array(units))
