"""Samples the chips on a thread of its own, until it is stopped or its time is up."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from asc_notebook.hardware import smi
from asc_notebook.hardware.smi_text import Chip

_PAUSE_S = 1.0
_MOST_SAMPLES = 600


class Sample(NamedTuple):
    elapsed_s: float
    chips: list[Chip]


class Watch:
    def __init__(self, first: list[Chip], duration_s: float) -> None:
        self.duration_s, self._began = duration_s, time.monotonic()
        self.samples = deque([Sample(0.0, first)], _MOST_SAMPLES)
        # Why the latest reading gave nothing.
        self.failure: str | None = None
        self._stopping = threading.Event()

    def start(self, on_sample: Callable[[], None], on_end: Callable[[], None]) -> None:
        threading.Thread(target=self._run, args=(on_sample, on_end), daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, on_sample: Callable[[], None], on_end: Callable[[], None]) -> None:
        try:
            while not self._stopping.wait(_PAUSE_S) and self._elapsed_s() < self.duration_s:
                chips = smi.read_chips()
                self.failure = chips.failure
                self.samples.append(Sample(self._elapsed_s(), chips.rows))
                on_sample()
        finally:
            on_end()

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._began
