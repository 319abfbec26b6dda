"""Translate a file."""

import argparse

import faithjax
from faithjax.cli import shared


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model_flags(parser)
    shared.add_source_flag(parser)
    parser.add_argument(
        "--beam", type=int, help="the beam's width (default: a pretrained model's own, or 1)"
    )
    shared.add_file_flags(parser, "the translations")


def run(flags: argparse.Namespace) -> None:
    sources = shared.read_inputs(flags, "source")["source"]
    model = faithjax.load(flags.model, **shared.model_options(flags))
    shared.emit(flags.output, model.translate(sources, beam=flags.beam))
