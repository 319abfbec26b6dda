"""Comparing words by their letters, across languages."""

import difflib
import functools
import unicodedata

import regex

from faithjax.tokenization.cleaning import Span

CAPITAL_NOUNS = ("de", "lb")
"""In these languages every noun has a capital."""

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\u00ad]*+")
_NO_LETTER = regex.compile(r"\P{L}")


def letter_words(text: str) -> list[Span]:
    """Each run of letters. A hyphen, an apostrophe or a digit ends one."""
    return [Span(match[0], *match.span()) for match in _WORD.finditer(text)]


@functools.lru_cache(10_000)
def folded(text: str) -> str:
    """The letters alone, without case and accents.

    >>> folded("Vingt-et-unième"), folded("Straße")
    ('vingtetunieme', 'strasse')
    """
    return _NO_LETTER.sub("", unicodedata.normalize("NFKD", text.casefold()))


def likeness(first: str, second: str) -> float:
    """From 0 to 1. It is 1 if one is part of the other, as a name is of a compound or its genitive.

    >>> likeness("Graz", "Grazer"), likeness("Milan", "Mailand") > 0.8
    (1.0, True)
    """
    short, long = sorted((folded(first), folded(second)), key=len)
    if short == long or (len(short) >= 4 and short in long):
        return 1.0
    return difflib.SequenceMatcher(None, short, long).ratio()
