"""Traces the lines of the user's own code, and the calls of modules, with `sys.settrace`.

Profilers' own stacks name only a function's first line. Module hooks are not used, since they
change what `torch.compile` builds and turn off some of torch's fast paths.
"""

import copy
import sys
import time
from collections.abc import Callable
from itertools import islice
from traceback import walk_stack
from types import FrameType
from typing import Any

from asc_notebook.common.messages import tr
from asc_notebook.record.lines.frames import keep_variables, release_snapshot, variables_of
from asc_notebook.record.lines.journal import NOWHERE, Journal
from asc_notebook.record.lines.module_names import HELPER, ModuleName, ModuleNames
from asc_notebook.record.lines.sources import OwnFiles, running_shell
from asc_notebook.record.lines.waits import WAITING_FILES, WAITING_FUNCTIONS
from asc_notebook.record.patches.compile_guard import keep_uncompiled, uncompiled
from asc_notebook.record.patches.model_calls import module_call_code
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.recording_notes import RecordingNotes, Tracing

Trace = Callable[[FrameType, str, Any], Any]
# How many callers of an unknown module are searched for the model that holds it.
_CALLERS_ASKED = 9
_WRAPPERS = ("_wrapped_call_impl", "_watched_call")


class _UncompiledOwnFiles(OwnFiles):
    """It includes the files in which threads wait, so that one look-up serves each call."""

    def __init__(self, include: tuple[str, ...]) -> None:
        super().__init__(include)
        self._look_up = uncompiled(OwnFiles.__missing__)

    def __missing__(self, file: str) -> bool:
        self[file] = self._look_up(self, file) or file in WAITING_FILES
        return self[file]


