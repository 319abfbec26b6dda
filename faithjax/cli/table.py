"""Write stored records as a tidy table, in CSV."""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from faithjax.cli import shared, streams
from faithjax.options import warn_unused
from faithjax.storage.files import Json


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--records", action="append", required=True, help="from --records; repeatable"
    )
    parser.add_argument(
        "--output", type=shared.path_of, help="the table, .csv or .tsv (default: standard output)"
    )
    _add_shape_flags(parser, "", "scores")


def run(flags: argparse.Namespace) -> None:
    from faithjax.storage.records import read_records

    streams.check_outputs(flags, records=flags.records)
    with _table_writer(flags.output, flags.of or flags.usual_table, flags.by) as write:
        for path in flags.records:
            for record in read_records(path):
                write(record)


def add_table_flags(parser: argparse.ArgumentParser, of: str) -> None:
    """For a command that makes records. `of` is the table that suits them."""
    parser.add_argument(
        "--table", type=shared.path_of, help="the records as a tidy table, .csv or .tsv"
    )
    _add_shape_flags(parser, "table_", of)


@contextlib.contextmanager
def writer(flags: argparse.Namespace, records: Path | None) -> Iterator[Callable[..., None]]:
    """A function that writes one record to the file of records and to --table, where given."""
    with streams.record_writer(records) as write_record:
        if flags.table is None:
            warn_unused(vars(flags), ["table_of", "table_by"], "without --table")
            yield lambda record, model=None: write_record(record)
            return
        usual = "spans" if getattr(flags, "focus", None) else flags.usual_table
        with _table_writer(flags.table, flags.table_of or usual, flags.table_by) as rows:

            def write(record: Json, model: str | None = None) -> None:
                write_record(record)
                rows(record, model)

            yield write


def _add_shape_flags(parser: argparse.ArgumentParser, prefix: str, of: str) -> None:
    parser.set_defaults(usual_table=of)
    parser.add_argument(
        f"--{prefix}of",
        choices=("scores", "outputs", "contrasts", "spans"),
        help=f"what the table's rows are (default: {of})",
    )
    parser.add_argument(
        f"--{prefix}by", choices=("words", "pieces"), help="its unit (default: words)"
    )


@contextlib.contextmanager
def _table_writer(path: Path | None, of: str, by: str | None) -> Iterator[Callable[..., None]]:
    from faithjax.report.tidy import csv_writer

    with streams.open_output(path) as file:
        tabs = path is not None and path.suffix.lower() == ".tsv"
        yield csv_writer(file, of, by or "words", tabs=tabs)
