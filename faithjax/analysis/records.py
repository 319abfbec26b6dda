"""The record: one sentence's results as plain JSON. docs/files.md describes its fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from faithjax.analysis.pairs import Pair
from faithjax.files import FORMAT_VERSION, Json, fingerprint
from faithjax.text.tokenizer import Sentence
from faithjax.text.words import clean_line, link_words
from faithjax.translator import Translator


def describe_inputs(
    translator: Translator,
    name: str,
    sources: Sequence[str],
    targets: Sequence[str] | None,
    beam: int,
) -> Json:
    """The settings that say which model examined which text."""
    lines = sources if targets is None else [*sources, *targets]
    return {
        "model": name,
        "revision": translator.revision(),
        **({"pretrained": translator.origin} if translator.origin else {}),
        "data": fingerprint(map(clean_line, lines)),
        "target": "own" if targets is None else "given",
        "beam": beam if targets is None else None,
    }


def new_record(line: int, pair: Pair, settings: Json, words: str = "whitespace") -> Json:
    """The part that all commands share: both texts, with their pieces and words."""
    pieces = pair.source.pieces
    prefix = next((i for i, piece in enumerate(pieces) if piece.word is not None), 0)
    return {
        "format_version": FORMAT_VERSION,
        "line": line,
        "settings": settings,
        "source": {**_side(pair.source, words), "span": [prefix, len(pieces)]},
        "target": _side(pair.target, words),
    }


def rounded(value: Any) -> float:
    """Five significant digits keep records small."""
    return float(f"{value:.5g}")


def score_matrix(scores: Float[np.ndarray, "target source"], pair: Pair) -> list[list[float]]:
    """One row for each target piece and one column for each source piece."""
    real = scores[: len(pair.target.pieces), : len(pair.source.pieces)]
    return [[rounded(score) for score in row] for row in real.tolist()]


def _side(sentence: Sentence, mode: str) -> Json:
    words = link_words(sentence.text, mode)
    pieces = []
    for piece in sentence.pieces:
        start = piece.span.start
        end = max(piece.span.end, start + 1)  # A bare word-start piece belongs to what follows.
        overlapped = [i for i, word in enumerate(words) if word.start < end and start < word.end]
        lies_in = [] if piece.word is None else overlapped
        pieces.append({"id": piece.id, **piece.span._asdict(), "words": lies_in})
    return {"text": sentence.text, "pieces": pieces, "words": [word._asdict() for word in words]}
