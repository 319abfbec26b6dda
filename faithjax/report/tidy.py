"""Records as tidy tables: a row for each observation, and the same columns whatever they hold."""

import csv
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np

from faithjax.analysis.totals import metric_columns, unseen_columns
from faithjax.errors import InputError
from faithjax.report.answers import answers
from faithjax.report.exports import inert
from faithjax.storage.files import Json
from faithjax.storage.record_parts import record_links, rounded_lists, word_scores
from faithjax.tokenization.vocabulary import WORD_START
from faithjax.tokenization.words import SIDES

_Rows = Iterator[Sequence[Any]]
_PASSES = (*metric_columns(), *unseen_columns())


def _scores(record: Json, by: str) -> _Rows:
    """A row for each method and pair of units. Two subwords are linked if their words are."""
    sources, targets = (_units(record[side], by) for side in SIDES)
    gold = {
        tuple(link): kind
        for kind in ("possible", "sure")
        for link in record.get("gold", {}).get(kind, ())
    }
    all_links = record.get("links", {})
    for method in {**record["scores"], **all_links} if sources and targets else ():
        scores = _matrix(record, method, by)
        links = record_links(record, method) if method in all_links else None
        for j, target in enumerate(targets):
            for i, source in enumerate(sources):
                pairs = [(one, other) for one in source.words for other in target.words]
                yield (
                    *(method, j, target.text, i, source.text),
                    None if scores is None else scores[j][i],
                    None if links is None else any(pair in links for pair in pairs),
                    next((gold[pair] for pair in pairs if pair in gold), None),
                )


def _outputs(record: Json, by: str) -> _Rows:
    """A word's probability is the product of its pieces', and it passes a test if all do."""
    sources, targets = (_units(record[side], by) for side in SIDES)
    tokens, attention = record.get("tokens"), _matrix(record, "attention", by)
    inside = [i for i, source in enumerate(sources) if source.words]
    for j, target in enumerate(targets):
        entries = [tokens[t] for t in target.pieces] if tokens else []
        log_prob = sum(token["log_prob"] for token in entries) if entries else None
        peak = max(inside, key=attention[j].__getitem__, default=None) if attention else None
        results = (
            [t["tests"][name]["passed"] for t in entries if name in t["tests"]] for name in _PASSES
        )
        yield (
            *(j, target.text, log_prob, None if log_prob is None else math.exp(min(log_prob, 0))),
            *(entries[0][key] if entries else None for key in ("class", "pos")),
            *(peak, None if peak is None else sources[peak].text),
            sum(token["entropy"] for token in entries) / len(entries) if entries else None,
            *(all(passed) if passed else None for passed in results),
        )


def _contrasts(record: Json, by: str) -> _Rows:
    sources, targets = (_units(record[side], by) for side in SIDES)
    for contrast in record.get("contrasts", ()):
        target, foil = contrast["target"], contrast["foil"]
        place = next((j for j, u in enumerate(targets) if contrast["pieces"][0] in u.pieces), None)
        for i, source in enumerate(sources):
            yield (
                *(place, target["text"], foil["text"], target["probability"], foil["probability"]),
                *(contrast["difference"], i, source.text),
                contrast["word_scores" if by == "words" else "scores"][i],
            )


def _spans(record: Json, by: str) -> _Rows:
    """A row for each examined span, method and word that the model had read."""
    if by != "words":
        raise InputError("a table of spans is by words; the records have the pieces' scores")
    for span, _, readings in answers(record):
        foil = span.get("foil", {}).get("text"), span.get("difference"), span.get("gain")
        about = span["start"], span["end"], span["text"], span["probability"], *foil
        for method, _, parts in readings:
            for part in parts:
                for word in part.words:
                    yield (
                        *about,
                        method,
                        part.name,
                        *map(word.get, ("start", "end", "text", "score")),
                    )


class _Kind(NamedTuple):
    rows: Callable[[Json, str], _Rows]
    columns: str


KINDS = {
    "scores": _Kind(_scores, "method target_index target source_index source score linked gold"),
    "outputs": _Kind(
        _outputs,
        "target_index target log_prob probability word_class pos peak_index peak entropy "
        + " ".join(f"passed_{name}" for name in _PASSES),
    ),
    "contrasts": _Kind(
        _contrasts,
        "target_index target foil target_probability foil_probability log_ratio "
        "source_index source score",
    ),
    "spans": _Kind(
        _spans,
        "target_start target_end target probability foil log_ratio gain "
        "method part start end word score",
    ),
}


def columns(of: str, by: str) -> list[str]:
    for name, value, known in (("of", of, list(KINDS)), ("by", by, ["words", "pieces"])):
        if value not in known:
            raise InputError(f"a table is {name} {', '.join(known)}, and not {name} {value!r:.40}")
    return ["model", "line", *KINDS[of].columns.split()]


def is_flag(column: str) -> bool:
    """Whether it holds True, False or nothing."""
    return column == "linked" or column.startswith("passed_")


def rows(record: Json, of: str, by: str, model: str | None = None) -> _Rows:
    start = model or record["settings"]["model"], record["line"]
    return ((*start, *row) for row in KINDS[of].rows(record, by))


def csv_writer(file: TextIO, of: str, by: str, *, tabs: bool = False) -> Callable[..., None]:
    """Writes the header, and returns a function that writes a record's rows. Text is quoted."""
    writer = csv.writer(
        file, delimiter="\t" if tabs else ",", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writerow(columns(of, by))

    def write(record: Json, model: str | None = None) -> None:
        writer.writerows(
            [inert(cell) if isinstance(cell, str) else cell for cell in row]
            for row in rows(record, of, by, model)
        )

    return write


class _Unit(NamedTuple):
    text: str
    pieces: list[int]
    words: list[int]


def _units(side: Json, by: str) -> list[_Unit]:
    if by == "pieces":
        return [
            _Unit(piece["text"] or WORD_START, [n], piece["words"])
            for n, piece in enumerate(side["pieces"])
        ]
    units = [_Unit(word["text"], [], [n]) for n, word in enumerate(side["words"])]
    for n, piece in enumerate(side["pieces"]):
        for word in piece["words"]:
            units[word].pieces.append(n)
    return units


def _matrix(record: Json, method: str, by: str) -> list[list[float]] | None:
    if not any(scores := record["scores"].get(method, ())):
        return None
    if by == "pieces":
        return scores
    stored = record.get("word_scores", {}).get(method)
    return stored or rounded_lists(word_scores(record, np.array(scores, float)))
