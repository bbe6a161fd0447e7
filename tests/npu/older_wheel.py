"""Drives our backend through the Python of an older torch_npu, whose native part is a mock.

Usage: `python -m tests.npu.older_wheel PACKAGE FOLDER OPTIONS_JSON`. Prints what happened as JSON.
"""

import importlib
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

_MOCKED = ("_C", "_C._profiler", "npu", "npu.mstx", "utils.utils", "utils.collect_env")


def install(package):
    """Skip the package's own start-up, which needs the torch that it was built for."""
    for name in ("torch_npu", "torch_npu.utils"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(package.joinpath(*name.split(".")[1:]))]
    sys.modules["torch_npu.utils"]._should_print_warning = lambda: True
    for name in ("utils", *_MOCKED):
        module = sys.modules.setdefault(f"torch_npu.{name}", mock.MagicMock())
        parent, _, child = f"torch_npu.{name}".rpartition(".")
        setattr(sys.modules[parent], child, module)
    native, versions = (
        sys.modules["torch_npu._C._profiler"],
        sys.modules["torch_npu"].utils.collect_env,
    )
    native._get_syscnt_enable.return_value = False
    native._get_monotonic.return_value = 0
    native._supported_npu_activities.return_value = {
        native.ProfilerActivity.CPU,
        native.ProfilerActivity.NPU,
    }
    versions.get_torch_npu_version.return_value = versions.get_cann_version.return_value = "old"
    importlib.import_module("torch_npu.profiler")
    return native


def record(native, folder, options):
    import torch

    from asc_notebook.common.errors import RecordingError
    from asc_notebook.record.ascend.backend import AscendBackend
    from asc_notebook.record.options import RecordOptions
    from asc_notebook.record.target import Target
    from asc_notebook.tables.problems import Problems

    torch.npu = sys.modules["torch_npu.npu"]
    torch.autograd._profiler_enabled = lambda: (
        native._start_profiler.call_count > native._stop_profiler.call_count
    )
    backend = AscendBackend(Target("npu", 0), RecordOptions(**options), folder, Problems())
    try:
        backend.start()
        backend.stop()
    except RecordingError as error:
        return {"error": str(error)}
    return {
        "calls": [name for name, _, _ in native.mock_calls if name.endswith("_profiler")],
        "settings": native._ExperimentalConfig.call_args.kwargs,
        "printed": backend.chatter,
        "problems": list(backend.problems),
    }


if __name__ == "__main__":
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    package, folder, options = sys.argv[1:]
    print(json.dumps(record(install(Path(package)), Path(folder), json.loads(options))))
