"""What to change to stop a leak, and on which line."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from asc_notebook.analysis.memory.leaks import Growth
from asc_notebook.common.messages import tr
from asc_notebook.tables.memory.use import (
    GRAPH,
    LEAKS,
    TRACEBACK,
    AllocationSite,
    Form,
    Holder,
    shape_text,
)
from asc_notebook.tables.source_text import lines_of

_LAST_NAME = re.compile(r"(\w+)\W*$")
_ADDS = r"(\[[^=]*\])*\s*(\.(append|appendleft|extend|add|insert|update|setdefault|put)\(|[-+*]=)"
_SETS_ENTRY = r"\[[^=]*\]\s*=(?!=)"
_OTHER_TARGETS = r"(?:[\s,().]|\w(?!\())*"

DETACH = tr(
    "Keep `.item()` or `.detach()` of the value, so that it holds no autograd graph. If no "
    "gradient is needed, run the code under `torch.no_grad()`."
)
_THROUGH = {
    GRAPH: DETACH,
    TRACEBACK: tr(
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


def leaks_table(growths: list[Growth], sources: Iterable[Mapping[str, str]]) -> pd.DataFrame:
    """`sources` are searched in turn for the line that adds to each holder."""
    sources = list(sources)
    # The graph is the cause for all of a holder's lines, if it is for one.
    ways = {growth.holder: growth.through for growth in growths if growth.through}
    rows = []
    for holder, through, rate, largest, sharers in growths:
        kept = keeping_line(holder, sources) if holder and largest else AllocationSite()
        files = {other.name: keeping_line(other, sources).file for other in sharers}
        also = [f"`{name}`" for name, file in files.items() if file and file == kept.file]
        rows.append(
            {
                "file": largest and largest.site.file,
                "line": largest and largest.site.line,
                "bytes_per_repeat": rate,
                "holder": holder.name if holder else "C++ code",
                "through": through,
                "shape": largest and shape_text(largest.shape),
                "dtype": largest and largest.dtype,
                "kept_file": kept.file,
                "kept_line": kept.line,
                "fix": _fix(holder, ways.get(holder))
                + (tr(" Do the same for {also}.").format(also=", ".join(also)) if also else ""),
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
    frees = (
        tr(" `{release}` frees what is there.").format(release=holder.release)
        if holder.release
        else ""
    )
    return tr("Keep only what you need, such as `.item()`, or bound the container.{frees}").format(
        frees=frees
    )


def keeping_line(holder: Holder, sources: Iterable[Mapping[str, str]]) -> AllocationSite:
    """Goes by the holder's name in the text, so it answers only where a single line fits."""
    if not (found := _LAST_NAME.search(holder.name)) or found[1].isdecimal():
        return AllocationSite()
    name = re.escape(found[1])
    pattern = rf"\b{name}(['\"]\])?({_ADDS}|{_SETS_ENTRY}|\s*=(?!=).*\b{name}\b)"
    # As in `out, (h, c) = rnn(x, (h, c))`.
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
