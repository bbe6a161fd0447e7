"""Patches `record_function`, to keep range names intact and to see where optimizer steps end.

torch's export mangles quotes, backslashes and anything but ASCII, so such names get an alias.
An optimizer hook would also tell of a step, but it runs inside the step's own range, and
`torch.compile` traces it into the code that it builds.
"""

import itertools
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from asc_notebook.record.patches import replaced
from asc_notebook.record.patches.compile_guard import keep_uncompiled
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.recording_notes import ALIAS

_survives_export = re.compile(r"[ !#-\[\]-~]{1,200}").fullmatch
_OPTIMIZER_STEP = "Optimizer.step#"


@contextmanager
def watching_ranges(
    aliases: dict[str, str], on_optimizer_step: Callable[[int], None]
) -> Iterator[None]:
    """Fill `aliases` by range name, and report each optimizer step with the optimizer's id."""
    ranges = import_torch().autograd.profiler.record_function
    enter, leave = ranges.__enter__, ranges.__exit__
    numbers = itertools.count()
    # The open steps of each thread. An optimizer may wrap another, and the two make one step.
    by_thread: defaultdict[int, list[int]] = defaultdict(list)

    def watched_enter(watched: Any) -> Any:
        name = watched.name
        if not isinstance(name, str):
            return enter(watched)
        if name.startswith(_OPTIMIZER_STEP):
            by_thread[threading.get_ident()].append(id(watched))
        if _survives_export(name):
            return enter(watched)
        watched.name = aliases.get(name) or aliases.setdefault(name, f"{ALIAS}{next(numbers)}")
        try:
            return enter(watched)
        finally:
            watched.name = name

    def watched_leave(watched: Any, error_type: Any, error: Any, traceback: Any) -> Any:
        result = leave(watched, error_type, error, traceback)
        open_steps = by_thread.get(threading.get_ident())
        if open_steps and open_steps[-1] == id(watched):
            open_steps.pop()
            if not open_steps and error_type is None:
                on_optimizer_step(_optimizer_id(sys._getframe(1).f_locals.get("self")))
        return result

    keep_uncompiled(watched_enter, watched_leave)
    with replaced(ranges, "__enter__", watched_enter), replaced(ranges, "__exit__", watched_leave):
        yield


def _optimizer_id(optimizer: Any) -> int:
    """Identify an optimizer by its first parameter, since a loop may make it anew each time."""
    try:
        return id(optimizer.param_groups[0]["params"][0])
    except (AttributeError, LookupError, TypeError):
        return id(optimizer)
