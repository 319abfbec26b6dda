"""Describing the commands, flags, config keys and public signatures of the faithjax at hand."""

import contextlib
import inspect
import io
import re
import typing

import faithjax
from faithjax.cli.main import run

_LITERAL = (bool, int, float, str, type(None))


def describe():
    commands = re.findall(r"^ {4}(\w+)", _help(), re.MULTILINE)
    return {
        "commands": {command: _flags(_help(command)) for command in commands},
        "config": dict(_keys(faithjax.default_config().to_dict())),
        "names": dict(_names()),
    }


def _help(*command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        run([*command, "--help"])
    return text.getvalue()


def _flags(text):
    """Each flag's choices, if it lists any."""
    found = re.findall(r"^  (--\w+)(?: \{(.*?)\})?", text, re.MULTILINE)
    return {flag: choices.split(",") if choices else [] for flag, choices in found}


def _keys(section, prefix=""):
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key, type(value).__name__


def _names():
    for name in faithjax.__all__:
        value = getattr(faithjax, name)
        is_made_by_users = name not in ("TextModel", "Model", "InputError")
        yield name, _signature(value) if callable(value) and is_made_by_users else None
        for member in vars(value) if inspect.isclass(value) else ():
            if not member.startswith("_"):
                found = getattr(value, member)
                yield f"{name}.{member}", _signature(found) if inspect.isroutine(found) else None


def _signature(function):
    """The names that may be given by position, those by keyword, and the plain defaults."""
    found = {"positional": [], "keywords": [], "required": [], "defaults": {}}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in typing.get_args(parameter.annotation):
                found["keywords"] += options.__annotations__
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            found["keywords"].append(name)
            if parameter.kind is not parameter.KEYWORD_ONLY:
                found["positional"].append(name)
            if parameter.default is parameter.empty:
                found["required"].append(name)
            elif isinstance(parameter.default, _LITERAL):
                found["defaults"][name] = parameter.default
    return found
