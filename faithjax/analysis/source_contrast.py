"""How a span's probability changes with another source, and which of the changes did it."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faithjax.analysis.example import Side
from faithjax.analysis.explained import Asked, explain_spans
from faithjax.analysis.probes.scores import AttributionSettings
from faithjax.storage import schema
from faithjax.storage.record_parts import rounded
from faithjax.storage.translator import Translator
from faithjax.tokenization.cleaning import Span
from faithjax.tokenization.words import link_words


class _Change(NamedTuple):
    """The same place in both sources, each with the white space around it."""

    ours: Span
    theirs: Span


def contrast_sources(
    translator: Translator, asked: Sequence[Asked], others: Sequence[str | None]
) -> list[schema.SourceContrast | None]:
    """Scores each changed run of words by two exact tests, and takes their mean.

    One makes only that change in the source, and the other makes all but that one. For up to two
    changes these are their Shapley values, and add up to the whole difference.
    """
    plans = [
        changes(row.source.sentence.text, other) if other and other.strip() else None
        for row, other in zip(asked, others, strict=True)
    ]
    rows: dict[tuple[int, str], Asked] = {}
    for index, (row, plan) in enumerate(zip(asked, plans, strict=True)):
        for text in () if plan is None else _mixtures(row.source.sentence.text, plan):
            if (source := translator.source.encode(text)).pieces:
                rows[index, text] = row._replace(source=Side(source, row.source.split))
    found = explain_spans(translator, [*rows.values()], AttributionSettings())
    answers = dict(zip(rows, found, strict=True))

    def entry(index: int, plan: list[_Change], other: str) -> schema.SourceContrast:
        source = asked[index].source.sentence.text
        texts = _mixtures(source, plan)
        # A mixture that has lost every word cannot be run, and counts as the other source.
        ours, theirs, *mixed = (answers.get((index, t), answers[index, texts[1]]) for t in texts)
        effects = [
            (ours.difference - only.difference + but.difference - theirs.difference) / 2
            for only, but in zip(mixed[::2], mixed[1::2], strict=True)
        ]
        return {
            "text": other,
            "log_prob": rounded(theirs.log_prob),
            "probability": rounded(np.exp(theirs.log_prob)),
            "difference": rounded(ours.difference - theirs.difference),
            "changes": list(map(_change_entry, plan, effects)),
        }

    return [
        None
        if plan is None or (index, _changed(asked[index].source.sentence.text, plan)) not in rows
        else entry(index, plan, other or "")
        for index, (plan, other) in enumerate(zip(plans, others, strict=True))
    ]


def changes(source: str, other: str) -> list[_Change]:
    """The runs of words in which two sources differ."""
    words = [link_words(text, "auto") for text in (source, other)]

    def between(text: str, spans: list[Span], first: int, stop: int) -> Span:
        start = spans[first - 1].end if first else 0
        end = spans[stop].start if stop < len(spans) else len(text)
        return Span(text[start:end], start, end)

    one, two = ([word.text for word in side] for side in words)
    return [
        _Change(between(source, words[0], a, b), between(other, words[1], c, d))
        for kind, a, b, c, d in difflib.SequenceMatcher(
            None, one, two, autojunk=False
        ).get_opcodes()
        if kind != "equal"
    ]


def _mixtures(source: str, plan: list[_Change]) -> list[str]:
    """The source with no change and with all, and then with only each one and with all but it."""
    each = (part for c in plan for part in ([c], [other for other in plan if other != c]))
    return [_changed(source, made) for made in ([], plan, *each)]


def _changed(source: str, made: list[_Change]) -> str:
    for ours, theirs in reversed(made):
        source = source[: ours.start] + theirs.text + source[ours.end :]
    return source


def _change_entry(change: _Change, effect: float) -> schema.Change:
    text, start, _ = change.ours
    start += len(text) - len(text.lstrip())
    text, other = text.strip(), change.theirs.text.strip()
    return {
        "text": text,
        "start": start,
        "end": start + len(text),
        "other": other,
        "score": rounded(effect),
    }
