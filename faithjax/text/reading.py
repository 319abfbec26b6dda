"""The one place where users' text files become lines."""

import codecs
import gzip
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

from faithjax.errors import InputError
from faithjax.files import PathLike

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_lines(path: PathLike, encoding: str = "utf-8") -> list[str]:
    """The lines of a plain or gzipped file, or of standard input for `-`.

    Only LF and CRLF end a line, or CR in a file with no LF. Other Unicode line breaks stay
    inside their line, since splitting there would shift one side of a corpus against the other.
    """
    text = _decode(_read_bytes(path), path, encoding).removeprefix("\ufeff")
    lines = text.split("\n" if "\n" in text else "\r")
    if not lines[-1]:
        lines.pop()
    return [line.rstrip("\r") for line in lines]


def read_parallel(paths: Sequence[PathLike], encoding: str = "utf-8") -> list[list[str]]:
    """The lines of files that must have one line for each sentence."""
    return same_length([(str(path), read_lines(path, encoding)) for path in paths])


def same_length(sides: Sequence[tuple[str, list[str]]]) -> list[list[str]]:
    """Checks named lists of lines against each other, forgiving spare blank lines at the end."""
    short_name, short = min(sides, key=lambda side: len(side[1]))
    for name, lines in sides:
        if any(line.strip() for line in lines[len(short) :]):
            raise InputError(
                f"{name} has {len(lines)} lines but {short_name} has {len(short)}; "
                "they need one line for each sentence"
            )
    return [lines[: len(short)] for _, lines in sides]


def _read_bytes(path: PathLike) -> bytes:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _decode(data: bytes, path: PathLike, encoding: str) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), encoding)
    advice = "name its encoding with --encoding (in a config, data.encoding), such as latin-1"
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not valid {encoding}; {advice}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: NUL bytes, so not {encoding} text; {advice}")
    return text
