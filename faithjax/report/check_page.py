"""The page of `check`: its worst lines as a list, each of which opens in the explorer."""

import itertools
from collections.abc import Iterator

from faithjax.report.checks import MARKED, WORD_SCORES, Worst, badness, small_faults
from faithjax.report.page import pack_sentences, render
from faithjax.storage.files import Json

MOST_LINES = 1000


def render_checks(worst: Worst) -> str:
    records = worst.records()[:MOST_LINES]
    settings: Json = (
        records[0]["settings"]
        if records
        else {"model": "", "check_threshold": MARKED, "checks_left_out": []}
    )
    data = pack_sentences({settings["model"]: records}, 3)
    ids = {sentence["line"]: sentence["id"] for sentence in data["sentences"]}
    lines = [_row(record, ids.get(record["line"])) for record in records]
    opening = {"line": next((row["id"] for row in lines if row["id"]), ""), "scale": "all"}
    data |= {"lines": lines, "marked": MARKED, "opening": opening}
    return render("check.html.jinja", data, worst=worst, settings=settings)


def _row(record: Json, sentence: str | None) -> Json:
    """A line of the list. Scores are not rounded, so the page marks the same words as the table."""
    found = record["check"]
    row = {key: found[key] for key in ("hallucination", "omission", "flags")}
    row |= {side: list(_stretches(record, side)) for side in WORD_SCORES}
    row |= {"worst": badness(found), "faults": small_faults(record), "unit": record.get("id", "")}
    return row | {"line": record["line"], "id": sentence}


def _stretches(record: Json, side: str) -> Iterator[tuple[str, list[tuple[str, float]]]]:
    """A side's text, divided where small faults begin and end, as (their flags, parts).

    A part is a word with its score, or the space between two words.
    """
    text, words = record[side]["text"], record[side]["words"]
    scores, flags = [0.0] * len(text), [list[str]() for _ in text]
    for word, score in zip(words, record["check"][WORD_SCORES[side]], strict=True):
        scores[word["start"] : word["end"]] = [score] * (word["end"] - word["start"])
    for mark in (mark for mark in record["check"]["marks"] if mark["side"] == side):
        for of_character in flags[mark["start"] : mark["end"]]:
            of_character.append(mark["flag"])
    for names, stretch in itertools.groupby(range(len(text)), flags.__getitem__):
        parts = itertools.groupby(stretch, scores.__getitem__)
        yield ", ".join(names), [("".join(text[n] for n in part), score) for score, part in parts]
