"""Translate a file."""

import argparse
import logging

import faithjax
from faithjax.cli import options, questions, shared, streams
from faithjax.formats.placeholders import has_markup
from faithjax.options import ProjectOptions

_log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_run_flags(parser)
    parser.add_argument(
        "--beam", type=int, help="the beam's width (default: a pretrained model's own, or 1)"
    )
    parser.add_argument(
        "--early_stopping",
        action="store_true",
        help="end a beam search once as many hypotheses have ended as the beam is wide",
    )
    parser.add_argument(
        "--markup", action="store_true", help="keep inline tags, and placeholders such as {name}"
    )
    options.add_flag(parser, ProjectOptions, "skip_broken")
    questions.add_context_flags(parser, "a file of lines")
    shared.add_file_flags(parser, "the translations")


def run(flags: argparse.Namespace) -> None:
    files, contexts = streams.open_inputs(flags, "source"), questions.open_contexts(flags)
    model = faithjax.load(flags.model, **shared.model_options(flags))
    sources = files.read(model.languages)["source"]
    marked = (number for number, line in enumerate(sources, 1) if has_markup(line))
    if not flags.markup and (number := next(marked, None)):
        _log.warning("Warning: line %d has a tag or a placeholder; --markup keeps those", number)
    given = options.given(flags, "beam", "early_stopping", "markup", "skip_broken")
    given |= questions.beside(sources, contexts)
    streams.emit(flags.output, model.translate_lazily(sources, **given))
