"""What a focus saves beside the whole map, and the memory that a long context takes.

    python -m benchmarks.focus $DATA focus.json

The first is t5-small's saliency for a Hansards passage with 100 target tokens, warm, for its last
word. The second is SmolLM2 with contexts of so many tokens, each in a process of its own.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import faithjax
from benchmarks.labelled import MODEL
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.formats.lines import read_lines
from faithjax.report.cells import Cell, Number, Table
from faithjax.storage.files import Json, write_json

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PIECES, _ROUNDS = 100, 3


def one_word(data: Path) -> Json:
    model = faithjax.load(MODEL, languages="en-fr")
    pairs = zip(
        *(read_lines(data / f"hansards/valid.{side}") for side in ("en", "fr")), strict=True
    )
    source = target = ""
    while len(model.encode([target], side="target")[0]) < _PIECES:
        source, target = (
            f"{a} {b}".strip() for a, b in zip((source, target), next(pairs), strict=True)
        )
    target = model.decode([model.encode([target], side="target")[0][: _PIECES - 1]])[0]
    focus = [(target.rindex(" ") + 1, len(target))]

    def seconds(**options: object) -> float:
        start = time.perf_counter()
        model.attribute([source], [target], **options)
        return time.perf_counter() - start

    rounds = [(seconds(), seconds(focus=focus)) for _ in range(1 + _ROUNDS)][1:]
    whole, one = (statistics.median(times) for times in zip(*rounds, strict=True))
    sizes = len(model.encode([source])[0]), len(model.encode([target], side="target")[0])
    return {"whole": whole, "focus": one, "ratio": whole / one, "tokens": sizes}


def long_context(data: Path, tokens: int) -> Json:
    reuse_freed_memory()
    model = faithjax.load(LANGUAGE_MODEL, languages="en-fr")
    context, count = "", 0
    for line in read_lines(data / "hansards/valid.en"):
        if (count := count + len(model.encode([f"a {line}"], side="target")[0]) - 2) > tokens - 48:
            break
        context += f" {line}"
    start = time.perf_counter()
    (record,) = model.context(
        ["It is red."], ["Elle est rouge."], source_contexts=[context], focus=["Elle"]
    )
    assert all(word["score"] > 0 for word in record["context"]["spans"][0]["source_context"])
    return {
        "tokens": tokens,
        "seconds": time.perf_counter() - start,
        "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }


def table(results: Json) -> Table:
    word = results["one_word"]
    rows: list[list[Cell]] = [
        ["t5-small, the whole map of 100 tokens", Number(word["whole"], ".2f"), ""],
        [f"Its last word, {word['ratio']:.0f} times as quick", Number(word["focus"], ".2f"), ""],
    ]
    rows += [
        [
            f"SmolLM2, `context` with nearly {run['tokens']:,} tokens, compiling included",
            Number(run["seconds"], ".0f"),
            Number(run["peak_bytes"] / 2**30, ".1f"),
        ]
        for run in results["long"]
    ]
    return Table("Time and memory", ["Question", "Seconds", "Peak GiB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    flags = parser.parse_args()
    runs = []
    for tokens in (2048, 4096):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            runs.append(pool.submit(long_context, flags.data, tokens).result())
    write_json(flags.output, {"one_word": one_word(flags.data), "long": runs})


if __name__ == "__main__":
    main()
