"""Which running files are the user's own, what to call them, and their text."""

import linecache
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from asc_notebook.common.own_code import is_own
from asc_notebook.record.lines.source_versions import CodeOrigin, origins
from asc_notebook.tables.source_text import lines_of

_EXECUTION_COUNT = re.compile(r"In\[(\d+)\]")
_LONGEST_SOURCE = 2**20
# The compiled text of a whole cell begins so: our magics become comments, and others become a call.
_WHOLE_CELL = ("#%%", "get_ipython().run_cell_magic(")
_COMPILER_NAMES = ("torch_dynamo_resume", "<resume in", "__resume_at", "__compiled_fn")


class _Cell(NamedTuple):
    label: str
    text: str
    # IPython drops a cell's leading blank lines, which the editor still counts.
    line_offset: int


class OwnFiles(dict[str, bool]):
    """Whether each file is the user's own. It is a dict since the tracer asks at every call."""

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
    """Whether the code came from `python -c`. Any other `<string>` is a library's own code."""
    return file == "<string>" and sys.argv[:1] == ["-c"]


class Sources:
    """The file label, lines and text of the given code objects, as they were when compiled."""

    def __init__(self, codes: Iterable[CodeType]) -> None:
        # By label, which is a file's path or a cell's `In [3]`.
        self.texts: dict[str, str] = {}
        # The files that were edited, and whose earlier text is lost.
        self.outdated: list[str] = []
        # By the id of each code: its label, its lines that have moved, and an offset for all lines.
        self._places: dict[int, tuple[str, dict[int, int], int]] = {}
        by_file: defaultdict[str, dict[int, CodeType]] = defaultdict(dict)
        for code in codes:
            by_file[code.co_filename][id(code)] = code
        for file, of_file in by_file.items():
            self._add(file, list(of_file.values()))

    def place(self, code: CodeType, line: int) -> tuple[str, int]:
        label, moved, offset = self._places[id(code)]
        return label, moved.get(line, line) + offset

    def _add(self, file: str, codes: list[CodeType]) -> None:
        cell = _cell_of(file)
        label, text, offset = cell or (encodable(file), "", 0)
        # Code that torch.compile has rewritten matches no text.
        written = [code for code in codes if not _is_rewritten(code)]
        self._places.update({id(code): (label, {}, offset) for code in codes})
        if cell or not written or _was_never_saved(file):
            self.texts[label] = text or _kept_part("".join(linecache.getlines(file)))
            return
        found = origins(file, written)
        if any(origin.text is None for origin in found):
            self.outdated.append(label)
        texts, numbers = _merged_texts(found)
        labels = [label, *(f"{label} (version {n})" for n in range(2, len(texts) + 1))]
        self.texts.update(zip(labels, map(_kept_part, texts), strict=True))
        for code, origin, number in zip(written, found, numbers, strict=True):
            self._places[id(code)] = labels[number], origin.lines, 0


def _merged_texts(found: list[CodeOrigin]) -> tuple[list[str], list[int]]:
    """Return texts that show each code on its own lines, and which of them each code is in.

    One text is usually enough. But after a reload, an older object still runs its old code, perhaps
    on the same line numbers as the new.
    """
    if len({origin.text for origin in found}) == 1:
        return [found[0].text or ""], [0] * len(found)
    pages: list[dict[int, str]] = []
    numbers = [0] * len(found)
    for at, origin in sorted(enumerate(found), key=lambda item: item[1].age):
        lines = lines_of(origin.text or "")
        needed = {n: lines[n - 1] if n <= len(lines) else "" for n in origin.lines.values()}
        fits = [all(page.get(n, text) == text for n, text in needed.items()) for page in pages]
        numbers[at] = [*fits, True].index(True)
        if numbers[at] == len(pages):
            pages.append({})
        pages[numbers[at]].update(needed)
    texts = ["\n".join(page.get(n + 1, "") for n in range(max(page))) for page in pages]
    return texts, numbers


def _is_rewritten(code: CodeType) -> bool:
    return any(name.startswith(_COMPILER_NAMES) for name in (code.co_name, *code.co_names))


def _was_never_saved(file: str) -> bool:
    """Whether the code came from no file. `linecache` has no modification time for such text."""
    entry = linecache.cache.get(file, ())
    return file.startswith("<") or (len(entry) > 1 and entry[1] is None)


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON cannot hold."""
    return text.encode(errors="replace").decode()


def _kept_part(text: str) -> str:
    return encodable(text[:_LONGEST_SOURCE])


def running_shell() -> Any:
    """The IPython shell or None, without importing IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _cell_of(file: str) -> _Cell | None:
    """The notebook cell that IPython compiled under this file name, if any."""
    shell = running_shell()
    name = shell.compile.format_code_name(file) if shell else None
    if not name or not (found := _EXECUTION_COUNT.search(name[1])):
        return None
    text = _kept_part("".join(linecache.getlines(file)))
    count, history = int(found[1]), shell.history_manager.input_hist_raw
    # IPython 9 has already raised the count when a magic such as `%%capture` runs its body.
    if _is_magics_body(text, history[count - 1 : count + 1]):
        count -= 1
    typed = history[count] if count < len(history) else text
    if typed.lstrip().startswith("%%"):
        # The code that another magic runs, such as `%%capture`, counts from its own first line.
        offset = 0 if text.startswith(_WHOLE_CELL) else _heading_lines(typed)
        return _Cell(f"In [{count}]", typed.lstrip(), offset)
    offset = max(0, _leading_blanks(typed) - _leading_blanks(text))
    return _Cell(f"In [{count}]", typed, offset)


def _is_magics_body(text: str, cells: list[str]) -> bool:
    """Whether the text is the code below the magics of the first cell, and not the next cell."""
    from IPython.core.inputtransformer2 import TransformerManager

    def is_text(cell: str) -> bool:
        body = cell.lstrip().split("\n", _heading_lines(cell))[-1]
        return bool(TransformerManager().transform_cell(body).strip() == text.strip())

    has_magic = bool(cells) and cells[0].lstrip().startswith("%%")
    return has_magic and is_text(cells[0]) and not any(map(is_text, cells[1:]))


def _heading_lines(cell: str) -> int:
    """Count the lines of the cell's magics, and the blank lines that follow them."""
    heading = re.match(r"(\s*%%.*\n)*(\s*\n)?", cell.lstrip())
    return heading[0].count("\n") if heading else 0


def _leading_blanks(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")
