"""Asks PyTorch which devices it sees, without importing it into a process that has not.

A failed import cannot be repeated until the process restarts, and a successful one fixes settings
that the user may still want to change.
"""

import json
import subprocess
import sys
from contextlib import suppress

from asc_notebook.common.messages import tr
from asc_notebook.hardware.faults import Framework
from asc_notebook.record.torch_import import is_installed, root_cause

_TIMEOUT_S = 120
# The child process takes our search path, so that it finds the same torch as we would.
_ASK = f"""
import sys
sys.path[:] = sys.argv[1:]
import json
from {__name__} import ask_here
print("\\n" + json.dumps(ask_here()))
"""


def ask() -> Framework:
    if not is_installed("torch"):
        # These are Python's own words, which `faults` recognises.
        return Framework("No module named 'torch'" if is_installed("torch_npu") else None)
    if all(name in sys.modules or not is_installed(name) for name in ("torch", "torch_npu")):
        return ask_here()
    try:
        child = subprocess.run(
            [sys.executable, "-c", _ASK, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return Framework(tr("it did not finish in {seconds} s").format(seconds=_TIMEOUT_S))
    for line in reversed(child.stdout.splitlines()):
        with suppress(ValueError, TypeError):
            return Framework(*json.loads(line))
    return Framework(tr("it crashed with status {status}").format(status=child.returncode))


def ask_here() -> Framework:
    """Import torch into this process and count its devices, which opens none of them."""
    try:
        import torch

        npu_count = 0
        if is_installed("torch_npu"):
            import torch_npu

            npu_count = torch_npu.npu.device_count() if torch_npu.npu.is_available() else 0
        return Framework(None, npu_count, torch.cuda.device_count())
    except Exception as error:
        return Framework(root_cause(error))
