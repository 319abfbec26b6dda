"""Opening the inputs and outputs that a command's flags name."""

import argparse
import contextlib
import contextvars
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from faithjax.cli.shared import path_of
from faithjax.errors import InputError
from faithjax.formats.pair_files import check_output_name, format_by_name
from faithjax.formats.sides import Sides
from faithjax.storage.files import Json, is_in_model, is_stream, staged, text_output, to_json_line

_SIDES_OF_A_PAIR = ("source", "target", "reference")
_INPUTS = (
    *_SIDES_OF_A_PAIR,
    "gold",
    "links",
    "forward",
    "backward",
    "function_words",
    "tags",
    "contrast",
    "focus",
    "source_context",
    "target_context",
    "source_contrast",
    "aligner",
    "reverse_aligner",
)
_OUTPUTS = (
    "output",
    "records",
    "translations",
    "table",
    "page",
    "kept",
    "kept_source",
    "kept_target",
)

_finished = contextvars.ContextVar[contextlib.ExitStack]("the outputs that await their names")


def open_inputs(flags: argparse.Namespace, *names: str) -> Sides:
    """The texts that these flags name. It first checks that the outputs can be written."""
    check_outputs(flags)
    paths = {name: getattr(flags, name) for name in names if getattr(flags, name) is not None}
    return Sides(paths, flags.encoding, flags.format, flags.columns)


@contextlib.contextmanager
def all_or_no_outputs() -> Iterator[None]:
    """Holds back each file of `open_output` until all are on the disk, which may fill up."""
    with contextlib.ExitStack() as drafts:
        token = _finished.set(drafts)
        try:
            yield
        except BrokenPipeError:  # The files are whole, though `head` has not read all the rest.
            drafts.close()
            raise
        finally:
            _finished.reset(token)


@contextlib.contextmanager
def open_output(path: Path | None) -> Iterator[TextIO]:
    if path is not None and str(path) != "-":
        with contextlib.ExitStack() as stack:
            with text_output(
                path if is_stream(path) else stack.enter_context(staged(path))
            ) as file:
                yield file
            _finished.get().enter_context(stack.pop_all())
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    yield sys.stdout
    sys.stdout.flush()


@contextlib.contextmanager
def record_writer(path: Path | None) -> Iterator[Callable[[Json], None]]:
    """A function that writes one record, or with no path drops it."""
    if path is None:
        yield lambda record: None
        return
    with open_output(path) as file:  # Flushed, so that a full disk stops other outputs in time.
        yield lambda record: print(to_json_line(record), file=file, flush=True)


def emit(path: Path | None, lines: Iterable[str]) -> None:
    with open_output(path) as file:
        file.writelines(f"{line}\n" for line in lines)


def check_outputs(flags: argparse.Namespace, **more_inputs: Sequence[str]) -> None:
    """`more_inputs` are files that a command reads under flags of its own."""
    inputs = [(name, path) for name in _INPUTS if (path := getattr(flags, name, None))]
    inputs += [(name, path) for name, paths in more_inputs.items() for path in paths]
    piped = [name for name, path in inputs if path == "-"]
    if len(piped) > 1 and not (piped[0] == "source" and {*piped} <= {*_SIDES_OF_A_PAIR}):
        raise InputError("standard input can stand for one file only")
    taken = {path_of(path).resolve(): name for name, path in inputs}
    for name in (name for name in _OUTPUTS if name not in more_inputs):
        path = getattr(flags, name, None)
        if path is None or str(path) == "-" or is_stream(path):
            continue
        # These are checked against the source's format once that is known.
        keeps_format = name == "kept" or (flags.command, name) == ("project", "output")
        check_output_name(path, format_by_name(path.name) if keeps_format else None)
        given, path = path, path.resolve()
        parent = next(folder for folder in path.parents if folder.exists())
        if path in taken:
            raise InputError(f"--{name} would overwrite the file of --{taken[path]}")
        if path.is_dir() or not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise InputError(f"--{name}: cannot write a file at {path}")
        if path.exists() and _is_part_of_run(path):
            raise InputError(f"--{name} would overwrite {path}, which is part of a run")
        if is_in_model(given):
            raise InputError(f"--{name} would overwrite {given}, which is part of a model")
        taken[path] = name


def _is_part_of_run(path: Path) -> bool:
    """Whether `experiment` or `train` wrote this file."""
    written = (
        "config.json",
        "results.json",
        "report.html",
        "models",
        "checkpoints",
        "evaluation",
        "data",
        "metrics",
        "tensorboard",
    )
    return any(
        part.name in written
        and (part.parent / "config.json").exists()
        and (part.parent / "models").exists()
        for part in (path, *path.parents)
    )


def has_color(stream: TextIO) -> bool:
    return bool(stream.isatty() or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR")
