"""How often a model is wrongly stopped or let through, and what the default calibration gains.

    python -m benchmarks.any_pair $DATA stops > stops.json
    python -m benchmarks.any_pair $DATA calibration > calibration.json

Both read test sets only. The thresholds were chosen on validation text.
"""

import argparse
import functools
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.aligner_aer import links_by_rule
from benchmarks.labelled import read_set
from faithjax.alignment.aer import alignment_error_rate
from faithjax.analysis.calibration import fixed_rule
from faithjax.analysis.competence import require_competence
from faithjax.analysis.examine import Direction, Texts
from faithjax.analysis.self_calibration import self_calibrated
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.errors import InputError
from faithjax.formats.lines import read_lines
from faithjax.formats.links import parse_gold, swapped
from faithjax.language.codes import language_name
from faithjax.pretrained.loading import Request, open_model
from faithjax.report.cells import Cell, Table, percent
from faithjax.storage.files import Json, to_json

T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES, FILES = (10, 60), 4
"""Each text is cut into so many files of each of these numbers of lines."""

_Pairs = list[tuple[str, str]]


@functools.lru_cache(1)
def _direction(model: str, languages: str) -> Direction:
    source, target = map(language_name, languages.split("-"))
    prefix = None if model == SMOL else f"translate {source} to {target}:"
    translator = open_model(Request(model, languages, prefix=prefix))
    return Direction(translator, model, fixed_rule(translator))


def _read(data: Path, corpus: str, languages: str) -> _Pairs:
    ending = ".gz" * (corpus == "multi30k")
    sides = (read_lines(data / corpus / f"test.{side}{ending}") for side in languages.split("-"))
    return list(zip(*sides, strict=True))


def _cases(data: Path) -> Iterator[tuple[str, str, str, bool, _Pairs]]:
    """The model, the languages, the text's name, whether it should be stopped, and its pairs."""
    europarl = _read(data, "europarl", "en-de")
    system = read_set(data, "hallucinations/guerreiro.de-en.test")
    bad, good = (
        [(row["mt"], row["src"]) for row in system if bool(row["hallucination"]) == wanted]
        for wanted in (True, False)
    )
    detached = [(row["mt"], row["src"]) for row in system if row["full_unsupport"]]
    paragraphs = read_set(data, "hallucinations/mqm-wmt23.en-de.test")
    english, german = zip(*europarl, strict=True)
    for name, pairs in {
        "Europarl": europarl,
        "Paragraphs": list({row["src"]: row["mt"] for row in paragraphs}.items()),
        "Every other line untranslated": [p for a, b in europarl for p in ((b, b), (a, b))],
        "Every other line a hallucination": [
            p for two in zip(bad, good, strict=False) for p in two
        ],
        "Only hallucinations": bad,
    }.items():
        yield T5, "en-de", name, False, pairs
    yield T5, "en-de", "Only fully detached hallucinations", False, detached
    yield T5, "en-de", "Lines shifted by one", True, list(zip(english[1:], german, strict=False))
    for model, corpus, languages, stops in (
        (T5, "hansards", "en-fr", False),
        (T5, "wpt03-ro-en", "en-ro", False),
        (T5, "multi30k", "cs-en", True),
        (T5, "multi30k", "en-cs", True),
        (FLAN, "europarl", "de-en", False),
        (FLAN, "wpt03-ro-en", "en-ro", False),
        (FLAN, "multi30k", "cs-en", True),
        (SMOL, "hansards", "en-fr", False),
    ):
        name = "Romanian news" if "ro" in languages else corpus.capitalize()
        yield model, languages, name, stops, _read(data, corpus, languages)


def stops(data: Path) -> Json:
    rows = []
    for model, languages, name, wanted, pairs in _cases(data):
        row: Json = {"model": model, "languages": languages, "text": name, "should_stop": wanted}
        for size in SIZES:
            starts, found = range(0, min(FILES * size, len(pairs) - size + 1), size), []
            for start in starts:
                texts = Texts(*zip(*pairs[start : start + size], strict=True))
                try:
                    require_competence(_direction(model, languages), texts)
                    found.append(False)
                except InputError:
                    found.append(True)
            row[f"{size} lines"] = {"stopped": sum(found), "files": len(found)}
        logging.info("%s", row)
        rows.append(row)
    return {"cases": rows}


def calibration(data: Path) -> Json:
    """As `align` does with each test set, from English."""
    scores = {}
    for corpus, languages, turn in (("hansards", "en-fr", False), ("europarl", "en-de", True)):
        direction = _direction(FLAN, languages)
        texts = Texts(*zip(*_read(data, corpus, languages), strict=True))
        gold = parse_gold(read_lines(data / corpus / "test.gold"), corpus, base=1)
        start = time.process_time()
        rule = self_calibrated(direction, texts, "whitespace").rule
        found: Json = {"calibrating_s": time.process_time() - start, "signals": rule.signals}
        rules = {"fixed rule": direction.rule, "default": rule}
        for name, links in links_by_rule(direction, texts, rules).items():
            found[name] = alignment_error_rate(links, list(map(swapped, gold)) if turn else gold)
        logging.info("%s", found)
        scores[f"{corpus.capitalize()} {languages}"] = found
    return {"model": FLAN, "scores": scores}


def stops_table(results: Json) -> Table:
    rows: list[list[Cell]] = [
        [
            f"{case['model'].partition('/')[2]}, {case['languages']}",
            case["text"],
            "stop" if case["should_stop"] else "go on",
            *("{stopped} of {files}".format(**case[f"{size} lines"]) for size in SIZES),
        ]
        for case in sorted(results["cases"], key=lambda case: case["should_stop"])
    ]
    columns = ["Model", "Text", "It should", *(f"{size} lines" for size in SIZES)]
    return Table("Files at which `align` stops", columns, rows)


def calibration_table(results: Json) -> Table:
    rows: list[list[Cell]] = [
        [text, *(percent(found[rule]["aer"]) for rule in ("fixed rule", "default"))]
        for text, found in results["scores"].items()
    ]
    return Table("AER of flan-t5-small, in percent", ["Test set", "Fixed rule", "Default"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("study", choices=("stops", "calibration"))
    flags = parser.parse_args()
    os.environ["FAITHJAX_CACHE"] = ""
    reuse_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(to_json((stops if flags.study == "stops" else calibration)(flags.data)))
