"""The flags for score methods and for reference links."""

import argparse
from typing import Any

from faithjax.cli import options
from faithjax.formats.reference_links import ReferenceLinks
from faithjax.options import ScoreOptions, warn_unused


def add_score_flags(parser: argparse.ArgumentParser) -> None:
    options.add_flags(parser, ScoreOptions, but=["swap"])
    parser.add_argument("--reverse_model", help="one of the other direction, to symmetrise with")
    parser.add_argument("--reverse_prefix", help="--prefix for that model")
    parser.add_argument("--reverse_prompt", help="--prompt for that model")
    parser.add_argument("--reverse_tokenizer", help="--tokenizer for that model")
    parser.add_argument("--reverse_aligner", help="--aligner for that model")


def score_options(flags: argparse.Namespace) -> dict[str, Any]:
    if not flags.records:
        warn_unused(
            vars(flags), ["target_prefix"], "on the output: add --records to keep its scores"
        )
    return options.given(flags, ScoreOptions, "reverse_aligner")


def add_reference_flags(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--gold", help="i-j is a sure link, ipj or i?j a possible one")
    parser.add_argument(
        "--gold_base",
        type=int,
        choices=(0, 1),
        help="what the gold links count from; needed unless the files prove it",
    )
    parser.add_argument("--swap_gold", action="store_true", help="gold has the target word first")
    parser.add_argument("--forward", help="instead, a statistical aligner's source-target links")
    parser.add_argument("--backward", help="and its target-source links")


def reference_options(flags: argparse.Namespace) -> dict[str, Any]:
    return options.given(flags, ReferenceLinks)
