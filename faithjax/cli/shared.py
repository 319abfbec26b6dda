"""Flags and file handling that several commands share."""

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import faithjax
from faithjax.cli import runtime
from faithjax.errors import InputError
from faithjax.files import Json, PathLike, is_remote, is_stream, text_output, to_json_line
from faithjax.text.pair_files import FORMATS
from faithjax.text.sides import Sides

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
        help="where the run is kept and resumed (default: runs/ and the config's name)",
    )
    runtime.add_flags(parser)


def workdir(flags: argparse.Namespace, suffix: str = "") -> PathLike:
    stem, _, variant = (flags.config or "demo").partition(".py")
    name = Path(stem).name + variant.replace(":", "-").replace(",", "-")
    if flags.workdir and is_remote(flags.workdir):
        return flags.workdir
    return path_of(flags.workdir) if flags.workdir else Path("runs", name + suffix)


def add_file_flags(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("--output", type=path_of, help=f"{output} (default: standard output)")
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")


def add_model_flags(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--model", required=required, help="a model folder, a Hugging Face folder or a hub name"
    )
    parser.add_argument("--languages", help="for a multilingual model, such as en-fr")
    parser.add_argument("--revision", help="a hub model's branch, tag or commit")
    parser.add_argument("--prefix", help="the text that a pretrained model expects before a source")


def model_options(flags: argparse.Namespace) -> dict[str, Any]:
    names = ("languages", "revision", "prefix", "skip_long")
    return {name: getattr(flags, name) for name in names if name in flags}


def add_source_flag(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--source", required=required, help="sentences or pairs, one a line; - for standard input"
    )
    parser.add_argument(
        "--format", choices=FORMATS, default="auto", help="of the texts (default: as they look)"
    )


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that runs a model over a text."""
    add_model_flags(parser)
    add_source_flag(parser)
    parser.add_argument(
        "--skip_long", action="store_true", help="treat a sentence over the limit as an empty line"
    )
    parser.add_argument(
        "--precision",
        choices=("float32", "bfloat16"),
        default="float32",
        help="of matrix products (default: float32)",
    )
    runtime.add_flags(parser)


def add_analysis_flags(parser: argparse.ArgumentParser) -> None:
    add_run_flags(parser)
    add_beam_and_seed_flags(parser)
    parser.add_argument("--target", help="the translation to examine (default: the model's own)")
    parser.add_argument(
        "--records", type=path_of, help="JSON Lines, with a record for each sentence"
    )


def add_beam_and_seed_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--beam", type=int, default=1, help="the beam's width (default: 1, greedy)")
    parser.add_argument("--seed", type=int, default=0, help="for the random draws (default: 0)")


def open_inputs(flags: argparse.Namespace, *names: str) -> Sides:
    """The texts that these flags name. It first checks that the outputs can be written."""
    check_outputs(flags)
    paths = {name: getattr(flags, name) for name in names if getattr(flags, name) is not None}
    return Sides(paths, flags.encoding, flags.format)


def in_users_order(model: "faithjax.TextModel", swap: bool) -> tuple[str, ...]:
    return model.languages[::-1] if swap else model.languages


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


@contextlib.contextmanager
def record_writer(path: Path | None) -> Iterator[Callable[[Json], None]]:
    """A function that writes one record, or with no path drops it."""
    if path is None:
        yield lambda record: None
        return
    with open_output(path) as file:
        yield lambda record: print(to_json_line(record), file=file)


def emit(path: Path | None, lines: Iterable[str]) -> None:
    with open_output(path) as file:
        file.writelines(f"{line}\n" for line in lines)


def path_of(text: str) -> Path:
    return Path(text).expanduser()


def names_of(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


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
        "metrics",
        "tensorboard",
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
