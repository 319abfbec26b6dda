"""A page that needs no network and no server, and the sentences that it carries."""

import base64
import collections
import gzip
import importlib.resources
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from faithjax.report import answers, meanings, views
from faithjax.report.page_view import for_page
from faithjax.storage.files import Json, to_json_line
from faithjax.tokenization.cleaning import clean_line

SENTENCE_BYTES = 7_800_000
"""The most that the sentences add to a page. With its scripts, it then stays under 8 MB."""


def render(template: str, data: Json, **values: Any) -> str:
    """`data` goes to the scripts, and `values` to the template."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("faithjax.report", "web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    folder = importlib.resources.files("faithjax.report") / "web"
    return environment.get_template(template).render(
        data=data,
        source=lambda name: (folder / name).read_text("utf-8"),
        answers=answers,
        views=views,
        meanings=meanings,
        **values,
    )


def pack_sentences(records: Mapping[str, Sequence[Json]], digits: int, taken: int = 0) -> Json:
    """Groups the runs' records by sentence, and gzips each group for the page to open on demand.

    If not all fit, it keeps those on which the runs differ most, and then the least faithful.
    `taken` is the bytes of what else the page holds.
    """
    sentences: dict[tuple[int, str], dict[str, Json]] = {}
    for label, label_records in records.items():
        for record in label_records:
            if views.has_scores(record):
                key = record["line"], clean_line(record["source"]["text"])
                sentences.setdefault(key, {})[label] = record

    def interest(key: tuple[int, str]) -> tuple[float, float]:
        counts = map(_passed, sentences[key].values())
        shares = [passed / tested for passed, tested in counts if tested] or [1]
        return min(shares) - max(shares), min(shares)

    kept: list[Json] = []
    size = taken
    for key in sorted(sentences, key=interest):
        shown = {label: for_page(record, digits) for label, record in sentences[key].items()}
        packed = gzip.compress(to_json_line(shown).encode(), 6, mtime=0)
        outputs = {
            label: [clean_line(record["target"]["text"]), *_passed(record)]
            for label, record in sentences[key].items()
        }
        entry: Json = {"line": key[0], "source": key[1], "outputs": outputs}
        entry["views"] = base64.b64encode(packed).decode()
        if (size := size + len(json.dumps(entry))) > SENTENCE_BYTES and kept:
            break
        kept.append(entry)
    kept.sort(key=lambda entry: entry["line"])
    seen = collections.Counter[int]()
    for entry in kept:  # In a sweep over several test sets, sentences share their line.
        entry["id"] = f"{entry['line']}{'-' * seen[entry['line']]}"
        seen[entry["line"]] += 1
    tested = any(output[2] for entry in kept for output in entry["outputs"].values())
    listed = [record for by_label in sentences.values() for record in by_label.values()]
    return {
        "labels": list(records),
        "sentences": kept,
        "total": len(sentences),
        "tested": tested,
        "pointer": any(map(views.no_word_shares, listed)),
        "maps": not listed or not all(map(answers.is_question, listed)),
        "context": any("context" in record for record in listed),
    }


def _passed(record: Json) -> tuple[int, int]:
    """The number of output words that pass the tests, and of those that were tested."""
    marks = views.word_marks(record)
    return marks.count(views.PASSED), len(marks) - marks.count(views.UNTESTED)
