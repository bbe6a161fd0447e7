"""`%npumem` in a crowded namespace, and what watching costs a training step."""

import tempfile
from pathlib import Path
from statistics import median

from tests.benchmarks.measuring import Measure
from tests.support.kernel import running_kernel

ROUNDS = 5
SET_UP = """
%load_ext asc_notebook
import gc, time
import numpy as np, pandas as pd, torch
from tests.benchmarks.lines import resnet50

def seconds(code):
    began = time.perf_counter()
    get_ipython().run_cell(code).raise_error()
    return time.perf_counter() - began

torch.set_num_threads(1)
weight = torch.zeros(64, requires_grad=True)
rows = 2_000_000
frame = pd.DataFrame(np.zeros((rows, 8)))
frame['name'] = pd.Series(map(str, range(rows)), dtype=object)
"""
NAMESPACES = {
    "in a list": "held = [torch.zeros(64) for _ in range(10_000)]",
    "in records": "held = [{'step': n, 'out': torch.zeros(64)} for n in range(10_000)]",
    "with graphs": "held = [weight.exp() for _ in range(10_000)]",
    "as variables": "del held\nfor n in range(10_000): globals()[f't{n}'] = torch.zeros(64)",
    "and garbage": "gc.disable(); cycle = [torch.zeros(2**20)]; cycle.append(cycle); del cycle",
}
STEP = "optimizer.zero_grad(); model(inputs).square().mean().backward(); optimizer.step();"


def seconds(kernel, code):
    """Displaying the result is included."""
    kernel.ok(f"times = [seconds({code!r}) for _ in range({ROUNDS})]")
    return kernel.value("times")


def measures():
    with tempfile.TemporaryDirectory() as folder, running_kernel(Path(folder)) as kernel:
        kernel.ok(f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})")
        kernel.ok(SET_UP)
        for at, (name, code) in enumerate(NAMESPACES.items()):
            kernel.ok(code)
            times = seconds(kernel, "%npumem")
            assert kernel.value("int(_npumem.holders.storages.sum())") >= 10_000
            if at == 0:
                yield Measure("%npumem, first use, with its imports", times[0], 1, "s")
            yield Measure(f"%npumem, 10,000 tensors {name}", median(times), 1, "s")
        kernel.ok("gc.enable()\nfor n in range(10_000): del globals()[f't{n}']")
        kernel.ok(
            "model, inputs = resnet50(); optimizer = torch.optim.SGD(model.parameters(), 1e-4)"
        )
        loop = f"for _ in range(3): {STEP}"
        plain = median(seconds(kernel, loop))
        for magic in ("npumem", "npucheck"):
            ratio = median(seconds(kernel, f"%%{magic} -q\n{loop}")) / plain
            print(f"  Three ResNet-50 steps of {plain / 3:.2f} s under %%{magic}: {ratio:.2f} ×")
