"""The one place where users' text files become lines."""

import codecs
import contextlib
import gzip
import itertools
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Protocol

from faithjax.errors import InputError
from faithjax.files import PathLike

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_BLOCK_BYTES = 1 << 20


class Text(Protocol):
    """Lines that can be counted, and gone through more than once."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[str]: ...


class LineFile:
    """The lines of a plain or gzipped file, or of standard input for `-`.

    They are checked at once and kept in a temporary file, so they take no memory. Only LF and CRLF
    end a line, or CR in a file with no LF. Other Unicode line breaks stay inside their line, since
    splitting there would shift one side of a corpus against the other.
    """

    def __init__(self, path: PathLike, encoding: str = "utf-8") -> None:
        self._copy = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\r")  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        has_line_feed = False
        for text in _decode(_blocks(path), path, encoding):
            self._copy.buffer.write(text.encode(errors="replace"))
            has_line_feed |= "\n" in text
        if has_line_feed:
            self._copy.reconfigure(newline="\n")
        self.length: int | None = None
        self.length = sum(1 for _ in self)

    def __len__(self) -> int:
        return self.length or 0

    def __iter__(self) -> Iterator[str]:
        self._copy.seek(0)
        for line in itertools.islice(iter(self._copy.readline, ""), self.length):
            yield line.rstrip("\r\n")


def read_lines(path: PathLike, encoding: str = "utf-8") -> list[str]:
    return list(LineFile(path, encoding))


def open_parallel(paths: Sequence[PathLike], encoding: str = "utf-8") -> list[LineFile]:
    """Files that must have one line for each sentence."""
    files = [LineFile(path, encoding) for path in paths]
    length = _common_length(list(zip(map(str, paths), files, strict=True)))
    for file in files:
        file.length = length
    return files


def read_parallel(paths: Sequence[PathLike], encoding: str = "utf-8") -> list[list[str]]:
    return [list(file) for file in open_parallel(paths, encoding)]


def same_length(sides: Sequence[tuple[str, list[str]]]) -> list[list[str]]:
    """Checks named lists of lines against each other, forgiving spare blank lines at the end."""
    length = _common_length(sides)
    return [lines[:length] for _, lines in sides]


def _common_length(sides: Sequence[tuple[str, Text]]) -> int:
    short_name, short = min(sides, key=lambda side: len(side[1]))
    for name, lines in sides:
        if len(lines) > len(short) and any(
            map(str.strip, itertools.islice(lines, len(short), None))
        ):
            raise InputError(
                f"{name} has {len(lines)} lines but {short_name} has {len(short)}; "
                "they need one line for each sentence"
            )
    return len(short)


def _blocks(path: PathLike) -> Iterator[bytes]:
    try:
        with contextlib.ExitStack() as stack:
            file: IO[bytes] = sys.stdin.buffer
            if path != "-":
                file = stack.enter_context(Path(path).expanduser().open("rb"))
            if path == "-" or not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            file.seek(0)
            is_zipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            reader = (
                stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")) if is_zipped else file
            )
            while block := reader.read(_BLOCK_BYTES):
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _decode(blocks: Iterator[bytes], path: PathLike, encoding: str) -> Iterator[str]:
    first = next(blocks, b"")
    mark, encoding = next((pair for pair in _MARKS if first.startswith(pair[0])), (b"", encoding))
    advice = "name its encoding with --encoding (in a config, data.encoding), such as latin-1"
    try:
        "".encode(encoding)  # Unlike the lookup, this refuses codecs such as `hex`.
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError) as error:
        raise InputError(f"unknown encoding {encoding!r}") from error
    decoder = codecs.getincrementaldecoder(f"{name}-le" if name in ("utf-16", "utf-32") else name)()
    line = 1
    for block in itertools.chain([first.removeprefix(mark)], blocks, [None]):
        try:
            text = decoder.decode(block or b"", final=block is None)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(f"{path}, line {line}: not valid {encoding}; {advice}") from error
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(f"{path}, line {line}: NUL bytes, so not {encoding} text; {advice}")
        line += text.count("\n")
        yield text
