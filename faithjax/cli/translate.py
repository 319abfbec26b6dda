"""Translate a file."""

import argparse

import faithjax
from faithjax.cli import shared


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model_flags(parser)
    shared.add_file_flags(parser, "the translations")


def run(flags: argparse.Namespace) -> None:
    sources = shared.read_inputs(flags, "source")["source"]
    shared.emit(flags.output, faithjax.load(flags.model).translate(sources, beam=flags.beam))
