"""Sentence pairs for a question about one span or about the context, and their limits.

A passage is a sentence behind its context, with a space between them, on each side.
"""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from faithjax.analysis.copying import written
from faithjax.analysis.examine import Direction, Texts, in_chunks
from faithjax.analysis.example import Example, Side
from faithjax.analysis.notices import Notices
from faithjax.analysis.pairs import MAX_CHARACTERS, MAX_PIECES, check_room
from faithjax.analysis.paragraphs import examine_paragraphs
from faithjax.analysis.spans import GivenFocus, find_span
from faithjax.analysis.translation import is_cut, search_ids
from faithjax.errors import InputError
from faithjax.formats.lines import Text
from faithjax.storage.files import Json
from faithjax.storage.translator import AnyTokenizer, Translator
from faithjax.tokenization.tokenizer import Sentence
from faithjax.tokenization.words import word_splits

MAX_CONTEXT = 4096
"""The most tokens of prompt and context that a language model takes."""

_MOST_CHARACTERS = MAX_CHARACTERS * (MAX_CONTEXT + 2 * MAX_PIECES) // MAX_PIECES

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Questions(Texts):
    """Texts, with what is asked of each line."""

    focus: Sequence[GivenFocus] | None = None
    source_contexts: Text | None = None
    target_contexts: Text | None = None
    source_contrasts: Text | None = None


class _Line(NamedTuple):
    """One line of each field of `Questions`, in their order."""

    source: str
    target: str | None
    reference: str | None
    contrast: str | None
    focus: GivenFocus
    source_context: str | None
    target_context: str | None
    source_contrast: str | None


class Question(NamedTuple):
    """One line, tokenised.

    Attributes:
        example: The pair alone, which the record is of.
        passage: The pair behind its contexts.
        contexts: Those of the source and the target, each with its space, or empty.
        span: The focus, in the characters of the target alone.
        source_contrast: Another source.
    """

    example: Example
    passage: Example
    contexts: tuple[str, str]
    span: tuple[int, int] | None
    source_contrast: str | None


def read_questions(
    translator: Translator,
    questions: Questions,
    words: str,
    *,
    beam: int,
    early_stopping: bool = False,
    is_linked: bool = True,
) -> Iterator[list[Question]]:
    """Checks the whole text, and then yields its lines in chunks, translated if need be."""
    splits, notices = word_splits(words), Notices(is_linked=is_linked)
    for first, lines in _lines(questions):
        for number, line in enumerate(lines, first):
            if line.target is not None:
                find_span(line.target, line.focus, number)
        if not translator.skip_long:
            _within_limits(translator, lines, first)
    for first, lines in _lines(questions):
        lines = _within_limits(translator, lines, first) if translator.skip_long else lines
        outputs: Sequence[tuple[Sentence, bool] | None] = [None] * len(lines)
        if questions.targets is None:
            search: Json = {"beam": beam, "early_stopping": early_stopping}
            lines = _within_limits(
                translator, _with_target_contexts(translator, lines, search), first
            )
            outputs = _translate(translator, lines, search)
        chunk = [
            _question(translator, number, line, output, splits)
            for number, (line, output) in enumerate(zip(lines, outputs, strict=True), first)
        ]
        sizes = [(len(q.passage.source), len(q.passage.target)) for q in chunk]
        check_room(translator, sizes, "line", "shorten it or its context", first)
        notices.add(question.passage for question in chunk)
        yield chunk
    notices.warn()


def instruction_ids(translator: Translator) -> list[int]:
    """What a language model reads before every source, and no sentence's ids include."""
    return list(getattr(translator.model, "instruction_ids", ()))


def is_long(translator: Translator, source: str) -> bool:
    """Whether the source, or the prompt before it, is over the usual limit."""
    return max(len(instruction_ids(translator)), _count(translator.source, source)) > MAX_PIECES


def before_end(sentence: Sentence) -> list[int]:
    """The ids up to the last that lies in a word."""
    last = max((n for n, piece in enumerate(sentence.pieces) if piece.word is not None), default=-1)
    return sentence.ids[: last + 1]


def _lines(questions: Questions) -> Iterator[tuple[int, list[_Line]]]:
    for first, columns in in_chunks(questions):
        blank = [None] * len(columns[0])
        yield first, list(map(_Line, *(column or blank for column in columns)))


def _spaced(context: str | None) -> str:
    return f"{context} " if context and context.strip() else ""


