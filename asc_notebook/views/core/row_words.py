"""The words for names that are data, and so stay English in tables and files in every language."""

from asc_notebook.analysis.memory import row_names
from asc_notebook.analysis.replay.pieces import SHOWN_PIECES
from asc_notebook.common.messages import tr
from asc_notebook.tables.remedies import UNATTRIBUTED_WORDS

# The rows that stand for something other than a kernel, an operator, a line or a module.
ROW_WORDS = {
    **UNATTRIBUTED_WORDS,
    **SHOWN_PIECES,
    "(all kernels)": tr("(all kernels)"),
    "(collectives)": tr("(collectives)"),
    "(compute)": tr("(compute)"),
    "(device idle)": tr("(device idle)"),
    "(idle cores)": tr("(idle cores)"),
    "(idle)": tr("(idle)"),
    "(in the cores)": tr("(in the cores)"),
    "(no pipe busy)": tr("(no pipe busy)"),
    "(no shapes)": tr("(no shapes)"),
    "(other shapes)": tr("(other shapes)"),
    "(others)": tr("(others)"),
    "(outside layers)": tr("(outside layers)"),
    "(outside operators)": tr("(outside operators)"),
    "(outside steps)": tr("(outside steps)"),
    "(outside the cores)": tr("(outside the cores)"),
    "(overlap)": tr("(overlap)"),
    "(remainder)": tr("(remainder)"),
    "(unattributed)": tr("(unattributed)"),
    "(unknown parallelism)": tr("(unknown parallelism)"),
    "(unnamed)": tr("(unnamed)"),
    "Python between operators": tr("Python between operators"),
}
# How `python_at` begins the name of a pause between operators.
_PAUSE = "Python at "


def shown_name(name: str) -> str:
    """A row's name as it is displayed. Any name that is not ours stays as it is."""
    if name.startswith(_PAUSE):
        place, gap, code = name.removeprefix(_PAUSE).partition("  ")
        return tr("Python at {place}").format(place=place) + gap + code
    return ROW_WORDS.get(name) or row_names.shown_name(name)


def memory_name(by: str, name: str) -> str:
    """The same for a group of blocks. Only `by` tells the kind `other` from a module's name."""
    return row_names.shown_kind(shown_name(name)) if by == "kind" else shown_name(name)
