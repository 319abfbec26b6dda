"""A last stop, a quotation mark or a bracket that a translation adds or drops."""

from collections.abc import Iterator

import regex

from faithjax.checking.pair import Found
from faithjax.checking.placeholders import words_only
from faithjax.language.stops import STOP

OTHER_STOPS = frozenset({"bo", "el", "hy", "ja", "lo", "th"})
"""These languages end a sentence or a question without the mark that others have there."""

_ENDING = regex.compile(r"(?r)[^\p{L}\p{M}\p{N}]*\Z")
_ABBREVIATION = regex.compile(r"(?r)(?:(?<!\w)\p{L}|(?<!\w)\p{L}\p{Ll}?\.\p{L}|\b(?:etc|usw))\Z")
_UNCLEAR = regex.compile(r"[:;,…)：；，、）]|\.\.")
"""An ending with one of these says too little of whether a stop is due."""
_QUESTION = regex.compile(r"[?？؟፧]")
_QUOTE = regex.compile(r"[\"“”„«»「」]|''|``")
_OPENS, _CLOSES = regex.compile(r"[(（\[]"), regex.compile(r"[)）\]]")


def wrong_punctuation(original: str, translation: str) -> Iterator[Found]:
    """A line's last stop or question mark that one side lacks, and a pair that is left open.

    A closing bracket may stand alone, as in the item `a)`.
    """
    texts = words_only(original), words_only(translation)
    yield from _wrong_ending(texts)
    odd_quotes = [len(_QUOTE.findall(text)) % 2 for text in texts]
    left_open = [max(0, len(_OPENS.findall(t)) - len(_CLOSES.findall(t))) for t in texts]
    for pattern, (before, after) in ((_QUOTE, odd_quotes), (_OPENS, left_open)):
        if after > before:
            *_, last = pattern.finditer(texts[1])
            yield Found(1, *last.span())


def _wrong_ending(texts: tuple[str, str]) -> Iterator[Found]:
    endings = [_ENDING.search(text) for text in texts]
    if any(not ending.start() or _UNCLEAR.search(ending[0]) for ending in endings):
        return
    for pattern in (_QUESTION, STOP):
        marks = [pattern.search(t, e.start()) for t, e in zip(texts, endings, strict=True)]
        if any(marks):
            break
    for side, mark in enumerate(marks):
        if not mark or marks[1 - side]:
            continue
        # A question may be followed by who asked it, and an abbreviation has a stop of its own.
        if pattern is _QUESTION and pattern.search(texts[1 - side]):
            continue
        if mark[0][0] != "." or not _ABBREVIATION.search(texts[side], 0, mark.start()):
            yield Found(side, *mark.span())
