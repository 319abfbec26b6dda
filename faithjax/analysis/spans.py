"""From what a user names in a translation to its tokens, and to the foil that a contrast gives."""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from faithjax.errors import InputError
from faithjax.storage.translator import AnyTokenizer
from faithjax.tokenization.tokenizer import Piece, Sentence
from faithjax.tokenization.words import link_words

GivenFocus: TypeAlias = str | tuple[int, int] | None
"""A word's text, or a span of characters."""

_MOST_LISTED = 5


class Wording(NamedTuple):
    """Some words of either translation, to be scored after the target's first `start` tokens."""

    start: int
    text: str
    ids: list[int]

    @property
    def stop(self) -> int:
        return self.start + len(self.ids)


def find_span(target: str, focus: GivenFocus, line: int) -> tuple[int, int] | None:
    """The characters of a focus. A text must stand in the target once, as whole words."""
    shown = repr(target if len(target) <= 200 else f"{target[:200]}…")
    if isinstance(focus, tuple):
        start, end = focus
        if not (0 <= start < end <= len(target) and target[start:end].strip()):
            raise InputError(
                f"line {line}: the focus {start}:{end} is no span of the {len(target)} characters "
                f"of {shown}; count from 0, with the end left out"
            )
        return focus
    if not (text := (focus or "").strip()):
        return None
    edges = {edge for word in link_words(target, "parts") for edge in (word.start, word.end)}
    spellings = {text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))}
    found = sorted(
        span
        for spelling in spellings
        for match in re.finditer(f"(?=({re.escape(spelling)}))", target)
        if edges >= {*(span := match.span(1))}
    )
    if not found:
        raise InputError(f"line {line}: the focus {text[:80]!r} is no word of {shown}")
    if len(found) > 1:
        spans = " or ".join(f"{start}:{end}" for start, end in found[:_MOST_LISTED])
        raise InputError(
            f"line {line}: the target has {text[:80]!r} more than once; give its span, {spans}"
        )
    return found[0]


def wording_at(target: Sentence, start: int, end: int, line: int) -> Wording:
    """The tokens that overlap these characters. A bare word-start token goes with what follows."""
    inside = [
        n
        for n, (_, span, word) in enumerate(target.pieces)
        if word is not None and span.start < end and start < max(span.end, span.start + 1)
    ]
    if not inside:
        raise InputError(f"line {line}: the model reads no token at the focus")
    return wording_of(target, inside[0], inside[-1] + 1)


def wording_of(target: Sentence, start: int, stop: int) -> Wording:
    return _wording(start, target, target.pieces[start:stop])


def contrasted(
    tokenizer: AnyTokenizer, target: Sentence, other: Sentence, focus: Wording
) -> tuple[Wording, Wording] | None:
    """The focus, widened to the differing words that it touches, and the other's wording of it."""
    places = [
        (ours, theirs)
        for ours, theirs in differences(target, other)
        if ours.start < focus.stop and focus.start < ours.stop
    ]
    if not places:
        return None
    start, stop = min(focus.start, places[0][0].start), max(focus.stop, places[-1][0].stop)
    if (places[0][0].start, places[0][0].stop) == (start, stop):
        return places[0]
    ids = target.ids[:stop]
    for ours, theirs in reversed(places):
        ids[ours.start : ours.stop] = theirs.ids
    foil = Wording(start, tokenizer.decode(ids[start:]).text, ids[start:])
    return wording_of(target, start, stop), foil


def differences(target: Sentence, other: Sentence) -> Iterator[tuple[Wording, Wording]]:
    """The words in which two translations differ.

    Differing spans of equal length are paired word by word, and others as a whole. An inserted or
    deleted span is contrasted with the other side's next word, which may be the end token.
    """
    ours, theirs = (
        [list(word) for _, word in itertools.groupby(side.pieces, lambda piece: piece.word)]
        for side in (target, other)
    )
    one, two = [["".join(p.span.text for p in word) for word in side] for side in (ours, theirs)]
    for kind, a, b, c, d in difflib.SequenceMatcher(None, one, two, autojunk=False).get_opcodes():
        spans = [(ours[a : max(b, a + 1)], theirs[c : max(d, c + 1)])]
        if b - a == d - c:
            spans = [([x], [y]) for x, y in zip(ours[a:b], theirs[c:d], strict=True)]
        start = sum(map(len, ours[:a]))
        for sides in spans if kind != "equal" else ():
            if all(sides):
                chosen, foil = (
                    _wording(start, sentence, [*itertools.chain(*words)])
                    for sentence, words in zip((target, other), sides, strict=True)
                )
                start += len(chosen.ids)
                yield chosen, foil


def _wording(start: int, sentence: Sentence, pieces: Sequence[Piece]) -> Wording:
    text = sentence.text[pieces[0].span.start : pieces[-1].span.end].strip()
    return Wording(start, text or pieces[0].span.text, [piece.id for piece in pieces])
