"""Why this word and not that one: a contrast between whole words of two translations."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from faithjax.alignment.links import extract_links
from faithjax.analysis.examine import Probe
from faithjax.analysis.example import Example, Scored
from faithjax.analysis.explained import Answer, Asked, explain_spans, wording_entry
from faithjax.analysis.pairs import encode_lines
from faithjax.analysis.probes.scores import AttributionSettings, write_scores
from faithjax.analysis.spans import Wording, differences
from faithjax.storage import schema
from faithjax.storage.record_parts import rounded, rounded_lists
from faithjax.storage.translator import Translator

_log = logging.getLogger(__name__)


class Contrast(NamedTuple):
    """Two wordings of one place, with their log-probabilities and the saliency of their ratio."""

    target: Wording
    foil: Wording
    answer: Answer


@dataclasses.dataclass
class Contrasting(Probe[list[Contrast]]):
    """Contrastive saliency (Yin and Neubig, 2022) against the words of a second translation.

    It runs after `Scoring`, and replaces the rows of `methods` where the translations differ.
    """

    translator: Translator
    methods: Sequence[str]

    def run(self, examples: Sequence[Example]) -> Iterator[tuple[Example, list[Contrast]]]:
        lines = [example.contrast or "" for example in examples]
        others = encode_lines(self.translator, "target", lines, "the contrast", examples[0].line)
        places = [
            (example, sides)
            for example, other in zip(examples, others, strict=True)
            for sides in (() if example.is_empty else differences(example.target.sentence, other))
        ]
        rows = [(example, wording) for example, sides in places for wording in sides]
        asked = [
            Asked(example.source, example.target.sentence, *sides) for example, sides in places
        ]
        settings = AttributionSettings(["saliency"], target_prefix=True)
        answers = explain_spans(self.translator, asked, settings, with_instruction=False)
        contrasts: dict[int, list[Contrast]] = {}
        for (example, sides), answer in zip(places, answers, strict=True):
            contrast = Contrast(*sides, answer)
            contrasts.setdefault(example.line, []).append(contrast)
            for method in self.methods:
                example.scores[method] = _with(contrast, example.scores[method], example)
        unknown_id = self.translator.target.unknown_id
        if unknown := [(wording.text, e.line) for e, wording in rows if unknown_id in wording.ids]:
            _log.warning(
                "Warning: %d of the contrasted words hold a piece that the model does not know, "
                "such as %r in line %d",
                *(len(unknown), *unknown[0]),
            )
        return ((e, contrasts[e.line]) for e in examples if e.line in contrasts)

    def write(self, found: list[Contrast], example: Example) -> schema.Findings:
        written = write_scores({name: example.scores[name] for name in self.methods}, example)
        written["contrasts"] = []
        for target, foil, answer in found:
            scores = example.scores[self.methods[0]].signed[target.start]
            entry: schema.Contrast = {
                "pieces": [target.start, target.start + len(target.ids)],
                "target": wording_entry(self.translator, target, answer.log_prob),
                "foil": wording_entry(self.translator, foil, answer.foil_log_prob),
                "difference": rounded(answer.difference),
                "scores": rounded_lists(scores),
                "word_scores": rounded_lists(scores @ example.source.members),
            }
            written["contrasts"].append(entry)
        return written

    def blank(self) -> schema.Findings:
        return {"contrasts": []}


def _with(contrast: Contrast, scored: Scored, example: Example) -> Scored:
    """`scored` with the contrast in each subword's row, so that their mean is the word's score."""
    (start, _, ids), foil, answer = contrast
    (found,) = answer.rows.values()
    rows, signed, prefix = slice(start, start + len(ids)), scored.signed.copy(), scored.prefix
    signed[rows] = found.signed
    if prefix is not None and found.prefix is not None:
        prefix = prefix.copy()
        prefix[rows] = np.pad(found.prefix, (0, len(prefix) - start))
    foils = list(scored.foils or ())
    foils[rows] = [{"id": foil.ids[0], "text": foil.text, "given": True} for _ in ids]
    positive = np.maximum(signed, 0)
    total = positive.sum(axis=1, keepdims=True)
    words = example.source.words_by_piece, example.target.words_by_piece
    links = extract_links(positive / np.where(total > 0, total, 1), signed, *words)
    return Scored(signed, links, prefix, foils=foils)
