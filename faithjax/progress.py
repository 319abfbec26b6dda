"""Progress bars on standard error."""

import logging
import sys
from typing import Any

from tqdm import tqdm


class _LogLines:
    """Turns each redraw of a bar into a plain line, for a job's log file."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)

    def flush(self) -> None:
        """Each line is flushed as it is written."""


def progress_bar(label: str, *, total: int, unit: str, done: int = 0, keep: bool = True) -> tqdm:
    """A bar with the time left. It shows when the `faithjax` logger shows INFO messages.

    One that is not kept shows only for slow work, and is wiped at the end.
    """
    on_screen = {"dynamic_ncols": True, "smoothing": 0.02}
    in_log = {"file": _LogLines(), "position": 0, "mininterval": 30, "smoothing": 0.5}
    style, patience = (on_screen, 2) if sys.stderr.isatty() else (in_log, 30)
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        leave=keep,
        miniters=1,
        delay=0 if keep else patience,
        disable=not _is_shown(),
        **style,
    )


class DownloadBar(tqdm):
    """For another library's bars, which then show only on a screen and when ours do."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.pop("name", None)
        hidden = not (sys.stderr.isatty() and _is_shown())
        super().__init__(*args, **options | {"disable": hidden, "leave": False})


def _is_shown() -> bool:
    return logging.getLogger("faithjax").isEnabledFor(logging.INFO)
