"""Text to ids and back, with each piece's place in the text."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from faithjax.files import Json
from faithjax.text.vocabulary import END_ID, SPECIAL_PIECES, UNKNOWN_ID, VOCABULARIES, Vocabulary
from faithjax.text.words import Span, Splitter, clean_with_offsets, locate


class Piece(NamedTuple):
    """A token of the model. `word` indexes `Sentence.words`, and is None outside the text."""

    id: int
    span: Span
    word: int | None


class Sentence(NamedTuple):
    """A line as the model sees it. A line without words has no pieces, not even an end token."""

    text: str
    words: list[str]
    pieces: list[Piece]

    @property
    def ids(self) -> list[int]:
        return [piece.id for piece in self.pieces]


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """One language's preprocessing and vocabulary."""

    splitter: Splitter
    vocabulary: Vocabulary
    end_token: bool
    prefix_ids: ClassVar[tuple[int, ...]] = ()
    unknown_id: ClassVar[int] = UNKNOWN_ID

    def numbered(self, line: str, words: Sequence[str]) -> list[tuple[int, int | None]]:
        """Each piece's id and word, given `Splitter.words`: the quick `encode`, for training."""
        pieces: list[tuple[int, int | None]] = [
            (index, number)
            for number, word in enumerate(words)
            for index, _ in self.vocabulary.split(word)
        ]
        return [*pieces, (END_ID, None)] if pieces and self.end_token else pieces

    def encode(self, line: str) -> Sentence:
        cleaned, offsets = clean_with_offsets(line)
        spans = locate(self.splitter.split(line), cleaned)
        splits = [self.vocabulary.split(self.splitter.fold(span.text)) for span in spans]
        pieces = place_pieces(spans, splits, offsets)
        if pieces and self.end_token:
            pieces.append(end_piece(END_ID, line))
        return Sentence(line, [span.text for span in spans], pieces)

    def decode(self, ids: Sequence[int]) -> Sentence:
        """The text of a model's output, with exactly the pieces that the model chose."""
        ended = bool(ids) and ids[-1] == END_ID
        splits: list[list[tuple[int, str]]] = []
        for index in ids[:-1] if ended else ids:
            characters, starts_word = self.vocabulary.piece(index)
            if starts_word or not splits:
                splits.append([])
            splits[-1].append((index, characters))
        words = ["".join(characters for _, characters in split) for split in splits]
        text = self.splitter.join(words)
        pieces = place_pieces(locate(words, text), splits, range(len(text) + 1))
        return Sentence(text, words, [*pieces, end_piece(END_ID, text)] if ended else pieces)

    def save(self, folder: Path, side: str) -> Json:
        """Writes the vocabulary, and returns the settings that `load` takes."""
        self.vocabulary.save(folder, side)
        kind = next(name for name, kind in VOCABULARIES.items() if type(self.vocabulary) is kind)
        splitter = dataclasses.asdict(self.splitter)
        return {"splitter": splitter, "vocabulary": kind, "end_token": self.end_token}

    @classmethod
    def load(cls, folder: Path, side: str, settings: Json) -> Self:
        vocabulary = VOCABULARIES[settings["vocabulary"]].load(folder, side)
        return cls(Splitter(**settings["splitter"]), vocabulary, settings["end_token"])


def place_pieces(
    words: Sequence[Span], splits: Sequence[Sequence[tuple[int, str]]], offsets: Sequence[int]
) -> list[Piece]:
    """Lays each word's pieces end to end, and maps their places through `offsets`."""
    pieces = []
    for number, (word, split) in enumerate(zip(words, splits, strict=True)):
        start = word.start
        for index, characters in split:
            end = min(start + len(characters), word.end)  # Lower-casing can lengthen a word.
            pieces.append(Piece(index, Span(characters, offsets[start], offsets[end]), number))
            start = end
    return pieces


def end_piece(index: int, text: str) -> Piece:
    return Piece(index, Span(SPECIAL_PIECES[END_ID], len(text), len(text)), None)
