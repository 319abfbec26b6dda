"""Find the output words that depend on the context, and the words of the context behind them."""

import argparse

import faithjax
from faithjax.cli import options, questions, shared, streams, table
from faithjax.options import CUES, ContextOptions, ScoreOptions


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_run_flags(parser, required=False)
    questions.add_text_flags(parser)
    questions.add_context_flags(parser, questions.TEXT_OR_FILE)
    questions.add_focus_flags(parser)
    parser.add_argument(
        "--output", type=shared.path_of, help="the page (.html), or .svg, .pdf, .png"
    )
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")
    parser.add_argument(
        "--records", type=shared.path_of, help="JSON Lines, with a record for each sentence"
    )
    table.add_table_flags(parser, "spans")
    parser.add_argument("--method", help=f"a gradient method, or alti (default: {CUES})")
    options.add_flags(parser, ContextOptions)
    but = ["swap", "target_prefix", "aligner", "threshold", "heads"]
    options.add_flags(parser, ScoreOptions, but=but)


def run(flags: argparse.Namespace) -> None:
    from faithjax.report.explanation import Explanation, file_kind

    if flags.output:
        file_kind(flags.output)
    streams.check_outputs(flags)
    read = questions.open_texts(flags)
    model = faithjax.load(flags.model, **shared.model_options(flags))
    given = options.given(flags, ContextOptions, ScoreOptions, "method")
    records = model.context(**read(model.languages), **given)
    name = records[0]["settings"]["model"] if records else flags.model
    questions.show(flags, Explanation({name: records}), flags.records, every=True)
