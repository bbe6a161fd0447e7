"""How fast this machine was during a recording, which sets what the recording itself cost."""

import time
from pathlib import Path

from asc_notebook.record.torch_import import import_torch

_ADDITIONS, _ROUNDS = 100, 9


class Pace:
    """`start` and `stop` go around the recorded code. The rest needs no profiler to be running."""

    def __init__(self) -> None:
        # How many times longer the thread's work took because it had to wait for a processor.
        self._crowding = 1.0
        self._earlier_ns = _addition_ns()

    def start(self) -> None:
        self._ran_ns, self._waited_ns = time.thread_time_ns(), _waited_ns()

    def stop(self) -> None:
        ran_ns = max(time.thread_time_ns() - self._ran_ns, 1)
        self._crowding = 1 + (_waited_ns() - self._waited_ns) / ran_ns

    def addition_ns(self) -> float:
        """A machine's speed shifts. The quicker of two readings keeps an estimate from excess."""
        return self._crowding * min(self._earlier_ns, _addition_ns())


def _addition_ns() -> float:
    """The time to add two tiny tensors on the CPU. No mode of the user's sees it."""
    torch, times = import_torch(), []
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        tensor = torch.ones(8, dtype=torch.float32, device="cpu")
        for _ in range(_ROUNDS):
            began = time.thread_time_ns()
            for _ in range(_ADDITIONS):
                tensor + tensor
            times.append(time.thread_time_ns() - began)
    return min(times) / _ADDITIONS


def _waited_ns() -> int:
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1])
    except (OSError, ValueError, IndexError):
        return 0
