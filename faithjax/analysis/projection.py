"""Carrying tags and spans to a given translation."""

import itertools
import logging
from collections.abc import Iterable, Iterator

import numpy as np

from faithjax.analysis.competence import require_competence
from faithjax.analysis.examine import Direction, Texts, describe_inputs, merge
from faithjax.analysis.notices import Notices
from faithjax.analysis.paragraphs import Paragraph, read_paragraphs, refuse_long_sentences
from faithjax.analysis.probes.links import aligned, no_links, word_grid
from faithjax.analysis.probes.scores import read_evidence, write_scores
from faithjax.analysis.self_calibration import self_calibrated
from faithjax.errors import InputError
from faithjax.formats.lines import LineFile
from faithjax.formats.marks import Document, Item, Mark, Place
from faithjax.options import ALIGNER, Decoding, ProjectOptions
from faithjax.projection.candidates import SPLIT, Line, LinkedParts
from faithjax.projection.placing import place
from faithjax.storage import schema
from faithjax.storage.files import Json
from faithjax.storage.record_parts import rounded
from faithjax.tokenization.words import SIDES, link_words

_NAMED = 20
"""How many unplaced spans get a warning each. The rest are only counted."""

_log = logging.getLogger(__name__)


def project(
    direction: Direction, document: Document, options: ProjectOptions, *, warn: bool = True
) -> Iterator[tuple[str, Json]]:
    """Checks the whole document, and then yields each pair's output and record.

    `warn` is whether to say what the model's vocabulary lacks, and that there is nothing to do.
    """
    texts = _bare_texts(direction, document, skip_broken=options.skip_broken)
    if warn:  # Otherwise the targets are the model's own, a few at a time.
        if not options.force:
            require_competence(direction, texts)
        direction = self_calibrated(direction, texts, SPLIT)
    settings = {
        **describe_inputs(direction, texts, Decoding.beam),
        **direction.rule.describe(),
        "words": SPLIT,
        "min_confidence": options.min_confidence,
        "swapped": direction.swap,
    }
    notices, total, unplaced = Notices(is_linked=True), 0, 0
    for paragraph, item, pair in link_marked(direction, texts, document.items()):
        places = place(item.marks, pair, options.min_confidence) if item.marks else []
        record = paragraph.record(direction, settings)
        record["spans"] = list(map(_span, item.marks, places))
        notices.add(paragraph.parts)
        total += len(places)
        for mark in (
            mark for mark, spot in zip(item.marks, places, strict=True) if not spot.placed
        ):
            if (unplaced := unplaced + 1) <= _NAMED:
                _log.warning(
                    "Warning: %s, line %d: the target has no place for %r (%r)",
                    *(
                        document.name,
                        item.line,
                        item.source[mark.start : mark.end][:60],
                        mark.label,
                    ),
                )
        yield item.finish([p._replace(confidence=rounded(p.confidence)) for p in places]), record
    if warn:
        notices.warn()
    if unplaced:
        _log.warning("Warning: %d of %d spans have no place; --records lists all", unplaced, total)
    elif warn and not total:
        _log.warning("Warning: %s has no tags or spans to carry across", document.name)


def link_marked(
    direction: Direction, texts: Texts, items: Iterable[Item]
) -> Iterator[tuple[Paragraph, Item, LinkedParts]]:
    """Each line with its item and its links, in the user's order. Only marked ones are read."""
    translator, _, rule, swap = direction
    items, ahead = itertools.tee(items)
    for chunk in read_paragraphs(direction, texts, SPLIT, wanted=(bool(i.marks) for i in ahead)):
        lines = list(zip(chunk, itertools.islice(items, len(chunk)), strict=True))
        marked = [part for paragraph, item in lines if item.marks for part in paragraph.parts]
        for part in (part for paragraph in chunk for part in paragraph.parts):
            merge(part.findings, no_links())
        grids = {}
        for part, evidence in read_evidence(translator, marked, rule.signals):
            links = rule.probabilities(evidence)
            scores = {ALIGNER: aligned(links, rule.threshold, evidence)}
            merge(part.findings, write_scores(scores, part))
            grids[id(part)] = word_grid(links, part)
        for paragraph, item in lines:
            by_part = [
                grids.get(id(part), np.zeros((len(part.target.words), len(part.source.words))))
                for part in paragraph.parts
            ]
            source, target = (
                Line(text, link_words(text, SPLIT))
                for text in map(paragraph.text, SIDES[::-1] if swap else SIDES)
            )
            turned = [links.T if swap else links for links in by_part]
            yield paragraph, item, LinkedParts(source, target, turned, item.cuts)


def _span(mark: Mark, spot: Place) -> schema.Span:
    return {
        "label": mark.label,
        "source": [mark.start, mark.end],
        "target": [spot.start, spot.end],
        "confidence": rounded(spot.confidence),
        "placed": spot.placed,
    }


def _bare_texts(direction: Direction, document: Document, *, skip_broken: bool) -> Texts:
    """Both sides without their markup, on disk. It refuses a broken pair, or warns of it."""
    read_as = SIDES[::-1] if direction.swap else SIDES

    def texts() -> Iterator[str]:
        for item in document.items():
            if item.fault:
                refuse_or_skip(document.name, item.line, item.fault, skip_broken)
            for side, text in zip(read_as, (item.source, item.target), strict=True):
                refuse_long_sentences(
                    direction.translator, side, text, SPLIT, document.name, item.line
                )
                yield text

    both = LineFile.of(document.name, texts())
    sources, targets = (LineFile.of(both.name, itertools.islice(both, n, None, 2)) for n in (0, 1))
    return Texts(sources, targets)


def refuse_or_skip(name: str, line: int, fault: str, skip_broken: bool) -> None:
    if not skip_broken:
        raise InputError(f"{name}, line {line}: {fault}; mend it, or say --skip_broken")
    _log.warning("Warning: %s, line %d is skipped, as %s", name, line, fault)
