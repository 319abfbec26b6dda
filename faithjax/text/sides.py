"""From the files that a user names to the sides of a parallel text."""

import logging
from collections.abc import Mapping

from faithjax.errors import InputError
from faithjax.files import PathLike
from faithjax.text.markup import without_markup
from faithjax.text.pair_files import FORMATS, Languages, detect_format, read_columns
from faithjax.text.reading import LineFile, match_lengths

_log = logging.getLogger(__name__)


class Sides:
    """Files by role. `source` is the first side of a file of pairs, and any other the second.

    Opening and splitting are two steps, so that a bad file is refused before a model is loaded to
    learn its languages.
    """

    def __init__(
        self, paths: Mapping[str, PathLike], encoding: str = "utf-8", kind: str = "auto"
    ) -> None:
        if kind not in FORMATS:
            raise InputError(f"unknown format {kind!r}; choose from {', '.join(FORMATS)}")
        self._paths, self._kind = dict(paths), kind
        self._files = {
            path: LineFile.open(path, encoding) for path in dict.fromkeys(paths.values())
        }

    def read(
        self, languages: Languages, *, second: str | None = None, needed: bool = False
    ) -> dict[str, LineFile]:
        """The lines of each role, of equal number.

        Args:
            languages: The names of the two sides, in a file that names them.
            second: The role that the other side of the source's file takes, if none is given it.
            needed: It is an error if that role stays empty.
        """
        source = self._paths["source"]
        found: dict[str, LineFile] = {}
        others = {role: path for role, path in self._paths.items() if role != "source"}
        is_shared, is_open = source in others.values(), second and second not in others
        for path, file in self._files.items():
            kind = self._kind
            if kind == "auto":
                alone = path == source and (is_shared or not others)
                expected = is_shared or bool(needed and is_open)
                kind = detect_format(file, alone=alone, expected=expected)
            if kind == "lines" and self._kind == "auto":
                file = without_markup(file)
            elif kind != "lines":
                _log.info("Reading %s as a file of pairs (%s)", file.name, kind)
            columns = read_columns(file, kind, languages)
            found |= {role: columns[-1] for role, own in others.items() if own == path}
            if path == source:
                found["source"] = columns[0]
                if second and is_open and not is_shared and len(columns) > 1:
                    found[second] = columns[1]
        if needed and second not in found:
            raise InputError(f"{source} holds one side only, so give the {second} too")
        match_lengths([found["source"], *found.values()])
        return found
