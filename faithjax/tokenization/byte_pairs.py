"""Subwords in the manner of subword-nmt (Sennrich et al., 2016), where `@@` continues a word."""

import bisect
import difflib
import functools
import itertools
import json
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from faithjax.tokenization.cleaning import ESCAPE, ESCAPES, Span, locate
from faithjax.tokenization.likeliest_split import LikeliestSplit
from faithjax.tokenization.splitters import moses
from faithjax.tokenization.vocabulary import CACHED_WORDS

CONTINUES = "@@"
JOINER = "￭"
"""OpenNMT's tokeniser puts it on either side of a token, where the text had no space."""

WORD_RULES = b"#words "
"""What the content of a `WordRules` starts with."""

_WORD_END = "</w>"
_HYPHEN = "@-@"
_ESCAPE = str.maketrans({character: name for name, character in ESCAPES.items()})
_CHARACTER = re.compile(f"{ESCAPE.pattern}|.", re.DOTALL)
_UNTOKENISED = re.compile(r"\b[^\W\d]++[,?!](?!\S)|(?<!\S)[^\W\d]{4,}+\.$")

_LONGEST_WORD = 2000
"""Merging takes quadratic time. A longer word stays in characters, and so over any length limit."""

_log = logging.getLogger(__name__)


class WordRules(NamedTuple):
    """How a line becomes words, and each word subwords.

    Attributes:
        codes: The text of a file of merges. Without one, each word is one token.
        language: Whose Moses rules tokenise a line and join an output. Without it, spaces do.
        normalize: Moses first normalises the punctuation.
        hyphens: Moses splits at a hyphen inside a word, and writes it `@-@`.
        escape: The tokens have Moses escapes, such as `&apos;`.
        pieces: Where the merges are not known, the vocabulary in order of frequency.
        wide: Normalising leaves the full-width punctuation of Chinese and Japanese alone.
    """

    codes: str | None = None
    language: str | None = None
    normalize: bool = False
    hyphens: bool = False
    escape: bool = False
    pieces: Sequence[str] = ()
    wide: bool = False

    def content(self) -> bytes:
        """The form that `read_segmenter` takes and a model folder stores."""
        return WORD_RULES + json.dumps(self._asdict(), ensure_ascii=False).encode()

    @classmethod
    def of(cls, content: bytes) -> "WordRules":
        return cls(**json.loads(content.removeprefix(WORD_RULES)))


class Merges:
    """The codes of subword-nmt, or those of fastBPE, which have a count after each pair."""

    def __init__(self, codes: str) -> None:
        lines = codes.rstrip("\r\n ").split("\n")
        has_header = lines[0].startswith("#version:")
        rows = [line.strip("\r ").split(" ") for line in lines[has_header:]]
        is_fast = bool(rows) and all(len(row) == 3 and row[2].isdigit() for row in rows)
        self._ranks: dict[tuple[str, str], int] = {}
        for number, row in enumerate(rows, 1 + has_header):
            if len(row) != 2 + is_fast:
                raise ValueError(f"line {number} is no pair of subwords")
            self._ranks.setdefault((row[0], row[1]), number)
        # In version 0.1, which has no header, the end of a word is a symbol of its own.
        self._ends_apart = not (is_fast or (has_header and "0.1" not in lines[0]))
        self.split = functools.lru_cache(CACHED_WORDS)(self._split)

    def pieces(self) -> set[str]:
        """All subwords that a merge makes, as a vocabulary spells them."""
        merged = (first + second for first, second in self._ranks)
        return {
            p.removesuffix(_WORD_END) if p.endswith(_WORD_END) else p + CONTINUES for p in merged
        }

    def _split(self, word: str) -> list[str]:
        """Merges the adjacent pair that was learnt first, for as long as there is any."""
        symbols = [*word, _WORD_END] if self._ends_apart else [*word[:-1], word[-1] + _WORD_END]
        while len(word) <= _LONGEST_WORD and (
            known := self._ranks.keys() & set(itertools.pairwise(symbols))
        ):
            first, second = min(known, key=self._ranks.__getitem__)
            merged: list[str] = []
            for symbol in symbols:
                if symbol == second and merged[-1:] == [first]:
                    merged[-1] += symbol
                else:
                    merged.append(symbol)
            symbols = merged
        symbols[-1] = symbols[-1].removesuffix(_WORD_END)
        return list(filter(None, symbols))


