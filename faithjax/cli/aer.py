"""Score word links against gold links, or against those of a statistical aligner."""

import argparse

from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.formats import parse_links
from faithjax.cli import scoring, shared
from faithjax.errors import InputError
from faithjax.files import to_json
from faithjax.text.reference_links import ReferenceLinks
from faithjax.text.words import word_counts


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--links", required=True, help="source-target pairs counted from 0")
    scoring.add_reference_flags(parser)
    parser.add_argument("--source", help="the source text, to check the links against")
    parser.add_argument("--target", help="the target text, likewise")
    scoring.add_words_flag(parser)
    shared.add_file_flags(parser, "AER, precision and recall as JSON")


def run(flags: argparse.Namespace) -> None:
    if (flags.source is None) != (flags.target is None):
        raise InputError("give both --source and --target, or neither")
    if not (reference := ReferenceLinks(**scoring.reference_options(flags))):
        raise InputError("give --gold, or --forward and --backward")
    lines = shared.read_inputs(flags, "links", "source", "target")
    lengths = word_counts(lines["source"], lines["target"], flags.words) if flags.source else None
    gold = reference.for_text(lengths) if lengths else reference.read(flags.links, lines["links"])
    links = parse_links(lines["links"], flags.links, lengths=lengths)
    shared.emit(flags.output, [to_json(alignment_error_rate(links, gold))])
