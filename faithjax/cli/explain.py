"""Show a sentence's attention and saliency, and where its attention is not to be trusted."""

import argparse
import logging
import os
import sys

import faithjax
from faithjax.cli import options, scoring, shared, streams
from faithjax.errors import InputError
from faithjax.files import Json, printable
from faithjax.options import EXPLAINED, ScoreOptions, StressSettings, warn_unused
from faithjax.text.reference_links import ReferenceLinks


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=shared.path_of, help="the page (.html), or .svg, .pdf, .png"
    )
    shared.add_model_flags(parser, required=False)
    parser.add_argument("--other_model", help="a second model, to show beside the first")
    parser.add_argument("--text", help="the sentence")
    parser.add_argument("--translation", help="the one to examine (default: the model's own)")
    parser.add_argument("--gold_links", help="human links to overlay, from 0, such as '0-0 2p1'")
    parser.add_argument("--contrast_text", help="another translation: why this word, and not that?")
    text = f"any of {{}} (default: {','.join(EXPLAINED)})"
    options.add_methods_flag(parser, "--methods", text, type=shared.names_of)
    options.add_flag(parser, StressSettings, "k")
    options.add_flags(parser, ScoreOptions, but=["swap", "target_prefix"])
    stored = parser.add_argument_group("with no model")
    stored.add_argument("--records", action="append", help="from --records; once for each model")
    stored.add_argument("--line", type=int, action="append", help="show only this line; repeatable")
    scoring.add_reference_flags(stored)
    stored.add_argument("--encoding", default="utf-8", help="of those links (default: utf-8)")


def run(flags: argparse.Namespace) -> None:
    from faithjax.report.explanation import Explanation, file_kind

    streams.check_outputs(flags, records=flags.records or ())
    kind = flags.output and file_kind(flags.output)
    links = ReferenceLinks(**scoring.reference_options(flags))
    of_model = flags.model, flags.other_model, flags.text, flags.translation, flags.gold_links
    if not links:
        warn_unused(shared.changed(flags), ["encoding"], "without links to read")
    if flags.records and not any((*of_model, flags.contrast_text, flags.methods)):
        unused = *ScoreOptions.described(), "k", *shared.model_options(flags)
        warn_unused(vars(flags), unused, "with --records, as no model is run")
        found = Explanation(
            {printable(path): _read(path, flags.line, links) for path in flags.records}
        )
    elif flags.model and flags.text is not None and not (flags.records or flags.line or links):
        found = _explain(flags)
    else:
        raise InputError(
            "give --model and --text (with any --gold_links), "
            "or --records (with any --line and --gold)"
        )
    if kind:
        found.save(flags.output)
    wanted = sys.stdout.isatty() or os.environ.get("FORCE_COLOR")
    streams.emit(None, [found.text(color=bool(wanted and not os.environ.get("NO_COLOR")))])
    news = f"Wrote {flags.output}" if kind else "Add --output=F.html for a page to explore"
    logging.getLogger(__name__).info(news)


def _explain(flags: argparse.Namespace) -> "faithjax.Explanation":
    loading = shared.model_options(flags)
    model, other = faithjax.load(flags.model, **loading), None
    if flags.other_model:  # A commit belongs to one repository, and a folder knows its own task.
        is_own = (shared.path_of(flags.other_model) / "model.json").is_file()
        loading.pop("revision")
        other = faithjax.load(flags.other_model, **({} if is_own else loading))
    return model.explain(
        flags.text,
        flags.translation,
        gold=flags.gold_links,
        contrast=flags.contrast_text,
        other=other,
        **options.given(flags, ScoreOptions, "methods", "k"),
    )


def _read(path: str, lines: list[int] | None, links: ReferenceLinks) -> list[Json]:
    from faithjax.records.parts import add_gold, record_lengths
    from faithjax.records.reading import read_records

    records = [r for r in read_records(path) if links or not lines or r["line"] in lines]
    if links:
        add_gold(records, links.for_text(record_lengths(records), path))
    if missing := set(lines or ()) - {record["line"] for record in records}:
        raise InputError(f"{path} has no record of line {min(missing)}")
    return [record for record in records if not lines or record["line"] in lines]
