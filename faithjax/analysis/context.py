"""Which output words depend on the context, and on which of its words (Sarti et al., 2024)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from faithjax.analysis import dependence
from faithjax.analysis.alignment import describe
from faithjax.analysis.examine import Direction, to_record
from faithjax.analysis.example import Side
from faithjax.analysis.explained import Answer, Asked, explain_spans, span_entry
from faithjax.analysis.focus import check_methods
from faithjax.analysis.passages import Question, Questions, read_questions
from faithjax.analysis.probes.scores import AttributionSettings
from faithjax.analysis.prompt_words import prompt_text
from faithjax.analysis.spans import Wording, contrasted, wording_at
from faithjax.errors import InputError
from faithjax.options import ContextOptions, Linking
from faithjax.storage import schema
from faithjax.storage.files import Json
from faithjax.storage.record_parts import rounded, rounded_lists
from faithjax.storage.translator import Translator


class _Place(NamedTuple):
    """A span to examine, in the tokens of the target alone."""

    question: Question
    moved: dependence.Moved
    span: Wording


def context_text(
    direction: Direction,
    questions: Questions,
    settings: AttributionSettings,
    options: ContextOptions,
) -> Iterator[Json]:
    """Yields a record for each line. `settings` have one method, which scores the prefix too."""
    if questions.source_contexts is None and questions.target_contexts is None:
        raise InputError("give a context of the source, of the target, or of both")
    translator, (method,) = direction.translator, settings.methods
    check_methods(direction, questions, settings)
    described = describe(direction, None, questions, settings) | vars(options)
    for chunk in read_questions(translator, questions, settings.words, beam=settings.beam):
        for question in chunk:
            source, target = (context[:-1] for context in question.contexts)
            question.example.findings |= {"scores": {}, "word_scores": {}, "links": {}}
            question.example.findings["context"] = schema.Context(
                method=method, source=source, target=target, prompt="", gains=[], spans=[]
            )
        places = []
        filled = [question for question in chunk if not question.example.is_empty]
        for question, moved in zip(filled, dependence.compare(translator, filled), strict=True):
            target_side = question.example.target
            by_word = target_side.units.members(len(target_side.words)) @ moved.by_word
            question.example.findings["context"]["gains"] = rounded_lists(by_word)
            if question.span:
                spans = [wording_at(target_side.sentence, *question.span, question.example.line)]
            else:
                spans = dependence.dependent_words(question, moved, options) * any(
                    question.contexts
                )
            places += [_Place(question, moved, span) for span in spans]
        asked = _with_foils(translator, places)
        answers = explain_spans(translator, asked, settings)
        for place, row, answer in zip(places, asked, answers, strict=True):
            _write(translator, place, row, answer)
        yield from (to_record(question.example, direction, described) for question in chunk)


def translate_in_context(
    translator: Translator, questions: Questions, search: Json
) -> Iterator[str]:
    """Yields what the model says after each target context."""
    for chunk in read_questions(translator, questions, Linking.words, is_linked=False, **search):
        yield from (question.example.target.sentence.text for question in chunk)


def _with_foils(translator: Translator, places: Sequence[_Place]) -> list[Asked]:
    """Each span in its passage. Its foil is the contrast's wording, if that differs there."""
    asked = []
    for question, _, span in places:
        passage, context = question.passage, question.contexts[1]
        target, pieces = passage.target.sentence, question.example.target.sentence.pieces
        start, end = pieces[span.start].span.start, pieces[span.stop - 1].span.end
        whole = wording_at(target, len(context) + start, len(context) + end, passage.line)
        wordings = None
        if (passage.contrast or "").strip():
            other = translator.target.encode(f"{context}{passage.contrast}")
            wordings = contrasted(translator.target, target, other, whole)
        asked.append(Asked(passage.source, target, *wordings or [whole]))
    open_rows = [index for index, row in enumerate(asked) if not row.foil]
    foils = dependence.foils(translator, [places[index] for index in open_rows])
    for index, foil in zip(open_rows, foils, strict=True):
        foil = dependence.in_passage(translator, places[index].question, asked[index].span, foil)
        asked[index] = asked[index]._replace(foil=foil)
    return asked


def _write(translator: Translator, place: _Place, row: Asked, answer: Answer) -> None:
    (question, moved, _), (scores,) = place, answer.rows.values()
    alone, whole = question.example.target.sentence, question.passage.target
    source_offset, target_offset = map(len, question.contexts)
    # A contrast may have widened the span, so it is found anew in the target alone.
    first, last = (whole.sentence.pieces[n].span for n in (row.span.start, row.span.stop - 1))
    start, end = max(first.start - target_offset, 0), last.end - target_offset
    span = wording_at(alone, start, end, question.example.line)
    assert scores.prefix is not None
    source, prompt = _cues(row.source, scores.signed), prompt_text(translator, row.source)
    earlier = _cues(whole, np.pad(scores.prefix, (0, len(whole) - len(scores.prefix))))
    earlier = [cue for cue in earlier if cue["start"] < first.start]
    context = question.example.findings["context"]
    context["prompt"] = prompt.side.sentence.text
    context["spans"].append(
        {
            **span_entry(translator, alone, span, row.foil, answer),
            "gain": rounded(moved.gains[moved.of_span(span)].sum()),
            "log_prob_without": rounded(moved.steps.log_prob[span.start : span.stop].sum()),
            "source_context": [cue for cue in source if cue["start"] < source_offset],
            "target_context": [cue for cue in earlier if cue["start"] < target_offset],
            "source": _after(source, source_offset),
            "target": _after(earlier, target_offset),
            "prompt": _cues(prompt.side, prompt.scores(scores)),
        }
    )


def _cues(side: Side, scores: Float[np.ndarray, " piece"]) -> list[schema.Cue]:
    return [
        {"text": text, "start": start, "end": end, "score": score}
        for (text, start, end), score in zip(
            side.words, rounded_lists(scores @ side.members), strict=True
        )
    ]


def _after(cues: list[schema.Cue], offset: int) -> list[schema.Cue]:
    """The words of the sentence behind its context, with offsets into the sentence."""
    return [
        {**cue, "start": cue["start"] - offset, "end": cue["end"] - offset}
        for cue in cues
        if cue["start"] >= offset
    ]
