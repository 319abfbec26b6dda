"""Text to ids and back, with each piece's place in the text."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from faithjax.storage.files import Json
from faithjax.tokenization.cleaning import Span, clean_with_offsets, locate
from faithjax.tokenization.prompt import Prompt
from faithjax.tokenization.splitters import MARKS, Splitter, read_splitter
from faithjax.tokenization.vocabulary import (
    END_ID,
    PAD_ID,
    SPECIAL_PIECES,
    START_ID,
    UNKNOWN_ID,
    VOCABULARIES,
    Vocabulary,
)


class Piece(NamedTuple):
    """A token of the model. `word` indexes `Sentence.words`, and is None outside the text."""

    id: int
    span: Span
    word: int | None


_NULL = Piece(START_ID, Span("NULL", 0, 0), None)


class Sentence(NamedTuple):
    """A line as the model sees it. A line without words has no pieces, not even an end token.

    `copied` has the positions of the unknown tokens that a pointer copied from the source.
    """

    text: str
    words: list[str]
    pieces: list[Piece]
    unknown_id: int | None = None
    copied: frozenset[int] = frozenset()

    @property
    def ids(self) -> list[int]:
        return [piece.id for piece in self.pieces]


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """One language's preprocessing and vocabulary.

    With `null_token`, each line starts with the start id, which a pointer takes for NULL.
    """

    splitter: Splitter
    vocabulary: Vocabulary
    end_token: bool
    null_token: bool = False
    end_id: ClassVar[int] = END_ID
    unknown_id: ClassVar[int] = UNKNOWN_ID
    baseline_id: ClassVar[int] = UNKNOWN_ID

    @property
    def prompt(self) -> Prompt:
        return Prompt(before=(START_ID,) * self.null_token)

    def numbered(self, line: str, words: Sequence[str]) -> list[tuple[int, int | None]]:
        """Each token's id and word index. It is `encode` without the offsets, for training."""
        pieces: list[tuple[int, int | None]] = [
            (index, number) for number, word in enumerate(words) for index, _ in self._split(word)
        ]
        return (
            pieces
            and [(START_ID, None)] * self.null_token + pieces + [(END_ID, None)] * self.end_token
        )

    def encode(self, line: str) -> Sentence:
        cleaned, offsets = clean_with_offsets(line, self.splitter.gaps)
        words = self.splitter.split(line)
        splits = list(map(self._split, self.splitter.words(line, words)))
        pieces = self._place(locate(words, cleaned), splits, offsets)
        if pieces:
            pieces = [_NULL] * self.null_token + pieces + [end_piece(END_ID, line)] * self.end_token
        return Sentence(line, words, pieces, UNKNOWN_ID)

    def decode(self, ids: Sequence[int], copies: Mapping[int, str] | None = None) -> Sentence:
        """The text of a model's output, with exactly the pieces that the model chose.

        `copies` has the text to write at some positions, in place of the vocabulary's.
        """
        copies = copies or {}
        ended = bool(ids) and ids[-1] == END_ID
        splits: list[list[tuple[int, str]]] = []
        marked: list[str] = []
        for position, index in enumerate(ids[:-1] if ended else ids):
            characters, starts_word = self.vocabulary.piece(index)
            characters = copies.get(position, characters)
            if index in (PAD_ID, START_ID):  # A weak model may choose them, and they are no text.
                characters, starts_word = "", False
            if not splits or (starts_word and marked[-1] not in tuple(MARKS)):
                splits.append([])
                marked.append("")
            splits[-1].append((index, characters))
            marked[-1] += characters
        text, words = self.splitter.join(marked), list(map(self.splitter.shown, marked))
        pieces = self._place(locate(words, text), splits, range(len(text) + 1))
        pieces += [end_piece(END_ID, text)] * ended
        return Sentence(text, words, pieces, UNKNOWN_ID, frozenset(copies))

    def save(self, folder: Path, side: str) -> Json:
        """Writes the vocabulary, and returns the settings that `load` takes."""
        self.vocabulary.save(folder, side)
        kind = next(name for name, kind in VOCABULARIES.items() if type(self.vocabulary) is kind)
        frame = {"end_token": self.end_token, "null_token": self.null_token}
        return {"splitter": self.splitter.to_json(), "vocabulary": kind, **frame}

    @classmethod
    def load(cls, folder: Path, side: str, settings: Json) -> Self:
        vocabulary = VOCABULARIES[settings["vocabulary"]].load(folder, side)
        splitter = read_splitter(settings["splitter"])
        return cls(splitter, vocabulary, settings["end_token"], settings["null_token"])

    def _split(self, word: str) -> list[tuple[int, str]]:
        """Emits the spacing marker as a separate token, if it is in the vocabulary."""
        if word[0] not in MARKS:
            return self.vocabulary.split(word)
        mark = self.vocabulary.split(word[0])
        is_known = all(index != UNKNOWN_ID for index, _ in mark)
        return mark * is_known + self.vocabulary.split(word[1:])

    def _place(
        self,
        words: Sequence[Span],
        splits: Sequence[Sequence[tuple[int, str]]],
        offsets: Sequence[int],
    ) -> list[Piece]:
        """Gives each subword its character span, mapped to the original line by `offsets`."""
        pieces = []
        for number, (word, split) in enumerate(zip(words, splits, strict=True)):
            start = word.start
            for index, characters in split:
                text = self.splitter.shown(characters)
                end = min(start + len(text), word.end)  # Lower-casing can lengthen a word.
                pieces.append(Piece(index, Span(text, offsets[start], offsets[end]), number))
                start = end
        return pieces


def learn_vocabulary(
    kind: str, sentences: Sequence[Sequence[str]], size: int, min_count: int
) -> Vocabulary:
    """Learns one of `VOCABULARIES` from the `Splitter.words` of each sentence."""

    def apart(words: Sequence[str]) -> Sequence[str]:
        if not any(word[0] in MARKS for word in words):
            return words
        return [part for w in words for part in ((w[0], w[1:]) if w[0] in MARKS else (w,))]

    return VOCABULARIES[kind].learn(list(map(apart, sentences)), size, min_count)


def same_spelling(source: Vocabulary, target: Vocabulary) -> tuple[int, ...]:
    """For each source id, the target id of the same text, or -1. Unknown maps to unknown."""
    ids = {target.piece(index): index for index in range(UNKNOWN_ID, len(target))}
    return tuple(ids.get(source.piece(index), -1) for index in range(len(source)))


def end_piece(index: int, text: str) -> Piece:
    return Piece(index, Span(SPECIAL_PIECES[END_ID], len(text), len(text)), None)
