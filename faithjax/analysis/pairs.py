"""Tokenised sentence pairs, and the limits on their length."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from faithjax.errors import InputError
from faithjax.progress import progress_bar
from faithjax.text.reading import Text
from faithjax.text.tokenizer import Sentence
from faithjax.translator import Translator

MAX_PIECES = 512
"""The longest sentence that is accepted. Saliency's time grows with the square of the length."""

MAX_CHARACTERS = 20_000

CHUNK_LINES = 1024
"""So many lines are sorted into batches, and held in memory, at a time."""

_log = logging.getLogger(__name__)


class Pair(NamedTuple):
    source: Sentence
    target: Sentence

    @property
    def is_empty(self) -> bool:
        return not (self.source.pieces and self.target.pieces)


def encode_lines(
    translator: Translator, side: str, lines: Iterable[str], name: str, first: int = 1
) -> list[Sentence]:
    """Tokenises lines numbered from `first`. One that is too long is never cut."""
    sentences, tokenizer = [], getattr(translator, side)
    for number, line in enumerate(lines, first):
        if len(line) > MAX_CHARACTERS or len((sentence := tokenizer.encode(line)).ids) > MAX_PIECES:
            fault = f"{name}, line {number}: over the limit of {MAX_PIECES} tokens"
            if not translator.skip_long:
                raise InputError(
                    f"{fault} or {MAX_CHARACTERS} characters; give one sentence a line, "
                    "or give a command on a model --skip_long"
                )
            _log.warning("%s, so it is skipped", fault)
            sentence = Sentence(line, [], [])
        sentences.append(sentence)
    return sentences


def refuse_long_lines(translator: Translator, side: str, lines: Text | None, name: str) -> None:
    """A quick look through a whole text, so that its last line cannot waste hours of work."""
    for number, line in enumerate(() if lines is None or translator.skip_long else lines, 1):
        if len(line) > MAX_PIECES // 2:
            encode_lines(translator, side, [line], name, number)


def pair_ids(pairs: Sequence[Pair]) -> tuple[list[list[int]], list[list[int]]]:
    return [pair.source.ids for pair in pairs], [pair.target.ids for pair in pairs]


def check_counts(sources: Text, **others: Text | None) -> None:
    for name, lines in others.items():
        if lines is not None and len(lines) != len(sources):
            raise InputError(f"{len(sources)} sources but {len(lines)} {name}")


def chunks(sources: Text, *others: Text | None) -> Iterator[tuple[Any, ...]]:
    """The number of each chunk's first line, and its lines of each text, or None for no text."""
    texts = [None if text is None else iter(text) for text in (sources, *others)]
    with progress_bar("lines", total=len(sources), unit="line", keep=False) as bar:
        bar.disable = bar.disable or len(sources) <= CHUNK_LINES
        for start in range(0, len(sources), CHUNK_LINES):
            yield start + 1, *(text and list(itertools.islice(text, CHUNK_LINES)) for text in texts)
            bar.update(min(CHUNK_LINES, len(sources) - start))
