"""Numbers that a translation changes, drops or adds."""

from collections.abc import Iterator, Sequence

from faithjax.checking.pair import Found, Pair
from faithjax.language.numbers import Number, find_numbers, has_number_words, spellings
from faithjax.language.spelling import folded

_FAINT, _LINKED, _SURE = 0.1, 0.3, 0.5
_NATURAL = 3.0
"""With less regret than this, the model would write much the same."""


def wrong_numbers(pair: Pair) -> Iterator[Found]:
    """A number that the other side lacks is at fault if another stands in its place.

    With none in its place, digits pass if the model links them to words that it finds natural
    there, such as "a dozen". A number word is often no number ("one", "neuf"), so it passes anyway.
    """
    has_words = all(has_number_words(side.language) for side in pair.sides)
    numbers = [find_numbers(side.text, side.language, words=has_words) for side in pair.sides]
    lone = [
        [number for number in numbers[side] if not _is_met(pair, side, number, numbers[1 - side])]
        for side in (0, 1)
    ]
    for side in (0, 1):
        for number in lone[side]:
            rivals = [
                other
                for other in numbers[1 - side]
                if _is_rival(pair, side, number, other, is_lone=other in lone[1 - side])
            ]
            is_odd = pair.link(side, number) < _LINKED or pair.regret(side, number) > _NATURAL
            if rivals or (number.in_digits and is_odd):
                yield Found(side, number.start, number.end)
                yield from (Found(1 - side, other.start, other.end) for other in rivals)


def _is_met(pair: Pair, side: int, number: Number, others: Sequence[Number]) -> bool:
    """By a number of its value, by the fields of a date or a time, or by a part of a compound."""
    values = {value for other in others for value in (*other.values, *other.parts)}
    missing = [part for part in number.parts if part not in values]
    # The month of a date may be a name on the other side, but not if that has digits for it too.
    has_month = len(number.parts) == 3 and len(missing) == 1 and 1 <= missing[0] <= 12
    if number.values & values or (number.parts and not missing):
        return True
    if has_month and not any(len(other.parts) == 3 for other in others):
        return True
    text, facing = pair.sides[side].text[number.start : number.end], pair.sides[1 - side]
    # A copy passes, whatever its decimal mark.
    if number.in_digits and any(facing.text[n.start : n.end] == text for n in others):
        return True
    names = [name for value in number.values for name in spellings(value, facing.language)]
    compounds = (
        folded(word.text)
        for word in pair.partners(side, number, _FAINT)
        if not any(other.start < word.end and word.start < other.end for other in others)
    )
    return any(name in word for word in compounds for name in names)


def _is_rival(pair: Pair, side: int, number: Number, other: Number, *, is_lone: bool) -> bool:
    if is_lone and number.in_digits and other.in_digits:
        return True
    # The word for one is often an article or a pronoun.
    is_plain = [n.in_digits or max(n.values) > 1 for n in (number, other)]
    link = pair.link(side, number, other)
    if is_lone and all(is_plain):
        return link >= _LINKED
    return is_plain[0] and link >= _SURE and pair.regret(side, number) > _NATURAL
