"""The line of the user's code, and the module, that an operator is called from."""

import sys
import threading
from collections.abc import Collection, Iterable, Mapping
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from asc_notebook.record.lines.module_names import ModuleName, ModuleNames, labels
from asc_notebook.record.lines.sources import OwnFiles, Sources
from asc_notebook.tables.memory.use import AllocationSite

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_ENGINE_CALLS = (torch.autograd.backward.__code__, torch.autograd.grad.__code__)


class Spot(NamedTuple):
    """A call site as the interpreter knows it.

    Finding the user's names for its file and module is slow, so `Locator.named` does that later.
    """

    file: str | None = None
    line: int | None = None
    module: ModuleName | None = None
    # Equal code objects of two files compare as equal, so `code` cannot replace `file`.
    code: CodeType | None = None


class Locator:
    """Finds the call site of the running operator. Modules are named after `namespaces`."""

    def __init__(self, namespaces: Iterable[Mapping[str, Any]]) -> None:
        self._is_own = OwnFiles(())
        self._modules, self._namespaces = ModuleNames(torch.nn.Module), list(namespaces)
        self._thread = threading.get_ident()
        # The text of the code that the last call of `named` placed.
        self.sources = Sources(())

    def here(self) -> Spot:
        """The innermost line of the user's code and the innermost module that are running."""
        spot = self._search(sys._getframe(1))
        if spot.file is None and threading.get_ident() != self._thread:
            # A device's backward pass has its own thread, while ours waits in `backward()`.
            waiting = self._search(sys._current_frames().get(self._thread))
            return waiting._replace(module=spot.module)
        return spot

    def within_backward(self) -> Spot:
        """Like `here`, but only within code that autograd called, such as a custom function."""
        return self._search(sys._getframe(1), _ENGINE_CALLS)

    def _search(self, frame: FrameType | None, ends: Collection[CodeType] = ()) -> Spot:
        file = line = module = own = None
        calls = []
        while frame is not None and frame.f_code not in ends:
            code = frame.f_code
            if code is _MODULE_CALL:
                calls.append(frame)
            elif file is None and self._is_own[code.co_filename]:
                file, line, own = code.co_filename, frame.f_lineno, code
            frame = frame.f_back
        # The outermost module is named first, so that a new model gives its parts their paths.
        for call in reversed(calls):
            module = self._name(call.f_locals["self"])
        return Spot(file, line, module, own)

    def _name(self, module: Any) -> ModuleName:
        if name := self._modules.known(module):
            return name
        self._modules.learn(self._namespaces)
        return self._modules.add(module)

    def named(self, spots: Iterable[Spot]) -> dict[Spot, AllocationSite]:
        """For each spot, its file, line and module under the names that the user knows."""
        spots, sites = set(spots), {}
        modules = labels({spot.module for spot in spots if spot.module})
        self.sources = Sources(spot.code for spot in spots if spot.code)
        for spot in spots:
            file, line = None, spot.line
            if spot.code and line is not None:
                file, line = self.sources.place(spot.code, line)
            sites[spot] = AllocationSite(file, line, spot.module and modules[spot.module])
        return sites
