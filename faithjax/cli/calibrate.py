"""Find out how best to align with a model, with or without human links."""

import argparse

from faithjax.cli import scoring, shared


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model_flags(parser)
    shared.add_source_flag(parser)
    parser.add_argument("--target", required=True, help="its translation")
    shared.add_file_flags(parser, "the calibration as JSON, for `align --aligner`")
    scoring.add_reference_flags(parser)
    scoring.add_words_flag(parser)
    parser.add_argument(
        "--sentences", type=int, default=200, help="use the first so many pairs (default: 200)"
    )
    parser.add_argument(
        "--signals",
        type=shared.names_of,
        help="any of heads, spelling and the score methods, with commas (default: by the model)",
    )


def run(flags: argparse.Namespace) -> None:
    lines = shared.read_inputs(flags, "source", "target")
    model, swap = scoring.load_either_way(flags)
    aligner = model.calibrate(
        lines["source"],
        lines["target"],
        sentences=flags.sentences,
        signals=flags.signals,
        words=flags.words,
        swap=swap,
        **scoring.reference_options(flags),
    )
    shared.emit(flags.output, [aligner.to_json()])
