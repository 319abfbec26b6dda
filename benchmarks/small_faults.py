"""How often `check` flags small faults with t5-small, and how often it flags sound lines.

    python -m benchmarks.small_faults $DATA > small-faults.json

The rules were made with these in view: DEMETR's odd ids, Guerreiro's dev rows, the first 300 pairs
of the Hansards' validation set, the first 100 Romanian pairs, and faults put into those. The rest
is reported here.
"""

import logging
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import faithjax
from benchmarks.labelled import MODEL, read_pairs, read_set
from faithjax.checking.small_faults import SMALL_FAULTS
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.language.negation import find_negations
from faithjax.language.numbers import find_numbers
from faithjax.language.spelling import letter_words, likeness
from faithjax.report.cells import Table, percent
from faithjax.storage.files import Json, to_json

_DEMETR = {
    "number": "A changed number",
    "negation": "A negation",
    "name": "A changed name",
    "antonym": "An antonym",
    "untranslated": "One word untranslated",
    "": "Sound lines",
}
_NAMES = ("Fischer", "Portugal", "Maria", "Toronto", "Ionescu")
_MADE = 25
"""The most faults of one kind that are put into a set."""


def shares(records: Sequence[Json]) -> Json:
    """The share of lines with each flag, with any small fault's, and with any."""
    flags = [set(record["check"]["flags"]) for record in records]
    wanted = {**{flag: {flag} for flag in SMALL_FAULTS}, "small": {*SMALL_FAULTS}}
    found = {name: sum(bool(f & of_name) for f in flags) for name, of_name in wanted.items()}
    found["any"] = sum(map(bool, flags))
    return {"size": len(flags), **{name: count / len(flags) for name, count in found.items()}}


def demetr(data: Path) -> Json:
    rows = read_set(data, "hallucinations/demetr.de-en")
    model = faithjax.load(MODEL, languages="en-de")
    records = model.check(*([row[key] for row in rows] for key in ("src", "mt")), swap=True)
    return {
        name: {
            part: shares(
                [
                    record
                    for row, record in zip(rows, records, strict=True)
                    if row["fault"] == fault and row["id"] % 2 in remainders
                ]
            )
            for part, remainders in (("held_out", [0]), ("all", [0, 1]))
        }
        for fault, name in _DEMETR.items()
    }


def put_in(record: Json, language: str, draws: random.Random) -> Iterator[tuple[str, str]]:
    """A sound pair's translation with one fault, for each kind that it has a place for."""
    source, target = (record[side]["text"] for side in ("source", "target"))
    words = letter_words(target)

    def changed(start: int, end: int, text: str) -> str:
        return target[:start] + text + target[end:]

    if numbers := [n for n in find_numbers(target, language) if min(n.values, default=0) > 1]:
        number = draws.choice(numbers)
        other = int(min(number.values)) + draws.randint(1, 9)
        yield "number", changed(number.start, number.end, str(other))
    negations = find_negations(target, words, language)
    if len(negations.plain) == 1 and negations.plain[0].text in ("nicht", "pas", "nu"):
        dropped = [*negations.plain, *(w for w in negations.implied if w.text in ("ne", "n"))]
        letters = list(target)
        for word in dropped:
            letters[word.start : word.end] = " " * len(word.text)
        yield "negation", " ".join("".join(letters).split())
    if names := [w for w in words[1:] if w.text.istitle() and len(w.text) > 3 and w.text in source]:
        name = draws.choice(names)
        yield "name", changed(name.start, name.end, draws.choice(_NAMES))
    linked = [
        (
            record["source"]["words"][link["source"]]["text"],
            record["target"]["words"][link["target"]],
        )
        for link in record["links"]["aligner"]
    ]
    linked = [(s, t) for s, t in linked if s.isalpha() and s.islower() and len(s) > 3]
    if linked := [(s, t) for s, t in linked if likeness(s, t["text"]) < 0.7]:
        english, word = draws.choice(linked)
        yield "untranslated", changed(word["start"], word["end"], english)
    yield "copy", source


def from_english(language: str, sources: Sequence[str], targets: Sequence[str]) -> Json:
    """Sound pairs, and the same with faults put in."""
    model, draws = faithjax.load(MODEL, languages=f"en-{language}"), random.Random(0)
    records, made = model.check(sources, targets), dict[str, list[tuple[str, str]]]()
    for record in (record for record in records if not record["check"]["marks"]):
        for kind, target in put_in(record, language, draws):
            made.setdefault(kind, []).append((record["source"]["text"], target))
    return {"sound": shares(records)} | {
        kind: shares(model.check(*zip(*pairs[:_MADE], strict=True), force=True))
        for kind, pairs in made.items()
    }


def main(data: Path) -> Json:
    sets = {
        "Europarl en-de": ("de", "europarl", slice(200)),
        "Hansards en-fr": ("fr", "hansards", slice(200)),
        "WPT03 en-ro": ("ro", "wpt03-ro-en", slice(100, None)),
    }
    made = {
        name: from_english(code, *(side[lines] for side in read_pairs(data / folder, "test", code)))
        for name, (code, folder, lines) in sets.items()
    }
    english, french = (side[:_MADE] for side in read_pairs(data / "multi30k", "test", "fr"))
    czech = read_pairs(data / "multi30k", "test", "cs")[1][:_MADE]
    other = faithjax.load(MODEL, languages="en-de").check(english * 2, french + czech, force=True)
    return {"model": MODEL, "demetr": demetr(data), "made": made, "other_language": shares(other)}


def demetr_table(results: Json) -> Table:
    rows = []
    for fault, name in _DEMETR.items():
        held_out, every = (results["demetr"][name][part] for part in ("held_out", "all"))
        flag = percent(held_out[fault]) if fault in SMALL_FAULTS else ""
        rows.append(
            [name, str(held_out["size"]), flag, *(percent(s["any"]) for s in (held_out, every))]
        )
    header = ["Lines", "Held out", "By its own flag", "By any flag", "By any, with the dev half"]
    return Table("DEMETR de-en, in percent of lines flagged", header, rows)


def made_table(results: Json) -> Table:
    kinds = {kind: kind for kind in ("number", "negation", "name", "untranslated")}
    kinds |= {"copy": "untranslated"}
    rows = [
        [name] + [f"{round(s[k][f] * s[k]['size'])} of {s[k]['size']}" for k, f in kinds.items()]
        for name, s in results["made"].items()
    ]
    header = ["Set", "Number", "Negation dropped", "Name", "One word in English", "All in English"]
    return Table("Faults that were put in, and that their own flag finds", header, rows)


def alarm_table(*files: Json) -> Table:
    """From this study's results, and those of `check_accuracy`."""
    small, accuracy = files
    sets = {"DEMETR de-en": small["demetr"]["Sound lines"]["held_out"], **accuracy["sound"]}
    sets |= {name: found["sound"] for name, found in small["made"].items()}
    columns = [*SMALL_FAULTS, "small", "any"]
    rows = [[n, f"{s['size']:,}", *(percent(s[key]) for key in columns)] for n, s in sets.items()]
    header = ["Set", "Lines", *(f"`{flag}`" for flag in SMALL_FAULTS), "Any of these", "Any flag"]
    return Table("Sound lines that are flagged, in percent", header, rows)


if __name__ == "__main__":
    reuse_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(to_json(main(Path(sys.argv[1]))))
