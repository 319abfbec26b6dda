"""Telling which language a text is in, with `py3langid`."""

import functools
from typing import Any

_AKIN = ("bs hr sr", "da nn no", "id ms", "zh yue wuu", "ar ary arz", "en pcm")
"""The identifier takes these for each other."""


def is_identifiable(language: str) -> bool:
    return language in _identifier().labels


def language_scores(text: str) -> dict[str, float]:
    """Each language's log-probability, up to a constant. They are all equal if nothing tells."""
    return dict(_identifier().rank(text))


def other_language_lead(text: str, language: str) -> float:
    """The log-probability of the likeliest language, less that of this one or a close relative."""
    scores = language_scores(text)
    akin = next((group for group in map(str.split, _AKIN) if language in group), [language])
    return max(scores.values()) - max(scores[code] for code in akin)


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)
