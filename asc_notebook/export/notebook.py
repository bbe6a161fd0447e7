"""An executed analysis notebook, with its profile beside it."""

import hashlib
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from IPython.core.formatters import DisplayFormatter
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from asc_notebook.analysis.profile.top import named_share, top
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import listed
from asc_notebook.export.own_files import cells_checksum
from asc_notebook.export.targets import copy_mark
from asc_notebook.store import npuprof
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.profile_data import ProfileData

_INTRODUCTION = tr(
    "The profile is the `.npuprof` file beside this notebook; keep the two together. Running the "
    "cells\nneeds `asc_notebook`, but neither PyTorch nor an NPU. Until you trust the notebook, "
    "the card below\nis a still copy."
)
_TABLES = tr("`prof.ops`, `prof.kernels` and the other tables are DataFrames.")
_RANKINGS = {
    "type": tr("Time by kernel type"),
    "core": tr("Time by core"),
    "op": tr("Time by operator"),
    "shape": tr("Time by shape"),
    "module": tr("Time by module"),
    "line": tr("Time by line"),
    "api": tr("Time by runtime call"),
}
# A ranking that names less of the time than this says nothing about the run.
_LEAST_NAMED = 0.05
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
    for number, (heading, code) in enumerate(_sections(data), start=2):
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


def _sections(data: ProfileData) -> list[tuple[str | None, str]]:
    """Each section's heading, and the code of its cell."""
    # Without kernels a type is an operator, and only an NPU has several kinds of core.
    has_kernels = len(data.kernels) or len(data.type_totals)
    applies = {"type": has_kernels, "core": has_kernels and data.info["backend"] == "npu"}
    applies["api"] = not data.on_cpu
    rankings, left_out = [], []
    for by in (by for by in _RANKINGS if applies.get(by, True)):
        if named_share(data, top(data, by)) >= _LEAST_NAMED:
            rankings.append((_RANKINGS[by], f'prof.top(by="{by}", n=15)'))
        else:
            left_out.append(f"`{by}`")
    unranked = tr("The capture has too little to rank by {groupings}.")
    further = prose(_TABLES, unranked.format(groupings=listed(left_out)) if left_out else None)
    return [
        (None, "prof"),
        (tr("Per-step figures"), "prof.summary()"),
        (tr("What to change first"), "prof.advice()"),
        *rankings,
        (tr("Going further") + f"\n\n{further}", "prof.steps.head(20)"),
    ]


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
