"""From the files that a user names to the sides of a parallel text."""

import logging
from collections.abc import Collection, Iterator, Mapping

from faithjax.errors import InputError
from faithjax.formats.columns import Languages, Wanted, parse_columns
from faithjax.formats.corpus_markup import without_markup
from faithjax.formats.lines import LineFile, match_lengths
from faithjax.formats.memories import Memory
from faithjax.formats.pair_files import (
    FORMATS,
    detect_format,
    format_by_name,
    open_file,
    read_columns,
    without_units,
)
from faithjax.storage.files import PathLike

_log = logging.getLogger(__name__)


class Sides:
    """Files by role, such as `source`, `target` and `reference`. One file may serve several.

    Opening and splitting are two steps, so that a bad file is refused before a model is loaded to
    learn its languages. `columns` is the text of `--columns`, and `opened` has files read already.
    """

    def __init__(
        self,
        paths: Mapping[str, PathLike],
        encoding: str = "utf-8",
        kind: str = "auto",
        columns: str | None = None,
        opened: Mapping[PathLike, LineFile] | None = None,
    ) -> None:
        if kind not in FORMATS:
            raise InputError(f"unknown format {kind!r}; choose from {', '.join(FORMATS)}")
        self._paths, self._kind, self._columns = dict(paths), kind, parse_columns(columns)
        self._files = {
            path: opened[path] if opened and path in opened else open_file(path, encoding, kind)
            for path in dict.fromkeys(paths.values())
        }

    def read(
        self,
        languages: Languages,
        *,
        second: str | None = None,
        third: str | None = None,
        needed: bool = False,
        units: bool = False,
    ) -> dict[str, LineFile]:
        """The lines of each role, of equal number.

        Args:
            languages: The names of the two sides, in a file that names them.
            second: A role to take from the source's file, if no file is given for it.
            third: Another, for a table that has a column for each.
            needed: It is an error if the second role stays empty.
            units: Add the source's `place` for each pair, and any `id` and `codes`.
        """
        if languages and len(languages) != 2:
            raise InputError("give the languages as source-target, such as en-de")
        source = self._paths["source"]
        unfilled = tuple(role for role in (second, third) if role and role not in self._paths)
        found: dict[str, LineFile] = {}
        has_table = False
        for path, file in self._files.items():
            roles = tuple(role for role, given in self._paths.items() if given == path)
            wanted = Wanted(languages, roles, unfilled * (path == source), self._columns)
            file, kind = self._detected(file, wanted, needed=needed and second in unfilled)
            if path == source:
                self._source, wanted = (file, kind), wanted._replace(units=units)
            if kind != "lines":
                _log.info("Reading %s as a file of pairs (%s)", file.name, kind)
            has_table |= kind != "lines"
            found |= read_columns(file, kind, wanted)
            if not found.keys() >= {*roles}:
                raise InputError(f"{file.name} holds one side only; choose two with --columns")
        if self._columns and not has_table:
            raise InputError(
                f"--columns is for tables, and {source} is read as lines; see --format"
            )
        if needed and second not in found:
            raise InputError(f"{source} holds one side only, so give the {second} too")
        texts = (*self._paths, *unfilled)
        match_lengths(
            [
                found["source"],
                *(found[role] for role in found if role in texts),
            ]
        )
        return found

    def check_copy(self, name: str) -> str | None:
        """After `read`, refuses a name that promises another format than the source's.

        It gives `tmx` or `xliff` if that is the format.
        """
        file, kind = self._source
        if file is not self._files[self._paths["source"]]:
            raise InputError(f"{file.name} cannot be filtered in its markup; use --kept_source")
        promised = format_by_name(name)
        fitting = (kind, format_by_name(file.name), "csv" * (kind in ("commas", "semicolons")))
        if promised and promised not in fitting:
            raise InputError(
                f"{name} would be in the source's format, which is {kind}; choose another ending"
            )
        return kind if isinstance(file, Memory) else None

    def without(self, places: Collection[int]) -> Iterator[bytes]:
        """After `read`, the source's file without the pairs at these places."""
        return without_units(*self._source, places)

    def _detected(
        self, file: LineFile | Memory, wanted: Wanted, *, needed: bool
    ) -> tuple[LineFile | Memory, str]:
        """The file without a corpus's markup, and its format."""
        if isinstance(file, Memory):
            return file, file.kind
        if self._kind != "auto":
            return file, self._kind
        if not format_by_name(file.name) and (sentences := without_markup(file)) is not file:
            return sentences, "lines"
        is_source, is_shared = "source" in wanted.roles, len(wanted.roles) > 1
        alone = is_source and (is_shared or len(self._files) == 1)
        return file, detect_format(file, wanted, alone=alone, expected=is_shared or needed)
