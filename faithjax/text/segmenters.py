"""The two libraries that pretrained tokenisers come in, behind one interface."""

import codecs
import functools
import json
import re
from collections.abc import Iterable
from typing import Protocol

import sentencepiece

from faithjax.text.cleaning import Span
from faithjax.text.vocabulary import CACHED_WORDS, WORD_START

BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_LONGEST_CHARACTER = 4


class Segmenter(Protocol):
    """Works on the pieces' names, since some families number them in a file of their own."""

    def split(self, line: str) -> list[Span]:
        """The pieces of a whole line. One that is unknown has its own characters for a name."""

    def texts(self, pieces: Iterable[str]) -> list[str]:
        """What each piece adds to a text. A character of several pieces goes to the last."""


def read_segmenter(content: bytes) -> Segmenter:
    """From the content of a tokenizer.json or of a SentencePiece model."""
    return _Tokenizers(content) if content.startswith(b"{") else _SentencePiece(content)


class _SentencePiece:
    def __init__(self, content: bytes) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=content)

    def split(self, line: str) -> list[Span]:
        found = self._processor.encode(line, out_type="offset_mapping")
        pairs = zip(found["pieces"], found["offsets"], strict=True)
        return [Span(piece, *place) for piece, place in pairs]

    def texts(self, pieces: Iterable[str]) -> list[str]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return [
            decoder.decode(bytes.fromhex(byte[1]))
            if (byte := BYTE.fullmatch(piece))
            else decoder.decode(piece.replace(WORD_START, " ").encode())
            for piece in pieces
        ]


class _Tokenizers:
    """A tokenizer.json without its special tokens, so that no text can become one."""

    def __init__(self, content: bytes) -> None:
        import tokenizers

        description = json.loads(content)
        added, model = description["added_tokens"], description["model"]
        special = {token["content"] for token in added if token["special"]}
        description["added_tokens"] = [token for token in added if not token["special"]]
        description |= dict.fromkeys(("post_processor", "truncation", "padding"))
        if isinstance(model["vocab"], list):  # A unigram model has `</s>` among its own pieces.
            model["vocab"] = [["\0" * (p in special) + p, score] for p, score in model["vocab"]]
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
        except Exception as error:  # It raises nothing more specific.
            raise ValueError(f"tokenizer.json cannot be read: {error}") from error
        self._unknown = model.get("unk_token")
        decoder = self._tokenizer.decoder or tokenizers.decoders.Metaspace()
        # Decoders drop the space before a text's first piece, so a letter goes first.
        self._decode = functools.lru_cache(CACHED_WORDS)(
            lambda *pieces: decoder.decode(["a", *pieces])[1:]
        )

    def split(self, line: str) -> list[Span]:
        found = self._tokenizer.encode(line)
        return [
            Span(line[start:end] if piece == self._unknown else piece, start, end)
            for piece, (start, end) in zip(found.tokens, found.offsets, strict=True)
        ]

    def texts(self, pieces: Iterable[str]) -> list[str]:
        texts: list[str] = []
        held: list[str] = []
        written = 0
        for piece in pieces:
            text = self._decode(*held, piece)
            whole = text if "\ufffd" in piece else text.rstrip("\ufffd")
            if len(text) - len(whole) >= _LONGEST_CHARACTER:  # These bytes are no character.
                whole = text
            texts.append(whole[written:])
            held, written = ([], 0) if whole == text else ([*held, piece], max(written, len(whole)))
        return texts
