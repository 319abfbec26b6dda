"""How a model's text is split into words, and joined again."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import regex

from faithjax.storage.files import Json
from faithjax.tokenization.cleaning import GAPS, clean_line, locate
from faithjax.tokenization.words import FORMAT, LETTERS, UNSPACED

_MARK_OF = {"": "\u2060", " ": "\u2002", **{gap: gap for gap in GAPS}}
_GAP_OF = {mark: gap for gap, mark in _MARK_OF.items()}
MARKS = "".join(_GAP_OF)
"""Spacing markers: one before a word encodes an unusual gap before it. No clean word has any."""

_RESERVED, _STAND_INS = "▁▅", "\ufeff\u200e"  # SentencePiece cannot write these two itself.
_HIDE, _SHOW = str.maketrans(_RESERVED, _STAND_INS), str.maketrans(_STAND_INS, _RESERVED, MARKS)

_MOSES_OUTPUT = re.compile(r"(^|\s)(&apos;|&quot;(\s|$))|&apos;\s")
_ELIDING = ("fr", "it", "ca")
_QUOTES = '"“”„«»'
_WIDE = rf"(?:{UNSPACED}\p{{M}}*|[[\u0f0b\u3001-\u303f\u30fb\uff01-\uff64]&&\p{{P}}])"
_CLINGS_LEFT = regex.compile(rf"(?V1)[.,;:!?%/…'’،؛؟।॥\u0f0b\u0f0d\p{{Pe}}]|{_WIDE}")
_CLINGS_RIGHT = regex.compile(rf"(?rV1)(?:[/¿¡‘$£#\p{{Ps}}]|\p{{L}}['’]|{_WIDE})\Z")


@dataclasses.dataclass(frozen=True)
class Splitter:
    """Splits by the rules of Moses, which change some spacing, or at whitespace alone.

    Attributes:
        language: The code that selects the rules.
        tokenized: The text is tokenised already, so it is only split at whitespace.
        lowercase: The model sees lower-cased words.
    """

    language: str
    tokenized: bool
    lowercase: bool
    gaps: ClassVar[bool] = False

    def split(self, line: str) -> list[str]:
        """The words, in their original case. A line with Moses escapes is not tokenised again."""
        if self.tokenized or _MOSES_OUTPUT.search(line):
            return clean_line(line).split()
        return moses(self.language)[0].tokenize(clean_line(line), escape=False)

    def words(self, line: str, split: Sequence[str] | None = None) -> list[str]:
        """The words as the model sees them. `split` saves splitting the line again."""
        split = self.split(line) if split is None else split
        return [word.lower() for word in split] if self.lowercase else list(split)

    def shown(self, characters: str) -> str:
        """A subword as it is displayed, without spacing markers."""
        return characters

    def join(self, words: Sequence[str]) -> str:
        """The line of these `words`."""
        present = [word for word in words if word]
        if self.tokenized:
            return " ".join(present)
        return moses(self.language)[1].detokenize(present, unescape=False)

    def to_json(self) -> Json:
        return {"rules": "moses", **dataclasses.asdict(self)}


@dataclasses.dataclass(frozen=True)
class UnicodeSplitter(Splitter):
    """Splits raw text in any script, so that joining gives the clean line back.

    Punctuation is joined on by simple rules. Where a line departs from them, the next word gets
    one of `MARKS`, which a model learns as a token.

    Attributes:
        characters: Each character of an unspaced script is a word. Otherwise each run of them is.
        marks: Without them, which suits a side that is never written, spacing makes no difference.

    >>> splitter = UnicodeSplitter("fr", tokenized=False, lowercase=False)
    >>> splitter.split("L’homme dit : « 猫 »")
    ['L’', 'homme', 'dit', ':', '«', '猫', '»']
    >>> splitter.join(splitter.words("L’homme dit : « 猫 »"))
    'L’homme dit : « 猫 »'
    """

    characters: bool = True
    marks: bool = True
    gaps: ClassVar[bool] = True

    def split(self, line: str) -> list[str]:
        if _MOSES_OUTPUT.search(line):
            return clean_line(line.replace("\u200b", " ")).split()
        pattern = _word_pattern(self.language, self.characters)
        chunks = clean_line(line, gaps=True).replace("\u200b", " ").split()
        return [word for chunk in chunks for word in pattern.findall(chunk)]

    def words(self, line: str, split: Sequence[str] | None = None) -> list[str]:
        split = self.split(line) if split is None else split
        words = [word.translate(_HIDE) for word in super().words(line, split)]
        if self.marks and not _MOSES_OUTPUT.search(line):
            spans = locate(split, cleaned := clean_line(line, gaps=True))
            for index, usual in enumerate(_usual_gaps(words), 1):
                if (gap := cleaned[spans[index - 1].end : spans[index].start]) != usual:
                    words[index] = _MARK_OF[gap] + words[index]
        return words

    def shown(self, characters: str) -> str:
        return characters.translate(_SHOW)

    def join(self, words: Sequence[str]) -> str:
        present = [word for word in words if self.shown(word)]
        gaps = ["", *_usual_gaps(present)]
        for index, word in enumerate(present[1:], 1):
            gaps[index] = _GAP_OF.get(word[0], gaps[index])
        return "".join(gap + self.shown(word) for gap, word in zip(gaps, present, strict=False))

    def to_json(self) -> Json:
        return super().to_json() | {"rules": "unicode"}


SPLITTERS = {"unicode": UnicodeSplitter, "moses": Splitter}


def read_splitter(settings: Json) -> Splitter:
    fields = dict(settings)
    return SPLITTERS[fields.pop("rules")](**fields)


def _usual_gaps(words: Sequence[str]) -> Iterator[str]:
    """The default gap, a space or nothing, between each two words. Double quotes alternate."""
    is_quoted, was_clinging = False, False
    for index, word in enumerate([word.lstrip(MARKS) for word in words]):
        left, right = _clings(word)
        if word in _QUOTES:
            left, right, is_quoted = is_quoted, not is_quoted, not is_quoted
        if index:
            yield "" if left or was_clinging else " "
        was_clinging = right


@functools.lru_cache(50_000)
def _clings(word: str) -> tuple[bool, bool]:
    return bool(_CLINGS_LEFT.match(word)), bool(_CLINGS_RIGHT.search(word))


@functools.cache
def _word_pattern(language: str, characters: bool) -> regex.Pattern[str]:
    """An apostrophe starts a word in English (`it 's`), and ends one in French (`l' eau`)."""
    inside, before, after = r"[-.'’]", "", "-?"
    if language == "en":
        inside, before = "[-.]", r"(?:(?<=[\p{L}\p{N}])['’]|^['’](?=(?i:s|t|re|m|ve|ll|d)$))?"
    elif language in _ELIDING:
        inside, after = "[-.]", r"(?:-|(?<=\p{L})['’](?=\p{L}|$))?"
    word = rf"{before}{LETTERS}(?:(?:{inside}|(?<=\d)[,:](?=\d)){LETTERS})*+{after}"
    run = "" if characters else rf"(?:(?={UNSPACED})\X{FORMAT}*+)++|"
    return regex.compile(rf"(?V1){word}|{run}\.{{2,}}|-{{2,}}|\X{FORMAT}*+")


@functools.cache
def moses(language: str) -> tuple[Any, Any]:
    """The tokeniser and the detokeniser."""
    import sacremoses  # Slow to import, and seldom needed.

    return sacremoses.MosesTokenizer(language), sacremoses.MosesDetokenizer(language)
