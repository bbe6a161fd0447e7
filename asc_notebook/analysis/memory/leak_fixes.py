"""What to change to stop a leak, and on which line."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from asc_notebook.analysis.memory.leaks import Growth
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.memory import use
from asc_notebook.tables.memory.use import LEAKS, AllocationSite, Form, Holder, shape_text
from asc_notebook.tables.source_text import lines_of

_LAST_NAME = re.compile(r"(\w+)\W*$")
# After a holder's name, these patterns match code that adds to it or sets an entry of it.
_ADDS = r"(\[[^=]*\])*\s*(\.(append|appendleft|extend|add|insert|update|setdefault|put)\(|[-+*]=)"
_SETS_ENTRY = r"\[[^=]*\]\s*=(?!=)"
# This matches the other names on the left of a tuple's assignment.
_OTHER_TARGETS = r"(?:[\s,().]|\w(?!\())*"

DETACH = tr(
    "Keep `.item()` or `.detach()` of the value, so that it holds no autograd graph. If no "
    "gradient is needed, run the code under `torch.no_grad()`."
)
# The fix for a leak, by what the holder keeps its tensors through or else by its form.
_THROUGH = {
    use.GRAPH: DETACH,
    use.TRACEBACK: tr(
        "Keep `str(error)` and not the exception, whose traceback holds every variable of the "
        "failed calls."
    ),
}
_FORMS = {
    Form.HOOK: tr(
        "Register the hook once and keep no tensor in it, or call `.remove()` on the handle that "
        "registering returns."
    ),
    Form.OUTPUT: tr(
        "End the cell with `;`, so that its value is not kept. `%reset -f out` frees what is there."
    ),
    Form.VARIABLE: tr("It grows with every repeat. Keep only the part that you need."),
    Form.NOBODY: tr(
        "Look for another thread or an extension that keeps memory. `%npumem` lists the tensors "
        "that Python knows of."
    ),
}


def leaks_table(growths: list[Growth], sources: Sequence[Mapping[str, str]]) -> pd.DataFrame:
    """A row for each growth. `sources` are searched in turn for the line that adds to a holder."""
    # A holder that keeps one line's tensors through a graph gets that fix for all its lines.
    ways = {growth.holder: growth.through for growth in growths if growth.through}
    rows = []
    for holder, through, rate, largest, sharers in growths:
        kept = keeping_line(holder, sources) if holder and largest else AllocationSite()
        files = {other.name: keeping_line(other, sources).file for other in sharers}
        also = [f"`{name}`" for name, file in files.items() if file and file == kept.file]
        likewise = tr("Do the same for {holders}.").format(holders=", ".join(also)) if also else ""
        rows.append(
            {
                "file": largest and largest.site.file,
                "line": largest and largest.site.line,
                "bytes_per_repeat": rate,
                "holder": holder.name if holder else use.CPP_CODE,
                "through": through,
                "shape": largest and shape_text(largest.shape),
                "dtype": largest and largest.dtype,
                "kept_file": kept.file,
                "kept_line": kept.line,
                "fix": prose(_fix(holder, ways.get(holder)), likewise),
            }
        )
    return LEAKS.conform(pd.DataFrame(rows))


def _fix(holder: Holder | None, through: str | None) -> str:
    if holder is None:
        return _FORMS[Form.NOBODY]
    if holder.form == Form.HOOK or (not through and holder.form in _FORMS):
        return _FORMS[holder.form]
    if through:
        return _THROUGH[through]
    fix = tr("Keep only what you need, such as `.item()`, or bound the container.")
    frees = tr("`{statement}` frees what is there.").format(statement=holder.release)
    return prose(fix, frees) if holder.release else fix


def keeping_line(holder: Holder, sources: Sequence[Mapping[str, str]]) -> AllocationSite:
    """The line that adds to a holder, or an empty site.

    It is found by the holder's name in the text, so it is given only if a single line fits.
    """
    if holder.is_label or not (found := _LAST_NAME.search(holder.name)) or found[1].isdecimal():
        return AllocationSite()
    name = re.escape(found[1])
    pattern = rf"\b{name}(['\"]\])?({_ADDS}|{_SETS_ENTRY}|\s*=(?!=).*\b{name}\b)"
    # The name may also be one of several targets, as in `out, (h, c) = rnn(x, (h, c))`.
    pattern += rf"|^{_OTHER_TARGETS}\b{name}\b{_OTHER_TARGETS}=(?!=).*\b{name}\b"
    if holder.form == Form.HOOK:
        pattern = r"\.register_\w*hook\("
    adds = re.compile(pattern)
    for texts in sources:
        lines = [
            AllocationSite(file, number)
            for file, text in texts.items()
            if found[1] in text or holder.form == Form.HOOK
            for number, line in enumerate(lines_of(text), 1)
            if adds.search(line.partition("#")[0])
        ]
        if lines:
            return lines[0] if len(lines) == 1 else AllocationSite()
    return AllocationSite()
