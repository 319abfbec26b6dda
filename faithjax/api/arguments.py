"""Taking what Python users naturally pass, and refusing the rest with an `InputError`."""

import difflib
import functools
import inspect
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Set, Sized
from typing import Any, TypeVar, cast

from faithjax.errors import InputError
from faithjax.formats.lines import LineFile, Text
from faithjax.runtime.garbage import collecting_rarely

_Function = TypeVar("_Function", bound=Callable[..., Any])


def checked(function: _Function) -> _Function:
    """Checks a public function's keywords by its signature, and its arguments by their names."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*positional: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - signature.parameters.keys():
            close = difflib.get_close_matches(name, signature.parameters, n=1)
            hint = f"did you mean {close[0]}?" if close else "see its help"
            raise InputError(f"{function.__name__} takes no keyword {name}; {hint}")
        try:
            bound = signature.bind(*positional, **keywords)
        except TypeError as error:
            raise InputError(f"{function.__name__}: {error}") from error
        for name, value in bound.arguments.items():
            if name in _READERS and not (value is None is signature.parameters[name].default):
                is_one = name == "focus" and "text" in signature.parameters
                bound.arguments[name] = (_one_focus if is_one else _READERS[name])(name, value)
        with collecting_rarely():
            return function(*bound.args, **bound.kwargs)

    return cast(_Function, call)


def _texts(name: str, value: Any) -> Text:
    """A list, an array, a pandas column or a generator. A lazy text stays lazy."""
    if isinstance(value, LineFile):
        return value
    if isinstance(value, str):
        raise InputError(f"expected a list of strings, not one string: write [{value[:30]!r}]")
    is_table = getattr(value, "ndim", 1) != 1 or isinstance(value, Mapping)
    if is_table or isinstance(value, bytes | Set) or not isinstance(value, Iterable):
        raise InputError(f"{name} must be a list or a column of strings, not {_kind(value)}")
    if isinstance(value, Iterator) or not isinstance(value, Sized) or hasattr(value, "ndim"):
        value = list(value)
    for index, line in enumerate(value):
        if not isinstance(line, str):
            raise InputError(
                f"{name}[{index}] is {line!r:.40}, and no string; "
                'give an empty cell as "", in pandas with .fillna("")'
            )
        _text(f"{name}[{index}]", line)
    return value


def _names(name: str, value: Any) -> tuple[str, ...]:
    return tuple(_texts(name, sorted(value, key=str) if isinstance(value, Set) else value))


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be one string, not {_kind(value)}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{name} has bytes that are not UTF-8, at character {error.start + 1}; "
            "convert it, or put it in a file and name its encoding"
        ) from error
    return value


def checked_path(name: str, value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {_kind(value)}")
    return value


def _paths(name: str, value: Any) -> Any:
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    return checked_path(name, value) if is_one else [checked_path(name, path) for path in value]


def _heads(name: str, value: Any) -> Any:
    """A layer's number, or a list of layers and (layer, head) pairs, as their text."""
    if isinstance(value, numbers.Integral):
        return str(value)
    if isinstance(value, list):
        parts = (head if isinstance(head, list | tuple) else [head] for head in value)
        return ",".join(".".join(map(str, part)) for part in parts)
    return value


def _aligner(name: str, value: Any) -> Any:
    from faithjax.alignment.aligner import Aligner  # `aer` and `compare` need none.

    return value if isinstance(value, Aligner) else checked_path(name, value)


def _languages(name: str, value: Any) -> Any:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return _names(name, value) if is_pair else _text(name, value)


def _focus(name: str, value: Any) -> list[Any]:
    """For each sentence a word's text, a span of characters, or None."""
    if isinstance(value, str | bytes | Mapping | Set) or not isinstance(value, Iterable):
        raise InputError(
            f"{name} must be a list with an entry for each sentence, not {_kind(value)}"
        )
    return [_one_focus(f"{name}[{index}]", entry) for index, entry in enumerate(value)]


def _one_focus(name: str, value: Any) -> Any:
    if isinstance(value, str | None):
        return value and _text(name, value)
    span = list(value) if isinstance(value, Iterable) and not isinstance(value, Set) else []
    if len(span) != 2 or not all(isinstance(edge, numbers.Integral) for edge in span):
        raise InputError(
            f"{name} must be a word's text, or (start, end) in characters, not {value!r:.40}"
        )
    return int(span[0]), int(span[1])


def _function(name: str, value: Any) -> Any:
    if not callable(value):
        raise InputError(f"{name} must be a function that takes a record, not {_kind(value)}")
    return value


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


_READERS: dict[str, Callable[[str, Any], Any]] = {
    name: reader
    for reader, names in {
        _texts: "sources targets references contrasts texts source_contexts target_contexts "
        "source_contrasts",
        _text: "text translation contrast source_contrast "
        "prefix prompt dtype revision method heuristic encoding",
        _names: "methods signals",
        checked_path: "model folder function_words tags gold forward backward source target kept",
        _paths: "first second",
        _heads: "heads",
        _aligner: "aligner reverse_aligner",
        _languages: "languages",
        _function: "write",
        _focus: "focus",
    }.items()
    for name in names.split()
}
