"""The checks of small faults, and the languages for which each works."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from faithjax.checking.languages import untranslated, wrong_language
from faithjax.checking.names import wrong_names
from faithjax.checking.negations import wrong_negations
from faithjax.checking.numbers import wrong_numbers
from faithjax.checking.pair import Found, Pair
from faithjax.language.identification import is_identifiable
from faithjax.language.negation import has_negations
from faithjax.language.numbers import has_number_words
from faithjax.language.spelling import CAPITAL_NOUNS

PLACEHOLDER = "placeholder"
"""This check needs no model, and looks at whole lines."""

CHECKS: dict[str, Callable[[Pair], Iterable[Found]]] = {
    "number": wrong_numbers,
    "negation": wrong_negations,
    "name": wrong_names,
    "untranslated": untranslated,
    "language": wrong_language,
}
SMALL_FAULTS = (*CHECKS, PLACEHOLDER)

_NO_CAPITALS = {
    *("am", "ar", "bn", "bo", "fa", "gu", "he", "hi", "ja", "ka", "km", "kn", "ko", "lo", "ml"),
    *("mr", "my", "ne", "or", "pa", "ps", "sd", "si", "ta", "te", "th", "ur", "yi", "yue", "zh"),
}


def left_out(languages: Sequence[str]) -> list[str]:
    """The checks that cannot be made from the first of these languages to the second."""
    differ = len({*languages}) > 1
    works = {
        "number words": all(map(has_number_words, languages)),
        "negation": all(map(has_negations, languages)),
        "name": not _NO_CAPITALS & {*languages} and not {*languages} <= {*CAPITAL_NOUNS},
        "untranslated": differ and all(map(is_identifiable, languages)),
        "language": is_identifiable(languages[1]),
    }
    return [name for name, is_made in works.items() if not is_made]


def small_faults(pair: Pair, without: Sequence[str]) -> Iterator[tuple[str, Found]]:
    for flag, check in CHECKS.items():
        yield from (
            ((flag, found) for found in sorted({*check(pair)})) if flag not in without else ()
        )
