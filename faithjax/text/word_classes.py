"""Content words, function words and part-of-speech tags."""

import collections
import dataclasses
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Self

from faithjax.errors import InputError
from faithjax.files import Json, PathLike, fingerprint
from faithjax.text import english
from faithjax.text.cleaning import clean_word
from faithjax.text.reading import read_lines
from faithjax.text.splitters import MARKS
from faithjax.text.vocabulary import SPECIAL_PIECES, UNKNOWN_ID

CONTENT, FUNCTION, UNCLASSIFIED = "content", "function", "unclassified"
TAGS = ("NOUN", "VERB", "ADJ", "ADV", "PRON", "DET", "ADP", "NUM", "CONJ", "PRT", ".", "X")
_FUNCTION_TAGS = {"PRON", "DET", "ADP", "CONJ", "PRT", "."}
_OTHER_TAG_NAMES = {  # Universal Dependencies, and the paper's name for punctuation.
    "PROPN": "NOUN",
    "AUX": "VERB",
    "CCONJ": "CONJ",
    "SCONJ": "ADP",
    "PART": "PRT",
    "PUNCT": ".",
    "PUNC": ".",
    "INTJ": "X",
    "SYM": "X",
}
_UNKNOWN = SPECIAL_PIECES[UNKNOWN_ID]


@dataclasses.dataclass(frozen=True)
class WordClasses:
    """What is known about the words of the target language.

    A word list decides the classes. Without one, the closed-class tags do. With neither, all
    words are unclassified. English has a built-in list and tagger, which the user's replace.

    Attributes:
        language: The language's code.
        function_words: The user's list, or None.
        tags: The user's tag for each word, or None.
    """

    language: str
    function_words: frozenset[str] | None = None
    tags: Mapping[str, str] | None = None

    def with_files(
        self, function_words: PathLike | None, tags: PathLike | None, encoding: str = "utf-8"
    ) -> Self:
        """A copy that uses the given files, where there are any."""
        return dataclasses.replace(
            self,
            function_words=(
                _read_word_list(function_words, encoding) if function_words else self.function_words
            ),
            tags=_read_tags(tags, encoding) if tags else self.tags,
        )

    @property
    def available(self) -> bool:
        """Whether words can be told apart as content and function words."""
        return self._word_list is not None or self.tags is not None

    @property
    def end_class(self) -> str:
        """The class of the end token."""
        return FUNCTION if self.available else UNCLASSIFIED

    def classify(self, words: Sequence[str]) -> list[str]:
        """Each word's class. Punctuation is a function word, and the unknown word is content."""
        return [self._class_of(_key(word)) for word in words]

    def tag(self, words: Sequence[str]) -> list[str | None]:
        """Each word's universal tag, or None where the language has no tags."""
        if self.tags is not None:
            tags = [self.tags.get(_key(word), "X") for word in words]
        elif self._is_english:
            tags = english.tag(words)
        else:
            return [None] * len(words)
        return [
            "X" if word == _UNKNOWN else "." if _is_punctuation(word) else tag
            for word, tag in zip(words, tags, strict=True)
        ]

    def describe(self) -> Json:
        """Names the word list and the tags, for the settings of a result."""
        word_list = tags = None
        if self._word_list is not None:
            origin = "built-in English" if self.function_words is None else "user's"
            word_list = f"{origin} {fingerprint(sorted(self._word_list))}"
        if self.tags is not None:
            tags = f"user's {fingerprint(map(repr, sorted(self.tags.items())))}"
        elif self._is_english:
            tags = "TextBlob lexicon tagger"
        return {"word_list": word_list, "tags": tags}

    def to_json(self) -> Json:
        words = None if self.function_words is None else sorted(self.function_words)
        return {"language": self.language, "function_words": words, "tags": self.tags}

    @classmethod
    def from_json(cls, content: Json) -> Self:
        words = content["function_words"]
        return cls(
            content["language"], None if words is None else frozenset(words), content["tags"]
        )

    @property
    def _is_english(self) -> bool:
        return self.language.lower().replace("_", "-").split("-")[0] in ("en", "eng")

    @property
    def _word_list(self) -> frozenset[str] | None:
        if self.function_words is None and self._is_english:
            return english.FUNCTION_WORDS
        return self.function_words

    def _class_of(self, word: str) -> str:
        if not self.available:
            return UNCLASSIFIED
        if _is_punctuation(word):
            return FUNCTION
        if self._word_list is not None:
            return FUNCTION if word in self._word_list else CONTENT
        if self.tags is None or word not in self.tags:
            return UNCLASSIFIED
        return FUNCTION if self.tags[word] in _FUNCTION_TAGS else CONTENT


def _key(word: str) -> str:
    return word.lstrip(MARKS).lower().replace("’", "'")


def _is_punctuation(word: str) -> bool:
    return word != _UNKNOWN and all(unicodedata.category(char)[0] == "P" for char in word)


def _read_word_list(path: PathLike, encoding: str) -> frozenset[str]:
    """One word a line."""
    words: set[str] = set()
    for number, line in enumerate(read_lines(path, encoding), 1):
        if len(line.split()) > 1:
            raise InputError(f"{path}, line {number}: expected one word, found {line.strip()!r}")
        words.update(_key(clean_word(word)) for word in line.split())
    if not words:
        raise InputError(f"{path} lists no function words")
    return frozenset(words)


def _read_tags(path: PathLike, encoding: str) -> dict[str, str]:
    """`word TAG` lines, whose further columns are ignored, or CoNLL-U.

    A word with several tags takes its most frequent.
    """
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for number, line in enumerate(read_lines(path, encoding), 1):
        columns = line.strip().split("\t") if "\t" in line.strip() else line.split()
        is_conllu = len(columns) == 10
        fields = [columns[1], columns[3]] if is_conllu else [c.strip() for c in columns if c][:2]
        tag = _OTHER_TAG_NAMES.get(fields[-1].upper(), fields[-1].upper()) if fields else ""
        if len(fields) == 2 and tag in TAGS:
            counts[_key(clean_word(fields[0]))][tag] += 1
        elif fields and not line.startswith("#") and not (is_conllu and tag == "_"):
            raise InputError(
                f"{path}, line {number}: expected CoNLL-U, or a word and one of {' '.join(TAGS)}"
            )
    if not counts:
        raise InputError(f"{path} holds no tagged words")
    return {word: tags.most_common(1)[0][0] for word, tags in counts.items()}
