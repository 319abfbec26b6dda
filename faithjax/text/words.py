"""Splitting a line into words while keeping track of where each came from."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from faithjax.errors import InputError

SIDES = ("source", "target")

_ESCAPES = {
    "&amp;": "&",
    "&apos;": "'",
    "&quot;": '"',
    "&lt;": "<",
    "&gt;": ">",
    "&#124;": "|",
    "&#91;": "[",
    "&#93;": "]",
}
_ESCAPE = re.compile("|".join(_ESCAPES))
_INVISIBLE = re.compile("[\x00-\x1f\x7f\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_MOSES_OUTPUT = re.compile(r"(^|\s)(&apos;|&quot;(\s|$))|&apos;\s")
WORD_SPLITS = {
    "whitespace": r"\S+",
    "auto": rf"{_ESCAPE.pattern}|\w+(?:(?:['’.,-]|&apos;)\w+)*|\S",
    "chars": rf"{_ESCAPE.pattern}|\S",
}


class Span(NamedTuple):
    """A word or piece, with its character offsets in the original line."""

    text: str
    start: int
    end: int


def clean_word(word: str) -> str:
    """Composes accents, undoes Moses escapes and drops invisible characters."""
    word = _ESCAPE.sub(lambda match: _ESCAPES[match[0]], _INVISIBLE.sub("", word))
    return unicodedata.normalize("NFC", word)


def clean_line(line: str) -> str:
    """The cleaned words, with single spaces between them."""
    return " ".join(filter(None, map(clean_word, line.split())))


def clean_with_offsets(line: str) -> tuple[str, list[int]]:
    """`clean_line`, and for each of its offsets, the end included, the offset in `line`."""
    offsets: list[int] = []
    for match in re.finditer(r"\S+", line):
        word, cleaned = match[0], clean_word(match[0])
        if cleaned == word:
            offsets += range(match.start(), match.end() + 1)
        elif cleaned:
            lengths = [len(clean_word(word[:size])) for size in range(len(word) + 1)]
            offsets += (
                match.start() + max(size for size, length in enumerate(lengths) if length <= at)
                for at in range(len(cleaned) + 1)
            )
    return clean_line(line), offsets or [0]


def locate(words: Sequence[str], text: str) -> list[Span]:
    """Finds words in order in a text. One that is missing gets an empty span."""
    spans, end = [], 0
    for word in words:
        start = text.find(word, end)
        start, end = (start, start + len(word)) if start >= 0 else (end, end)
        spans.append(Span(word, start, end))
    return spans


def link_words(line: str, mode: str = "whitespace") -> list[Span]:
    """The words that links count: the user's own, or with punctuation apart, or characters."""
    if mode not in WORD_SPLITS:
        raise InputError(f"unknown word split {mode!r}; choose from {', '.join(WORD_SPLITS)}")
    # A combining mark counts as a letter, and in `chars` stays with its base.
    marks = "".join({char for char in line if unicodedata.category(char).startswith("M")})
    pattern = WORD_SPLITS[mode]
    if marks:
        pattern = pattern.replace(r"\w", rf"[\w{marks}]") + f"[{marks}]*"
    return [Span(match[0], *match.span()) for match in re.finditer(pattern, line)]


def word_counts(
    sources: Sequence[str], targets: Sequence[str], mode: str = "whitespace"
) -> list[tuple[int, int]]:
    pairs = zip(sources, targets, strict=True)
    return [(len(link_words(s, mode)), len(link_words(t, mode))) for s, t in pairs]


@dataclasses.dataclass(frozen=True)
class Splitter:
    """How a model's text is split into words, and joined again.

    Attributes:
        language: The code that selects the Moses rules.
        tokenized: The text is tokenised already, so it is only split at whitespace.
        lowercase: The model sees lower-cased words.
    """

    language: str
    tokenized: bool
    lowercase: bool

    def split(self, line: str) -> list[str]:
        """The words, in their original case. A line with Moses escapes is not tokenised again."""
        if self.tokenized or _MOSES_OUTPUT.search(line):
            return clean_line(line).split()
        return _moses(self.language)[0].tokenize(clean_line(line), escape=False)

    def fold(self, word: str) -> str:
        """A word as the model sees it."""
        return word.lower() if self.lowercase else word

    def words(self, line: str) -> list[str]:
        return [self.fold(word) for word in self.split(line)]

    def join(self, words: Sequence[str]) -> str:
        present = [word for word in words if word]
        if self.tokenized:
            return " ".join(present)
        return _moses(self.language)[1].detokenize(present, unescape=False)


@functools.cache
def _moses(language: str) -> tuple[Any, Any]:
    import sacremoses  # Slow to import, and not needed for tokenised text.

    return sacremoses.MosesTokenizer(language), sacremoses.MosesDetokenizer(language)
