"""The work folder, which belongs to one config and one job at a time."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import filelock

from faithjax.config import default_config, flatten
from faithjax.errors import InputError
from faithjax.files import Json, read_json, write_json

_MOVABLE = ("data.dir", "data.tfds", "init", "text.function_words", "text.tags")
"""Paths may change between jobs, since the hashes of what they hold are compared instead."""


def check_owner(folder: Path, identity: Json) -> None:
    """Refuses a folder that holds anything but a run of this command, config and inputs.

    `identity` has the `command`, the `config`, and hashes of the `inputs` that are known so far.
    """
    path = folder / "config.json"
    if not path.is_file():
        if folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*")):
            raise InputError(f"{folder} is not empty and is no work folder; choose a new --workdir")
        return
    stored = read_json(path)
    # A key that is newer than the folder had its default.
    old = dict(flatten(_plain(default_config().to_dict()))) | _settings(stored)
    for key, value in _settings(_plain(identity)).items():
        if key not in _MOVABLE and old.get(key) != value:
            raise InputError(
                f"{folder} belongs to another run: {key} was {old.get(key)!r} and is now "
                f"{value!r}; choose a new --workdir"
            )


@contextlib.contextmanager
def claim(folder: Path, identity: Json) -> Iterator[None]:
    """Holds the folder for this job, and stores the config in a new one."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(f"another job is running in {folder}") from error
    with lock:
        check_owner(folder, identity)
        if not (folder / "config.json").exists():
            write_json(folder / "config.json", identity)
        yield


def _plain(content: Json) -> Json:
    return json.loads(json.dumps(content))


def _settings(identity: Json) -> Json:
    hashes = {
        f"the hash of the {name}": value for name, value in identity.get("inputs", {}).items()
    }
    return {
        "the command": identity.get("command"),
        **dict(flatten(identity.get("config", {}))),
        **hashes,
    }
