"""Text to a pretrained model's ids and back."""

import bisect
import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from faithjax.storage.files import Json
from faithjax.tokenization.byte_pairs import CONTINUES, JOINER
from faithjax.tokenization.cleaning import Span, clean_with_offsets, locate
from faithjax.tokenization.pretrained_vocabulary import PretrainedVocabulary
from faithjax.tokenization.prompt import Prompt
from faithjax.tokenization.splitters import Splitter, read_splitter
from faithjax.tokenization.tokenizer import Piece, Sentence, end_piece
from faithjax.tokenization.vocabulary import WORD_START

PRETRAINED = "pretrained"
"""The kind of vocabulary that a model folder names."""

_BREAKS = re.compile("[ \t-\r\x1c-\x1e\x85\u2028\u2029]+")


@dataclasses.dataclass(frozen=True)
class PretrainedTokenizer:
    """Has the methods of `Tokenizer`. The model's own tokeniser reads the whole clean line.

    Attributes:
        splitter: Finds the words that word classes go by, and says how a line is cleaned.
        vocabulary: The model's subwords.
        end_id: The token that ends every sentence.
        prompt: What the model reads around the sentence.
        end_token: Whether `encode` adds that token. Some toolkits' sources have none.
    """

    splitter: Splitter
    vocabulary: PretrainedVocabulary
    end_id: int
    prompt: Prompt = Prompt()  # noqa: RUF009
    end_token: bool = dataclasses.field(default=True, kw_only=True)

    @property
    def unknown_id(self) -> int:
        return self.vocabulary.unknown_id

    @property
    def baseline_id(self) -> int:
        return self.vocabulary.baseline_id

    def numbered(self, line: str, words: Sequence[str]) -> list[tuple[int, int | None]]:
        """Each piece's id and word."""
        return [(piece.id, piece.word) for piece in self.encode(line).pieces]

    def encode(self, line: str) -> Sentence:
        cleaned, offsets = clean_with_offsets(line, self.splitter.gaps)
        ids, found = self.vocabulary.encode(self._cased(cleaned))
        if not ids:
            return Sentence(line, [], [])
        words, pieces = self._placed(line, cleaned, offsets, ids, found)
        before, after = map(self._outside, self.prompt, (0, len(line)))
        pieces = [*before, *pieces, *[end_piece(self.end_id, line)] * self.end_token, *after]
        return Sentence(line, words, pieces, self.unknown_id)

    def decode(self, ids: Sequence[int]) -> Sentence:
        """One line of text, with exactly the pieces that the model chose."""
        ended = bool(ids) and self._is_bare_end(ids[-1])
        body = ids[:-1] if ended else ids
        text, spans = "", []
        for added in self._texts(body):
            start, added = len(text), _BREAKS.sub(" ", added)
            text += added.lstrip(" ") if text[-1:] in ("", " ") else added
            spans.append(Span(added, start, len(text)))
        words, pieces = self._by_word(text, body, _tidy(spans, text))
        pieces += [end_piece(ids[-1], text)] if ended else []
        return Sentence(text, words, pieces, self.unknown_id)

    def save(self, folder: Path, side: str) -> Json:
        self.vocabulary.save(folder, side)
        return {
            "splitter": self.splitter.to_json(),
            "vocabulary": PRETRAINED,
            "end_id": self.end_id,
            "prefix_ids": self.prompt.before,
            "suffix_ids": self.prompt.after,
            **({} if self.end_token else {"end_token": False}),
        }

    @classmethod
    def load(cls, folder: Path, side: str, settings: Json) -> Self:
        prompt = Prompt(tuple(settings["prefix_ids"]), tuple(settings["suffix_ids"]))
        vocabulary = PretrainedVocabulary.load(folder, side)
        splitter, ends = read_splitter(settings["splitter"]), settings.get("end_token", True)
        return cls(splitter, vocabulary, settings["end_id"], prompt, end_token=ends)

    def _cased(self, line: str) -> str:
        """In lower case if the model needs that, with each character at its old offset."""
        # The dotted I is the one letter whose lower case is two characters.
        return line.replace("İ", "i").lower() if self.splitter.lowercase else line

    def _is_bare_end(self, index: int) -> bool:
        return index == self.end_id

    def _texts(self, ids: Sequence[int]) -> list[str]:
        return self.vocabulary.texts(ids)

    def _outside(self, ids: Sequence[int], at: int) -> list[Piece]:
        return [Piece(index, Span(self.vocabulary.piece(index)[0], at, at), None) for index in ids]

    def _placed(
        self,
        line: str,
        cleaned: str,
        offsets: Sequence[int],
        ids: Sequence[int],
        found: Sequence[Span],
    ) -> tuple[list[str], list[Piece]]:
        """`_by_word` for pieces that were `found` in the clean line."""
        spans = [Span(text, offsets[a], offsets[b]) for text, a, b in _tidy(found, cleaned)]
        return self._by_word(line, ids, spans)

    def _by_word(
        self, line: str, ids: Sequence[int], spans: Sequence[Span]
    ) -> tuple[list[str], list[Piece]]:
        """The line's words, and the pieces, each with the word in which it starts."""
        starts = [span.start for span in spans]
        if self.vocabulary.is_presplit:
            line, starts = _rejoined([span.text for span in spans])
        cleaned, offsets = clean_with_offsets(line, self.splitter.gaps)
        words = locate(self.splitter.split(line), cleaned)
        ends = [offsets[word.end] for word in words[:-1]]
        return [word.text for word in words], [
            Piece(index, span, bisect.bisect(ends, start) if words else None)
            for index, span, start in zip(ids, spans, starts, strict=True)
        ]


def _rejoined(tokens: Sequence[str]) -> tuple[str, list[int]]:
    """The text from before it was split into subwords, and where each token starts in that."""
    marks_starts = any(token.startswith(WORD_START) for token in tokens)
    text, starts, goes_on = "", [], True
    for token in tokens:
        joins = not token.startswith(WORD_START) if marks_starts else token.startswith(JOINER)
        text += "" if goes_on or joins else " "
        starts.append(len(text))
        text += token.strip(WORD_START + JOINER).removesuffix(CONTINUES)
        goes_on = token.endswith((CONTINUES, JOINER))
    return text, starts


def _tidy(spans: Sequence[Span], line: str) -> list[Span]:
    """Spans in order, without overlaps or the space before a word.

    Of pieces that share a character the last gets it, and the others are empty just before it.
    """
    tidy, limit = [], len(line)
    for added, start, end in reversed(spans):
        text, end = added.lstrip(" "), min(end, limit)
        while start < end and _is_blank(line[start]) and not text.startswith(line[start]):
            start += 1
        tidy.append(Span(text, start, end) if text and start < end else Span(text, limit, limit))
        limit = tidy[-1].start
    return tidy[::-1]


def _is_blank(character: str) -> bool:
    return character.isspace() or unicodedata.category(character) == "Cf"
