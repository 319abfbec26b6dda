"""Placeholders and tags that a translation drops, adds or changes."""

import collections
import re
from collections.abc import Iterator

from faithjax.checking.pair import Found
from faithjax.formats.placeholders import ICU_START, PLACEHOLDER
from faithjax.formats.tags import TAG
from faithjax.tokenization.cleaning import ESCAPE

_SELECTOR = re.compile(r"(?<=[,}\d])\s*+[=\w]++\s*+\{")
_ADDRESS = re.compile(r"\b(?:https?://|www\.)\S*[\w/]|(?<![\w.+-])[\w.+-]++@[\w-]++\.[\w.-]*\w")
_POSITION = re.compile(r"(?<=[%*])\d+\$")


def wrong_placeholders(original: str, translation: str) -> Iterator[Found]:
    """Each must stand as often on both sides, in any order. `%2$s` is `%s`, and `{0}` may be `{}`.

    The branches of an ICU message differ between languages, so there one of each is enough.
    """
    sides = [list(_placeholders(text)) for text in (original, translation)]
    if any(key.startswith(("{}", "{:", "{!")) for side in sides for key, _ in side):
        sides = [[(re.sub(r"^\{\d+", "{", key), span) for key, span in side] for side in sides]
    has_branches = ICU_START.search(original)
    for side, (here, there) in enumerate((sides, sides[::-1])):
        left = collections.Counter(key for key, _ in there)
        for key, span in here:
            if left[key] <= 0:
                yield Found(side, *span)
            elif not has_branches:
                left[key] -= 1


def words_only(text: str) -> str:
    """The text with spaces for its placeholders, tags, escapes and addresses."""
    letters = list(text)
    others = [m.span() for pattern in (ESCAPE, _ADDRESS) for m in pattern.finditer(text)]
    selectors = [m.span() for m in _SELECTOR.finditer(text)] if ICU_START.search(text) else []
    for start, end in (*(span for _, span in _placeholders(text)), *others, *selectors):
        letters[start:end] = ("'" * (text[start:end] == "&apos;")).rjust(end - start)
    return "".join(letters)


def _placeholders(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each one's key and place. A tag's attributes may be translated, so only its name counts."""
    for match in TAG.finditer(text):
        name = match["name"] or match["number"] or ""
        yield f"<{match['closes'] or match['ends'] or ''}{name.lower()}", match.span()
    if frames := list(ICU_START.finditer(text)):
        yield from ((re.sub(r"\s", "", frame[0]), frame.span()) for frame in frames)
        # A branch of one word, as in `one {file}`, is no placeholder.
        text = _SELECTOR.sub(lambda selector: " " * len(selector[0]), text)
    for match in PLACEHOLDER.finditer(text):
        if not ESCAPE.fullmatch(match[0]) and not ICU_START.match(match[0]):
            yield _POSITION.sub("", match[0].replace(" ", "")), match.span()
