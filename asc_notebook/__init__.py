"""Profile PyTorch on Huawei Ascend NPUs from a Jupyter cell.

In a notebook, `%load_ext asc_notebook` and then `%%npuprof`. For captures on disk, `load`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from asc_notebook.api.cluster.cluster import Cluster
    from asc_notebook.api.cluster.loading import load_cluster
    from asc_notebook.api.compare.benchmark import Benchmark
    from asc_notebook.api.compare.comparison import Comparison, compare
    from asc_notebook.api.kernel.loading import load_kernel
    from asc_notebook.api.kernel.profile import KernelProfile
    from asc_notebook.api.loading import load
    from asc_notebook.api.machine.devices import devices
    from asc_notebook.api.memory.snapshot import load_snapshot
    from asc_notebook.api.numerics import compare_layers
    from asc_notebook.api.profile import Profile
    from asc_notebook.api.recording.context_manager import Recording, profile
    from asc_notebook.api.recording.launching import run
    from asc_notebook.common.errors import CaptureError, RecordingError
    from asc_notebook.common.limits import Limits
    from asc_notebook.record.recorder import step


__version__ = "0.2.0"
__all__ = [
    "Benchmark",
    "CaptureError",
    "Cluster",
    "Comparison",
    "KernelProfile",
    "Limits",
    "Profile",
    "Recording",
    "RecordingError",
    "compare",
    "compare_layers",
    "devices",
    "load",
    "load_cluster",
    "load_kernel",
    "load_snapshot",
    "profile",
    "run",
    "step",
]
# Each name is imported on first use, so that the command's help needs no pandas.
_MODULES = {
    "Benchmark": "api.compare.benchmark",
    "CaptureError": "common.errors",
    "Cluster": "api.cluster.cluster",
    "Comparison": "api.compare.comparison",
    "KernelProfile": "api.kernel.profile",
    "Limits": "common.limits",
    "Profile": "api.profile",
    "Recording": "api.recording.context_manager",
    "RecordingError": "common.errors",
    "compare": "api.compare.comparison",
    "compare_layers": "api.numerics",
    "devices": "api.machine.devices",
    "load": "api.loading",
    "load_cluster": "api.cluster.loading",
    "load_kernel": "api.kernel.loading",
    "load_snapshot": "api.memory.snapshot",
    "profile": "api.recording.context_manager",
    "run": "api.recording.launching",
    "step": "record.recorder",
}

# A type checker that saw this would accept any misspelled name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from asc_notebook.magics import register

    register(shell)
