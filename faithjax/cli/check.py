"""Find hallucinations, omissions and small faults in translations."""

import argparse
import contextlib
import sys
from pathlib import Path

from faithjax.cli import directions, options, shared, streams
from faithjax.errors import InputError
from faithjax.formats.filtering import FileCheck
from faithjax.options import CheckOptions
from faithjax.tokenization.words import SIDES

FLAGGED = 3
"""The exit status of `--fail`. 1 and 2 are those of errors."""

_SEPARATORS = {".csv": ",", ".tsv": "\t", "": "\t"}
_PAGES = (".html", ".htm")


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_analysis_flags(parser)
    parser.add_argument(
        "--output",
        type=shared.path_of,
        help="every line's scores as F.csv or F.tsv, or as TSV on standard output with -",
    )
    parser.add_argument("--page", type=shared.path_of, help="F.html, a page of the worst lines")
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")
    parser.add_argument("--worst", type=int, default=10, help="the lines to print (default: 10)")
    parser.add_argument(
        "--fail", action="store_true", help=f"exit with status {FLAGGED} if a line is flagged"
    )
    parser.add_argument(
        "--kept", type=shared.path_of, help="the source's file without the flagged pairs"
    )
    for side in SIDES:
        parser.add_argument(
            f"--kept_{side}", type=shared.path_of, help=f"the {side}s of the lines with no flag"
        )
    options.add_flags(parser, CheckOptions, but=["swap"])


def run(flags: argparse.Namespace) -> int:
    from faithjax.report import check_page, checks  # They are slow to import.

    (table, page), files = _outputs(flags), streams.open_inputs(flags, "source", "target")
    if flags.worst < 0:
        raise InputError(f"--worst must be at least 0, not {flags.worst}")
    model, swap = directions.load_either_way(flags)
    job = FileCheck(files, directions.in_users_order(model, swap), flags.kept)
    given = options.given(flags, CheckOptions)
    records = job.named(model.check_lazily(job.sources, job.targets, swap=swap, **given))
    worst = checks.Worst(max(flags.worst, check_page.MOST_LINES if page else 0))
    kept_paths = {side: path for side in SIDES if (path := getattr(flags, f"kept_{side}"))}
    with contextlib.ExitStack() as stack:
        writers = [worst.add, stack.enter_context(streams.record_writer(flags.records))]
        if table:
            file = stack.enter_context(streams.open_output(table))
            writers.append(
                checks.table_writer(file, _SEPARATORS[table.suffix.lower()], job.has_ids)
            )
        kept = {s: stack.enter_context(streams.open_output(path)) for s, path in kept_paths.items()}
        for record in records:
            for write in writers:
                write(record)
            for side, file in () if record["check"]["flags"] else kept.items():
                print(record[side]["text"], file=file)
        if flags.kept:
            stack.enter_context(streams.open_output(flags.kept)).buffer.writelines(job.kept())
        if page:
            streams.emit(page, [check_page.render_checks(worst)])
    is_taken = {"-", "/dev/stdout"} & {
        *map(str, (table, page, flags.records, flags.kept, *kept_paths.values()))
    }
    with contextlib.nullcontext(sys.stderr) if is_taken else streams.open_output(None) as screen:
        for record in worst.records()[: flags.worst]:
            print(checks.describe(record, color=streams.has_color(screen)), end="\n\n", file=screen)
        print(worst.summary(), file=screen)
    return FLAGGED if flags.fail and job.flagged else 0


def _outputs(flags: argparse.Namespace) -> tuple[Path | None, Path | None]:
    """The table and the page. As for `explain`, `--output` may name the page."""
    ending = flags.output.suffix.lower() if flags.output else ""
    if ending in _PAGES and not flags.page:
        return None, flags.output
    if ending not in _SEPARATORS:
        raise InputError(
            f"--output must end in .csv or .tsv, not {ending}; for JSON Lines give --records, "
            "and for a page --page"
        )
    return flags.output, flags.page
