"""Show a sentence's attention and saliency, and where its attention is not to be trusted."""

import argparse

import faithjax
from faithjax.cli import options, questions, scoring, shared, streams, table
from faithjax.cli.edits import read_edits
from faithjax.errors import InputError
from faithjax.formats.reference_links import ReferenceLinks
from faithjax.options import EXPLAINED, ScoreOptions, StressSettings, warn_unused
from faithjax.storage.files import Json, printable


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=shared.path_of, help="the page (.html), or .svg, .pdf, .png"
    )
    shared.add_model_flags(parser, required=False)
    parser.add_argument("--other_model", help="a second model, to show beside the first")
    questions.add_text_flags(parser)
    shared.add_source_flag(parser, required=False)
    questions.add_focus_flags(parser, questions.TEXT_OR_FILE)
    parser.add_argument("--gold_links", help="human links to overlay, from 0, such as '0-0 2p1'")
    parser.add_argument(
        "--steer",
        action="append",
        metavar="OUTPUT:SOURCE",
        help="point an output word at a source word, by number from 0 or by text, such as 1:4, or "
        "give weights, such as Hund:man=0.7,dog=0.3; repeatable",
    )
    parser.add_argument(
        "--hide", action="append", metavar="OUTPUT:SOURCE", help="hide source words from it instead"
    )
    parser.add_argument(
        "--skip_pointing", action="store_true", help="a quicker page, in which you cannot steer"
    )
    text = f"any of {{}} (default: {','.join(EXPLAINED)}, and a pointer's posterior)"
    options.add_methods_flag(parser, "--methods", text, type=shared.names_of)
    options.add_flag(parser, StressSettings, "k")
    options.add_flags(parser, ScoreOptions, but=["swap", "target_prefix"])
    table.add_table_flags(parser, "scores")
    stored = parser.add_argument_group("with no model")
    stored.add_argument("--records", action="append", help="from --records; once for each model")
    stored.add_argument("--line", type=int, action="append", help="show only this line; repeatable")
    scoring.add_reference_flags(parser.add_argument_group("with --source or --records"))
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")


def run(flags: argparse.Namespace) -> None:
    from faithjax.report.explanation import PAGE_KINDS, Explanation, file_kind
    from faithjax.storage.record_parts import add_gold, record_lengths

    kind = flags.output and file_kind(flags.output)
    streams.check_outputs(flags, records=flags.records or ())
    links = ReferenceLinks(**scoring.reference_options(flags))
    of_model = flags.model, flags.other_model, flags.text, flags.translation, flags.gold_links
    if not (links or flags.source):
        warn_unused(
            shared.changed(flags), ["encoding", "format", "columns"], "with no file of text"
        )
    asked = flags.contrast_text, flags.methods, flags.steer, flags.hide, flags.focus
    files = flags.source, flags.target, flags.contrast, flags.source_contrast
    is_one = flags.text is not None and not links
    is_many = flags.source and not (flags.gold_links or flags.steer or flags.hide)
    if flags.records and not any((*of_model, *asked, *files)):
        unused = *ScoreOptions.described(), "k", "skip_pointing", *shared.model_options(flags)
        warn_unused(vars(flags), unused, "with --records, as no model is run")
        found = Explanation(
            _by_model({printable(path): _read(path, flags.line, links) for path in flags.records})
        )
    elif flags.model and (is_one or is_many) and not (flags.records or flags.line):
        found = _explain(flags, for_page=kind in PAGE_KINDS)
        for records in found.records.values() if links else ():
            add_gold(records, links.for_text(record_lengths(records), flags.source))
    else:
        raise InputError(
            "give --model and --text (with any --gold_links or edits), --model and --source, "
            "or --records (with any --line and --gold)"
        )
    questions.show(flags, found, None, every=bool(flags.source))


def _explain(flags: argparse.Namespace, *, for_page: bool) -> "faithjax.Explanation":
    steer, hide = read_edits("steer", flags.steer), read_edits("hide", flags.hide)
    read, loading = questions.open_texts(flags), shared.model_options(flags)
    model, other = faithjax.load(flags.model, **loading), None
    if flags.other_model:  # A commit belongs to one repository, and a folder knows its own task.
        is_ours = (shared.path_of(flags.other_model) / "model.json").is_file()
        loading.pop("revision")
        if not shared.path_of(flags.other_model).joinpath("model.bin").is_file():
            loading.pop("tokenizer", None)
        other = faithjax.load(flags.other_model, **({} if is_ours else loading))
    given = options.given(flags, ScoreOptions, "methods", "k")
    given |= {"other": other, "pointing": for_page and not flags.skip_pointing}
    if flags.source:
        texts = read(model.languages)
        if texts["targets"] is None and flags.gold:
            raise InputError("gold links belong to a given translation, so give --target too")
        return model.explain_all(**texts, **given)
    return model.explain(
        flags.text,
        flags.translation,
        gold=flags.gold_links,
        contrast=flags.contrast_text,
        focus=questions.parse_focus(flags.focus),
        source_contrast=flags.source_contrast,
        steer=steer,
        hide={word: list(sources) for word, sources in hide.items()},
        **given,
    )


def _by_model(records: dict[str, list[Json]]) -> dict[str, list[Json]]:
    """Files under the names of their models, if these tell them apart."""
    named = {in_file[0]["settings"]["model"]: in_file for in_file in records.values()}
    return named if len(named) == len(records) else records


def _read(path: str, lines: list[int] | None, links: ReferenceLinks) -> list[Json]:
    from faithjax.storage.record_parts import add_gold, record_lengths
    from faithjax.storage.records import read_records

    records = [r for r in read_records(path) if links or not lines or r["line"] in lines]
    if links:
        add_gold(records, links.for_text(record_lengths(records), path))
    if missing := set(lines or ()) - {record["line"] for record in records}:
        raise InputError(f"{path} has no record of line {min(missing)}")
    return [record for record in records if not lines or record["line"] in lines]
