"""Sparing Python's garbage collector its searches for cycles."""

import contextlib
import gc
from collections.abc import Iterator

_NEW_OBJECTS = 100_000


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Traces and records are many containers that live on, so searching them often is waste.

    Of calls that overlap, the first puts the old threshold back.
    """
    usual = gc.get_threshold()
    if not 0 < usual[0] < _NEW_OBJECTS:
        yield
        return
    gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
