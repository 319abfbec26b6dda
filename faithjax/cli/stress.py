"""Measure how faithful a model's attention is."""

import argparse
import logging

import faithjax
from faithjax.cli import shared, streams
from faithjax.files import to_json


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_analysis_flags(parser)
    shared.add_file_flags(parser, "the totals as JSON")
    parser.add_argument("--reference", help="human translations, used only for BLEU")
    parser.add_argument("--k", type=int, default=10, help="shuffles to try (default: 10)")
    parser.add_argument(
        "--zero_out_max",
        choices=("renormalized", "literal"),
        default="renormalized",
        help="whether the remaining weights are renormalised (default: they are)",
    )
    parser.add_argument(
        "--skip_unseen", action="store_true", help="leave out the checks that training never sees"
    )
    parser.add_argument(
        "--heads", default="all", help="all (default), or layers and heads from 0, such as 0,2.1"
    )
    parser.add_argument(
        "--by_head", action="store_true", help="add a map of what perturbing each head alone does"
    )
    parser.add_argument(
        "--positions",
        choices=("words", "all"),
        default="words",
        help="what may be perturbed: source words (default), or also a prefix and the end token",
    )
    parser.add_argument(
        "--sentences", type=int, default=0, help="test only the first so many; BLEU is of all"
    )
    parser.add_argument("--function_words", help="a list of the target language's, one a line")
    parser.add_argument("--tags", help="tagged target-language words: `word TAG` lines or CoNLL-U")


def run(flags: argparse.Namespace) -> None:
    files = streams.open_inputs(flags, "source", "target", "reference")
    model = faithjax.load(
        flags.model,
        **shared.model_options(flags),
        function_words=flags.function_words,
        tags=flags.tags,
        encoding=flags.encoding,
    )
    lines = files.read(model.languages, second="target")
    with streams.record_writer(flags.records) as write:
        summary, _ = model.stress(
            lines["source"],
            lines.get("target"),
            references=lines.get("reference"),
            beam=flags.beam,
            k=flags.k,
            renormalize=flags.zero_out_max == "renormalized",
            unseen=not flags.skip_unseen,
            heads=flags.heads,
            by_head=flags.by_head,
            positions=flags.positions,
            sentences=flags.sentences,
            seed=flags.seed,
            write=write,
        )
    streams.emit(flags.output, [to_json(summary)])
    if "by_head" in summary:
        from faithjax.report.tables import head_table

        logging.getLogger(__name__).info(head_table({flags.model: summary}).markdown())
