"""Parses the command line, runs one command, and turns a user's mistake into one line."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from faithjax import __version__
from faithjax.cli import (
    aer,
    align,
    calibrate,
    check,
    compare,
    context,
    evaluate,
    experiment,
    explain,
    export,
    project,
    report,
    runtime,
    streams,
    stress,
    symmetrize,
    table,
    train,
    translate,
    verify,
)
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.errors import InputError, Terminated
from faithjax.runtime.garbage import collecting_rarely

COMMANDS = {
    "experiment": experiment,
    "train": train,
    "translate": translate,
    "stress": stress,
    "align": align,
    "calibrate": calibrate,
    "check": check,
    "project": project,
    "evaluate": evaluate,
    "explain": explain,
    "context": context,
    "report": report,
    "table": table,
    "compare": compare,
    "symmetrize": symmetrize,
    "aer": aer,
    "export": export,
    "verify": verify,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def main() -> int:
    """The entry point of `faithjax` and `run.py`."""
    if sys.argv[1:2] != ["explain"]:  # Its threads mostly compile, and would queue for one arena.
        reuse_freed_memory(training=sys.argv[1:2] in (["train"], ["experiment"]))
    runtime.cache_compilations()
    signal.signal(signal.SIGTERM, _terminate)
    with collecting_rarely():
        return run(sys.argv[1:])


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status: 2 for bad input, 1 for other failures, 128 + n for signal n."""
    log = logging.getLogger("faithjax")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("\r\033[K%(message)s" if sys.stderr.isatty() else None))
    log.handlers, log.propagate = [handler], False
    try:
        flags = _parse(list(arguments))
        log.setLevel(logging.WARNING if flags.quiet else logging.INFO)
        with runtime.prepared(flags), streams.all_or_no_outputs():
            return COMMANDS[flags.command].run(flags) or 0
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        log.error("faithjax: error: %s", " ".join(str(error).splitlines()))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as error:
        log.error("faithjax: interrupted")
        return 128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="faithjax",
        description="Test and improve the faithfulness of attention, and align words by saliency.",
        epilog="With no command, `experiment` runs, by default on the demo.",
    )
    parser.add_argument("--version", action="version", version=f"faithjax {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, module in COMMANDS.items():
        sub = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_flags(sub)
        sub.add_argument("--quiet", action="store_true", help="show no progress")

    if not arguments or (
        arguments[0].startswith("--") and arguments[0] not in ("--help", "--version")
    ):
        arguments.insert(0, "experiment")
    arguments, overrides = _take_overrides(arguments)
    flags = parser.parse_args(arguments, argparse.Namespace(overrides=overrides))
    if overrides and "config" not in flags:
        parser.error(f"{flags.command} takes no --config flags")
    return flags


def _take_overrides(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Takes out `--config.a.b=value`, `--config.a.b value`, and `--config.a.b` for true."""
    rest, overrides = [], {}
    while arguments:
        argument = arguments.pop(0)
        if argument.startswith("--config."):
            key, equals, value = argument.removeprefix("--config.").partition("=")
            if not equals:
                value = (
                    arguments.pop(0) if arguments and not arguments[0].startswith("--") else "true"
                )
            overrides[key] = value
        else:
            rest.append(argument)
    return rest, overrides
