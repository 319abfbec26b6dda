"""Progress bars on standard error."""

import logging
import sys

from tqdm import tqdm


def progress_bar(label: str, *, total: int, unit: str, done: int = 0, keep: bool = True) -> tqdm:
    """A bar with the time left. It shows when the `faithjax` logger shows INFO messages.

    In a job's log file it is redrawn rarely. One that is not kept shows only for slow work.
    """
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        leave=keep,
        delay=0 if keep else max(interval, 2),
        mininterval=interval,
        maxinterval=2 * interval + 10,
        smoothing=0.02,
        dynamic_ncols=True,
        disable=not logging.getLogger("faithjax").isEnabledFor(logging.INFO),
    )
