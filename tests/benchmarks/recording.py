"""`%%npuprof` from start to its drawn card, against torch.profiler plus `key_averages()`."""

from tests.benchmarks.measuring import Measure, side_by_side

# Neither operator calls another, so these are 100,000 calls.
CELL = "for _ in range(50_000):\n    y = x * x\n    y = y + x\n"
SET_UP = f"""
import torch
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(user_ns=globals())
x, cell = torch.ones(16), {CELL!r}
"""
THEIRS = """
with torch.profiler.profile(record_shapes=True, profile_memory=True) as profiler:
    shell.run_cell(cell).raise_error()
assert sum(row.count for row in profiler.key_averages() if "aten" in row.key) == 100_000
"""
OURS = """
shell.run_cell("%%npuprof p -q --device cpu\\n" + cell).raise_error()
assert len(p.ops) == 100_000 and p._repr_mimebundle_()
"""


def measures():
    loaded = SET_UP + "shell.run_line_magic('load_ext', 'asc_notebook')"
    theirs, ours = side_by_side([(SET_UP, THEIRS), (loaded, OURS)])
    print(f"  torch.profiler {theirs}; %%npuprof, with lines as well, {ours}")
    yield Measure(
        "100,000 operator calls, start to result: time", ours.seconds / theirs.seconds, 0.5
    )
