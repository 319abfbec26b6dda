"""The record: one sentence's results as plain JSON. docs/files.md describes its fields."""

import contextlib
import gc
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from faithjax.alignment.evidence import Units
from faithjax.alignment.formats import Gold, Link
from faithjax.analysis.pairs import Pair
from faithjax.files import FORMAT_VERSION, Json, fingerprint
from faithjax.precision import is_reduced
from faithjax.text.cleaning import clean_line, clean_word
from faithjax.text.tokenizer import Sentence
from faithjax.text.words import SIDES, link_words
from faithjax.translator import Translator


def describe_inputs(
    translator: Translator,
    name: str,
    sources: Iterable[str],
    targets: Iterable[str] | None,
    beam: int,
) -> Json:
    """The settings that say which model examined which text."""
    lines = sources if targets is None else itertools.chain(sources, targets)
    return {
        "model": name,
        "revision": translator.revision,
        **({"pretrained": translator.origin} if translator.origin else {}),
        **({"precision": "bfloat16"} if is_reduced() else {}),
        "data": fingerprint(map(clean_line, lines)),
        "target": "own" if targets is None else "given",
        "beam": beam if targets is None else None,
    }


@contextlib.contextmanager
def building_records() -> Iterator[None]:
    """Pauses the search for cycles, which so many new containers would set off again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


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


def score_matrix(scores: Float[np.ndarray, "target source"], record: Json) -> list[list[float]]:
    """One row for each target piece and one column for each source piece."""
    real = scores[: len(record["target"]["pieces"]), : len(record["source"]["pieces"])]
    return [[rounded(score) for score in row] for row in real.tolist()]


def add_result(
    record: Json, method: str, scores: Float[np.ndarray, "target source"], links: dict[Link, float]
) -> None:
    by_word = word_scores(record, scores) if scores.size else scores
    record.setdefault("scores", {})[method] = score_matrix(scores, record)
    record.setdefault("word_scores", {})[method] = [
        [*map(rounded, row)] for row in by_word.tolist()
    ]
    record.setdefault("links", {})[method] = link_entries(links)


def link_entries(links: dict[Link, float]) -> list[Json]:
    return [{"source": i, "target": j, "confidence": rounded(c)} for (i, j), c in links.items()]


def record_links(record: Json, method: str) -> dict[Link, float]:
    """A record's links as (source word, target word), each with its confidence."""
    return {
        (link["source"], link["target"]): link["confidence"] for link in record["links"][method]
    }


def record_lengths(records: Iterable[Json]) -> list[tuple[int, int]]:
    """How many words each side of each record has."""
    return [(len(record["source"]["words"]), len(record["target"]["words"])) for record in records]


def add_gold(records: Iterable[Json], gold: Iterable[Gold]) -> None:
    for record, links in zip(records, gold, strict=True):
        record["gold"] = {kind: sorted(map(list, own)) for kind, own in links._asdict().items()}


def record_gold(record: Json) -> Gold:
    return Gold(*(frozenset(map(tuple, record["gold"][kind])) for kind in Gold._fields))


def flipped(record: Json) -> Json:
    """The record with its source and target changed over, and its scores and links turned."""
    turned = {
        key: {
            method: [list(column) for column in zip(*rows, strict=True)]
            for method, rows in record[key].items()
        }
        for key in ("scores", "word_scores")
    }
    links = {
        method: link_entries({(j, i): c for (i, j), c in record_links(record, method).items()})
        for method in record["links"]
    }
    for entries in links.values():
        entries.sort(key=lambda link: (link["source"], link["target"]))
    return (
        record | turned | {"source": record["target"], "target": record["source"], "links": links}
    )


def words_by_piece(record: Json, side: str) -> list[list[int]]:
    return [piece["words"] for piece in record[side]["pieces"]]


def units(record: Json, side: str) -> Units:
    return Units.of(
        [clean_word(word["text"]) for word in record[side]["words"]], words_by_piece(record, side)
    )


def source_words(record: Json) -> Int[np.ndarray, " source"]:
    """A number for each source piece that the pieces of one word share, and -1 outside words."""
    members = units(record, "source").pieces
    return (members @ np.arange(1, members.shape[1] + 1) - 1).astype(np.int32)


def word_scores(
    record: Json, scores: Float[np.ndarray, "target source"]
) -> Float[np.ndarray, "target_word source_word"]:
    """A source word has the sum of its pieces' scores, and a target word the mean of its own."""
    source, target = (_members(record[side]) for side in SIDES)
    real = scores[: len(target), : len(source)]
    return (target / np.maximum(target.sum(axis=0), 1)).T @ real @ source


def _members(side: Json) -> Float[np.ndarray, "piece word"]:
    members = np.zeros((len(side["pieces"]), len(side["words"])))
    for row, piece in zip(members, side["pieces"], strict=True):
        row[piece["words"]] = 1
    return members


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
