"""A small piece of NPU work whose profile is known in advance, for the self-test."""

from collections.abc import Callable
from typing import Any

from asc_notebook.record.target import Target
from asc_notebook.record.torch_import import import_torch

BLOCK_BYTES = 64 * 2**20
INPUT_SHAPES = "1024,512;512,256"
RANGE, MSTX_RANGE, MODULE = "self-test range", "self-test mstx range", "ReLU"
# The line of `torch.mm` in the source below.
MATMUL_LINE = 4
# The source is compiled as typed input, since the lines of an installed package are not traced.
_FILE = "<stdin>"
_SOURCE = f"""\
def run_step():
    mstx_range = torch.npu.mstx.range_start({MSTX_RANGE!r})
    with torch.profiler.record_function({RANGE!r}):
        product = torch.mm(inputs, weights)
    torch.npu.mstx.range_end(mstx_range)
    block = torch.empty({BLOCK_BYTES}, dtype=torch.uint8, device=inputs.device)
    activation(product).sum().backward()
"""


def known_step(target: Target) -> Callable[[], None]:
    """Return a step with a matmul and its gradient, a module, two ranges and a large block."""
    torch = import_torch()
    # Half precision runs on the cube unit of every Ascend chip.
    left, right = (
        torch.full([int(size) for size in shape.split(",")], 0.01).half().to(str(target))
        for shape in INPUT_SHAPES.split(";")
    )
    names: dict[str, Any] = {"torch": torch, "inputs": left, "weights": right.requires_grad_()}
    names["activation"] = torch.nn.ReLU()
    exec(compile(_SOURCE, _FILE, "exec"), names)
    return names["run_step"]
