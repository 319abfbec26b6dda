"""Link each target word to the source word that drove it."""

import argparse

import faithjax
from faithjax.alignment.formats import format_links
from faithjax.cli import shared
from faithjax.cli.symmetrize import add_heuristic_flag
from faithjax.files import to_json_lines
from faithjax.text.words import WORD_SPLITS


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model_flags(parser)
    shared.add_analysis_flags(parser)
    shared.add_file_flags(parser, "the links, as source-target pairs counted from 0")
    parser.add_argument(
        "--method",
        default="smoothgrad",
        help="attention, smoothed_attention, li, li_smoothgrad, saliency or smoothgrad (default)",
    )
    parser.add_argument("--samples", type=int, default=30, help="noisy copies (default: 30)")
    parser.add_argument("--sigma", type=float, default=0.15, help="the noise (default: 0.15)")
    parser.add_argument(
        "--words",
        choices=WORD_SPLITS,
        default="whitespace",
        help="what links count: your own tokens (default), punctuation apart, or characters",
    )
    parser.add_argument(
        "--reverse_model", help="a model of the other direction, to symmetrise with"
    )
    parser.add_argument("--reverse_prefix", help="--prefix for that model")
    add_heuristic_flag(parser)


def run(flags: argparse.Namespace) -> None:
    lines = shared.read_inputs(flags, "source", "target")
    model, reverse = faithjax.load(flags.model, **shared.model_options(flags)), None
    if flags.reverse_model:
        languages = flags.languages and "-".join(flags.languages.split("-")[::-1])
        revision = flags.revision if flags.reverse_model == flags.model else None
        reverse = faithjax.load(
            flags.reverse_model, languages=languages, revision=revision, prefix=flags.reverse_prefix
        )
    links, records = model.align(
        lines["source"],
        lines.get("target"),
        method=flags.method,
        reverse_model=reverse,
        heuristic=flags.heuristic,
        beam=flags.beam,
        samples=flags.samples,
        sigma=flags.sigma,
        words=flags.words,
        seed=flags.seed,
    )
    if flags.records:
        shared.emit(flags.records, to_json_lines(records))
    shared.emit(flags.output, map(format_links, links))
