"""Combine the links of two translation directions."""

import argparse

from faithjax.alignment.formats import format_links, parse_links
from faithjax.alignment.symmetrize import DEFAULT_HEURISTIC, HEURISTICS, symmetrize
from faithjax.cli import shared


def add_heuristic_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--heuristic",
        choices=HEURISTICS,
        default=DEFAULT_HEURISTIC,
        metavar="NAME",
        help=f"{', '.join(HEURISTICS)} (default: {DEFAULT_HEURISTIC})",
    )


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--forward", required=True, help="source-target links")
    parser.add_argument("--backward", required=True, help="the reverse model's target-source links")
    add_heuristic_flag(parser)
    shared.add_file_flags(parser, "source-target links")


def run(flags: argparse.Namespace) -> None:
    lines = shared.read_inputs(flags, "forward", "backward")
    directions = (parse_links(lines[name], getattr(flags, name)) for name in lines)
    combined = [symmetrize(f, b, flags.heuristic) for f, b in zip(*directions, strict=True)]
    shared.emit(flags.output, map(format_links, combined))
