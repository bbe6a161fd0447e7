"""A real kernel with a small model on the stub NPU."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

from tests.support.kernel import running_kernel
from tests.support.requirements import ROOT

PYTHON_3_9 = ROOT / ".cache/hosts/python-3.9/bin/python3"
SET_UP = """
%load_ext asc_notebook
import ctypes, gc, os, sys
import torch, torch_npu
from torch import nn
import asc_notebook as an

model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 8)).npu()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(32, 64).npu()

def train():
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()

train()
"""


@contextmanager
def npu_kernel(folder, set_up=SET_UP, **variables):
    """`kernel.temporary` is its TMPDIR."""
    temporary = folder / "temporary"
    temporary.mkdir()
    environment = {"TMPDIR": str(temporary), "ASCEND_PROCESS_LOG_PATH": str(folder / "log")}
    with running_kernel(
        folder, env={**environment, "PYTHONPATH": str(ROOT), **variables}
    ) as kernel:
        kernel.folder, kernel.temporary = folder, temporary
        kernel.ok(set_up)
        yield kernel


def problems(kernel, severity):
    return kernel.value(f"'\\n'.join(p.problems.message[p.problems.severity == {severity!r}])")


def trouble(kernel):
    # Whether the estimate of recording's own overhead is high enough to warn depends on the load.
    warnings = [
        line for line in problems(kernel, "warning").split("\n") if "times slower" not in line
    ]
    return problems(kernel, "error") + "\n".join(warnings)


def kept_folder(message):
    return Path(re.search(r"raw data is kept in (\S+)\.(\s|$)", message)[1])


def without_cann():
    """The environment of a shell in which set_env.sh was not sourced."""
    root = os.environ["ASCEND_HOME_PATH"]
    path = ":".join(entry for entry in os.environ["PATH"].split(":") if not entry.startswith(root))
    return {"LD_LIBRARY_PATH": "", "ASCEND_HOME_PATH": "", "ASCEND_OPP_PATH": "", "PATH": path}
