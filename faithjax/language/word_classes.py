"""Content words, function words and part-of-speech tags."""

import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from faithjax.language import english, stop_lists
from faithjax.language.codes import short_code
from faithjax.storage.files import Json, fingerprint
from faithjax.tokenization.splitters import MARKS
from faithjax.tokenization.vocabulary import CACHED_WORDS, SPECIAL_PIECES, UNKNOWN_ID

CONTENT, FUNCTION, UNCLASSIFIED = "content", "function", "unclassified"
TAGS = ("NOUN", "VERB", "ADJ", "ADV", "PRON", "DET", "ADP", "NUM", "CONJ", "PRT", ".", "X")
_FUNCTION_TAGS = {"PRON", "DET", "ADP", "CONJ", "PRT", "."}
_UNKNOWN = SPECIAL_PIECES[UNKNOWN_ID]


@dataclasses.dataclass(frozen=True)
class WordClasses:
    """What is known about the words of the target language.

    A word list decides the classes. Without one, the closed-class tags do. With neither, all
    words are unclassified. English has a built-in list and tagger, which the user's replace. Other
    common languages have a stop list, which serves if the user gives no list and no tags.

    Attributes:
        language: The language's code.
        function_words: The user's list, or None.
        tags: The user's tag for each word, or None.
    """

    language: str
    function_words: frozenset[str] | None = None
    tags: Mapping[str, str] | None = None

    @functools.cached_property
    def available(self) -> bool:
        """Whether words can be told apart as content and function words."""
        return self._word_list is not None or self.tags is not None

    @property
    def end_class(self) -> str:
        """The class of the end token."""
        return FUNCTION if self.available else UNCLASSIFIED

    def classify(self, words: Sequence[str]) -> list[str]:
        """Each word's class. Punctuation is a function word, and the unknown word is content."""
        return list(map(self._cached_class, words))

    def tag(self, words: Sequence[str]) -> list[str | None]:
        """Each word's universal tag, or None where the language has no tags."""
        if self.tags is not None:
            tags = [self.tags.get(word_key(word), "X") for word in words]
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
            built_in = "built-in English" if self._is_english else f"stop-words {self._code}"
            origin = built_in if self.function_words is None else "user's"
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
        language, words, tags = (content[key] for key in ("language", "function_words", "tags"))
        if not isinstance(words, list | None) or not isinstance(tags, dict | None):
            raise ValueError("its word classes are no list of words and table of tags")
        are_words = all(isinstance(word, str) for word in (language, *(words or ())))
        if not (are_words and all(tag in TAGS for tag in (tags or {}).values())):
            raise ValueError("its word classes hold something that is no word or no tag")
        return cls(language, None if words is None else frozenset(words), tags)

    @property
    def _code(self) -> str:
        return short_code(self.language)

    @property
    def _is_english(self) -> bool:
        return self._code == "en"

    @property
    def _word_list(self) -> frozenset[str] | None:
        if self.function_words is None and self._is_english:
            return english.FUNCTION_WORDS
        if self.function_words is None and self.tags is None:
            return stop_lists.function_words(self._code)
        return self.function_words

    @functools.cached_property
    def _cached_class(self) -> Callable[[str], str]:
        return functools.lru_cache(CACHED_WORDS)(lambda word: self._class_of(word_key(word)))

    def _class_of(self, word: str) -> str:
        if not self.available:
            return UNCLASSIFIED
        if _is_punctuation(word):
            return FUNCTION
        if self._word_list is not None:
            if self.function_words is None:
                word = stop_lists.listed_form(word, self._code)
            return FUNCTION if word in self._word_list else CONTENT
        if self.tags is None or word not in self.tags:
            return UNCLASSIFIED
        return FUNCTION if self.tags[word] in _FUNCTION_TAGS else CONTENT


@functools.cache
def built_in_classes(language: str) -> WordClasses:
    return WordClasses(language)


def word_key(word: str) -> str:
    """A word in the form for look-up: lower case, with a plain apostrophe and no spacing marker."""
    return word.lstrip(MARKS).lower().replace("’", "'")


def _is_punctuation(word: str) -> bool:
    return word != _UNKNOWN and all(unicodedata.category(char)[0] == "P" for char in word)
