"""Progress of long work. It appears only after a while, and leaves nothing behind."""

import sys
from typing import Any

from tqdm import tqdm

DELAY_S = 1.5


def progress_bar(description: str, total_bytes: int | None = None) -> tqdm:
    """Count bytes where the total is known, else show the elapsed time."""
    in_cell = _in_kernel()
    return _Bar(
        desc=description,
        total=total_bytes,
        unit="B",
        unit_scale=True,
        bar_format=None if total_bytes else "{desc}: {elapsed}",
        delay=DELAY_S,
        miniters=0,
        leave=False,
        file=CellLine() if in_cell else sys.stderr,
        disable=not (in_cell or (sys.stderr is not None and sys.stderr.isatty())),
    )


class CellLine:
    """One line of a cell's output that each `write` replaces. Writing blanks takes it away.

    On stderr, an erased line would stay in the notebook as an empty red box.
    """

    # tqdm draws with block characters only where they can be encoded.
    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None
        self._text = ""

    def write(self, text: str) -> None:
        from IPython.display import display

        if text.strip() == self._text:
            return
        self._text = text.strip()
        # The line starts empty, so that whatever ignores updates, such as nbval, sees no output.
        self._handle = self._handle or display({}, raw=True, display_id=True)
        self._handle.update({"text/plain": self._text} if self._text else {}, raw=True)


class _Bar(tqdm):
    # tqdm's monitor is a thread that would outlive the bar.
    monitor_interval = 0


def _in_kernel() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
