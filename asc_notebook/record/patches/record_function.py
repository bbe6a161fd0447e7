"""Watches `record_function` ranges during a recording, for two things that only they tell.

Their names: torch's export mangles quotes, backslashes and anything but ASCII. And the end of an
optimizer's step: unlike an optimizer hook, this is outside the step's own range, and is not
traced into code that `torch.compile` builds.
"""

import re
import sys
import threading
from collections.abc import Callable
from typing import Any

from asc_notebook.record.patches.compile_guard import keep_uncompiled
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.recording_notes import ALIAS

_survives_export = re.compile(r"[ !#-\[\]-~]{1,200}").fullmatch
_OPTIMIZER_STEP = "Optimizer.step#"


class RangeWatcher:
    def __init__(self, on_optimizer_step: Callable[[int], None]) -> None:
        self._on_optimizer_step = on_optimizer_step
        self._class = import_torch().autograd.profiler.record_function
        self._originals: tuple[Any, Any] | None = None
        self._aliases: dict[str, str] = {}

    @property
    def names_by_alias(self) -> dict[str, str]:
        return {
            alias: name.encode(errors="replace").decode() for name, alias in self._aliases.items()
        }

    def install(self) -> None:
        enter, leave = self._originals = self._class.__enter__, self._class.__exit__
        thread = threading.get_ident()
        # An optimizer may wrap another, and the two make one step.
        open_steps: list[int] = []

        def watched_enter(watched: Any) -> Any:
            name = watched.name
            if not isinstance(name, str):
                return enter(watched)
            if name.startswith(_OPTIMIZER_STEP) and threading.get_ident() == thread:
                open_steps.append(id(watched))
            if _survives_export(name):
                return enter(watched)
            watched.name = self._aliases.setdefault(name, f"{ALIAS}{len(self._aliases)}")
            try:
                return enter(watched)
            finally:
                watched.name = name

        def watched_leave(watched: Any, error_type: Any, error: Any, traceback: Any) -> Any:
            result = leave(watched, error_type, error, traceback)
            if open_steps and open_steps[-1] == id(watched):
                open_steps.pop()
                if not open_steps and error_type is None:
                    self._on_optimizer_step(_identity(sys._getframe(1).f_locals.get("self")))
            return result

        keep_uncompiled(watched_enter, watched_leave)
        self._class.__enter__, self._class.__exit__ = watched_enter, watched_leave

    def remove(self) -> None:
        if self._originals:
            self._class.__enter__, self._class.__exit__ = self._originals
            self._originals = None


def _identity(optimizer: Any) -> int:
    """By what it trains, so that a loop may make its optimizer anew each time."""
    try:
        return id(optimizer.param_groups[0]["params"][0])
    except (AttributeError, LookupError, TypeError):
        return id(optimizer)
