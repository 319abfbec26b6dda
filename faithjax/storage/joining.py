"""Joining the records of a line's sentences into one record of the line."""

import itertools
from collections.abc import Sequence

from faithjax.storage.files import Json
from faithjax.tokenization.words import SIDES


def join_records(parts: Sequence[Json], most_pieces: int) -> Json:
    """The sides, links and scores of parts whose texts add up to the line's, and their `sentences`.

    The matrices of scores grow with the square of a line's length. So they stay empty if a side
    has over `most_pieces` tokens.
    """
    if len(parts) == 1:
        return parts[0]
    record = parts[0] | {side: _side([part[side] for part in parts]) for side in SIDES}
    words = list(zip(*(offsets(parts, side, "words") for side in SIDES), strict=True))
    record["links"] = {
        method: [
            link | {"source": link["source"] + source, "target": link["target"] + target}
            for part, (source, target) in zip(parts, words, strict=True)
            for link in part["links"][method]
        ]
        for method in record["links"]
    }
    is_small = max(len(record[side]["pieces"]) for side in SIDES) <= most_pieces
    for key, unit in (("scores", "pieces"), ("word_scores", "words")):
        record[key] = {m: _diagonal(parts, key, m, unit) if is_small else [] for m in record[key]}
    if "cut" in record:
        record["cut"] = any(part["cut"] for part in parts)
    spans = ([*map(_span, (p[side] for p in parts), offsets(parts, side))] for side in SIDES)
    record["sentences"] = [dict(zip(SIDES, pair, strict=True)) for pair in zip(*spans, strict=True)]
    return record


def offsets(parts: Sequence[Json], side: str, unit: str = "text") -> list[int]:
    """How many characters, `words` or `pieces` of a side come before each part."""
    return [0, *itertools.accumulate(len(part[side][unit]) for part in parts[:-1])]


def _side(parts: Sequence[Json]) -> Json:
    text, pieces, words, spans = "", list[Json](), list[Json](), list[int]()
    for part in parts:
        if "span" in part and part["pieces"]:
            spans += (len(pieces) + position for position in part["span"])
        for piece in part["pieces"]:
            members = [len(words) + n for n in piece["words"]]
            pieces.append(_moved(piece, len(text)) | {"words": members})
        words += (_moved(word, len(text)) for word in part["words"])
        text += part["text"]
    return (
        parts[0]
        | {"text": text, "pieces": pieces, "words": words}
        | ({"span": [spans[0], spans[-1]]} if spans else {})
    )


def _moved(entry: Json, characters: int) -> Json:
    return entry | {"start": entry["start"] + characters, "end": entry["end"] + characters}


def _span(side: Json, offset: int) -> list[int]:
    """Without the space around it. It is empty for the partner that a sentence lacks."""
    words = side["words"] or [{"start": 0, "end": 0}]
    return [offset + words[0]["start"], offset + words[-1]["end"]]


def _diagonal(parts: Sequence[Json], key: str, method: str, unit: str) -> list[list[float]]:
    """The parts' matrices along the diagonal of one, which is empty if all of them are."""
    if not any(part[key][method] for part in parts):
        return []
    width, rows = sum(len(part["source"][unit]) for part in parts), []
    for part, before in zip(parts, offsets(parts, "source", unit), strict=True):
        for row in part[key][method] or [[]] * len(part["target"][unit]):
            rows.append([0.0] * before + row + [0.0] * (width - before - len(row)))
    return rows
