"""notebooks/run.py, which is behind `make demo` and the saved outputs."""

import subprocess
import sys

import nbformat
import pytest

from tests.support.requirements import ROOT

SLOW_LOAD = """
import time
from asc_notebook.common import progress
with progress.progress_bar("Reading") as bar:
    time.sleep(progress.DELAY_S + 0.2)
    bar.update()
"""
RESULT = """
from asc_notebook.views.core.view import View
View("Timeline", "Nothing was recorded.")
"""
UNSHOWABLE = """
class Result:
    def _repr_html_(self):
        return 1 / 0
Result()
"""


def run(*arguments):
    command = [sys.executable, "notebooks/run.py", *arguments]
    return subprocess.run(command, cwd=ROOT, text=True, capture_output=True, timeout=600)


def notebook_of(folder, *sources):
    path = folder / "story.ipynb"
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


def test_the_demo_prints_its_results_and_leaves_the_notebook_alone():
    path = ROOT / "notebooks" / "quickstart.ipynb"
    saved = path.read_bytes()
    demo = run(path)
    assert demo.returncode == 0, demo.stderr
    assert "6 steps" in demo.stdout
    assert "a step went from" in demo.stdout
    assert path.read_bytes() == saved


def test_saving_keeps_a_still_copy_and_text_but_no_progress(tmp_path):
    path = notebook_of(tmp_path, SLOW_LOAD, RESULT)
    assert run("--save", path).returncode == 0
    loading, result = nbformat.read(path, as_version=4).cells
    assert loading.outputs == []
    (output,) = result.outputs
    assert set(output.data) == {"text/html", "text/plain"}
    assert "Nothing was recorded." in output.data["text/html"]
    assert len(output.data["text/html"]) < 2000


@pytest.mark.parametrize("source", ["1 / 0", UNSHOWABLE], ids=["running", "displaying"])
def test_a_failing_notebook_is_not_saved(tmp_path, source):
    path = notebook_of(tmp_path, "print(1)", source)
    saved = path.read_bytes()
    failed = run("--save", path)
    assert failed.returncode != 0
    assert "ZeroDivisionError" in failed.stderr
    assert path.read_bytes() == saved
