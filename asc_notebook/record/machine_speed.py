"""Measures this machine's speed during a recording, to estimate what recording itself cost."""

import time
from pathlib import Path

from asc_notebook.record.torch_import import import_torch

_ADDITIONS, _ROUNDS = 100, 9


class MachineSpeed:
    """Call `start` and `stop` around the recorded code, and all else while no profiler runs."""

    def __init__(self) -> None:
        # How many times longer the thread's work took because it had to wait for a processor.
        self._crowding = 1.0
        self._earlier_ns = _addition_ns()

    def start(self) -> None:
        self._ran_ns, self._waited_ns = time.thread_time_ns(), scheduler_times()[1]

    def stop(self) -> None:
        """Call it on the thread that called `start`."""
        ran_ns = max(time.thread_time_ns() - self._ran_ns, 1)
        self._crowding = 1 + (scheduler_times()[1] - self._waited_ns) / ran_ns

    def addition_ns(self) -> float:
        """What one tiny addition took. The quicker of two readings avoids an overestimate."""
        return self._crowding * min(self._earlier_ns, _addition_ns())


def _addition_ns() -> float:
    """The time to add two tiny tensors on the CPU. The user's torch modes do not see it."""
    torch, times = import_torch(), []
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        tensor = torch.ones(8, dtype=torch.float32, device="cpu")
        for _ in range(_ROUNDS):
            began = time.thread_time_ns()
            for _ in range(_ADDITIONS):
                tensor + tensor
            times.append(time.thread_time_ns() - began)
    return min(times) / _ADDITIONS


def scheduler_times(thread_id: int | None = None) -> tuple[int, int]:
    """Nanoseconds that a thread, by default this one, has run and has waited for a processor.

    Both are 0 where Linux's counts cannot be read.
    """
    folder = "thread-self" if thread_id is None else f"self/task/{thread_id}"
    try:
        ran, waited, *_ = Path("/proc", folder, "schedstat").read_text().split()
        return int(ran), int(waited)
    except (OSError, ValueError):
        return 0, 0
