"""Keeping a second job out of a work folder. Each context tells whether the folder was free."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

HEARTBEAT_SECONDS = 15.0


@contextlib.contextmanager
def file_lock(path: epath.Path) -> Iterator[bool]:
    """The system gives this lock back when its process dies."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path).acquire(timeout=0))
            is_free = True
        except filelock.Timeout:
            is_free = False
        yield is_free


@contextlib.contextmanager
def lease(path: epath.Path) -> Iterator[bool]:
    """A bucket has no locks. Its owner keeps rewriting a file, and one that stays still is dead."""
    owner, stop = uuid.uuid4().hex, threading.Event()

    def read() -> str:
        return path.read_text() if path.exists() else ""

    def beat() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                path.write_text(f"{owner} {time.time()}")

    if found := read():
        time.sleep(3 * HEARTBEAT_SECONDS)
    if read() in (found, ""):
        path.write_text(owner)
        time.sleep(HEARTBEAT_SECONDS / 5)  # Of two jobs that start together, the later one wins.
    if read() != owner:
        yield False
        return
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield True
    finally:
        stop.set()
        heart.join()
        path.unlink(missing_ok=True)
