"""Runs each notebook under nbval, then its `findings/NAME.ipy` in the same kernel.

Times differ from run to run, so only cells tagged `nbval-check-output` must repeat their saved
output. After a change of wording, save them again with `make notebooks`.
"""

from collections import defaultdict

import nbformat
from nbval.plugin import IPyNbCell, IPyNbFile

from asc_notebook.views.core.view import MIME_TYPE
from tests.support.requirements import ROOT


class Story(IPyNbFile):
    def __init__(self, *, findings, **arguments):
        super().__init__(**arguments)
        self.findings = findings
        self.compare_outputs = False
        # A run shows the interactive form too, which is not saved.
        self.skip_compare += (MIME_TYPE, "text/html")

    def collect(self):
        cells = list(super().collect())
        checks = nbformat.v4.new_code_cell(self.findings.read_text())
        yield from cells
        yield IPyNbCell.from_parent(
            self, name="findings", cell_num=len(cells), cell=checks, options=defaultdict(bool)
        )


def pytest_configure(config):
    config.option.nbval_current_env = True


def pytest_collect_file(file_path, parent):
    if file_path.suffix != ".ipy":
        return None
    notebook = ROOT / "notebooks" / f"{file_path.stem}.ipynb"
    return Story.from_parent(parent, path=notebook, findings=file_path)
