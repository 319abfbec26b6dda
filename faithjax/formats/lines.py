"""The one place where users' files become lines."""

import bz2
import codecs
import contextlib
import gzip
import itertools
import lzma
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import IO, Any, Protocol, Self

from faithjax.errors import InputError
from faithjax.storage.files import PathLike, local_path

MAX_LINE_BYTES = 1 << 20

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_COMPRESSED: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file, mode="rb"),
    rb"BZh\d1AY&SY": bz2.BZ2File,
    rb"\xfd7zXZ": lzma.LZMAFile,
}
_ARCHIVE = re.compile(b"|".join([*_COMPRESSED, rb"PK\x03\x04", rb"(?s:.{257})ustar\s*\x00"]))
_BLOCK_BYTES = 1 << 16


class Text(Protocol):
    """Lines that can be counted, and gone through more than once."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[str]: ...


class LineFile:
    """Lines that are checked at once and kept in a temporary file, so they take no memory.

    Only LF and CRLF end a line, or CR in a text with no LF. Other Unicode line breaks stay inside
    their line, since splitting there would shift one side of a corpus against the other.
    """

    def __init__(self, name: str, parts: Iterable[str], limit: int = MAX_LINE_BYTES) -> None:
        self.name, self._end, self._limit = name, b"\r", limit
        self._mark, self._encoding = b"", "utf-8"
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        unbroken = 0
        for part in parts:
            self._copy.write(block := part.encode(errors="replace"))
            self._end = b"\n" if b"\n" in block else self._end
            last = max(block.rfind(b"\n"), block.rfind(b"\r"))
            unbroken = len(block) - 1 - last + (unbroken if last < 0 else 0)
            if unbroken > limit:  # Counting will name the line.
                break
        self.length = sum(map(len, self._batches()))

    @classmethod
    def open(cls, path: PathLike, encoding: str = "utf-8", limit: int = MAX_LINE_BYTES) -> Self:
        """A plain or compressed file, or standard input for `-`."""
        return cls.decode(name_of(path), read_blocks(path), encoding, limit)

    @classmethod
    def decode(
        cls,
        name: str,
        blocks: Iterator[bytes],
        encoding: str = "utf-8",
        limit: int = MAX_LINE_BYTES,
    ) -> Self:
        first = next(blocks, b"")
        file = cls(name, decode_blocks(itertools.chain([first], blocks), name, encoding), limit)
        file._mark, marked = marked_encoding(first)
        file._encoding = marked or encoding
        return file

    @classmethod
    def of(cls, name: str, lines: Iterable[str], limit: int = MAX_LINE_BYTES) -> Self:
        """A line feed inside one of these becomes a space."""
        return cls(name, (line.replace("\n", " ") + "\n" for line in lines), limit)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[str]:
        lines = itertools.islice(itertools.chain.from_iterable(self._batches()), self.length)
        return (line.decode().rstrip("\r") for line in lines)

    def first(self) -> str:
        """The first line that is not blank, stripped."""
        return next(filter(None, map(str.strip, self)), "")

    def without(self, numbers: Collection[int]) -> Iterator[bytes]:
        """The file in its own encoding and with its own line ends, less these lines from 1."""
        lines = enumerate(itertools.chain.from_iterable(self._batches()), 1)
        end = self._end if self.length > 1 else b"\n"
        kept = ((line + end).decode() for number, line in lines if number not in numbers)
        yield self._mark
        yield from codecs.iterencode(kept, self._encoding)

    def _batches(self) -> Iterator[list[bytes]]:
        """The lines that end in each block."""
        position, count, rest = 0, 0, bytearray()
        while block := self._copy.seek(position) >= 0 and self._copy.read(_BLOCK_BYTES):
            position += len(block)
            first, *others = block.split(self._end)
            rest += first
            if len(rest) > self._limit:
                raise InputError(
                    f"{self.name}, line {count + 1}: over the limit of {self._limit:,} bytes; "
                    "give one sentence a line"
                )
            if others:
                yield [bytes(rest), *others[:-1]]
                count, rest = count + len(others), bytearray(others[-1])
        if rest:
            yield [bytes(rest)]


def name_of(path: PathLike) -> str:
    return "standard input" if path == "-" else str(path)


def read_lines(path: PathLike, encoding: str = "utf-8") -> list[str]:
    return list(LineFile.open(path, encoding))


def match_lengths(files: Sequence[LineFile]) -> None:
    """Checks that files have one line for each sentence, and drops spare blank lines."""
    length = _common_length([(file.name, file) for file in files])
    for file in files:
        file.length = length


def same_length(sides: Sequence[tuple[str, Text]]) -> list[list[str]]:
    """The same for named texts, which are loaded only if they pass."""
    length = _common_length(sides)
    return [list(itertools.islice(lines, length)) for _, lines in sides]


def blocks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_BLOCK_BYTES), b"")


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


def read_blocks(path: PathLike) -> Iterator[bytes]:
    """The bytes of a plain or compressed file, or of standard input for `-`."""
    try:
        with contextlib.ExitStack() as stack:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(_open(path))
            if path == "-" or not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            file.seek(0)
            start = file.read(10)
            file.seek(0)
            for mark, opener in _COMPRESSED.items():
                if re.match(mark, start):
                    file = stack.enter_context(opener(file))
            yield from blocks_of(file)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"cannot read {path}: {reason}") from error
        raise InputError(f"{path} is a damaged compressed file: {error}") from error


def _open(path: PathLike) -> IO[bytes]:
    return local_path(path).open("rb")


def marked_encoding(start: bytes) -> tuple[bytes, str | None]:
    """A file's byte-order mark and the encoding that it stands for, if it has one."""
    return next((pair for pair in _MARKS if start.startswith(pair[0])), (b"", None))


def decode_blocks(blocks: Iterator[bytes], path: str, encoding: str) -> Iterator[str]:
    """The text without a byte-order mark, which overrides the encoding."""
    first = next(blocks, b"")
    if _ARCHIVE.match(first):
        raise InputError(f"{path} is an archive or a spreadsheet, or compressed twice; unpack it")
    mark, marked = marked_encoding(first)
    encoding = marked or encoding
    advice = "name its encoding with --encoding (in a config, data.encoding), such as latin-1"
    try:
        "".encode(encoding)  # Unlike the lookup, this refuses codecs such as `hex`.
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError) as error:
        raise InputError(f"{path}: unknown encoding {encoding!r}") from error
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
