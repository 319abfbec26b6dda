"""Train a baseline and more faithful models, compare them, and score their word alignments."""

import argparse
import logging

from faithjax.cli import shared, streams

add_flags = shared.add_config_flags


def run(flags: argparse.Namespace) -> None:
    from faithjax.config import DEMO, load_config

    config = load_config(flags.config or DEMO, flags.overrides)

    from faithjax.experiment.pipeline import run_experiment
    from faithjax.report.tables import comparison

    workdir = shared.workdir(flags)
    results = run_experiment(config, workdir)
    logging.getLogger(__name__).info("Wrote results.json and report.html in %s\n", workdir)
    streams.emit(None, [comparison(results)])
