"""One sentence's explanation as lines of text."""

import itertools
import re
import unicodedata

import numpy as np

from faithjax.report import answers, views
from faithjax.storage.files import Json

_TOP = 3
_AROUND = 60
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def describe(label: str, record: Json, *, color: bool) -> str:
    """A line for each output word, with its strongest source words by the first two methods."""
    if answers.is_question(record):
        return _describe_answers(label, record, color)
    methods = [method for method, rows in record["scores"].items() if any(rows)]
    methods[1:] = sorted(methods[1:], key=lambda method: method != views.POSTERIOR)
    grids = {method: views.grid(record, method) for method in methods[:2]}
    lines = [safe(text) for text in (label, record["source"]["text"], record["target"]["text"])]
    if not grids:
        return "\n".join(lines)
    first = next(iter(grids.values()))
    columns = [[("", ""), *((mark, mark) for mark in first.marks)]]
    columns.append([(safe(word),) * 2 for word in ("", *first.targets)])
    if any(origins := views.word_origins(record)):
        columns.append([(origin, origin) for origin in ("", *origins)])
    for method, grid in grids.items():
        rows = zip(grid.scores, grid.marks, strict=True)
        cells = (
            _strongest(
                row, grid.sources, color, grey=method == "attention" and mark == views.FAILED
            )
            for row, mark in rows
        )
        columns.append([(safe(method),) * 2, *cells])
    widths = [max(_width(plain) for plain, _ in column) for column in columns]
    lines.append("")
    for row in zip(*columns, strict=True):
        padded = (
            shown + " " * (w - _width(plain)) for (plain, shown), w in zip(row, widths, strict=True)
        )
        lines.append("  ".join(padded).rstrip())
    if contrasts := record.get("contrasts"):
        lines += ["", *(_contrast(contrast, first.sources) for contrast in contrasts)]
        lines.append("By `contrastive`, each other word is held against the model's runner-up.")
    if steering := record.get("steering"):
        lines += ["", *map(_edit, steering["edits"]), f"Steered: {safe(steering['after'])}"]
    return "\n".join(lines)


def _describe_answers(label: str, record: Json, color: bool) -> str:
    """Each span with its strongest words. A context is shown with its cue marked."""
    lines = [safe(text) for text in (label, record["source"]["text"], record["target"]["text"])]
    for span, findings, readings in (found := answers.answers(record)):
        lines += ["", f"{span['start']}:{span['end']} {safe(findings[0])}"]
        lines += [f"  {safe(finding)}" for finding in findings[1:]]
        rows = [
            (reading.method, answers.PARTS[part.name], text)
            for reading in readings
            for part in reading.parts
            for text in _part_lines(part, reading.largest, color)
        ]
        widths = [max(len(row[n]) for row in rows) for n in (0, 1) if rows]
        for above, row in itertools.pairwise([("", "", ""), *rows]):
            heads = ("" if above[: n + 1] == row[: n + 1] else safe(row[n]) for n in (0, 1))
            lines.append("  ".join(["", *map(str.ljust, heads, widths), row[2]]).rstrip())
    return "\n".join(lines if found else [*lines, "", answers.NO_SPANS])


def _part_lines(part: answers.Part, largest: float, color: bool) -> list[str]:
    scores, words = zip(*((word["score"], word["text"]) for word in part.words), strict=True)
    _, strongest = _strongest(np.array(scores), list(words), color, grey=False, scale=largest)
    if part.name not in answers.CONTEXTS:
        return [strongest]
    cue, shown = part.cue, []
    for text, word in part.runs():
        text = f"[{safe(text)} {answers.CUE}]" if word and word is cue else safe(text)
        shown.append(_shaded(text, word["score"] / largest) if word and color else text)
    # Of a long context, only the words around the cue.
    middle = 2 * part.words.index(cue) + 1 if cue else len(shown)
    start = max(0, min(middle - _AROUND, len(shown) - 2 * _AROUND))
    text = "".join(shown[start : start + 2 * _AROUND]).strip()
    return [f" {'… ' * (start > 0)}{text}{' …' * (start + 2 * _AROUND < len(shown))}", strongest]


def _edit(edit: Json) -> str:
    words = (f"{word['text']} (p = {word['probability']:.3g})" for word in edit["likeliest"])
    return safe(f"{views.describe_edit(edit)}: {', '.join(words)}")


def _contrast(contrast: Json, words: list[str]) -> str:
    one, other = (
        f"{safe(said['text'])}{' (unknown)' * said['unknown']} (p = {said['probability']:.3g})"
        for said in (contrast["target"], contrast["foil"])
    )
    sources, _ = _strongest(np.array(contrast["word_scores"]), words, color=False, grey=False)
    return f"{one} against {other}: log ratio {contrast['difference']:.2f}, from{sources}".rstrip()


def legend() -> str:
    return (
        f"{views.PASSED} Each of the three stress tests changes this word. {views.FAILED} At least "
        f"one does not. {views.MIXED} Its pieces differ.\n{views.NO_VERDICT}"
    )


def origin_legend() -> str:
    return f"{views.NO_WORD} {views.NO_WORD_NOTE}\n{views.COPIED}: {views.COPIED_NOTE}"


def _strongest(
    row: np.ndarray, words: list[str], color: bool, *, grey: bool, scale: float = 0.0
) -> tuple[str, str]:
    """A row's top source words with their scores, as plain text and with ANSI colours.

    `scale` is the score that gets the full colour, by default the row's largest.
    """
    largest, plain, shown = np.abs(row).max(initial=0), [], []
    for index in np.argsort(-np.abs(row), kind="stable")[:_TOP]:
        if abs(row[index]) / (largest or 1) >= 0.1:
            digits = ".2f" if largest >= 0.1 else ".2g"
            plain.append(f" {safe(words[index])} {row[index]:{digits}} ")
            shown.append(_shaded(plain[-1], row[index] / (scale or largest), grey=grey))
    return "".join(plain), "".join(shown if color else plain)


def _shaded(text: str, strength: float, *, grey: bool = False) -> str:
    """On a background as dark as the signed `strength`, up to 1."""
    ink = views.GREY if grey else views.BLUE if strength > 0 else views.ORANGE
    share = min(abs(strength), 1)
    back = ";".join(str(round(255 - share * (255 - part))) for part in ink)
    front = "255;255;255" if share > 0.7 else "0;0;0"
    return f"\033[48;2;{back}m\033[38;2;{front}m{text}\033[0m"


def safe(text: str) -> str:
    """Replaces control characters, which a terminal would execute, with spaces."""
    return _CONTROL.sub(" ", text)


def _width(text: str) -> int:
    """In terminal columns: a combining mark takes none, and an East Asian character two."""
    visible = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in visible)
