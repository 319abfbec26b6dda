"""Translating lines that have tags and placeholders."""

import array
import functools
import itertools
import logging
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from faithjax.analysis.examine import Direction, Texts
from faithjax.analysis.notices import Lines, Notices
from faithjax.analysis.paragraphs import read_paragraphs, refuse_long_sentences
from faithjax.analysis.projection import project, refuse_or_skip
from faithjax.formats.lines import LineFile, Text
from faithjax.formats.marks import Document, Item, MarkupError
from faithjax.formats.messages import Message, Segment
from faithjax.options import ProjectOptions
from faithjax.storage.files import Json
from faithjax.storage.translator import Translator

_log = logging.getLogger(__name__)


def translate_markup(
    direction: Direction, sources: Text, search: Json, *, skip_broken: bool
) -> Iterator[str]:
    """Translates the bare text of each segment, and projects its tags onto the translation.

    A segment whose stand-ins the model loses is translated again without them. Each pass divides
    the lines anew, so that memory stays flat. A line that is skipped comes out empty.
    """
    name, translator = getattr(sources, "name", "the source"), direction.translator
    lacks = _lacking(translator)

    def messages(*, report: bool = False) -> Iterator[Message]:
        for number, line in enumerate(sources, 1):
            try:
                yield Message(line, lacks)
            except MarkupError as error:
                if report:
                    refuse_or_skip(name, number, str(error), skip_broken)
                yield Message("")

    def segments(*, report: bool = False) -> Iterator[tuple[int, Segment, bool]]:
        for number, message in enumerate(messages(report=report), 1):
            yield from ((number, segment, message.is_escaped) for segment in message.segments)

    translate = functools.partial(_translate, direction, name, search)
    first = translate((number, segment.tagged.text) for number, segment, _ in segments(report=True))
    second = translate(
        (number, "" if segment.survives_in(text) else segment.without_stand_ins().tagged.text)
        for (number, segment, _), text in zip(segments(), first, strict=True)
    )

    def items() -> Iterator[Item]:
        for (number, segment, escape), text, again in zip(segments(), first, second, strict=True):
            if not segment.survives_in(text):
                segment, text = segment.without_stand_ins(), again
            yield segment.item(number, text, escape=escape)

    outputs = (
        text for text, _ in project(direction, Document(name, items), ProjectOptions(), warn=False)
    )
    renumbered = Lines(named=100)
    for number, message in enumerate(messages(), 1):
        text, is_renumbered = message.join(list(itertools.islice(outputs, len(message.segments))))
        if is_renumbered:
            renumbered.add(number)
        yield text
    next(outputs, None)  # Its last warnings come when it ends.
    if renumbered.count:
        _log.warning(
            "Warning: placeholders changed places, and were numbered as in %%2$s or {1} (%s)",
            renumbered,
        )


def _translate(
    direction: Direction, name: str, search: Json, segments: Iterable[tuple[int, str]]
) -> LineFile:
    """Takes each text with the number of the user's line, which errors and warnings then name."""
    numbers, notices = array.array("q"), Notices(is_linked=False)

    def checked() -> Iterator[str]:
        for number, text in segments:
            numbers.append(number)
            refuse_long_sentences(direction.translator, "source", text, None, name, number)
            yield text

    def translations(texts: Texts) -> Iterator[str]:
        for paragraph in itertools.chain.from_iterable(
            read_paragraphs(direction, texts, None, numbers=numbers, **search)
        ):
            notices.add(paragraph.parts)
            yield paragraph.text("target")
        notices.warn()

    return LineFile.of(name, translations(Texts(LineFile.of(name, checked()))))


def _lacking(translator: Translator) -> Callable[[str], bool]:
    """Tells the words that the model cannot read, and the symbols that it cannot read or write.

    A word need not be writable, since the two languages may have different scripts.
    """

    @functools.lru_cache(10_000)
    def lacks(text: str) -> bool:
        if text.isascii() and text.isalnum():
            return False
        is_symbol = any(unicodedata.category(character) == "So" for character in text)
        sentences = (
            side.encode(text) for side in (translator.source, translator.target)[: 1 + is_symbol]
        )
        return any(p.id == s.unknown_id and p.word is not None for s in sentences for p in s.pieces)

    return lacks
