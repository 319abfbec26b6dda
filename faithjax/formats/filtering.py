"""A file that `check` examines: the ids of its pairs, and the file without the flagged ones."""

import itertools
import json
from collections.abc import Iterable, Iterator

from faithjax.formats.columns import CODES, ID, PLACE, Languages
from faithjax.formats.pair_files import check_output_name
from faithjax.formats.sides import Sides
from faithjax.storage.files import Json, PathLike

_FLAG = "placeholder"


class FileCheck:
    """Reads the pairs, and then follows their records. `kept` names the filtered file, if any.

    Attributes:
        sources: The lines to check.
        targets: Their translations, if the files have them.
        has_ids: Whether the source's file names its pairs.
        flagged: How many of the records so far have a flag.
    """

    def __init__(self, sides: Sides, languages: Languages, kept: PathLike | None) -> None:
        self._sides, self._lines = sides, sides.read(languages, second="target", units=True)
        self.sources, self.targets = self._lines["source"], self._lines.get("target")
        self.has_ids, self.flagged = any(self._lines.get(ID, ())), 0
        self._dropped = set[int]()
        if kept is not None:
            check_output_name(kept, sides.check_copy(str(kept)))

    def named(self, records: Iterable[Json]) -> Iterator[Json]:
        """Yields the records, each with its pair's `id` and the faults of its inline codes."""
        columns = (self._lines.get(role, itertools.repeat("")) for role in (ID, PLACE, CODES))
        for record, name, place, codes in zip(records, *columns, strict=False):
            if codes:
                record["check"]["marks"] += (
                    {"flag": _FLAG, "side": side, "start": start, "end": end, "code": code}
                    for side, code, start, end in json.loads(codes)
                )
                record["check"]["flags"] = [*dict.fromkeys([*record["check"]["flags"], _FLAG])]
            if record["check"]["flags"]:
                self.flagged += 1
                self._dropped.update(map(int, place.split()))
            yield record | {"id": name} if name else record

    def kept(self) -> Iterator[bytes]:
        """A unit of XLIFF goes as a whole if any of its segments is flagged."""
        return self._sides.without(self._dropped)
