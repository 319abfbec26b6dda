"""A pretrained model's subwords and their ids."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Self

from faithjax.storage.files import read_json, write_json
from faithjax.storage.upgrades import upgrade_pieces
from faithjax.tokenization.byte_pairs import JOINER, WORD_RULES, WordRules
from faithjax.tokenization.cleaning import Span
from faithjax.tokenization.segmenters import BYTE, MARK, any_of, read_segmenter
from faithjax.tokenization.vocabulary import SPECIAL_PIECES, UNKNOWN_ID, WORD_START

NO_ID = -1

_NAMES_OF_BREAKS = ("\n", "Ċ", "<0x0A>")


class PretrainedVocabulary:
    """Splits a line as the model's own tokeniser does, but reads `</s>` and the like as text.

    Args:
        segmenter: The content of a tokenizer.json, a SentencePiece model or a `WordRules`.
        pieces: The piece of each id, which is empty for an id that has none.
        special: The ids of special tokens and language tags.
        unknown_id: The id of a piece that is not listed, or `NO_ID` if there is none.
        added: The ids of pieces that are never split.
    """

    def __init__(
        self,
        segmenter: bytes,
        pieces: Sequence[str],
        special: Collection[int],
        unknown_id: int,
        added: Collection[int] = (),
    ) -> None:
        self._content, self._pieces, self._added = segmenter, list(pieces), sorted(added)
        self._special, self.unknown_id = frozenset({*special, unknown_id} - {NO_ID}), unknown_id
        self._marked = {pieces[index]: index for index in self._special if pieces[index]}
        is_bytes = unknown_id == NO_ID and not segmenter.startswith(WORD_RULES)
        hidden = () if is_bytes else self._special
        self._ids = {piece: index for index, piece in enumerate(pieces) if index not in hidden}
        self._ids |= {MARK + piece: index for piece, index in self._marked.items()}
        whole = [pieces[index] for index in self._added if index not in self._special]
        self._segmenter = read_segmenter(segmenter, self._marked.keys(), whole)

    @property
    def baseline_id(self) -> int:
        """A token that stands for no word: the unknown one, or else the first special one."""
        return min(self._special, default=0) if self.unknown_id == NO_ID else self.unknown_id

    @functools.cached_property
    def is_presplit(self) -> bool:
        """Whether a line comes as the model's tokens, with any markers of subwords in it."""
        rules = WordRules.of(self._content) if self._content.startswith(WORD_RULES) else None
        return rules is not None and rules.codes is None and not rules.language

    @classmethod
    def load(cls, folder: Path, side: str) -> Self:
        stored = upgrade_pieces(read_json(folder / f"{side}.pieces.json"))
        segmenter = (folder / f"{side}.segmenter.model").read_bytes()
        ids = stored["special"], stored["unknown_id"], stored["added"]
        return cls(segmenter, stored["pieces"], *ids)

    def save(self, folder: Path, side: str) -> None:
        (folder / f"{side}.segmenter.model").write_bytes(self._content)
        stored = {"special": sorted(self._special), "unknown_id": self.unknown_id}
        write_json(
            folder / f"{side}.pieces.json", {**stored, "added": self._added, "pieces": self._pieces}
        )

    def __len__(self) -> int:
        return len(self._pieces)

    def is_special(self, index: int) -> bool:
        return index in self._special

    def marked(self, prompt: str) -> str:
        """A prompt, in the form in which `encode` reads the special tokens that it names."""
        return any_of(self._marked).sub(lambda found: MARK + found[0], prompt.replace(MARK, ""))

    def mark(self, index: int) -> str:
        """The text that `encode` reads as this special token."""
        return MARK + self._pieces[index]

    def line_breaks(self) -> list[int]:
        """The ids of the tokens that contain a line break."""
        named = (
            i for i, piece in enumerate(self._pieces) if any(n in piece for n in _NAMES_OF_BREAKS)
        )
        return [index for index in named if "\n" in self.texts([index])[0]]

    def encode(self, line: str) -> tuple[list[int], list[Span]]:
        """The ids, and each token's text with its character offsets."""
        pieces = self._segmenter.split(line)
        texts = self._segmenter.texts(piece.text.removeprefix(MARK) for piece in pieces)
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
        if self.is_presplit and (bare := text.strip(f" {WORD_START}{JOINER}")):
            text = f" {bare}"  # So that `▁.` is known for a full stop.
        return text.removeprefix(" ").replace("\n", "↵"), text.startswith(" ")
