"""The forms that pretrained tokenisers come in, behind one interface."""

import codecs
import functools
import itertools
import json
import re
from collections.abc import Collection, Iterable
from typing import Any, Protocol

import sentencepiece

from faithjax.storage.files import Json
from faithjax.tokenization.byte_pairs import WORD_RULES, WordSegmenter
from faithjax.tokenization.cleaning import Span
from faithjax.tokenization.vocabulary import CACHED_WORDS, WORD_START

BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_LONGEST_CHARACTER = 4

MARK = "\0"
"""Stands before a special token in a prompt. No clean line holds it."""


class Segmenter(Protocol):
    """Splits text into subwords. It knows no ids, which some families keep in a separate file."""

    def split(self, line: str) -> list[Span]:
        """The subwords of a whole line. An unknown one is given as its characters in the line."""

    def texts(self, pieces: Iterable[str]) -> list[str]:
        """What each piece adds to a text. A character of several pieces goes to the last."""


def read_segmenter(
    content: bytes, special: Collection[str] = (), added: Collection[str] = ()
) -> Segmenter:
    """From the content of a tokenizer.json, a SentencePiece model or a `WordRules`.

    An `added` piece is never split, and nor is a `special` one after `MARK`.
    """
    if content.startswith(b"{"):
        return _Tokenizers(content, special, added)
    is_words = content.startswith(WORD_RULES)
    plain = WordSegmenter(content) if is_words else _SentencePiece(content, added)
    return _KeepingWhole(plain, [*added, *(MARK + piece for piece in special)])


def load_tokenizer(description: Json) -> Any:
    """The `tokenizers.Tokenizer` of a tokenizer.json, without the settings of a training run.

    The file keeps whatever padding, truncation and BPE dropout were in force when it was saved.
    """
    import tokenizers

    model = description["model"] | ({"dropout": None} if "dropout" in description["model"] else {})
    plain = description | {"model": model, "padding": None, "truncation": None}
    try:
        return tokenizers.Tokenizer.from_str(json.dumps(plain))
    except Exception as error:  # It raises nothing more specific.
        raise ValueError(f"tokenizer.json cannot be read: {error}") from error


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """A pattern that captures any of `texts`, and prefers the longest."""
    return re.compile(f"({'|'.join(map(re.escape, sorted(texts, key=len)[::-1])) or '(?!)'})")


class _KeepingWhole:
    """Gives another segmenter only the text between the pieces that are never split."""

    def __init__(self, plain: Segmenter, whole: Iterable[str]) -> None:
        self._plain, self._whole = plain, any_of(whole)

    def split(self, line: str) -> list[Span]:
        spans, at = [], 0
        for number, part in enumerate(self._whole.split(line)):
            if number % 2:
                spans.append(Span(part, at, at + len(part)))
            else:
                found = self._plain.split(part)
                spans += (Span(piece, at + start, at + end) for piece, start, end in found)
            at += len(part)
        return spans

    def texts(self, pieces: Iterable[str]) -> list[str]:
        return self._plain.texts(pieces)


class _SentencePiece:
    def __init__(self, content: bytes, added: Collection[str]) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=content)
        self._added = frozenset(added)

    def split(self, line: str) -> list[Span]:
        found = self._processor.encode(line, out_type="offset_mapping")
        pairs = zip(found["pieces"], found["offsets"], strict=True)
        return [Span(piece, start, end) for piece, (start, end) in pairs]

    def texts(self, pieces: Iterable[str]) -> list[str]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return [
            decoder.decode(bytes.fromhex(byte[1]))
            if (byte := BYTE.fullmatch(piece))
            else decoder.decode(
                (" " * (piece in self._added) + piece.replace(WORD_START, " ")).encode()
            )
            for piece in pieces
        ]


class _Tokenizers:
    """A tokenizer.json with its special tokens marked, so that no text can become one."""

    def __init__(self, content: bytes, special: Collection[str], added: Collection[str]) -> None:
        import tokenizers

        description = json.loads(content)
        model, listed = description["model"], {t["content"]: t for t in description["added_tokens"]}
        special = {*special, *(piece for piece, token in listed.items() if token["special"])}
        description["added_tokens"] = [t for piece, t in listed.items() if piece not in special]
        if isinstance(model["vocab"], list):  # A unigram model has `</s>` among its own pieces.
            model["vocab"] = [[MARK * (p in special) + p, score] for p, score in model["vocab"]]
        self._tokenizer = load_tokenizer(description | {"post_processor": None})
        tokens: list[str | tokenizers.AddedToken] = [p for p in added if p not in listed]
        for piece in sorted(special):
            edges = {side: listed.get(piece, {}).get(side, False) for side in ("lstrip", "rstrip")}
            tokens.append(tokenizers.AddedToken(MARK + piece, normalized=False, **edges))
        self._tokenizer.add_tokens(tokens)
        self._unknown = {model.get("unk_token")}
        if model.get("unk_id") is not None:
            self._unknown.add(model["vocab"][model["unk_id"]][0])
        self._word_end = model.get("end_of_word_suffix")
        decoder = self._tokenizer.decoder
        if decoder is None and any(WORD_START in p for p in self._tokenizer.get_vocab()):
            decoder = tokenizers.decoders.Metaspace()
        elif decoder is None:  # The library then puts a space between tokens.
            goes_on = model.get("continuing_subword_prefix") or MARK
            decoder = tokenizers.decoders.WordPiece(goes_on, cleanup=False)
        # Decoders drop the space before a text's first piece, so a letter goes first.
        self._decode = functools.lru_cache(CACHED_WORDS)(
            lambda *pieces: decoder.decode(["a", *pieces])[1:]
        )

    def split(self, line: str) -> list[Span]:
        found = self._tokenizer.encode(line)
        # Not `found.tokens`, which has stripped spaces too.
        pieces = (self._tokenizer.id_to_token(index) or "" for index in found.ids)
        return [
            Span(line[start:end] if piece in self._unknown else piece, start, end)
            for piece, (start, end) in zip(pieces, found.offsets, strict=True)
        ]

    def texts(self, pieces: Iterable[str]) -> list[str]:
        if self._word_end:  # The space belongs to the piece before, which a decoder must see.
            return [
                " " * before.endswith(self._word_end) + piece.removesuffix(self._word_end)
                for before, piece in itertools.pairwise([self._word_end, *pieces])
            ]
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
