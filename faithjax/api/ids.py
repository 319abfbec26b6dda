"""Between a model's token ids and text."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from faithjax.analysis.pairs import encode_lines
from faithjax.errors import InputError
from faithjax.models.interface import end_ids
from faithjax.storage.translator import Translator
from faithjax.tokenization.words import SIDES


def to_ids(translator: Translator, texts: Iterable[str], side: str) -> list[list[int]]:
    _check_side(side)
    return [sentence.ids for sentence in encode_lines(translator, side, texts, "the texts")]


def to_texts(translator: Translator, ids: Any, mask: Any, side: str) -> list[str]:
    """Each row up to its end token, and without the prompt around a source."""
    _check_side(side)
    tokenizer, rows = getattr(translator, side), _rows("ids", ids)
    if mask is not None:
        marks = _rows("mask", mask)
        if list(map(len, marks)) != list(map(len, rows)):
            raise InputError("the mask must have the shape of the ids")
        rows = [row[kept > 0] for row, kept in zip(rows, marks, strict=True)]
    texts, size = [], len(tokenizer.vocabulary)
    ends = end_ids(translator.model) if side == "target" else (tokenizer.end_id,)
    for row in (array.tolist() for array in rows):
        if outside := [index for index in row if not 0 <= index < size]:
            raise InputError(f"the {side} has ids from 0 to {size - 1}, and no {outside[0]}")
        start, end = tokenizer.prompt.span(row)
        row = row[start * (start == len(tokenizer.prompt.before)) : end]
        length = next((n + 1 for n, index in enumerate(row) if index in ends), len(row))
        texts.append(tokenizer.decode(row[:length]).text)
    return texts


def _rows(name: str, value: Any) -> list[np.ndarray]:
    fault = f"{name} must have a row of whole numbers for each sentence, as [[4, 5, 2]] has"
    try:
        rows = [np.asarray(row) for row in value]
    except (TypeError, ValueError) as error:
        raise InputError(fault) from error
    if any(row.ndim != 1 or (row.size and row.dtype.kind not in "iub") for row in rows):
        raise InputError(fault)
    return [row.astype(int) for row in rows]


def _check_side(side: str) -> None:
    if side not in SIDES:
        raise InputError(f"unknown side {side!r:.40}; choose from {', '.join(SIDES)}")
