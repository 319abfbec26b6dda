"""The marks that end a sentence."""

import regex

STOP = regex.compile(r"[\p{Sentence_Terminal}…\u037e]+[\p{Pe}\p{Pf}\p{Quotation_Mark}]*")
"""Unicode's property lacks the ellipsis and the Greek question mark."""


def is_stop(word: str) -> bool:
    """Whether a word is sentence-final punctuation, in any script, with any closing quotes.

    The unknown word is shown as ⁇, which Unicode counts as such a mark, and is no stop.

    >>> [is_stop(word) for word in (".", "?!", "。", "।", "؟", '."', ",", "a.", "⁇")]
    [True, True, True, True, True, True, False, False, False]
    """
    return "⁇" not in word and bool(STOP.fullmatch(word))