class WordSegmenter:
    """The `Segmenter` of a `WordRules`."""

    def __init__(self, content: bytes) -> None:
        self._rules = rules = WordRules.of(content)
        self._merges: Merges | LikeliestSplit | None = None
        self._wants_tokenised = False
        if rules.pieces:
            self._merges = LikeliestSplit(rules.pieces, CONTINUES)
        elif rules.codes is not None:
            self._merges = Merges(rules.codes)
            has_attached = re.search(r"\w ?[,?!]</w>", rules.codes)
            self._wants_tokenised = not (rules.language or has_attached)

    def split(self, line: str) -> list[Span]:
        if self._wants_tokenised and (found := _UNTOKENISED.search(line)):
            self._wants_tokenised = False  # It is said once.
            _log.warning(
                "Warning: the text has %r, but the model learnt from text with punctuation set "
                "apart; tokenise it as in training, or give --tokenizer=moses+CODES",
                found[0][-40:],
            )
        pieces, texts = [], []
        for word in self._words(line):
            # Text that is split already may stop in the middle of an escape.
            is_escaped = self._rules.escape and not re.fullmatch(r"&#?\w*@@", word)
            spelt = word.translate(_ESCAPE) if is_escaped else word
            parts = self._merges.split(spelt) if self._merges else [spelt]
            pieces += [part + CONTINUES for part in parts[:-1]] + parts[-1:]
            texts += self._plain(parts)
        return [
            Span(piece, *place) for piece, place in zip(pieces, _places(texts, line), strict=True)
        ]

    def texts(self, pieces: Iterable[str]) -> list[str]:
        words: list[list[str]] = []
        goes_on = False
        for piece in pieces:
            words += [] if goes_on else [[]]
            goes_on = bool(self._merges) and piece.endswith(CONTINUES)
            words[-1].append(piece.removesuffix(CONTINUES) if goes_on else piece)
        plain = list(map(self._plain, words))
        texts = []
        for parts, gap in zip(plain, self._gaps(words, plain), strict=True):
            texts += [gap + parts[0], *parts[1:]]
        return texts

    def _words(self, line: str) -> list[str]:
        if not (language := self._rules.language):
            return line.split()
        if self._rules.normalize:
            line = _normalizer(language, self._rules.wide)(line)
        split = moses(language)[0].tokenize
        return split(line, aggressive_dash_splits=self._rules.hyphens, escape=False)

    def _plain(self, parts: Sequence[str]) -> list[str]:
        """One word's subwords without escapes. One that spans several goes to the last."""
        word, ends = "".join(parts), list(itertools.accumulate(map(len, parts)))
        plain = [""] * len(parts)
        if self._rules.language and word == _HYPHEN:
            return [*plain[1:], "-"]
        for found in _CHARACTER.finditer(word):
            plain[bisect.bisect_left(ends, found.end())] += ESCAPES.get(found[0], found[0])
        return plain

    def _gaps(self, words: Sequence[Sequence[str]], plain: Sequence[Sequence[str]]) -> list[str]:
        """What stands before each word: a space, or nothing where Moses joins it on."""
        texts = list(map("".join, plain))
        if not self._rules.language or len(words) < 2:
            return [" " * bool(text) for text in texts]
        tokens = [
            _HYPHEN if "".join(w) == _HYPHEN else t for w, t in zip(words, texts, strict=True)
        ]
        line = moses(self._rules.language)[1].detokenize(list(filter(None, tokens)), unescape=False)
        line = f" {line}"
        return [
            " " * (start < end and line[start - 1] == " ") for _, start, end in locate(texts, line)
        ]


def has_escapes(pieces: Iterable[str]) -> bool:
    """Whether a vocabulary is of text with Moses escapes, in which no plain quote is left."""
    text = " ".join(pieces)
    return bool(ESCAPE.search(text)) and not re.search("['\"]", text)


def _places(texts: Sequence[str], line: str) -> list[tuple[int, int]]:
    """Where consecutive texts stand in a line, some of whose characters they may have changed."""
    offsets = [offset for offset, character in enumerate(line) if not character.isspace()]
    written, original = "".join(texts), "".join(line.split())
    indices: Sequence[int] = range(len(written))
    if written != original:
        edits = difflib.SequenceMatcher(None, written, original, len(line) > _LONGEST_WORD)
        indices = [
            min(start + step, max(end - 1, 0))
            for _, first, last, start, end in edits.get_opcodes()
            for step in range(last - first)
        ]
    starts = [*(offsets[index] for index in indices), len(line)]
    bounds = itertools.pairwise(itertools.accumulate(map(len, texts), initial=0))
    return [(starts[a], starts[b - 1] + 1 if a < b else starts[a]) for a, b in bounds]


@functools.cache
def _normalizer(language: str, wide: bool) -> Callable[[str], str]:
    import sacremoses  # Slow to import, and seldom needed.

    steps = {"pre_replace_unicode_punct": not wide, "post_remove_control_chars": True}
    return sacremoses.MosesPunctNormalizer(language, **steps).normalize
