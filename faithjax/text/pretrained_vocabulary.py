"""A pretrained model's subwords and their ids."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Self

from faithjax.files import read_json, write_json
from faithjax.text.cleaning import Span
from faithjax.text.segmenters import BYTE, read_segmenter
from faithjax.text.vocabulary import SPECIAL_PIECES, UNKNOWN_ID


class PretrainedVocabulary:
    """Splits a line as the model's own tokeniser does, except that no text is a special token.

    Args:
        segmenter: The content of a SentencePiece model, or of a tokenizer.json.
        pieces: The piece of each id, which is empty for an id that has none.
        special: The ids of special tokens and language tags.
        unknown_id: The id of a piece that is not listed.
    """

    def __init__(
        self, segmenter: bytes, pieces: Sequence[str], special: Collection[int], unknown_id: int
    ) -> None:
        self._content, self._pieces = segmenter, list(pieces)
        self._special, self.unknown_id = frozenset(special) | {unknown_id}, unknown_id
        self._ids = {piece: i for i, piece in enumerate(pieces) if i not in self._special}
        self._segmenter = read_segmenter(segmenter)

    @classmethod
    def load(cls, folder: Path, side: str) -> Self:
        stored = read_json(folder / f"{side}.pieces.json")
        segmenter = (folder / f"{side}.segmenter.model").read_bytes()
        return cls(segmenter, stored["pieces"], stored["special"], stored["unknown_id"])

    def save(self, folder: Path, side: str) -> None:
        (folder / f"{side}.segmenter.model").write_bytes(self._content)
        stored = {"special": sorted(self._special), "unknown_id": self.unknown_id}
        write_json(folder / f"{side}.pieces.json", {**stored, "pieces": self._pieces})

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, line: str) -> tuple[list[int], list[Span]]:
        """The ids, and for each what it adds to the text and where the tokeniser puts it."""
        pieces = self._segmenter.split(line)
        texts = self._segmenter.texts(piece.text for piece in pieces)
        return (
            [self._ids.get(piece.text, self.unknown_id) for piece in pieces],
            [Span(text, start, end) for text, (_, start, end) in zip(texts, pieces, strict=True)],
        )

    def texts(self, ids: Sequence[int]) -> list[str]:
        """What each id adds to a text, with a space where it starts a word."""
        return self._segmenter.texts(
            SPECIAL_PIECES[UNKNOWN_ID] * (index == self.unknown_id)
            if index in self._special
            else self._pieces[index]
            for index in ids
        )

    def piece(self, index: int) -> tuple[str, bool]:
        """How to show an id, and whether it starts a word. A single byte shows its name."""
        name = self._pieces[index]
        text = name if BYTE.fullmatch(name) else self._segmenter.texts([name])[0] or name
        return text.removeprefix(" "), text.startswith(" ")
