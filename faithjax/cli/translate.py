"""Translate a file."""

import argparse

import faithjax
from faithjax.cli import shared, streams


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_run_flags(parser)
    parser.add_argument(
        "--beam", type=int, help="the beam's width (default: a pretrained model's own, or 1)"
    )
    parser.add_argument(
        "--early_stopping",
        action="store_true",
        help="end a beam search once as many hypotheses have ended as the beam is wide",
    )
    shared.add_file_flags(parser, "the translations")


def run(flags: argparse.Namespace) -> None:
    files = streams.open_inputs(flags, "source")
    model = faithjax.load(flags.model, **shared.model_options(flags))
    sources = files.read(model.languages)["source"]
    lines = model.translate_lazily(sources, beam=flags.beam, early_stopping=flags.early_stopping)
    streams.emit(flags.output, lines)
