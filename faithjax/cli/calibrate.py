"""Find out how best to align with a model, with or without human links."""

import argparse

from faithjax.cli import directions, options, scoring, shared, streams
from faithjax.options import CalibrationOptions


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_run_flags(parser)
    parser.add_argument("--target", help="its translation, unless the source holds pairs")
    shared.add_file_flags(parser, "the calibration as JSON, for `align --aligner`")
    scoring.add_reference_flags(parser)
    options.add_flags(parser, CalibrationOptions, but=["swap", "signals"])
    parser.add_argument(
        "--signals",
        type=shared.names_of,
        help="any of heads, spelling and the score methods, with commas (default: by the model)",
    )


def run(flags: argparse.Namespace) -> None:
    files = streams.open_inputs(flags, "source", "target")
    model, swap = directions.load_either_way(flags)
    lines = files.read(directions.in_users_order(model, swap), second="target", needed=True)
    aligner = model.calibrate(
        lines["source"],
        lines["target"],
        swap=swap,
        **options.given(flags, CalibrationOptions),
        **scoring.reference_options(flags),
    )
    streams.emit(flags.output, [aligner.to_json()])
