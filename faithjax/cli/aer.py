"""Score word links against gold links."""

import argparse

from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.formats import parse_gold, parse_links, word_counts
from faithjax.cli import shared
from faithjax.errors import InputError
from faithjax.files import to_json


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gold", required=True, help="i-j is a sure link, ipj or i?j a possible one"
    )
    parser.add_argument("--links", required=True, help="source-target pairs counted from 0")
    parser.add_argument(
        "--gold_base",
        type=int,
        choices=(0, 1),
        help="what the gold links count from; needed unless the files prove it",
    )
    parser.add_argument("--swap_gold", action="store_true", help="gold has the target word first")
    parser.add_argument("--source", help="the source text, to check the links against")
    parser.add_argument("--target", help="the target text, likewise")
    shared.add_file_flags(parser, "AER, precision and recall as JSON")


def run(flags: argparse.Namespace) -> None:
    if (flags.source is None) != (flags.target is None):
        raise InputError("give both --source and --target, or neither")
    lines = shared.read_inputs(flags, "gold", "links", "source", "target")
    lengths = word_counts(lines["source"], lines["target"]) if "source" in lines else None
    gold = parse_gold(
        lines["gold"], flags.gold, base=flags.gold_base, swap=flags.swap_gold, lengths=lengths
    )
    links = parse_links(lines["links"], flags.links, lengths=lengths)
    shared.emit(flags.output, [to_json(alignment_error_rate(links, gold))])
