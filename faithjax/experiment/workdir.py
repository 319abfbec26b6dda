"""The work folder, which belongs to one config and one job at a time."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from etils import epath

from faithjax import hosts
from faithjax.config import default_config, flatten
from faithjax.errors import InputError
from faithjax.experiment.locks import file_lock, lease
from faithjax.files import Json, PathLike, is_remote, read_json, remove_drafts, write_json

_MOVABLE = ("data.dir", "data.tfds", "init", "text.function_words", "text.tags")
"""Paths may change between jobs, since the hashes of what they hold are compared instead."""

_FREE: tuple[str, ...] = ("data.mirror", "data.archive", "data.format")
_FREE += tuple(f"{a}.{b}" for a in ("train", "finetune") for b in ("accumulate", "save_minutes"))
"""These change no result that the hashes would miss, so they may change too."""

_CHECKPOINTS = "checkpoints"
_LAST = ("model.json", "summary.json")
"""These mark their folder as finished."""


class WorkFolder:
    """A job writes to `local`. That is a copy if `home` is a bucket, or if another host writes."""

    def __init__(self, home: epath.Path, local: Path, *, uploads: bool) -> None:
        self.home, self.local, self._uploads = home, local, uploads
        self._sent = self._stamps() if uploads else {}

    def checkpoints(self, name: str) -> epath.Path:
        """Orbax writes these itself, from all hosts."""
        return self.home / _CHECKPOINTS / name

    def publish(self) -> None:
        """Brings a bucket up to date."""
        stamps = self._stamps() if self._uploads else {}
        for path in sorted(stamps, key=lambda path: path.name in _LAST):
            if stamps[path] != self._sent.get(path):
                copy = self.home / path.relative_to(self.local).as_posix()
                copy.parent.mkdir(parents=True, exist_ok=True)
                _copy(epath.Path(path), copy)
        self._sent = stamps

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        files = (path for path in self.local.rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in files}


def check_owner(folder: PathLike, identity: Json) -> None:
    """Refuses a folder that holds anything but a run of this command, config and inputs.

    `identity` has the `command`, the `config`, and hashes of the `inputs` that are known so far.
    """
    home = epath.Path(folder)
    if not home.exists():
        return
    names = [entry.name for entry in home.iterdir()] if home.is_dir() else ["a file"]
    if "config.json" not in names:
        if any(not name.startswith(".") for name in names):
            raise InputError(f"{folder} is not empty and is no work folder; choose a new --workdir")
        return
    # A key that is newer than the folder had its default.
    old = dict(flatten(_plain(default_config().to_dict())))
    old |= _settings(read_json(home / "config.json"))
    for key, value in _settings(_plain(identity)).items():
        if key not in _MOVABLE + _FREE and old.get(key) != value:
            raise InputError(
                f"{folder} belongs to another run: {key} was {old.get(key)!r} and is now "
                f"{value!r}; choose a new --workdir"
            )


@contextlib.contextmanager
def claim(folder: PathLike, identity: Json) -> Iterator[WorkFolder]:
    """Holds the folder for this job, and stores the config in a new one."""
    home, remote = epath.Path(folder), is_remote(folder)
    with contextlib.ExitStack() as stack:
        is_free = True
        if hosts.is_first():
            home.mkdir(parents=True, exist_ok=True)
            is_free = stack.enter_context((lease if remote else file_lock)(home / ".lock"))
        if hosts.highest(not is_free):
            raise InputError(f"another job is running in {folder}")
        check_owner(folder, identity)
        if hosts.is_first() and not remote:
            local = Path(folder)
            remove_drafts(local)
        else:
            local = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            _download(home, local)
        hosts.wait_for_all()  # So that all see the same stages as finished.
        work = WorkFolder(home, local, uploads=remote and hosts.is_first())
        if not (local / "config.json").exists():
            write_json(local / "config.json", identity)
        work.publish()
        hosts.wait_for_all()
        yield work
        work.publish()


def _download(home: epath.Path, local: Path) -> None:
    for entry in home.iterdir():
        if entry.name.startswith(".") or entry.name == _CHECKPOINTS:
            continue
        if not entry.is_dir():
            local.mkdir(parents=True, exist_ok=True)
            _copy(entry, epath.Path(local / entry.name))
        elif home.name != "models" or (entry / "model.json").exists():
            _download(entry, local / entry.name)


def _copy(source: epath.Path, target: epath.Path) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        shutil.copyfileobj(reader, writer)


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