class Tracer:
    """A debugger or coverage tool that was tracing before goes on getting every event."""

    def __init__(self, journal: Journal, include: tuple[str, ...], frames: list[FrameType]) -> None:
        """`frames` are those running now, innermost first. Their variables give models names."""
        module_class = import_torch().nn.Module
        self._journal, self._is_own = journal, _UncompiledOwnFiles(include)
        # Modules have the same names whichever packages are included.
        self._names_models = OwnFiles(())
        self._module_call = module_call_code()
        self._name_of = uncompiled(Tracer._module_name)
        self._modules = ModuleNames(module_class)
        self._learn_models(frames)
        self._active = self._was_displaced = False
        self._line_count = self._call_count = 0
        self._others: list[Tracer] = []
        keep_uncompiled(Tracer._call_tracer, Tracer._enter, Tracer._beside, Journal.move, _line_of)

    def for_this_thread(self) -> "Tracer":
        """Return a tracer for another thread. It ends with this one, and is in its notes."""
        tracer = copy.copy(self)
        tracer._journal, tracer._others = self._journal.for_this_thread(), []
        tracer._line_count = tracer._call_count = 0
        self._others.append(tracer)
        return tracer

    @property
    def tracing(self) -> Tracing:
        tracers = [self, *self._others]
        lines, calls = sum(t._line_count for t in tracers), sum(t._call_count for t in tracers)
        return Tracing(lines, calls, self._elapsed_ns)

    def start(self, frames: list[FrameType]) -> None:
        self._journal.begin()
        self._began_ns = time.perf_counter_ns()
        self._earlier: Any = sys.gettrace()
        self._active = True
        for frame in reversed(frames):
            if ours := self._enter(frame):
                frame.f_trace = self._beside(ours, frame.f_trace if self._earlier else None)
        self._installed = self._call_tracer()
        sys.settrace(self._installed)

    def finish(self) -> None:
        """End the journals. Any thread may call it, and each then calls its own `uninstall`."""
        for tracer in (self, *self._others):
            tracer._active = False
        self._elapsed_ns = time.perf_counter_ns() - self._began_ns
        self._journal.marks.align_clocks()

    def uninstall(self) -> None:
        was_active, self._active = self._active, False
        self._was_displaced = sys.gettrace() is not self._installed
        if was_active and self._was_displaced:
            self._journal.forget_last_move()
        # A debugger that was started meanwhile keeps its place.
        if not self._was_displaced or sys.gettrace() is None:
            sys.settrace(self._earlier)
        for frame, _ in walk_stack(sys._getframe()):
            if hasattr(frame.f_trace, "theirs"):
                frame.f_trace = frame.f_trace.theirs  # type: ignore[union-attr]
                release_snapshot(frame)
        if was_active:
            self._journal.move(NOWHERE)
        del self._installed

    def add_to(self, notes: RecordingNotes, problems: Problems, was_interrupted: bool) -> None:
        """Put the journal into the notes, and report what it lacks."""
        self._journal.add_to(notes, problems)
        # Python drops a tracer that an interrupt lands in. That loses nothing if the code ended.
        if self._was_displaced and not was_interrupted:
            message = tr(
                "A debugger or another tracer took over, or the code caught an interrupt, so later "
                "work has no lines."
            )
            problems.warning(message)

    def _call_tracer(self) -> Trace:
        """Return the global trace function, which Python calls at the start of every call."""
        is_own, module_call, earlier = self._is_own, self._module_call, self._earlier

        def alone(frame: FrameType, event: str, argument: Any) -> Trace | None:
            self._call_count += 1
            code = frame.f_code
            return self._enter(frame) if is_own[code.co_filename] or code is module_call else None

        def shared(frame: FrameType, event: str, argument: Any) -> Trace | None:
            theirs = earlier(frame, event, argument)
            # coverage.py puts itself back in charge on every call.
            if sys.gettrace() is not shared:
                sys.settrace(shared)
            ours = alone(frame, event, argument)
            return self._beside(ours, theirs) if ours else theirs

        return shared if earlier else alone

    def _enter(self, frame: FrameType) -> Trace | None:
        """Note the move into the frame. Return its trace function, or None to leave it alone."""
        code, journal = frame.f_code, self._journal
        file, outer, key = code.co_filename, journal.here, 0
        if not self._active:
            return None
        if code is self._module_call:
            if (name := self._name_of(self, frame)) is not HELPER:
                journal.move(journal.place((outer, name)))
            frame.f_trace_lines = self._earlier is not None
            has_lines = False
        elif file in WAITING_FILES:
            if code.co_name not in WAITING_FUNCTIONS:
                return None
            journal.move(journal.place((outer,)))
            has_lines = False
        elif self._is_own[file] and not _is_compiled(code.co_names):
            key = journal.code_key(code)
            journal.move(journal.place((outer, key, _line_of(frame))))
            has_lines = True
        else:
            return None

        def follow(frame: FrameType, event: str, argument: Any) -> None:
            if not self._active:
                return
            self._line_count += 1
            if event == "line" and has_lines:
                journal.move(journal.place((outer, key, frame.f_lineno)))
            elif event == "return":
                journal.move(outer)

        # Returning None leaves a frame's trace function as it is.
        return follow

    def _module_name(self, frame: FrameType) -> ModuleName:
        module = frame.f_locals["self"]
        if name := self._modules.known(module):
            return name
        # Its model may have been built meanwhile, and entered through a method such as `generate`.
        callers = [caller for caller, _ in islice(walk_stack(frame.f_back), _CALLERS_ASKED)]
        # In the call's wrappers `self` is this very module, which would pass for a whole model.
        self._learn_models([c for c in callers if c.f_code.co_name not in _WRAPPERS])
        if any(caller.f_code is self._module_call for caller in callers):
            return self._modules.add_inner(module)
        return self._modules.add(module)

    def _learn_models(self, frames: list[FrameType]) -> None:
        namespaces = [shell.user_ns] if (shell := running_shell()) else []
        for frame in frames:
            if self._names_models[frame.f_code.co_filename]:
                namespaces += [variables_of(frame), frame.f_globals]
            elif frame.f_code.co_varnames[:1] == ("self",):
                namespaces.append({"self": variables_of(frame).get("self")})
        self._modules.learn(namespaces)

    def _beside(self, ours: Trace, theirs: Trace | None) -> Trace:
        """Return a trace function that calls both. The earlier one stays known as `.theirs`."""

        def both(frame: FrameType, event: str, argument: Any) -> Trace:
            if both.theirs:  # type: ignore[attr-defined]
                both.theirs = both.theirs(frame, event, argument) or both.theirs  # type: ignore[attr-defined]
            ours(frame, event, argument)
            if not self._active:
                keep_variables(frame)
            return both

        both.theirs = theirs  # type: ignore[attr-defined]
        return both


def _line_of(frame: FrameType) -> int:
    """Python enters each statement of a cell at the cell's top, which is the magic's own line."""
    if frame.f_lasti <= 0 and frame.f_code.co_name == "<module>":
        return next((line for *_, line in frame.f_code.co_lines() if line), 1)
    return frame.f_lineno or 1


def _is_compiled(names: tuple[str, ...]) -> bool:
    """Whether `torch.compile` wrote the code. It then names the user's file, but not its lines."""
    return "__compiled_fn" in " ".join(names)
