"""Check that a model gives the same results here as in `transformers` or CTranslate2."""

import argparse

from faithjax.cli import shared, streams
from faithjax.storage.files import to_json


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model_flags(parser)
    shared.add_source_flag(parser)
    shared.add_file_flags(parser, "the differences as JSON")


def run(flags: argparse.Namespace) -> int:
    languages = flags.languages and flags.languages.split("-")
    sources = list(streams.open_inputs(flags, "source").read(languages)["source"])

    from faithjax.pretrained.request import Request
    from faithjax.pretrained.verification import verify
    from faithjax.runtime.capacity import Holding

    options = shared.model_options(flags)
    holding = Holding(**{name: options.pop(name) for name in Holding._fields if name in options})
    result = verify(Request(flags.model, **options, holding=holding), sources)
    streams.emit(flags.output, [to_json(result)])
    return 0 if result["matches"] else 1