def _count(tokenizer: AnyTokenizer, text: str) -> int:
    """A line's tokens. One that is far too long is not tokenised."""
    return len(text) if len(text) > _MOST_CHARACTERS else len(tokenizer.encode(text).pieces)


def _within_limits(translator: Translator, lines: list[_Line], first: int) -> list[_Line]:
    """The lines, with each that is too long refused or emptied."""
    kept = list(lines)
    for index, line in enumerate(lines):
        if fault := _length_fault(translator, line):
            if not translator.skip_long:
                raise InputError(f"line {first + index}: {fault}; shorten it, or give --skip_long")
            _log.warning("Line %d: %s, so it is skipped", first + index, fault)
            kept[index] = _Line("", line.target and "", None, None, None, None, "", None)
    return kept


def _length_fault(translator: Translator, line: _Line) -> str | None:
    """Which limit a line is over. Without a context, a language model's long source is one."""
    sources = (line.source, *filter(None, [line.source_contrast]))
    targets = (line.target or "", *filter(None, [line.contrast]))
    before, after, held = _spaced(line.source_context), _spaced(line.target_context), 0
    is_language_model = hasattr(translator.model, "instruction_ids")
    if is_language_model:
        held = len(instruction_ids(translator))
    if held + len("".join((before, after, *sources, *targets))) <= MAX_PIECES // 2:
        return None
    source, whole_source = (
        max(_count(translator.source, start + text) for text in sources) for start in ("", before)
    )
    target, whole_target = (
        max(_count(translator.target, start + text) for text in targets) for start in ("", after)
    )
    if not is_language_model:
        fits = max(whole_source, whole_target) <= MAX_PIECES
        return None if fits else f"a side is over the limit of {MAX_PIECES} tokens with its context"
    if target > MAX_PIECES:
        return f"the target is over the limit of {MAX_PIECES} tokens"
    context = held + whole_source - source * (source <= MAX_PIECES) + whole_target - target
    fits = context <= MAX_CONTEXT
    return None if fits else f"prompt and context are over the limit of {MAX_CONTEXT} tokens"


def _with_target_contexts(translator: Translator, lines: list[_Line], search: Json) -> list[_Line]:
    """Where only the source has a context, the model's translation of it is the target's.

    Otherwise the output would begin with that translation, and not be the sentence's. It is
    made sentence by sentence, since a model that drops one would go on with that.
    """
    if all(line.source_context is None or line.target_context is not None for line in lines):
        return lines
    contexts = Texts([line.source_context or "" for line in lines])
    translated = examine_paragraphs(Direction(translator, ""), contexts, **search)
    return [
        line._replace(target_context=paragraph.text("target"))
        for line, paragraph in zip(lines, translated, strict=True)
    ]


def _translate(
    translator: Translator, lines: list[_Line], search: Json
) -> list[tuple[Sentence, bool]]:
    """What the model says after each target context, and whether the length limit cut it."""
    sources = [translator.source.encode(_passage(x.source_context, x.source)) for x in lines]
    starts = [before_end(translator.target.encode(line.target_context or "")) for line in lines]
    outputs = search_ids(translator, [source.ids for source in sources], starts=starts, **search)
    found = []
    for start, whole in zip(starts, written(translator, sources, outputs), strict=True):
        rest = (
            whole.text[whole.pieces[len(start)].span.start :] if whole.pieces[len(start) :] else ""
        )
        found.append(
            (translator.target.encode(rest.strip()) if start else whole, is_cut(translator, whole))
        )
    return found


def _passage(context: str | None, sentence: str) -> str:
    """An empty sentence stays empty, so that its context is not taken for it."""
    return _spaced(context) + sentence if sentence.strip() else sentence


def _question(
    translator: Translator,
    number: int,
    line: _Line,
    output: tuple[Sentence, bool] | None,
    splits: tuple[str, str],
) -> Question:
    target, cut = output or (translator.target.encode(line.target or ""), None)
    alone = translator.source.encode(line.source), target
    contexts = _spaced(line.source_context), _spaced(line.target_context)
    whole = [
        tokenizer.encode(context + sentence.text) if context and sentence.pieces else sentence
        for tokenizer, context, sentence in zip(
            (translator.source, translator.target), contexts, alone, strict=True
        )
    ]
    example, passage = (
        Example(number, read, said, cut=cut, contrast=line.contrast)
        for read, said in (map(Side, pair, splits) for pair in (alone, whole))
    )
    span = None if example.is_empty else find_span(target.text, line.focus, number)
    return Question(example, passage, contexts, span, line.source_contrast)
