"""Which running files are the user's own, what to call them, and their text."""

import linecache
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from asc_notebook.tables.own_code import is_own

_EXECUTION_COUNT = re.compile(r"In\[(\d+)\]")
_LONGEST_SOURCE = 2**20
# How a whole cell begins once compiled: by our magics, with theirs as comments, or by IPython.
_WHOLE_CELL = ("#%%", "get_ipython().run_cell_magic(")


class Source(NamedTuple):
    label: str
    text: str
    # IPython drops a cell's leading blank lines, which the editor still counts.
    line_offset: int = 0


class OwnFiles(dict[str, bool]):
    def __init__(self, include: tuple[str, ...]) -> None:
        self._include = include
        # These may be installed from a checkout, with no site-packages in their paths.
        self._package_folders = {
            package: str(Path(file).parent) + "/"
            for package in ("asc_notebook", "torch", "torch_npu")
            if (file := getattr(sys.modules.get(package), "__file__", None))
        }

    def __missing__(self, file: str) -> bool:
        known_as = file
        for package, folder in self._package_folders.items():
            if file.startswith(folder):
                known_as = f"site-packages/{package}/{file.removeprefix(folder)}"
        own = self[file] = is_own(known_as, self._include) or _is_program(file)
        return own


def _is_program(file: str) -> bool:
    """Code given to `python -c` has the same name as the code that libraries generate."""
    return file == "<string>" and sys.argv[:1] == ["-c"]


def source_of(file: str) -> Source:
    text = "".join(linecache.getlines(file))[:_LONGEST_SOURCE].encode(errors="replace").decode()
    shell: Any = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    name = shell.compile.format_code_name(file) if shell else None
    if not name or not (found := _EXECUTION_COUNT.search(name[1])):
        return Source(file.encode(errors="replace").decode(), text)
    count, history = int(found[1]), shell.history_manager.input_hist_raw
    # IPython 9 has already counted on when a magic such as `%%capture` runs its body.
    if _is_magics_body(text, history[count - 1 : count + 1]):
        count -= 1
    typed = history[count] if count < len(history) else text
    if typed.lstrip().startswith("%%"):
        # The code that another magic runs, such as `%%capture`, counts from its own first line.
        offset = 0 if text.startswith(_WHOLE_CELL) else _heading_lines(typed)
        return Source(f"In [{count}]", typed.lstrip(), offset)
    offset = max(0, _leading_blanks(typed) - _leading_blanks(text))
    return Source(f"In [{count}]", typed, offset)


def _is_magics_body(text: str, cells: list[str]) -> bool:
    """Whether the text is the code below the magics of the first cell, and not the next cell."""
    from IPython.core.inputtransformer2 import TransformerManager

    def is_text(cell: str) -> bool:
        body = cell.lstrip().split("\n", _heading_lines(cell))[-1]
        return bool(TransformerManager().transform_cell(body).strip() == text.strip())

    has_magic = bool(cells) and cells[0].lstrip().startswith("%%")
    return has_magic and is_text(cells[0]) and not any(map(is_text, cells[1:]))


def _heading_lines(cell: str) -> int:
    """Those of the cell's magics, and the blank ones that follow."""
    heading = re.match(r"(\s*%%.*\n)*(\s*\n)?", cell.lstrip())
    return heading[0].count("\n") if heading else 0


def _leading_blanks(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")
