"""Telling a pretrained model which languages to translate between."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from faithjax.errors import DirectionError, InputError
from faithjax.language.codes import script_of, short_code
from faithjax.language.known_pairs import advice
from faithjax.storage.files import Json

Languages: TypeAlias = str | tuple[str, str] | None
"""`en-de`, or the two codes, if the user named any."""

_STAND_INS = {"no": "nb", "nb": "no", "tl": "fil", "fil": "tl", "nso": "ns", "ns": "nso"}
"""Another code of the same written language, for a model that has no tag with the first."""


class Task(NamedTuple):
    """What the tokenisers need in order to ask for a translation.

    Attributes:
        languages: The source's and the target's code.
        prefix: Text before the source.
        source_tag: A token before the source.
        target_tag: A token that the output starts with.
        tag_last: The source's tag follows its end token instead.
        tag_starts: The target's tag takes the place of the decoder's start token.
        prompt: All that a language model reads, with `{source}` for the source.
        message: The user's turn in it, if it is a chat.
        reply: The text before and after the model's turn, if an end token closes that.
        prompt_scores: The instruction counts as part of the source, and so is scored.
        codes: The languages as the user's turn names them, if the chat template asks for that.
        lowercase: The model reads lower case only.
    """

    languages: tuple[str, str]
    prefix: str = ""
    source_tag: str | None = None
    target_tag: str | None = None
    tag_last: bool = False
    tag_starts: bool = False
    prompt: str = ""
    message: str = ""
    reply: tuple[str, str] | None = None
    prompt_scores: bool = False
    codes: tuple[str, str] | None = None
    lowercase: bool = False

    def describe(self) -> Json:
        """For a result's settings: the first four fields, and any others that are set."""
        fields = enumerate(self._asdict().items())
        return {name: value for number, (name, value) in fields if number < 4 or value}


def parse_languages(text: str | tuple[str, str]) -> tuple[str, str]:
    if not isinstance(text, str):
        return text
    source, _, target = text.partition("-")
    if not source or not target or "-" in target:
        raise InputError(f"give the languages as source-target, such as en-de, not {text!r}")
    return source, target


def short_codes(codes: Iterable[str]) -> list[str]:
    return list(map(short_code, codes))


def required_languages(name: str, languages: Languages, example: str) -> tuple[str, str]:
    if not languages:
        raise InputError(f"say what {name} should translate with --languages, such as {example}")
    return parse_languages(languages)


def wrong_direction(name: str, trained: Sequence[str], asked: Sequence[str]) -> DirectionError:
    return DirectionError(
        f"{name} translates {'-'.join(trained)}, not {'-'.join(asked)}; {advice(asked)}"
    )


def check_direction(name: str, trained: Sequence[str], asked: Sequence[str]) -> None:
    if short_codes(asked) != short_codes(trained):
        raise wrong_direction(name, trained, asked)


def tag_code(tag: str) -> str:
    """The code in a tag such as `>>deu<<`, `__de__` or `<2de>`."""
    return tag.removeprefix("<2").strip("<>_")


def find_tag(name: str, code: str, tags: Collection[str]) -> str:
    """The model's tag with this very code, or else its only one of this language and script."""
    by_code = {tag_code(tag): tag for tag in tags}
    for other, tag in by_code.items():
        if other.lower().replace("-", "_") == code.lower().replace("-", "_"):
            return tag
    language = short_code(code)
    if language not in short_codes(by_code):
        language = _STAND_INS.get(language, language)
    same_language = [other for other in by_code if short_code(other) == language]
    if script := script_of(code):
        # The tag `zh` stands for Simplified Chinese, in M2M100 and in MADLAD.
        found = [c for c in same_language if script_of("zh_CN" if c == "zh" else c) == script]
    else:
        found = [language] if language in by_code else same_language
    if len(found) != 1:
        near = same_language or difflib.get_close_matches(code, by_code, 5, 0)
        others = "" if same_language else f", or {advice([code])}"
        raise InputError(
            f"{name} has no single tag for {code!r}; try one of {', '.join(near)}{others}"
        )
    return by_code[found[0]]
