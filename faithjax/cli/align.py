"""Link the words of each sentence pair."""

import argparse
import contextlib

from faithjax.cli import directions, options, questions, scoring, shared, streams, table
from faithjax.cli.symmetrize import add_heuristic_flag
from faithjax.formats.links import format_links
from faithjax.options import ALIGNER, CheckOptions


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_analysis_flags(parser)
    table.add_table_flags(parser, "scores")
    shared.add_file_flags(parser, "the links, as source-target pairs counted from 0")
    parser.add_argument(
        "--translations", type=shared.path_of, help="also write the target text that was aligned"
    )
    options.add_methods_flag(parser, "--method", f"one of {{}} (default: {ALIGNER})")
    parser.add_argument(
        "--contrast",
        help="for `contrastive` or a focus: other translations, whose differing words are foils",
    )
    questions.add_focus_flags(parser, "a file of lines")
    scoring.add_score_flags(parser)
    add_heuristic_flag(parser)
    options.add_flag(parser, CheckOptions, "force")


def run(flags: argparse.Namespace) -> None:
    files = streams.open_inputs(flags, "source", "target", "contrast")
    asked = questions.open_lines(flags, "source_contrast")
    model, swap = directions.load_either_way(flags)
    lines = files.read(directions.in_users_order(model, swap), second="target")
    aligned = model.align_lazily(
        lines["source"],
        lines.get("target"),
        contrasts=lines.get("contrast"),
        **questions.beside(lines["source"], asked),
        focus=questions.read_focus(flags, lines["source"]),
        reverse_model=directions.load_reverse(flags, swap),
        swap=swap,
        **options.given(flags, "method", "heuristic", "force"),
        **scoring.score_options(flags),
    )
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(streams.open_output(flags.output))
        write = stack.enter_context(table.writer(flags, flags.records))
        path = flags.translations
        translations = path and stack.enter_context(streams.open_output(path))
        for links, record in aligned:
            print(format_links(links), file=output)
            write(record)
            if translations:
                print(record["target"]["text"], file=translations)
