"""Edits of attention as a command line spells them."""

import re
from collections.abc import Sequence

from faithjax.errors import InputError

_EDIT = re.compile(r"(.+?):(?!:)(.+)", re.DOTALL)
_BETWEEN = re.compile(r"(?<=.),(?!,|=|$)")
"""A comma parts two words, unless it ends one."""


def read_edits(flag: str, texts: Sequence[str] | None) -> dict[int | str, dict[int | str, float]]:
    """From `1:4` or `Hund:man=0.7,dog=0.3` to each output word's weights."""
    edits: dict[int | str, dict[int | str, float]] = {}
    for text in texts or ():
        match = _EDIT.fullmatch(text)
        parts = _BETWEEN.split(match[2]) if match else []
        if not match or any(_EDIT.fullmatch(part) for part in parts[1:]):
            raise InputError(
                f"--{flag} takes one OUTPUT:SOURCE, such as 1:4, not {text!r}; repeat it for more"
            )
        weights = edits.setdefault(_word(match[1]), {})
        for part in parts:
            if flag == "hide" and "=" in part[1:]:
                raise InputError(f"--hide takes words without weights, not {part!r}")
            word, _, weight = part.rpartition("=") if "=" in part[1:] else (part, "", "1")
            try:
                weights[_word(word)] = float(weight)
            except ValueError as error:
                raise InputError(f"--{flag}: the weight {weight!r} is no number") from error
    return edits


def _word(text: str) -> int | str:
    text = text.strip()
    return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else text
