"""Why did the model say this word? One span of each target, explained by the score methods."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from faithjax.alignment.links import extract_links, word_links_above
from faithjax.analysis.alignment import describe
from faithjax.analysis.examine import Direction, to_record
from faithjax.analysis.example import Example
from faithjax.analysis.explained import Answer, Asked, Row, explain_spans, span_entry
from faithjax.analysis.passages import Question, Questions, is_long, read_questions
from faithjax.analysis.probes.scores import AttributionSettings, Scoring
from faithjax.analysis.prompt_words import prompt_text
from faithjax.analysis.self_calibration import for_methods
from faithjax.analysis.source_contrast import contrast_sources
from faithjax.analysis.spans import contrasted, wording_at
from faithjax.attribution.methods import METHODS, check_supported
from faithjax.errors import InputError
from faithjax.formats.links import Link
from faithjax.options import ALIGNER
from faithjax.storage import schema
from faithjax.storage.files import Json
from faithjax.storage.record_parts import link_entries, rounded_lists
from faithjax.storage.translator import Translator

_SHORT_ONLY = ("alti", ALIGNER)
"""They keep every head's weights for every pair of positions."""


def focus_text(
    direction: Direction, questions: Questions, settings: AttributionSettings
) -> Iterator[Json]:
    """Yields a record for each line. One without a focus has only its text."""
    translator = direction.translator
    check_methods(direction, questions, settings)
    direction, _ = for_methods(direction, None, questions, settings)
    described = describe(direction, None, questions, settings)
    for chunk in read_questions(translator, questions, settings.words, beam=settings.beam):
        for question in chunk:
            links: Json = {method: [] for method in settings.methods}
            question.example.findings |= {"scores": {}, "word_scores": {}, "links": links}
        focused = [question for question in chunk if question.span]
        asked = [ask(translator, question) for question in focused]
        answers = explain_spans(translator, asked, settings)
        examples = [question.example for question in focused]
        if ALIGNER in settings.methods:
            _add_aligner(direction, settings, examples, asked, answers)
        others = [question.source_contrast for question in focused]
        contrasts = contrast_sources(translator, asked, others)
        for example, row, answer, contrast in zip(examples, asked, answers, contrasts, strict=True):
            example.findings["focus"] = entry = _entry(translator, row, answer)
            if contrast:
                entry["source_contrast"] = contrast
            for method, scores in answer.rows.items():
                example.findings["links"][method] = link_entries(
                    _links(example, row, method, scores)
                )
        yield from (to_record(question.example, direction, described) for question in chunk)


def check_methods(
    direction: Direction, questions: Questions, settings: AttributionSettings
) -> None:
    if direction.swap:
        raise InputError(
            f"a focus or a context needs a model that writes the target, and {direction.name} "
            "reads it; swap the source and the target"
        )
    check_supported(direction.translator.model, settings.methods)
    for method in (method for method in settings.methods if method in _SHORT_ONLY):
        texts = filter(
            None, (questions.sources, questions.source_contexts, questions.target_contexts)
        )
        if any(is_long(direction.translator, line) for text in texts for line in text):
            raise InputError(f"the method {method} takes no long input; use saliency or li")


def ask(translator: Translator, question: Question) -> Asked:
    """A question's focus in its passage, with the foil that its contrast gives."""
    assert question.span
    passage, context = question.passage, question.contexts[1]
    target, (start, end) = passage.target.sentence, question.span
    span = wording_at(target, len(context) + start, len(context) + end, passage.line)
    if not (passage.contrast or "").strip():
        return Asked(passage.source, target, span)
    other = translator.target.encode(f"{context}{passage.contrast}")
    if not (wordings := contrasted(translator.target, target, other, span)):
        raise InputError(
            f"line {passage.line}: to the model, the contrast does not differ at {span.text!r}; "
            "change that word in it, or leave the line of the contrast empty"
        )
    return Asked(passage.source, target, *wordings)


def _add_aligner(
    direction: Direction,
    settings: AttributionSettings,
    examples: Sequence[Example],
    asked: Sequence[Asked],
    answers: Sequence[Answer],
) -> None:
    """The aligner weighs all words against each other, so it runs on the whole pair."""
    alone = dataclasses.replace(settings, methods=[ALIGNER], heads=None, target_prefix=False)
    list(Scoring(direction, alone).run(examples))
    for example, row, answer in zip(examples, asked, answers, strict=True):
        if scored := example.scores.get(ALIGNER):
            total = scored.signed[row.span.start : row.span.stop].sum(axis=0)
            answer.rows[ALIGNER] = Row(total[:0], total, total, None)


def _links(example: Example, row: Asked, method: str, scores: Row) -> dict[Link, float]:
    """The links of the focus's words. All of them go by the one row of scores."""
    by_piece = example.target.words_by_piece[row.span.start : row.span.stop]
    words = sorted({word for inside in by_piece for word in inside})
    if method == ALIGNER:
        return {link: p for link, p in example.scores[ALIGNER].links.items() if link[1] in words}
    if (threshold := METHODS[method].link_above) is None:
        rows = scores.shares[None], scores.signed[None]
        return extract_links(*rows, example.source.words_by_piece, [words])
    above = word_links_above(scores.shares[None] @ example.source.members, threshold)
    return {(i, word): share for (i, _), share in above.items() for word in words}


def _entry(translator: Translator, row: Asked, answer: Answer) -> schema.Focus:
    def written(scores: dict[str, np.ndarray], members: np.ndarray | None = None) -> Json:
        return {
            method: rounded_lists(found if members is None else found @ members)
            for method, found in scores.items()
        }

    signed = {method: scores.signed for method, scores in answer.rows.items()}
    entry: schema.Focus = {
        **span_entry(translator, row.target, row.span, row.foil, answer),
        "scores": written(signed),
        "word_scores": written(signed, row.source.members),
    }
    if (prompt := prompt_text(translator, row.source)).side:
        before = {m: prompt.scores(scores) for m, scores in answer.rows.items() if m != ALIGNER}
        entry["prompt"] = {
            "text": prompt.side.sentence.text,
            "ids": prompt.side.sentence.ids,
            "words": [
                {"text": t, "start": start, "end": end} for t, start, end in prompt.side.words
            ],
            "scores": written(before),
            "word_scores": written(before, prompt.side.members),
        }
    if earlier := {m: r.prefix for m, r in answer.rows.items() if r.prefix is not None}:
        entry["target_prefix"] = written(earlier)
    return entry
