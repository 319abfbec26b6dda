"""Tokenised sentence pairs, and the limits on their length."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from faithjax.errors import InputError
from faithjax.formats.lines import Text
from faithjax.models.interface import target_room
from faithjax.storage.translator import Translator
from faithjax.tokenization.pretrained_vocabulary import NO_ID
from faithjax.tokenization.tokenizer import Sentence

MAX_PIECES = 512
"""The longest sentence that is accepted. Saliency's time grows with the square of the length."""

MAX_CHARACTERS = 20_000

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
        if unlisted := [piece.span.text for piece in sentence.pieces if piece.id == NO_ID]:
            raise InputError(
                f"{name}, line {number}: the model's vocabulary lacks {unlisted[0]!r:.40}, and has "
                "no unknown token such as <unk>; change the text, or name that token so"
            )
        sentences.append(sentence)
    return sentences


def check_room(
    translator: Translator,
    lengths: Iterable[tuple[int, int]],
    name: str,
    remedy: str,
    first: int = 1,
) -> None:
    """Refuses any (source, target) lengths that exceed the model's learned position table."""
    for number, (source, target) in enumerate(lengths, first):
        if source and (room := target_room(translator.model, source)) is not None and room < target:
            raise InputError(
                f"{name} {number} has more tokens than the model has positions; {remedy}"
            )


def with_room(
    translator: Translator, sources: list[Sentence], targets: list[Sentence] | None, first: int
) -> list[Sentence]:
    """The sources, with those that leave no positions for the target refused or emptied."""
    kept = list(sources)
    for index, source in enumerate(sources):
        lengths = len(source.pieces), len(targets[index].pieces) if targets else 1
        try:
            check_room(
                translator, [lengths], "line", "shorten it, or give --skip_long", first + index
            )
        except InputError:
            if not translator.skip_long:
                raise
            _log.warning("Line %d is too long for the model, so it is skipped", first + index)
            kept[index] = Sentence(source.text, [], [])
    return kept


def refuse_long_lines(
    translator: Translator, side: str, lines: Text | None, name: str, first: int = 1
) -> None:
    """Checks all lengths up front, so that an overlong last line cannot waste hours of work."""
    for number, line in enumerate(() if lines is None or translator.skip_long else lines, first):
        if len(line) > MAX_PIECES // 2:
            encode_lines(translator, side, [line], name, number)


def pair_ids(pairs: Sequence[Pair]) -> tuple[list[list[int]], list[list[int]]]:
    return [pair.source.ids for pair in pairs], [pair.target.ids for pair in pairs]
