"""Flags and file handling that several commands share."""

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from faithjax.errors import InputError
from faithjax.files import is_stream, text_output
from faithjax.text.reading import LineFile, open_parallel

_INPUTS = (
    "source",
    "target",
    "reference",
    "gold",
    "links",
    "forward",
    "backward",
    "function_words",
    "tags",
    "contrast",
    "aligner",
    "reverse_aligner",
)
_OUTPUTS = ("output", "records", "translations")


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE[:VARIANT]",
        help="by default the demo; change a key with --config.a.b=value",
    )
    parser.add_argument(
        "--workdir",
        type=path_of,
        help="where the run is kept and resumed (default: runs/ and the config's name)",
    )


def workdir(flags: argparse.Namespace, suffix: str = "") -> Path:
    stem, _, variant = (flags.config or "demo").partition(".py")
    name = Path(stem).name + variant.replace(":", "-").replace(",", "-")
    return flags.workdir or Path("runs", name + suffix)


def add_file_flags(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("--output", type=path_of, help=f"{output} (default: standard output)")
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", required=True, help="a model folder, a Hugging Face folder or a hub name"
    )
    parser.add_argument("--languages", help="for a multilingual model, such as en-fr")
    parser.add_argument("--revision", help="a hub model's branch, tag or commit")
    parser.add_argument("--prefix", help="the text that a pretrained model expects before a source")


def model_options(flags: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(flags, name) for name in ("languages", "revision", "prefix")}


def add_source_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", required=True, help="one sentence a line; - for standard input")


def add_analysis_flags(parser: argparse.ArgumentParser) -> None:
    add_source_flag(parser)
    parser.add_argument("--beam", type=int, default=1, help="the beam's width (default: 1, greedy)")
    parser.add_argument("--target", help="the translation to examine (default: the model's own)")
    parser.add_argument(
        "--records", type=path_of, help="JSON Lines, with a record for each sentence"
    )
    parser.add_argument("--seed", type=int, default=0, help="for the random draws (default: 0)")


def open_inputs(flags: argparse.Namespace, *names: str) -> dict[str, LineFile]:
    """The files that these flags name. It first checks that the outputs can be written."""
    _check_outputs(flags)
    paths = {name: getattr(flags, name) for name in names if getattr(flags, name) is not None}
    return dict(zip(paths, open_parallel(list(paths.values()), flags.encoding), strict=True))


def read_inputs(flags: argparse.Namespace, *names: str) -> dict[str, list[str]]:
    return {name: list(lines) for name, lines in open_inputs(flags, *names).items()}


@contextlib.contextmanager
def open_output(path: Path | None) -> Iterator[TextIO]:
    if path is not None and str(path) != "-":
        with text_output(path) as file:
            yield file
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    yield sys.stdout
    sys.stdout.flush()


def emit(path: Path | None, lines: Iterable[str]) -> None:
    with open_output(path) as file:
        file.writelines(f"{line}\n" for line in lines)


def path_of(text: str) -> Path:
    return Path(text).expanduser()


def names_of(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _check_outputs(flags: argparse.Namespace) -> None:
    taken = {
        path_of(path).resolve(): name for name in _INPUTS if (path := getattr(flags, name, None))
    }
    for name in _OUTPUTS:
        path = getattr(flags, name, None)
        if path is None or str(path) == "-" or is_stream(path):
            continue
        path = path.resolve()
        parent = next(folder for folder in path.parents if folder.exists())
        if path in taken:
            raise InputError(f"--{name} would overwrite the file of --{taken[path]}")
        if path.is_dir() or not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise InputError(f"--{name}: cannot write a file at {path}")
        if path.exists() and _is_part_of_run(path):
            raise InputError(f"--{name} would overwrite {path}, which is part of a run")
        taken[path] = name


def _is_part_of_run(path: Path) -> bool:
    """Whether `experiment` or `train` wrote this file."""
    own = (
        "config.json",
        "results.json",
        "report.html",
        "models",
        "checkpoints",
        "evaluation",
        "data",
    )
    in_model = path.name in ("model.json", "params.npz") or path.name.endswith(
        (".words.json", ".pieces.json", ".model")
    )
    return (in_model and (path.parent / "model.json").exists()) or any(
        part.name in own
        and (part.parent / "config.json").exists()
        and (part.parent / "models").exists()
        for part in (path, *path.parents)
    )
