"""Write a fine-tuned Hugging Face model as a folder that `transformers` loads."""

import argparse

import faithjax
from faithjax.cli import shared


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model_flags(parser)
    parser.add_argument("--output", required=True, help="a folder that does not exist yet")


def run(flags: argparse.Namespace) -> None:
    faithjax.load(flags.model, **shared.model_options(flags)).export(flags.output)
