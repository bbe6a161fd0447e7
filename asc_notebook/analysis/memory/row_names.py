"""The names of rows and holders that are words, and not the user's code.

Tables hold them in English, so that a program can select and pair by them in any language.
"""

from asc_notebook.common.messages import tr, tr_in
from asc_notebook.tables.memory import use

OLDER, UNKNOWN = "(there at the start)", "(unknown)"
UNLISTED = "(blocks that the capture does not list)"
BEYOND_TENSORS = "(workspace, padding and tensors of C++ code)"
OUTSIDE = "({kind}, outside any module)"
NO_TENSOR, NO_VARIABLE = "memory of no known tensor", "no variable (garbage, or C++ code)"
UNTRACED, LAST_TRACEBACK = "small tensors, not traced", "the last traceback"
CODE_VALUE = "the value of the code"
# These follow the name of a holder.
ITS_CACHE, ITS_GRADIENTS, ITS_OLDER = " (cache)", " (gradients)", f" {OLDER}"

_KINDS = {
    use.PARAMETERS: tr_in("memory", "parameters"),
    use.GRADIENTS: tr_in("memory", "gradients"),
    use.OPTIMIZER_STATE: tr_in("memory", "optimizer state"),
    use.ACTIVATIONS: tr_in("memory", "activations"),
    use.OTHER: tr_in("memory", "other"),
}
_NAMES = {
    OLDER: tr("(there at the start)"),
    UNKNOWN: tr("(unknown)"),
    UNLISTED: tr("(blocks that the capture does not list)"),
    BEYOND_TENSORS: tr("(workspace, padding and tensors of C++ code)"),
    NO_TENSOR: tr("memory of no known tensor"),
    NO_VARIABLE: tr("no variable (garbage, or C++ code)"),
    UNTRACED: tr("small tensors, not traced"),
    LAST_TRACEBACK: tr("the last traceback"),
    CODE_VALUE: tr("the value of the code"),
    use.CPP_CODE: tr("C++ code"),
    **{
        OUTSIDE.format(kind=kind): tr("({kind}, outside any module)").format(kind=shown)
        for kind, shown in _KINDS.items()
    },
}
_ENDINGS = {
    ITS_OLDER: tr("{holder} (there at the start)"),
    ITS_CACHE: tr("{holder} (cache)"),
    ITS_GRADIENTS: tr("{holder} (gradients)"),
}


def shown_name(name: str) -> str:
    """The name of a holder, or of a group by line, module or operator, in the reader's language."""
    for ending, message in _ENDINGS.items():
        if name.endswith(ending):
            return message.format(holder=shown_name(name.removesuffix(ending)))
    return _NAMES.get(name, name)


def shown_kind(kind: str) -> str:
    """The same for a group by kind. It is apart, since a variable may be called `gradients`."""
    return _KINDS.get(kind) or shown_name(kind)
