"""A pretrained model's subwords, from its SentencePiece model or its tokenizer.json."""

import codecs
import functools
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Self

import sentencepiece
import tokenizers

from faithjax.files import read_json, write_json
from faithjax.text.vocabulary import CACHED_WORDS, SPECIAL_PIECES, UNKNOWN_ID, WORD_START

_BYTE = re.compile(r"<0x([0-9A-F]{2})>")


class PretrainedVocabulary:
    """Splits words as the model's own tokeniser does, except that no text is a special token.

    Args:
        segmenter: The content of a SentencePiece model, or of a tokenizer.json.
        pieces: The piece of each id, which is empty for an id that has none.
        special: The ids of special tokens and language tags.
        unknown_id: The id of a piece that is not listed.
    """

    def __init__(
        self, segmenter: bytes, pieces: Sequence[str], special: Collection[int], unknown_id: int
    ) -> None:
        self._segmenter, self._pieces = segmenter, list(pieces)
        self._special, self.unknown_id = frozenset(special) | {unknown_id}, unknown_id
        self._ids = {piece: i for i, piece in enumerate(pieces) if i not in self._special}
        read = _from_json if segmenter.startswith(b"{") else _from_sentencepiece
        self._segment = read(segmenter)
        self.split = functools.lru_cache(CACHED_WORDS)(self._split)

    @classmethod
    def load(cls, folder: Path, side: str) -> Self:
        stored = read_json(folder / f"{side}.pieces.json")
        segmenter = (folder / f"{side}.segmenter.model").read_bytes()
        return cls(segmenter, stored["pieces"], stored["special"], stored["unknown_id"])

    def save(self, folder: Path, side: str) -> None:
        (folder / f"{side}.segmenter.model").write_bytes(self._segmenter)
        stored = {"special": sorted(self._special), "unknown_id": self.unknown_id}
        write_json(folder / f"{side}.pieces.json", {**stored, "pieces": self._pieces})

    def __len__(self) -> int:
        return len(self._pieces)

    def _split(self, word: str) -> list[tuple[int, str]]:
        """The id of each piece of a word, with the characters that it covers."""
        pieces = self._segment(word)
        ids = [self._ids.get(piece, self.unknown_id) for piece in pieces]
        return list(zip(ids, (text.lstrip(" ") for text in _characters(pieces)), strict=True))

    def texts(self, ids: Sequence[int]) -> list[str]:
        """What each id adds to a text, with a space where it starts a word."""
        return _characters(
            SPECIAL_PIECES[UNKNOWN_ID] * (index == self.unknown_id)
            if index in self._special
            else self._pieces[index]
            for index in ids
        )

    def piece(self, index: int) -> tuple[str, bool]:
        """How to show an id, and whether it starts a word."""
        piece = self._pieces[index]
        return piece.removeprefix(WORD_START), piece.startswith(WORD_START)


def _characters(pieces: Iterable[str]) -> list[str]:
    """A character that is spelt as byte pieces goes to the last of them."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return [
        decoder.decode(bytes.fromhex(byte[1]))
        if (byte := _BYTE.fullmatch(piece))
        else decoder.decode(piece.replace(WORD_START, " ").encode())
        for piece in pieces
    ]


def _from_sentencepiece(content: bytes) -> Callable[[str], list[str]]:
    processor = sentencepiece.SentencePieceProcessor(model_proto=content)
    return lambda word: processor.encode(word, out_type=str)


def _from_json(content: bytes) -> Callable[[str], list[str]]:
    description = json.loads(content)
    added = description["added_tokens"]
    special = {token["content"] for token in added if token["special"]}
    description["added_tokens"] = [token for token in added if not token["special"]]
    description |= dict.fromkeys(("post_processor", "truncation", "padding"))
    model = description["model"]
    if isinstance(model["vocab"], list):  # A unigram model would find `</s>` among its own pieces.
        model["vocab"] = [["\0" * (p in special) + p, score] for p, score in model["vocab"]]
    try:
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
    except Exception as error:  # It raises nothing more specific.
        raise ValueError(f"tokenizer.json cannot be read: {error}") from error

    def segment(word: str) -> list[str]:
        found = tokenizer.encode(word)
        return [
            word[start:end] if piece == model.get("unk_token") else piece
            for piece, (start, end) in zip(found.tokens, found.offsets, strict=True)
        ]

    return segment
