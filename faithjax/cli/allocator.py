"""A setting of glibc's allocator that makes XLA's CPU steps faster."""

import ctypes
import os
import platform

from faithjax.runtime.plugins import expects_cpu

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8

_LARGEST_KEPT = 2**27
"""glibc often cannot fit an aligned block into the gap that its like has left, so the heap grows.

Only training's steps are so many and so short that keeping larger blocks is worth that.
"""


def reuse_freed_memory(*, training: bool = False) -> None:
    """Keeps freed memory in the process, unless the user has tuned the allocator.

    XLA allocates its scratch space anew for each step. By default glibc maps and unmaps blocks
    that large, so every step pays a page fault for each 4 KiB. Call this before threads start.
    An accelerator has its scratch space on the device, so there the setting would only hold memory.
    """
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned and expects_cpu():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # Only the main arena can hold large blocks.
        if training or not mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT):  # Before 2.35 it refuses.
            mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
