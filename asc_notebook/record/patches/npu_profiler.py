"""Works around the global state of torch_npu's profiler, and its refusal to stop after a fault."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from asc_notebook.record.patches import replaced
from asc_notebook.record.torch_import import import_torch, import_torch_npu

# The worker name that we give to our trace handler.
WORKER = "asc_notebook"


@contextmanager
def apart_from_users_profilers(profiler: Any) -> Iterator[None]:
    """Keep our capture and the user's own profilers apart. `profiler` is `torch_npu.profiler`.

    All profilers write to the folder of the trace handler that was made last. And a profiler that
    was never started stops the running capture when it is garbage-collected.
    """
    creator = sys.modules.get(f"{profiler.__name__}._profiler_path_creator")
    paths = vars(creator.ProfPathCreator()) if creator else {}
    users_paths = dict(paths)
    has_destructor = "__del__" in vars(profiler.profile)
    disarmed = replaced(profiler.profile, "__del__", lambda self: None)
    try:
        with disarmed if has_destructor else nullcontext():
            yield
    finally:
        # If the code has made a handler meanwhile, it expects that handler's folder to stay.
        if paths.get("_worker_name") == WORKER:
            paths.update(users_paths)
        # A torch.profiler that failed to start inside ours leaves itself marked as running.
        torchs_own = import_torch().autograd.profiler
        if getattr(torchs_own, "_is_profiler_enabled", False):
            torchs_own._run_on_profiler_stop()


def stop_without_waiting(running: Any) -> None:
    """A profiler's own `stop` synchronizes first, and gives up if the device has failed."""
    with replaced(import_torch_npu().npu, "synchronize", lambda device=None: None):
        running.stop()
