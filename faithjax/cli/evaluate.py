"""Compare score methods: by AER against reference links, and by erasing their top words."""

import argparse
import logging

from faithjax.cli import directions, scoring, shared, streams
from faithjax.files import to_json, to_json_line


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_analysis_flags(parser)
    shared.add_file_flags(parser, "the totals as JSON")
    parser.add_argument(
        "--methods",
        type=shared.names_of,
        help=f"any of {scoring.METHODS_HELP}, with commas (default: all)",
    )
    parser.add_argument(
        "--erasure_tokens",
        type=int,
        default=4,
        help="target pieces of each sentence to test by erasure (default: 4; 0 for none)",
    )
    parser.add_argument(
        "--top", type=float, default=0.2, help="the share of source words to erase (default: 0.2)"
    )
    scoring.add_reference_flags(parser)
    scoring.add_score_flags(parser)


def run(flags: argparse.Namespace) -> None:
    files = streams.open_inputs(flags, "source", "target")
    model, swap = directions.load_either_way(flags)
    sides = files.read(directions.in_users_order(model, swap), second="target")
    lines = {role: list(own) for role, own in sides.items()}
    summary, records = model.evaluate(
        lines["source"],
        lines.get("target"),
        methods=flags.methods,
        erasure_tokens=flags.erasure_tokens,
        top=flags.top,
        reverse_model=directions.load_reverse(flags, swap),
        swap=swap,
        **scoring.score_options(flags),
        **scoring.reference_options(flags),
    )
    if flags.records:
        streams.emit(flags.records, map(to_json_line, records))
    streams.emit(flags.output, [to_json(summary)])

    from faithjax.report.method_tables import agreement_table, direction_table, method_table

    for table in (make(summary) for make in (method_table, agreement_table, direction_table)):
        if table.rows:
            logging.getLogger(__name__).info("%s\n", table.markdown())
