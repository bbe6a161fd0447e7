"""What finding a model's structure and its FLOPs adds to loading a million events."""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from asc_notebook.analysis.profile.operation_names import is_step
from asc_notebook.analysis.profile.summary import summarize
from asc_notebook.analysis.structure.cutting import as_one_step
from asc_notebook.analysis.structure.finding import with_structure
from asc_notebook.api.loading import opened
from tests.benchmarks.inputs import tiled
from tests.benchmarks.measuring import Measure
from tests.support.synthetic.language_model import LanguageModel


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def unmarked(data):
    """The profile as if its steps had not been recorded."""
    info = {key: value for key, value in data.info.items() if key != "steps_from"}
    data = as_one_step(replace(data, ops=data.ops[~is_step(data.ops["name"])]))
    return replace(data, info=info)


def added(path, change=lambda data: data):
    """The time of the structure and the summary, over that of loading without them."""
    ratios = []
    for _ in range(3):
        bare, loading = timed(partial(opened, path, None, None, (), None, lambda data: data))
        data, finding = timed(partial(with_structure, change(bare)))
        summing = timed(partial(summarize, data))[1]
        ratios.append((finding + summing) / loading)
    print(f"  {len(data.steps):,} steps: {loading:.2f} s, then {finding:.2f} s and {summing:.2f} s")
    return median(ratios)


def serving_table(folder):
    """A million kernels of a model of 61 layers, with a prefill among every 50 steps."""
    model = LanguageModel(layers=61, dense=3)
    while len(model.rows) < 1_000_000:
        model.serve(32 if model.step % 50 else 2048, 32)
    return model.write(Path(folder))


def measures():
    yield Measure("a trace of marked steps: added time", added(tiled(100)), 0.1)
    yield Measure("the same without its marks: added time", added(tiled(100), unmarked), 0.1)
    with tempfile.TemporaryDirectory() as folder:
        # Here every row is a kernel, of which a trace of a million events has about 20,000.
        yield Measure("a table of a million kernels: added time", added(serving_table(folder)), 0.3)
