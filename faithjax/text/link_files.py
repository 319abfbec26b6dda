"""Files of links, with the NAACL 2003 and RWTH formats turned into one line for each sentence."""

import collections
import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

from faithjax.alignment.formats import warn_impossible
from faithjax.errors import InputError
from faithjax.files import PathLike
from faithjax.text.reading import LineFile

_NUMBER = r"(-?[0-9]{1,9})"
_NAACL = re.compile(rf"([0-9]{{1,9}})\s+{_NUMBER}\s+{_NUMBER}(?:\s+([SP]))?(?:\s+[0-9.]+)?", re.I)
_RWTH = re.compile(rf"([SP])\s+{_NUMBER}\s+{_NUMBER}", re.I)
_RWTH_START = re.compile(r"SENT:\s*([0-9]{1,9})")
_MOST_UNLINKED = 100_000

_log = logging.getLogger(__name__)


class LinkFile(NamedTuple):
    """Lines such as `0-0 2p1`.

    Attributes:
        name: The file's.
        lines: One for each sentence.
        converted: The format numbered its sentences and fixed its base. The lines count from 0.
    """

    name: str
    lines: list[str]
    converted: bool

    def filled(self, sentences: int) -> list[str]:
        """A numbered format does not list sentences without links, so the last may be missing."""
        if self.converted and len(self.lines) < sentences:
            _log.warning(
                "%s has no links after sentence %d of %d", self.name, len(self.lines), sentences
            )
            return self.lines + [""] * (sentences - len(self.lines))
        return self.lines

    def base(self, given: int | None) -> int | None:
        """What `lines` count from. The user's word is only needed where the format is silent."""
        return 0 if self.converted else given


def read_link_file(path: PathLike, encoding: str = "utf-8") -> LinkFile:
    file = LineFile.open(path, encoding)
    first = file.first()
    if not (_RWTH_START.fullmatch(first) or _NAACL.fullmatch(first)):
        return LinkFile(file.name, list(file), False)
    sentences: dict[int, list[str]] = collections.defaultdict(list)
    for number, sentence, link in (_rwth if first.startswith("SENT") else _naacl)(file):
        if not 0 <= sentence < len(file) + _MOST_UNLINKED:
            raise InputError(f"{file.name}, line {number}: there can be no such sentence number")
        links = sentences[sentence]
        if link and min(link[0], link[2]) < 0:
            warn_impossible(file.name, number, f"{link[0]} {link[2]}")
        elif link:
            links.append("{}{}{}".format(*link))
    return LinkFile(file.name, [" ".join(sentences[n]) for n in range(max(sentences) + 1)], True)


_Entries = Iterator[tuple[int, int, tuple[int, str, int] | None]]
"""A line's number, its sentence counted from 0, and its link if it has one."""


def _naacl(file: LineFile) -> _Entries:
    """`sentence source target [S|P] [confidence]`, counted from 1, with 0 for no word."""
    for number, line in _filled_lines(file):
        if not (match := _NAACL.fullmatch(line)):
            raise InputError(f"{file.name}, line {number}: {line[:40]!r} is not like `0001 2 3 S`")
        sentence, i, j = (int(field) - 1 for field in match.groups()[:3])
        yield number, sentence, None if -1 in (i, j) else (i, _mark(match[4] or "S"), j)


def _rwth(file: LineFile) -> _Entries:
    """Blocks of `SENT: n` and then `S source target`, all counted from 0."""
    sentence = -1
    for number, line in _filled_lines(file):
        if start := _RWTH_START.fullmatch(line):
            if int(start[1]) <= sentence:
                raise InputError(f"{file.name}, line {number}: {line} comes after SENT: {sentence}")
            yield number, (sentence := int(start[1])), None
        elif match := _RWTH.fullmatch(line):
            yield number, sentence, (int(match[2]), _mark(match[1]), int(match[3]))
        else:
            raise InputError(f"{file.name}, line {number}: {line[:40]!r} is not like `S 2 3`")


def _filled_lines(file: LineFile) -> Iterator[tuple[int, str]]:
    return ((number, line.strip()) for number, line in enumerate(file, 1) if line.strip())


def _mark(kind: str) -> str:
    return "-" if kind.upper() == "S" else "p"
