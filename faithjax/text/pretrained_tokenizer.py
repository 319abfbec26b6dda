"""Text to a pretrained model's ids and back."""

import bisect
import dataclasses
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from faithjax.files import Json
from faithjax.text.pretrained_vocabulary import PretrainedVocabulary
from faithjax.text.tokenizer import Piece, Sentence, end_piece, place_pieces
from faithjax.text.words import Span, Splitter, clean_with_offsets, locate

PRETRAINED = "pretrained"
"""The kind of vocabulary that a model folder names."""


@dataclasses.dataclass(frozen=True)
class PretrainedTokenizer:
    """Has the methods of `Tokenizer`. The model sees raw text, split only by its own subwords.

    Attributes:
        splitter: Finds the words that word classes and BLEU go by.
        vocabulary: The model's subwords.
        end_id: The token that ends every sentence.
        prefix_ids: A task prefix or language tag. Its pieces belong to no word.
    """

    splitter: Splitter
    vocabulary: PretrainedVocabulary
    end_id: int
    prefix_ids: tuple[int, ...] = ()

    @property
    def unknown_id(self) -> int:
        return self.vocabulary.unknown_id

    def numbered(self, line: str, words: Sequence[str]) -> list[tuple[int, int | None]]:
        """Each piece's id and word."""
        return [(piece.id, piece.word) for piece in self.encode(line).pieces]

    def encode(self, line: str) -> Sentence:
        cleaned, offsets = clean_with_offsets(line)
        pieces = []
        for chunk in locate(cleaned.split(), cleaned):
            pieces += _place(chunk, self.vocabulary.split(chunk.text), offsets)
        words, pieces = self._by_word(line, cleaned, offsets, pieces)
        if not pieces:
            return Sentence(line, [], [])
        prefix = [Piece(i, Span(self.vocabulary.piece(i)[0], 0, 0), None) for i in self.prefix_ids]
        return Sentence(line, words, [*prefix, *pieces, end_piece(self.end_id, line)])

    def decode(self, ids: Sequence[int]) -> Sentence:
        ended = bool(ids) and ids[-1] == self.end_id
        body = ids[:-1] if ended else ids
        text, pieces = "", []
        for index, added in zip(body, self.vocabulary.texts(body), strict=True):
            if added.startswith(" ") and text and not text.endswith(" "):
                text += " "
            shown = added.lstrip(" ")
            pieces.append(Piece(index, Span(shown, len(text), len(text) + len(shown)), None))
            text += shown
        words, pieces = self._by_word(text, *clean_with_offsets(text), pieces)
        return Sentence(text, words, [*pieces, end_piece(self.end_id, text)] if ended else pieces)

    def save(self, folder: Path, side: str) -> Json:
        self.vocabulary.save(folder, side)
        return {
            "splitter": dataclasses.asdict(self.splitter),
            "vocabulary": PRETRAINED,
            "end_id": self.end_id,
            "prefix_ids": self.prefix_ids,
        }

    @classmethod
    def load(cls, folder: Path, side: str, settings: Json) -> Self:
        vocabulary, prefix = PretrainedVocabulary.load(folder, side), tuple(settings["prefix_ids"])
        return cls(Splitter(**settings["splitter"]), vocabulary, settings["end_id"], prefix)

    def _by_word(
        self, line: str, cleaned: str, offsets: Sequence[int], pieces: list[Piece]
    ) -> tuple[list[str], list[Piece]]:
        """The line's words, and the pieces, each with the word in which it starts."""
        words = locate(self.splitter.split(line), cleaned)
        ends = [offsets[word.end] for word in words[:-1]]
        return [word.text for word in words], [
            piece._replace(word=bisect.bisect(ends, piece.span.start) if words else None)
            for piece in pieces
        ]


def _place(chunk: Span, split: Sequence[tuple[int, str]], offsets: Sequence[int]) -> list[Piece]:
    """The pieces of text without spaces. Tokenisers spell out characters such as `…` and `½`."""
    respelt = sum(len(characters) for _, characters in split) != len(chunk.text)
    places = [
        offsets[at]
        for at, character in enumerate(chunk.text, chunk.start)
        for _ in (unicodedata.normalize("NFKC", character) if respelt else character)
    ]
    return place_pieces([Span(chunk.text, 0, len(places))], [split], [*places, offsets[chunk.end]])
