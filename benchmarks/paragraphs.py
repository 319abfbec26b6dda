"""What splitting lines into sentences is worth to `align`, `check` and `translate`, with t5-small.

    python -m benchmarks.paragraphs $DATA > paragraphs.json
    python -m benchmarks.paragraphs $DATA --timing > paragraphs.time.json

Five test sentences are put on a line. The pairing is scored on paragraphs of validation sentences,
of which one is left out, added, or joined to the next by a comma.
"""

import argparse
import itertools
import logging
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import sacrebleu

import faithjax
from benchmarks.labelled import MODEL, read_pairs
from faithjax.alignment.aer import alignment_error_rate
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.formats.lines import read_lines
from faithjax.formats.links import Link, parse_gold, swapped
from faithjax.report.cells import Table, percent
from faithjax.storage.files import Json, to_json
from faithjax.storage.record_parts import final_links

SIZE = 5
CHANGES = ("As it was", "One left out", "One added", "Two joined")
_PAIRED = {"multi30k": "de", "hansards": "fr"}
_ALIGNED = {"hansards": "fr", "europarl": "de"}
_PARAGRAPHS = 10
"""Of each change and set. The constants were chosen on the first lines, and these are the last."""


def joined(lines: Sequence[str]) -> list[str]:
    return [" ".join(lines[at : at + SIZE]) for at in range(0, len(lines), SIZE)]


def by_sentence(
    links: Sequence[Sequence[Link]], sources: Sequence[str], targets: Sequence[str]
) -> Iterator[list[Link]]:
    """Each link goes to the sentence of its source word. One that leaves it is wrong there."""
    for number, of_line in enumerate(links):
        sides = (side[number * SIZE :][:SIZE] for side in (sources, targets))
        starts = [[0, *itertools.accumulate(len(s.split()) for s in side)] for side in sides]
        for (first, last), shift in zip(itertools.pairwise(starts[0]), starts[1], strict=False):
            yield [(i - first, j - shift) for i, j in of_line if first <= i < last]


def alignment(data: Path, folder: str, language: str) -> Json:
    model = faithjax.load(MODEL, languages=f"en-{language}")
    sides = read_pairs(data / folder, "test", language)
    gold = parse_gold(read_lines(data / folder / "test.gold"), folder, base=1)
    gold = gold if folder == "hansards" else list(map(swapped, gold))
    ways = {
        "alone": model.align(*sides).links,
        "split": list(by_sentence(model.align(*map(joined, sides)).links, *sides)),
        "whole": list(
            by_sentence(
                list(map(final_links, model.attribute(*map(joined, sides), methods=["aligner"]))),
                *sides,
            )
        ),
    }
    return {way: alignment_error_rate(links, gold)["aer"] for way, links in ways.items()}


def changed(
    pairs: Sequence[tuple[str, str]], change: str, draws: random.Random
) -> list[tuple[str, str]]:
    """The parts of a paragraph, as they should be paired."""
    parts, at = list(pairs), draws.randrange(len(pairs) - 1)
    source, target = parts[at]
    if change == "One left out":
        parts[at] = source, ""
    elif change == "One added":
        parts[at] = "", target
    elif change == "Two joined":
        second = parts.pop(at + 1)
        parts[at] = f"{source} {second[0]}", f"{target[:-1].strip()}, {second[1]}"
    return parts


def pairing(data: Path, folder: str, language: str, lines: slice) -> Json:
    """The share of paragraphs in which just the sentences that have no partner get none."""
    model, draws = faithjax.load(MODEL, languages=f"en-{language}"), random.Random(0)
    sides = read_pairs(data / folder, "valid", language)
    pairs = [p for p in zip(*sides, strict=True) if all(s.endswith(".") for s in p)][lines]
    found = {}
    for change in CHANGES:
        made = [changed(pairs[n * SIZE :][:SIZE], change, draws) for n in range(len(pairs) // SIZE)]
        texts = ([" ".join(p[side] for p in parts if p[side]) for parts in made] for side in (0, 1))
        right = [
            _unpaired(record) == " ".join("".join(part) for part in parts if not all(part))
            for parts, record in zip(made, model.align(*texts).records, strict=True)
        ]
        found[change] = {"right": sum(right), "size": len(right)}
    return found


def translation(data: Path) -> Json:
    """chrF on Multi30k's first hundred test sentences, with two and five of them on a line."""
    model, found = faithjax.load(MODEL, languages="en-de"), {}
    english, german = (side[:100] for side in read_pairs(data / "multi30k", "test", "de"))
    for size in (2, SIZE):
        sources, references = (
            [" ".join(side[at : at + size]) for at in range(0, len(side), size)]
            for side in (english, german)
        )
        whole = model.batch(sources)  # It gives the model each line as it is.
        ways = {"split": model.translate(sources, beam=1), "whole": model.decode(whole.target)}
        found[str(size)] = {
            way: sacrebleu.corpus_chrf(lines, [references]).score for way, lines in ways.items()
        }
    return found


def timing(data: Path) -> Json:
    """The seconds of `check` on one line of so many words, once its shapes are compiled."""
    model = faithjax.load(MODEL, languages="en-de")
    sides = read_pairs(data / "multi30k", "test", "de")
    ends, found = list(itertools.accumulate(len(line.split()) for line in sides[0])), {}
    for words in (4000, 500, 1000, 2000, 4000):
        count = sum(end <= words for end in ends)
        start = time.perf_counter()
        model.check(*([" ".join(side[:count])] for side in sides))
        found[words] = time.perf_counter() - start
    return {"seconds": {str(words): found[words] for words in sorted(found)}}


def table(results: Json) -> Table:
    rows = [
        [f"AER, {name.title()}", *(percent(scores[way]) for way in ("alone", "split", "whole"))]
        for name, scores in results["alignment"].items()
    ]
    rows += [
        [f"chrF of `translate`, {size} on a line", "", f"{s['split']:.1f}", f"{s['whole']:.1f}"]
        for size, s in results["translation"].items()
    ]
    header = ["Measure", "Each sentence alone", "Paragraphs", "Paragraphs, not split"]
    return Table("t5-small, with five sentences on a line unless stated", header, rows)


def pairing_table(results: Json) -> Table:
    rows = [
        [name.title(), *(f"{found[c]['right']} of {found[c]['size']}" for c in CHANGES)]
        for name, found in results["pairing"].items()
    ]
    title = "Paragraphs in which exactly the sentences without a partner are found"
    return Table(title, ["Set", *CHANGES], rows)


def time_table(results: Json) -> Table:
    seconds = results["seconds"]
    rows = [["Seconds", *(f"{value:.1f}" for value in seconds.values())]]
    return Table("`check` on one line", ["Words", *(f"{int(n):,}" for n in seconds)], rows)


def _unpaired(record: Json) -> str:
    return " ".join(
        record[side]["text"][slice(*part[side])]
        for part in record.get("sentences", ())
        for side, other in itertools.permutations(part)
        if part[other][0] == part[other][1]
    )


def main(data: Path) -> Json:
    last = slice(-_PARAGRAPHS * SIZE, None)
    return {
        "model": MODEL,
        "alignment": {name: alignment(data, name, code) for name, code in _ALIGNED.items()},
        "pairing": {name: pairing(data, name, code, last) for name, code in _PAIRED.items()},
        "translation": translation(data),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--timing", action="store_true")
    flags = parser.parse_args()
    reuse_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(to_json((timing if flags.timing else main)(flags.data)))
