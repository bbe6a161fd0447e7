"""Writes this release's files to kept/VERSION, for every later release to open.

python -m tests.release.keep
"""

import os
import platform
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import asc_notebook as an
from tests.release.content import KEPT, compared_content, profile_content, write_content, write_json
from tests.release.synthetic import model_columns, stream_waits, synthetic_capture, type_totals
from tests.support.requirements import ROOT
from tests.support.synthetic.writers.msprof_op import CASES

CELLS = [
    """%load_ext asc_notebook
import time

import torch
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 8))
x, losses = torch.ones(32, 64), []""",
    """%%npuprof prof --device cpu --repeat 2 --graph
loss = model(x).square().mean()
loss.backward()
time.sleep(0.002)""",
    "%%npumem --device cpu --repeat 5\nlosses.append(model(x))",
    "%%npucheck\nmodel(x).mul(0).log();",
    "%%npubench --device cpu --repeat 5 --sweep n=8,32\nmodel(x[:n])",
    "%%npuprof --device cpu --repeat 2 --vs prof\nmodel(x).square().mean().backward()",
]
# The last cell, which is not kept. `redact` would drop the sources, which have to be kept too.
_SAVE = """
from pathlib import Path
from tests.release.keep import write_profile
write_profile(prof, Path.cwd(), "cpu")"""

# The results that need more than a CPU, from synthetic captures.
SYNTHETIC_CELLS = [
    """import asc_notebook as an
job = an.load_cluster("job")
job""",
    "job[0].critical_path()",
    'job[0].what_if(2, type="MatMulV2")',
    'an.load_kernel("mix")',
    'an.load_kernel("simulator")',
]


def write_profile(profile, folder, name):
    profile.info["source"] = None
    profile.info["metadata"].pop("host_name", None)
    profile.save(folder / f"{name}.npuprof")
    profile.export(folder / f"{name}.json")
    # From the profile in memory, so a writer that loses something cannot agree with it.
    write_content(profile, folder / f"{name}.content.json")


def _record(file, cells, folder, last=""):
    cells = [nbformat.v4.new_code_cell(cell) for cell in (*cells, last)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=cells, metadata=kernel)
    client = NotebookClient(notebook, record_timing=False, store_widget_state=False)
    client.execute(cwd=folder, env={**os.environ, "PYTHONPATH": str(ROOT)})
    notebook.cells.pop()
    # An output's own script is most of its size, and no later release reads it.
    text = re.sub(r'(data-asc-code=\\")[^"\\]+', r"\1", nbformat.writes(notebook))
    file.write_text(text + "\n")


def _write_others(folder, scratch):
    """Jobs, kernels, and the profiles that fill the tables which the main two leave empty."""
    folder.mkdir()
    for make in (type_totals, stream_waits, model_columns):
        name, profile = make.__name__, make(scratch / make.__name__)
        profile.info["source"] = None
        profile.save(folder / f"{name}.npuprof")
        write_json({"profile": profile_content(profile)}, folder / f"{name}.content.json")
    for rank in (0, 1):
        synthetic_capture(scratch / "job" / str(rank), rank)
    for case in ("mix", "simulator"):
        shutil.copytree(CASES / case, scratch / case)
    results = {"job": an.load_cluster(scratch / "job"), "kernel": an.load_kernel(scratch / "mix")}
    for name, result in results.items():
        result.export(folder / f"{name}.json", redact=True)
        write_json(compared_content(result), folder / f"{name}.content.json")
    _record(folder / "synthetic.ipynb", SYNTHETIC_CELLS, scratch)


def _check_impersonal(file, scratch):
    if zipfile.is_zipfile(file):
        # Its tables are compressed, and their text is in the `.content.json` file.
        text = zipfile.ZipFile(file).read("npuprof.json").decode()
    else:
        text = re.sub(r'"[\w+/=]{200,}(\\n)?"', "", file.read_text())
    places = (ROOT, Path.home(), sys.prefix, scratch.parent)
    personal = [*(re.escape(f"{place}/") for place in places), rf"\b{re.escape(platform.node())}\b"]
    if found := re.search(f".{{0,40}}(?:{'|'.join(personal)}).{{0,40}}", text):
        sys.exit(f"Nothing was kept, since {file.name} names this machine: {found[0]}")


def keep(target):
    if target.exists():
        sys.exit(f"{target} is kept for good. Raise asc_notebook.__version__ for new files.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = scratch / "files"
        folder.mkdir()
        _record(folder / "cpu.ipynb", CELLS, folder, _SAVE)
        synthetic = an.load(synthetic_capture(scratch))
        write_profile(synthetic, folder, "synthetic")
        synthetic.export(folder / "synthetic.trace.json")
        _write_others(folder / "others", scratch)
        for file in folder.rglob("*.*"):
            _check_impersonal(file, scratch)
        shutil.copytree(folder, target)


if __name__ == "__main__":
    keep(KEPT / an.__version__)
