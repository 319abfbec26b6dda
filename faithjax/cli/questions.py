"""The flags that ask about a span or a context, for one sentence or for the lines of a file."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import faithjax
from faithjax.cli import streams, table
from faithjax.errors import InputError
from faithjax.formats.lines import LineFile, match_lengths
from faithjax.formats.pair_files import format_by_name

TEXT_OR_FILE = "text, or with --source a file of lines"

_CONTEXTS = ("source_context", "target_context")
_SPAN = re.compile(r"([0-9]{1,9}):([0-9]{1,9})")
_log = logging.getLogger(__name__)


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that takes one sentence, or else --source."""
    parser.add_argument("--text", help="the sentence")
    parser.add_argument("--translation", help="the one to examine (default: the model's own)")
    parser.add_argument("--contrast_text", help="another translation: why this word, and not that?")
    parser.add_argument("--target", help="with --source, a file in place of --translation")
    parser.add_argument("--contrast", help="with --source, a file in place of --contrast_text")


def add_focus_flags(parser: argparse.ArgumentParser, source_contrast: str = "") -> None:
    parser.add_argument(
        "--focus",
        metavar="WORD|START:END|FILE",
        help="explain only this word, or these characters of the translation, counted from 0; "
        "with --source, it may be a file with one for each line",
    )
    if source_contrast:
        parser.add_argument(
            "--source_contrast",
            help=f"how another source would change the focus's probability: {source_contrast}",
        )


def add_context_flags(parser: argparse.ArgumentParser, form: str) -> None:
    parser.add_argument("--source_context", help=f"what stands before the source: {form}")
    parser.add_argument("--target_context", help="likewise before the output, as its forced start")


def open_contexts(flags: argparse.Namespace) -> dict[str, LineFile]:
    return open_lines(flags, *_CONTEXTS)


def open_lines(flags: argparse.Namespace, *names: str) -> dict[str, LineFile]:
    """The files that these flags name, under the keywords of `TextModel`."""
    paths = {name: path for name in names if (path := getattr(flags, name, None)) is not None}
    for name, path in paths.items():
        if format_by_name(path):
            raise InputError(f"--{name} takes plain lines, one for each source; {path} is a table")
    return {f"{name}s": LineFile.open(path, flags.encoding) for name, path in paths.items()}


def beside(sources: LineFile, files: Mapping[str, LineFile]) -> dict[str, Any]:
    """The files, checked to have a line for each source."""
    match_lengths([sources, *files.values()])
    return dict(files)


def parse_focus(text: str | None) -> str | tuple[int, int] | None:
    return (int(span[1]), int(span[2])) if (span := _SPAN.fullmatch((text or "").strip())) else text


def read_focus(flags: argparse.Namespace, sources: LineFile) -> list[Any] | None:
    """Each line's focus: that of the file of this name, or else the same for all."""
    if flags.focus is None:
        return None
    if flags.focus != "-" and (not os.path.exists(flags.focus) or Path(flags.focus).is_dir()):  # noqa: PTH110
        return [parse_focus(flags.focus) if line.strip() else None for line in sources]
    (lines,) = beside(sources, open_lines(flags, "focus")).values()
    return list(map(parse_focus, lines))


def open_texts(flags: argparse.Namespace) -> Callable[[Sequence[str]], dict[str, Any]]:
    """Opens any files at once. The result takes the languages, and gives `TextModel`'s keywords."""
    of_one = flags.text, flags.translation, flags.contrast_text
    is_one = any(text is not None for text in of_one)
    is_many = any((flags.source, flags.target, flags.contrast))
    if is_one == is_many or (flags.text is None and not flags.source):
        raise InputError(
            "give either --text, with any --translation and --contrast_text, "
            "or --source, with any --target and --contrast"
        )
    names = [name for name in (*_CONTEXTS, "source_contrast") if name in flags]
    if is_one:
        given = dict(zip(("sources", "targets", "contrasts"), of_one, strict=True))
        given |= {f"{name}s": getattr(flags, name) for name in names}
        given["focus"] = parse_focus(flags.focus)
        return lambda _: {name: None if one is None else [one] for name, one in given.items()}
    files, more = (
        streams.open_inputs(flags, "source", "target", "contrast"),
        open_lines(flags, *names),
    )

    def read(languages: Sequence[str]) -> dict[str, Any]:
        lines = files.read(languages, second="target")
        texts = {f"{name}s": lines.get(name) for name in ("source", "target", "contrast")}
        return texts | beside(lines["source"], more) | {"focus": read_focus(flags, lines["source"])}

    return read


def show(
    flags: argparse.Namespace, found: "faithjax.Explanation", records: Path | None, *, every: bool
) -> None:
    """Writes any records, table and --output, and the text for the terminal."""
    with table.writer(flags, records) as write:
        for name, of_model in found.records.items():
            for record in of_model:
                write(record, name)
    if flags.output:
        found.save(flags.output)
    streams.emit(None, [found.text(color=streams.has_color(sys.stdout), every=every)])
    _log.info(
        f"Wrote {flags.output}" if flags.output else "Add --output=F.html for a page to explore"
    )
