"""Setting up JAX for a command that runs a model: precision, hosts and the compilation cache."""

import argparse
import contextlib
import logging
import os
import platform
from collections.abc import Iterator
from pathlib import Path

from faithjax.errors import InputError
from faithjax.runtime.instructions import processor_features
from faithjax.storage.files import cache_folder, fingerprint

_CACHE_BYTES = 2**31


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts")
    group.add_argument(
        "--distributed", action="store_true", help="find the other processes through the cluster"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or meet them at process 0")
    group.add_argument("--processes", type=int, help="with --coordinator: how many there are")
    group.add_argument("--process_id", type=int, help="and which this is, from 0")


def cache_compilations() -> None:
    """Keeps compiled programs for later commands, unless the user has set that up otherwise."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := cache_folder()):
        # Hosts may share a home folder, and code for one processor can crash another.
        programs = folder / "compiled" / fingerprint([platform.machine(), processor_features()])
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(programs)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
        # JAX's limit of a second would leave out the unoptimised programs.
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


@contextlib.contextmanager
def prepared(flags: argparse.Namespace) -> Iterator[None]:
    """On all hosts but the first, it turns off the outputs and the progress messages."""
    with contextlib.ExitStack() as stack:
        if not (joins := _is_distributed(flags)) and not getattr(flags, "model", None):
            yield
            return
        from faithjax.runtime import hosts, machine
        from faithjax.runtime.precision import matmul_precision

        if joins:
            hosts.join(flags.coordinator, flags.processes, flags.process_id)
        if not hosts.is_first():
            logging.getLogger("faithjax").setLevel(logging.ERROR)
            stack.enter_context(contextlib.redirect_stdout(stack.enter_context(_nowhere())))
            flags.output = flags.records = flags.translations = None
        if getattr(flags, "model", None):  # Training does both once it has its work folder.
            # This looks at the devices, which JAX allows only after the hosts have joined.
            stack.enter_context(matmul_precision(getattr(flags, "precision", "float32")))
            machine.announce()
        yield
        hosts.wait_for_all()


def _is_distributed(flags: argparse.Namespace) -> bool:
    if "distributed" not in flags:
        return False
    if flags.coordinator is None and (flags.processes, flags.process_id) != (None, None):
        raise InputError("--processes and --process_id need --coordinator")
    return flags.distributed or flags.coordinator is not None


def _nowhere() -> contextlib.AbstractContextManager:
    return Path(os.devnull).open("w", encoding="utf-8")
