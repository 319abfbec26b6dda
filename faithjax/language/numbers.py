"""The numbers of a text, in digits or in words. The words are CLDR's, from `unicode-rbnf`."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import regex

from faithjax.language.spelling import folded, letter_words
from faithjax.tokenization.cleaning import Span
from faithjax.tokenization.words import is_unspaced

_DECIMAL_MARKS = {
    **dict.fromkeys(("en", "ja", "ko", "zh", "he", "hi", "th"), "."),
    **dict.fromkeys(("cs", "da", "de", "fi", "fr", "it", "nl", "pl", "pt", "ro", "ru", "sv"), ","),
}
"""They settle `1,500`. In any other language it may be either number."""

_SPACES = " \u00a0\u2009\u202f"
_DIGITS = re.compile(
    r"(?<!\d)(?:\d{1,3}(?:['’ \u00a0\u2009\u202f]\d{3}(?!\d)){1,6}|\d{1,100})"
    r"(?:[.,:/]\d{1,100}){0,8}"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}")
_DATE_OR_TIME = re.compile(r".*[:/ ].*|[0-2]?\d\.[0-5]\d|\d+([.,])\d+(?:\1\d+)+")
_AFTERNOON = re.compile(r"\s?p\.? ?m\b", re.IGNORECASE)
_DECADE = re.compile(r"(?:19|20)\d0")
_YEAR_BEFORE = re.compile(r"(19|20)\d\d ?[-–] ?\d\d$")
_PER_CENT = re.compile(r"\bp\. ?100\b|(?<=\d)p\. ?100\b|\bpour ?cent\b|\bla sut[aă]\b")
_MORE_WORDS = {
    "en": {"twice": 2, "thrice": 3},
    "ro": {"paisprezece": 14, "saisprezece": 16, "saizeci": 60},
}
"""CLDR lacks these. For the Romanian ones it has regular forms, which are hardly used."""
_DOZENS = {"en": "dozen", "de": "dutzend", "fr": "douzaine", "ro": "duzina"}
_ENDINGS = {"de": r"(?:mal|fach|(?:stund|tag|woch|monat|jahr|kopf)ig)(?:e[mnrs]?)?$"}
"""What a number word may have after it, folded, as in `dreimal` and `dreitägig`."""
_SHORT_SCALES = {
    **dict.fromkeys(("k", "tsd"), 10**3),
    **dict.fromkeys(("m", "mn", "mio", "mill", "mil", "mln"), 10**6),
    **dict.fromkeys(("b", "bn", "mrd", "mia", "md", "mds", "mld"), 10**9),
}
_JOINING = ("and", "und", "et", "de", "si")
"""As in "a hundred and five"."""
_RUN = regex.compile(r"[\p{L}\p{M}\s\u00ad-]*")
_MOST_WORDS = 30


class Number(NamedTuple):
    """A number with each value that it may stand for.

    Attributes:
        start: Its first character.
        end: The one after its last.
        values: `2,5` has one, and `5 m` has 5 and 5,000,000.
        parts: The fields of what may be a date, a time or a list.
        in_digits: Whether it is written so.
    """

    start: int
    end: int
    values: frozenset[Fraction]
    parts: tuple[int, ...] = ()
    in_digits: bool = True


class _Lexicon(NamedTuple):
    """The folded words of the numbers below 100 and of the hundreds, and those that multiply."""

    values: dict[str, int]
    scales: dict[str, int]
    pattern: re.Pattern[str]


def has_number_words(language: str) -> bool:
    return _lexicon(language) is not None


def find_numbers(text: str, language: str, *, words: bool = True) -> list[Number]:
    """In the order of the text. Without `words`, only digits count.

    >>> found = find_numbers("dreihundertzwölf oder 2,5 Millionen", "de")
    >>> [int(min(number.values)) for number in found]
    [312, 2500000]
    """
    lexicon = _lexicon(language) if words else None
    text = _PER_CENT.sub(lambda sign: " " * len(sign[0]), text)
    tokens = letter_words(text)
    following = {token.start: token for token in tokens}
    found = []
    for match in _DIGITS.finditer(text):
        values, end = set(_readings(match[0], language)), match.end()
        is_compound = _DATE_OR_TIME.fullmatch(match[0]) or not values
        fields = [int(field) for field in re.findall(r"\d+", re.sub("[.:]00$", "", match[0]))]
        if _AFTERNOON.match(text, end) and fields[0] < 12:
            values |= {value + 12 for value in values}
            fields[0] += 12
        if _DECADE.fullmatch(match[0]) and text.startswith(("s", "'s", "’s", "er"), end):
            values.add(Fraction(fields[0] % 100))
        if len(match[0]) == 2 and (year := _YEAR_BEFORE.search(text[:end][-9:])):
            values.add(Fraction(int(year[1] + match[0])))
        if word := following.get(end + (text[end : end + 1] in (*_SPACES, "-"))):
            if scale := lexicon and _scale(folded(word.text), lexicon):
                values, end, is_compound = {value * scale for value in values}, word.end, False
            elif scale := _SHORT_SCALES.get(folded(word.text)):
                values |= {value * scale for value in values}
        found.append(
            Number(match.start(), end, frozenset(values), (*fields,) if is_compound else ())
        )
    taken = {number.end for number in found}
    free = [token for token in tokens if token.end not in taken]
    return sorted([*found, *(_in_words(text, free, lexicon) if lexicon else ())])


def spellings(value: Fraction, language: str) -> list[str]:
    """The folded words for a number below 100, which a compound such as `dreitägig` may hold."""
    lexicon = _lexicon(language)
    return [word for word, number in lexicon.values.items() if number == value] if lexicon else []


def _readings(digits: str, language: str) -> Iterator[Fraction]:
    digits, mark = re.sub(r"[\s'’]", "", digits), _DECIMAL_MARKS.get(language)
    whole, last, fraction = re.split(r"([.,])(?=\d+$)|$", digits, maxsplit=1)
    grouped = _GROUPED.fullmatch(digits)
    if digits.isdecimal() or (grouped and (last != mark or not whole.isdecimal())):
        yield Fraction(int(re.sub(r"\D", "", digits)))
    is_decimal = last and last not in whole and (whole.isdecimal() or _GROUPED.fullmatch(whole))
    if is_decimal and not (grouped and mark and last != mark):
        yield Fraction(int(re.sub(r"\D", "", digits)), 10 ** len(fraction))


def _scale(word: str, lexicon: _Lexicon) -> int | None:
    """Six letters tell a million from a milliard, whatever their ending."""
    return next((n for stem, n in lexicon.scales.items() if stem[:6] == word[:6]), None)


def _in_words(text: str, tokens: Sequence[Span], lexicon: _Lexicon) -> Iterator[Number]:
    """Each longest run of words that spells one number."""
    done = 0
    for index, first in enumerate(tokens):
        if first.start < done or _value(folded(first.text), lexicon) is None:
            continue
        last = _RUN.match(text, first.start).end()
        ends = [token.end for token in tokens[index : index + _MOST_WORDS] if token.end <= last]
        for end in reversed(ends):
            if (value := _value(folded(text[first.start : end]), lexicon)) is not None:
                yield Number(first.start, done := end, frozenset([Fraction(value)]), (), False)
                break


def _value(letters: str, lexicon: _Lexicon) -> int | None:
    """Adds and multiplies the number words that the letters consist of, if they make one number."""
    total, current, room, at = 0, 0, 1000, 0
    while at < len(letters):
        if not (match := lexicon.pattern.match(letters, at)):
            return None
        if scale := lexicon.scales.get(match["word"]):
            if scale <= 100 and current < 100:
                current, room = (current or 1) * scale, 100
            elif scale > 100 and (not total or (current or 1) * scale < total):
                total, current, room = total + (current or 1) * scale, 0, 1000
            else:
                return None
        elif (value := lexicon.values[match["word"]]) < room and (at or not match["joining"]):
            current, room = current + value, 100 if value >= 100 else 0
        else:
            return None
        at = match.end()
    return total + current if letters else None


@functools.cache
def _lexicon(language: str) -> _Lexicon | None:
    from unicode_rbnf import RbnfEngine
    from unicode_rbnf.engine import RbnfError

    if language not in RbnfEngine.get_supported_languages():
        return None
    engine = RbnfEngine.for_language(language)
    rules = [name for name in engine.rulesets if re.match("spellout-(numb|card|ordinal)", name)]

    def spelt(number: int) -> list[str]:
        with contextlib.suppress(RbnfError):
            return [*engine.format_number(number, ruleset_names=rules).text_by_ruleset.values()]
        return []

    if not spelt(123) or is_unspaced(spelt(123)[0]):
        return None
    values = {folded(word): n for n in (*range(900, 0, -100), *range(100)) for word in spelt(n)}
    values |= _MORE_WORDS.get(language, {})
    scales = {_DOZENS[language]: 12} if language in _DOZENS else {}
    for scale in (10**2, 10**3, 10**6, 10**9, 10**12):
        for count in (1, 2):
            starts = "|".join(sorted(map(folded, spelt(count)), key=len, reverse=True))
            for word in spelt(count * scale):
                rest = re.sub(f"^(?:{starts})", "", folded(word.split()[-1]))
                if len(rest) > 2 and (count == 1 or " " in word or rest != folded(word)):
                    scales[rest] = scale
    # The hundreds are listed only for languages that do not compose them.
    values = {w: n for w, n in values.items() if w and (n < 100 or not w.endswith((*scales,)))}
    words = "|".join(sorted({*values, *scales}, key=len, reverse=True))
    ending = _ENDINGS.get(language, "$")
    # The look ahead keeps "eight hundred" from being read as "eighth" and a rest.
    joining = "|".join(_JOINING)
    more = f"(?=(?:{joining})?(?:{words}))"
    pattern = re.compile(f"(?P<joining>{joining})??(?P<word>{words})(?:{ending}|$|{more})")
    return _Lexicon(values, scales, pattern)
