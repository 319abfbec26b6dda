"""The checks of small faults, and the languages for which each works."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from faithjax.checking.languages import untranslated, wrong_language
from faithjax.checking.names import wrong_names
from faithjax.checking.negations import wrong_negations
from faithjax.checking.numbers import wrong_numbers
from faithjax.checking.pair import Found, Pair
from faithjax.checking.placeholders import wrong_placeholders
from faithjax.checking.punctuation import OTHER_STOPS, wrong_punctuation
from faithjax.language.identification import is_identifiable
from faithjax.language.negation import has_negations
from faithjax.language.numbers import has_number_words
from faithjax.language.spelling import CAPITAL_NOUNS

CHECKS: dict[str, Callable[[Pair], Iterable[Found]]] = {
    "number": wrong_numbers,
    "negation": wrong_negations,
    "name": wrong_names,
    "untranslated": untranslated,
    "language": wrong_language,
}
LINE_CHECKS: dict[str, Callable[[str, str], Iterable[Found]]] = {
    "placeholder": wrong_placeholders,
    "punctuation": wrong_punctuation,
}
"""These need no model, and look at whole lines."""

SMALL_FAULTS = (*CHECKS, *LINE_CHECKS)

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
        "punctuation": not OTHER_STOPS & {*languages},
    }
    return [name for name, is_made in works.items() if not is_made]


def small_faults(
    checks: Mapping[str, Callable[..., Iterable[Found]]], without: Sequence[str], *given: object
) -> Iterator[tuple[str, Found]]:
    """Runs `CHECKS` on a pair, or `LINE_CHECKS` on two lines."""
    for flag, check in checks.items():
        if flag not in without:
            yield from ((flag, found) for found in sorted({*check(*given)}))
