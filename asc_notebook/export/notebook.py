"""An executed analysis notebook, with its profile beside it."""

import hashlib
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from IPython.core.formatters import DisplayFormatter
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from asc_notebook.common.messages import tr
from asc_notebook.export.own_files import cells_checksum
from asc_notebook.export.targets import copy_mark
from asc_notebook.store import npuprof
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.profile_data import ProfileData

_INTRODUCTION = tr(
    "The profile is the `.npuprof` file beside this notebook; keep the two together. Running the "
    "cells\nneeds `asc_notebook`, but neither PyTorch nor an NPU. Until you trust the notebook, "
    "the card below\nshows as a picture."
)
_TABLES = tr("`prof.ops`, `prof.kernels` and the other tables are DataFrames.")
# Each section is a heading and the code of its cell.
_SECTIONS = (
    (None, "prof"),
    (tr("Per-step figures"), "prof.summary()"),
    (tr("What to change first"), "prof.advice()"),
    (tr("Time by operator"), 'prof.top(by="op", n=15)'),
    (tr("Time by module"), 'prof.top(by="module", n=15)'),
    (tr("Time by line"), 'prof.top(by="line", n=15)'),
    (tr("Going further") + f"\n\n{_TABLES}", "prof.steps.head(20)"),
)
_KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}


def write_notebook(data: ProfileData, path: Path, profile: Any) -> None:
    """`profile` wraps `data`. Each cell's output comes from evaluating that cell's code on it."""
    saved = _place_for_profile(path, data)
    title = tr("Profile analysis")
    loading = f"import asc_notebook as an\n\nprof = an.load({saved.name!r})"
    cells = [
        new_markdown_cell(f"# {title}\n\n{_INTRODUCTION}"),
        new_code_cell(loading, execution_count=1),
    ]
    formatter = DisplayFormatter()
    for number, (heading, code) in enumerate(_SECTIONS, start=2):
        # With MathJax on, a name between dollar signs would be typeset.
        with pd.option_context("display.html.use_mathjax", False, "display.max_colwidth", 200):
            shown, metadata = formatter.format(eval(code, {"prof": profile}))
        if "text/html" in shown:
            # pandas 2.2 sets only the class of MathJax 2.
            old = 'class="dataframe tex2jax_ignore"'
            shown["text/html"] = shown["text/html"].replace(old, f'{old[:-1]} mathjax_ignore"')
        result = new_output("execute_result", shown, metadata=metadata, execution_count=number)
        cells += [new_markdown_cell(f"## {heading}")] if heading else []
        cells.append(new_code_cell(code, execution_count=number, outputs=[result]))
    # If the profile or the notebook cannot be written, the notebook stays as it was.
    with replacing(path) as file:
        npuprof.save(data, saved, copy_mark(data, npuprof.SUFFIX))
        checksums = {
            "profile_sha256": _checksum(saved),
            "cells_sha256": cells_checksum(cell.source for cell in cells),
        }
        metadata = {"kernelspec": _KERNEL, "asc_notebook": checksums}
        file.write(nbformat.writes(new_notebook(cells=cells, metadata=metadata)).encode() + b"\n")


def _checksum(profile: Path) -> str:
    return hashlib.sha256(profile.read_bytes()).hexdigest()


def _place_for_profile(notebook: Path, data: ProfileData) -> Path:
    """Find a free name, or that of the unchanged profile of an earlier export to this notebook."""
    earlier = notebook.read_text(errors="replace") if notebook.exists() else ""
    stems = (notebook.stem + (f"-{number}" if number > 1 else "") for number in count(1))

    def is_free(path: Path) -> bool:
        if not path.exists():
            return True
        is_source = data.opened_from is not None and path.resolve() == data.opened_from
        is_named = path.is_file() and f"an.load({path.name!r})" in earlier
        return is_named and not is_source and _checksum(path) in earlier

    return next(filter(is_free, (notebook.with_name(stem + npuprof.SUFFIX) for stem in stems)))
