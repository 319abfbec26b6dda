"""Atomic writing, and the versioned JSON that faithjax stores."""

import contextlib
import hashlib
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import platformdirs

from faithjax.errors import InputError

FORMAT_VERSION = 1
MAX_NESTING = 100

_NOT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++)++', re.DOTALL)

Json: TypeAlias = dict[str, Any]
PathLike: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a hidden path to build a file or folder at, and moves it to `path` when whole.

    A file that it replaces keeps its mode, and cannot be one of a model.
    """
    if is_in_model(path):
        raise InputError(f"{path} is part of a model, and never overwritten; choose another name")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        if path.is_file():
            draft.touch(0o600)  # The old file may be private.
        yield draft
        if path.is_file():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        _remove(draft)


def is_in_model(path: Path) -> bool:
    """Whether this is a file of a model folder, ours or not, or a link to or in one."""

    def is_model(folder: Path) -> bool:
        if (folder / "model.json").is_file() and (folder / "params.npz").is_file():
            return True
        config = folder / "config.json"
        keys = rb'"(model_type|add_source_eos)"'  # Of Hugging Face, and of CTranslate2.
        return config.is_file() and bool(re.search(keys, config.read_bytes()))

    # The subfolder `original` of one of ours has such a config too.
    return path.is_file() and (is_model(path.parent) or is_model(path.resolve().parent))


def remove_drafts(folder: Path) -> None:
    """Deletes what `staged` left in a folder when its process was killed."""
    for draft in list(folder.rglob(f".*.{'[0-9a-f]' * 8}.tmp")):
        _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def cache_folder() -> Path | None:
    """The folder for caches, or None if FAITHJAX_CACHE is set and empty."""
    folder = os.environ.get("FAITHJAX_CACHE", platformdirs.user_cache_dir("faithjax"))
    return local_path(folder) if folder else None


def local_path(path: PathLike) -> Path:
    """With `~` expanded. As in a shell, `~name` stays as it is if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def printable(path: PathLike) -> str:
    """A path as a name for results, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def is_remote(path: PathLike) -> bool:
    """Whether a path names a bucket, as gs://runs/one does."""
    return "://" in os.fspath(path)


def is_stream(path: Path) -> bool:
    """Whether a path is a device or a pipe, or like /dev/stdout stands for a file that is open."""
    is_descriptor = path.parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")
    return path.exists() and not path.is_dir() and (is_descriptor or not path.is_file())


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Like `staged`, for a model folder, which must not exist yet."""
    if path.exists():
        raise InputError(f"{path} exists already, and a model is never overwritten")
    with staged(path) as draft:
        draft.mkdir()
        yield draft


@contextlib.contextmanager
def text_output(path: Path) -> Iterator[TextIO]:
    """A UTF-8 file that appears whole or not at all. A stream is appended to instead."""
    stream = is_stream(path)
    with (
        contextlib.nullcontext(path) if stream else staged(path) as draft,
        # A path's stray bytes become escapes, which in JSON read back as that path.
        draft.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file,
    ):
        yield file
        if not stream:
            file.flush()
            os.fsync(file.fileno())


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with text_output(path) as file:
        file.writelines(f"{line}\n" for line in lines)


def to_json(content: Json) -> str:
    """Indented JSON with the format version."""
    versioned = {"format_version": FORMAT_VERSION, **content}
    return json.dumps(versioned, indent=1, ensure_ascii=False, allow_nan=False)


def to_json_line(record: Json) -> str:
    """Compact JSON in ASCII, so that no reader takes a character like U+2028 for a line break."""
    return json.dumps(record, separators=(",", ":"), allow_nan=False)


def write_json(path: Path, content: Json) -> None:
    write_lines(path, [to_json(content)])


def parse_json(text: str) -> Any:
    """`json.loads`, with a limit on nesting. Raises `ValueError`."""
    if text.count("[") + text.count("{") > MAX_NESTING:
        steps = (1 if mark in "[{" else -1 for mark in _NOT_BRACKETS.sub("", text))
        if max(itertools.accumulate(steps), default=0) > MAX_NESTING:
            raise ValueError(f"nested over the limit of {MAX_NESTING} levels")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON ({error.msg} at character {error.pos + 1})") from error


def read_json(path: Any) -> Json:
    """Reads what `write_json` wrote, and refuses a damaged file or a newer format."""
    try:
        content = parse_json(path.read_bytes().decode("utf-8-sig"))
        newer = content["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by faithjax") from error
    if newer:
        raise InputError(f"{path} has format version {content['format_version']}: upgrade faithjax")
    return content


def read_json_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def fingerprint(parts: Iterable[str | bytes | memoryview]) -> str:
    """A short hash that tells two data sets, word lists or models apart."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode(errors="surrogatepass") if isinstance(part, str) else part)
        digest.update(b"\n")
    return digest.hexdigest()[:16]
