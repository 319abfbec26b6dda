"""Times each `TextModel` method and each command, on one sentence and on many.

The text is from the Hansards' training set, which no race uses. All calls run in one process and
in the table's order, so each finds the programs and the files of those before it.
"""

# ruff: noqa: E501
# One line for each call keeps the table readable.

import contextlib
import logging
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

import faithjax
from benchmarks.speed.peer_inseq import MODEL
from benchmarks.speed.race import Setup, Task, once, stopwatch
from faithjax.cli.main import run
from faithjax.formats.lines import read_lines
from faithjax.storage.files import Json, write_lines

_Lines: TypeAlias = list[str]

MOST_WORDS = 30
"""As in the test set. The training set also has whole paragraphs."""


class Call(NamedTuple):
    """A line of the table.

    Attributes:
        count: How many sentences are many, or 0 if the call takes only one.
        method: Takes the model, the sources and the targets.
        command: Runs in a folder with the files `en` and `fr`, those backwards, and `tagged`.
            `{model}` stands for the model's flags, `{pairs}` for those with both texts, and
            `{text}` for the first source.
        fewest: How many sentences stand for one, if the call needs several.
    """

    count: int
    method: Callable[[faithjax.TextModel, _Lines, _Lines], object] | None
    command: str = ""
    fewest: int = 1


def _tagged(sources: _Lines) -> _Lines:
    return ["<b>{}</b> {}".format(*line.split(" ", 1)) for line in sources]


_QUICK = ["saliency", "occlusion"]
CALLS = {
    "`load`": Call(0, lambda m, s, t: faithjax.load(MODEL, languages="en-fr")),
    "`encode`, `decode`": Call(1000, lambda m, s, t: m.decode(m.encode(t, side="target"))),
    "`batch`": Call(1000, lambda m, s, t: m.batch(s, t)),
    "`translate`": Call(1000, lambda m, s, t: m.translate(s), "translate {model} --source=en"),
    "`align`": Call(1000, lambda m, s, t: m.align(s, t), "align {pairs} --output={count}.links"),
    "`check`": Call(1000, lambda m, s, t: m.check(s, t), "check {pairs}"),
    "`project`": Call(1000, lambda m, s, t: m.project(_tagged(s), t), "project {model} --source=tagged --target=fr"),
    "`calibrate`": Call(100, lambda m, s, t: m.calibrate(s, t), "calibrate {pairs}", fewest=10),
    "`attribute`": Call(16, lambda m, s, t: m.attribute(s, t)),
    "`attribute`, one word": Call(100, lambda m, s, t: m.attribute(s, t, focus=[(0, 1)] * len(s)), "align {pairs} --method=saliency --focus=0:1"),
    "`context`": Call(16, lambda m, s, t: m.context(s, t, source_contexts=s[::-1], target_contexts=t[::-1]), "context {pairs} --source_context=back.en --target_context=back.fr"),
    "`stress`": Call(8, lambda m, s, t: m.stress(s, t), "stress {pairs} --records={count}.jsonl"),
    "`evaluate`, two methods": Call(4, lambda m, s, t: m.evaluate(s, t, methods=_QUICK), "evaluate {pairs} --methods=saliency,occlusion"),
    "`steer`": Call(0, lambda m, s, t: m.steer(s[0], {1: 3})),
    "`explain`, no SmoothGrad": Call(0, lambda m, s, t: m.explain(s[0], methods=_QUICK), "explain {model} --text={text} --methods=saliency,occlusion --output=page.html"),
    "`export`": Call(0, None, "export {model} --output=exported"),
    "`verify`": Call(8, None, "verify {model} --source=en"),
    "`table`": Call(8, None, "table --records={count}.jsonl"),
    "`compare`": Call(8, None, "compare {count}.jsonl {count}.jsonl"),
    "`symmetrize`": Call(1000, None, "symmetrize --forward={count}.links --backward={count}.links"),
    "`aer`": Call(1000, None, "aer --links={count}.links --gold={count}.links"),
}  # fmt: skip


def calls(setup: Setup) -> Json:
    return once(_all_calls, setup)["value"]


def _all_calls(setup: Setup) -> Task:
    sides = (read_lines(setup.data / f"hansards/train.{side}.gz") for side in ("en", "fr"))
    pairs = [
        [line.strip() for line in pair]
        for pair in zip(*sides, strict=True)
        if all(5 <= len(line.split()) <= MOST_WORDS for line in pair)
    ]
    model, timed = faithjax.load(MODEL, languages="en-fr"), stopwatch()

    def measure(call: Call) -> Json:
        def seconds(count: int, as_command: bool = False) -> float:
            texts = [list(side) for side in zip(*pairs[:count], strict=True)]
            work = _command(call, *texts) if as_command else lambda: call.method(model, *texts)
            logging.getLogger("faithjax").setLevel(logging.ERROR)
            return timed(work)["seconds"]

        many = min(call.count and max(call.count // setup.every, call.fewest + 1), len(pairs))
        found: Json = {"count": many}
        if call.method:
            found |= {"first": seconds(call.fewest), "again": seconds(call.fewest)}
            found |= {"many": seconds(many)} if many else {}
        if call.command:
            found["command_on_one"] = seconds(call.fewest, as_command=True)
            found |= {"command_on_many": seconds(many, as_command=True)} if many else {}
        return found

    def measure_all() -> Json:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            return {name: measure(call) for name, call in CALLS.items()}

    return Task(measure_all)


def _command(call: Call, sources: _Lines, targets: _Lines) -> Callable[[], None]:
    files = {"en": sources, "fr": targets, "tagged": _tagged(sources)}
    files |= {"back.en": sources[::-1], "back.fr": targets[::-1]}
    for name, lines in files.items():
        write_lines(Path(name), lines)
    model = f"--model={MODEL} --languages=en-fr"
    line = call.command.format(
        model=model,
        pairs=f"{model} --source=en --target=fr",
        text=shlex.quote(sources[0]),
        count=len(sources),
    )

    def command() -> None:
        with Path("printed").open("w") as file, contextlib.redirect_stdout(file):
            if run([*shlex.split(line), "--quiet"]):
                raise RuntimeError(f"{line} failed")

    return command
