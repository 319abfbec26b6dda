"""Train one stage, from scratch or from --config.init, and print its model folder."""

import argparse

from faithjax.cli import shared, streams

add_flags = shared.add_config_flags


def run(flags: argparse.Namespace) -> None:
    from faithjax.config import DEMO, load_config

    config = load_config(flags.config or DEMO, flags.overrides)

    from faithjax.experiment.pipeline import run_training

    streams.emit(None, [run_training(config, shared.workdir(flags, "-train"))])
