"""CTranslate2's model.bin, which is a flat list of named arrays and then a list of aliases."""

import math
import struct
from pathlib import Path
from typing import IO, NamedTuple

import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.
import numpy as np

FILE = "model.bin"

_VERSION, _SPEC, _REVISION = 6, "TransformerSpec", 7
_DTYPES = ("float32", "int8", "int16", "int32", "float16", "bfloat16")


class _Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int


class Variables:
    """The file's index. No array is read until it is asked for, and none is larger than the file.

    Raises `ValueError` at damage, and at a file of another version or of another kind of model.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._entries = path, dict[str, _Entry]()
        with path.open("rb") as file:
            _check_header(file)
            for _ in range(_number(file, "I")):
                entry = _entry(file)
                self._add(entry.name, entry)
            for _ in range(_number(file, "I")):
                alias, name = _string(file), _string(file)
                if name not in self._entries:
                    raise _damage(f"{alias!r:.80} stands for nothing")
                self._add(alias, self._entries[name])
            if file.read(1):
                raise _damage("it goes on after its last variable")

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def formats(self) -> list[str]:
        """The number formats of the arrays."""
        return sorted({entry.dtype.name for entry in self._entries.values() if entry.shape})

    def shape(self, name: str, rank: int) -> tuple[int, ...]:
        if len(shape := self._find(name).shape) != rank:
            raise _damage(f"{name} has the shape {shape}")
        return shape

    def are_same(self, first: str, second: str) -> bool:
        """The converters store equal arrays once."""
        return self._find(first) is self._find(second)

    def scalar(self, name: str) -> int | float:
        self.shape(name, 0)
        return self._read(self._find(name)).item()

    def scale_of(self, name: str) -> str | None:
        """The variable by which a quantised array has been multiplied."""
        entry = self._find(name)
        return f"{entry.name}_scale" if entry.dtype.kind == "i" else None

    def weights(self, name: str) -> np.ndarray:
        """In float32. A quantised array has one scale, or one for each row."""
        array = self._read(self._find(name)).astype(np.float32, copy=False)
        if scale_name := self.scale_of(name):
            scale = self._read(self._find(scale_name)).astype(np.float32)
            if array.ndim != 2 or scale.shape not in ((), array.shape[:1]) or not (scale > 0).all():
                raise _damage(f"{scale_name} does not fit its weights")
            with np.errstate(over="ignore"):
                array /= scale.reshape(-1, 1)
        return array

    def _add(self, name: str, entry: _Entry) -> None:
        if name in self._entries:
            raise _damage(f"it has {name!r:.80} twice")
        self._entries[name] = entry

    def _find(self, name: str) -> _Entry:
        if name not in self._entries:
            raise ValueError(f"its {FILE} lacks {name}")
        return self._entries[name]

    def _read(self, entry: _Entry) -> np.ndarray:
        size = math.prod(entry.shape) * entry.dtype.itemsize
        content = np.fromfile(self._path, np.uint8, size, offset=entry.offset)
        return content.view(entry.dtype).reshape(entry.shape)


def _check_header(file: IO[bytes]) -> None:
    if (version := _number(file, "I")) != _VERSION:
        if not 0 < version < 100:
            raise _damage("it is no file of CTranslate2, and may be a pointer of Git LFS")
        raise ValueError(
            f"its {FILE} has the binary version {version}, and only {_VERSION} is read; "
            "convert the model again with CTranslate2 3 or 4"
        )
    if (spec := _string(file)) != _SPEC:
        raise ValueError(
            f"it is a {spec!r:.40}, and of CTranslate2's models only the encoder-decoder "
            f"{_SPEC} is read; name the original Hugging Face model, if there is one"
        )
    if (revision := _number(file, "I")) > _REVISION:
        raise ValueError(
            f"its {_SPEC} has the revision {revision}, and the last that is read is {_REVISION}; "
            "convert the model with CTranslate2 4"
        )


def _entry(file: IO[bytes]) -> _Entry:
    name = _string(file)
    shape = tuple(_number(file, "I") for _ in range(_number(file, "B")))
    if (kind := _number(file, "B")) >= len(_DTYPES):
        raise ValueError(f"{name!r:.80} has the number format {kind}, which is not implemented")
    dtype, size = np.dtype(_DTYPES[kind]), _number(file, "I")
    if not size or size != math.prod(shape) * dtype.itemsize:
        raise _damage(f"the size of {name!r:.80} does not fit its shape")
    entry = _Entry(name, shape, dtype, file.tell())
    file.seek(size, 1)  # If that is past the end, the next read fails.
    return entry


def _number(file: IO[bytes], code: str) -> int:
    return struct.unpack(f"<{code}", _bytes(file, struct.calcsize(code)))[0]


def _string(file: IO[bytes]) -> str:
    text = _bytes(file, _number(file, "H")).decode("latin-1")
    if not (text.endswith("\0") and text.isascii() and text[:-1].isprintable()):
        raise _damage("a name in it is no text")
    return text[:-1]


def _bytes(file: IO[bytes], count: int) -> bytes:
    if len(content := file.read(count)) < count:
        raise _damage("it is cut off")
    return content


def _damage(reason: str) -> ValueError:
    return ValueError(f"its {FILE} is damaged, as {reason}; copy or convert it again")
