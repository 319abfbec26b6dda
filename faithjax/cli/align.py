"""Link the words of each sentence pair."""

import argparse
import contextlib

from faithjax.alignment.formats import format_links
from faithjax.cli import directions, scoring, shared, streams
from faithjax.cli.symmetrize import add_heuristic_flag


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_analysis_flags(parser)
    shared.add_file_flags(parser, "the links, as source-target pairs counted from 0")
    parser.add_argument(
        "--translations", type=shared.path_of, help="also write the target text that was aligned"
    )
    parser.add_argument(
        "--method", default="aligner", help=f"{scoring.METHODS_HELP} (default: aligner)"
    )
    parser.add_argument("--contrast", help="for `contrastive`: other translations to hold against")
    scoring.add_score_flags(parser)
    add_heuristic_flag(parser)


def run(flags: argparse.Namespace) -> None:
    files = streams.open_inputs(flags, "source", "target", "contrast")
    model, swap = directions.load_either_way(flags)
    lines = files.read(directions.in_users_order(model, swap), second="target")
    aligned = model.align_lazily(
        lines["source"],
        lines.get("target"),
        method=flags.method,
        contrasts=lines.get("contrast"),
        reverse_model=directions.load_reverse(flags, swap),
        heuristic=flags.heuristic,
        swap=swap,
        **scoring.score_options(flags),
    )
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(streams.open_output(flags.output))
        write = stack.enter_context(streams.record_writer(flags.records))
        path = flags.translations
        translations = path and stack.enter_context(streams.open_output(path))
        for links, record in aligned:
            print(format_links(links), file=output)
            write(record)
            if translations:
                print(record["target"]["text"], file=translations)
