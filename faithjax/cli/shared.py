"""Flags that several commands share."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from faithjax.cli import runtime
from faithjax.formats.pair_files import FORMATS
from faithjax.storage.files import PathLike, is_remote, local_path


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
    path, _, variant = (flags.config or "demo").partition(".py:")
    name = Path(path).name.removesuffix(".py") + re.sub("[:,]", "-", variant and f":{variant}")
    if flags.workdir and is_remote(flags.workdir):
        return flags.workdir
    return path_of(flags.workdir) if flags.workdir else Path("runs", name + suffix)


def add_file_flags(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("--output", type=path_of, help=f"{output} (default: standard output)")
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")


def add_model_flags(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--model",
        required=required,
        help="a model folder, a Hugging Face or CTranslate2 folder, or a hub name",
    )
    parser.add_argument(
        "--tokenizer",
        help="of a CTranslate2 folder: a SentencePiece model, a tokenizer.json, subword-nmt codes, "
        "moses+CODES, or none for text that is split already; or SOURCE,TARGET",
    )
    parser.add_argument("--languages", help="for a multilingual model, such as en-fr")
    parser.add_argument("--revision", help="a hub model's branch, tag or commit")
    parser.add_argument("--prefix", help="the text that a pretrained model expects before a source")
    parser.add_argument(
        "--prompt", help=r"all that a language model reads, as in 'English: {source}\nFrench:'"
    )
    parser.add_argument(
        "--prompt_scores", action="store_true", help="score its instruction and examples too"
    )
    parser.add_argument(
        "--dtype", choices=("float32", "bfloat16"), help="of the weights (default: float32)"
    )
    parser.add_argument("--shard", action="store_true", help="split the weights over the devices")


def model_options(flags: argparse.Namespace) -> dict[str, Any]:
    names = ("languages", "revision", "prefix", "skip_long", "batch_tokens")
    further = ("prompt", "prompt_scores", "dtype", "shard", "tokenizer")
    given = {
        name: value for name in further if (value := getattr(flags, name)) not in (None, False)
    }
    return {name: getattr(flags, name) for name in names if name in flags} | given


def add_source_flag(
    parser: argparse.ArgumentParser, *, required: bool = True, more_formats: Sequence[str] = ()
) -> None:
    parser.add_argument(
        "--source", required=required, help="sentences or pairs, one a line; - for standard input"
    )
    parser.add_argument(
        "--format",
        choices=(*FORMATS, *more_formats),
        default="auto",
        help="of the texts (default: as they look)",
    )
    parser.add_argument("--columns", help="of a table: source,target[,reference] by name or number")


def add_run_flags(
    parser: argparse.ArgumentParser, more_formats: Sequence[str] = (), *, required: bool = True
) -> None:
    """For a command that runs a model over a text."""
    add_model_flags(parser)
    add_source_flag(parser, required=required, more_formats=more_formats)
    parser.add_argument(
        "--skip_long", action="store_true", help="treat a sentence over the limit as an empty line"
    )
    parser.add_argument(
        "--batch_tokens", type=int, help="positions in a batch (default: by model and memory)"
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
    parser.add_argument("--target", help="the translation to examine (default: the model's own)")
    parser.add_argument(
        "--records", type=path_of, help="JSON Lines, with a record for each sentence"
    )


def changed(flags: argparse.Namespace) -> dict[str, Any]:
    """The flags without `--format` and `--encoding` at their defaults, which are not None."""
    usual = {"format": "auto", "encoding": "utf-8"}
    return {name: value for name, value in vars(flags).items() if value != usual.get(name)}


def path_of(text: str) -> Path:
    return local_path(text)


def names_of(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
