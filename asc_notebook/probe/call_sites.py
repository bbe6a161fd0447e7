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
    """A site as the interpreter knows it. Naming it is slow, and left for later."""

    file: str | None = None
    line: int | None = None
    module: ModuleName | None = None
    # Equal code in two files compares as equal, so `file` is needed too.
    code: CodeType | None = None


def site_of(sources: Sources, spot: Spot, module: str | None = None) -> AllocationSite:
    if spot.code is None or spot.line is None:
        return AllocationSite(module=module)
    return AllocationSite(*sources.place(spot.code, spot.line), module)


class Locator:
    def __init__(self, namespaces: Iterable[Mapping[str, Any]]) -> None:
        self._is_own = OwnFiles(())
        self._modules, self._namespaces = ModuleNames(torch.nn.Module), list(namespaces)
        self._thread = threading.get_ident()
        # Of the spots that were last named.
        self.sources = Sources(())

    def here(self) -> Spot:
        spot = self._search(sys._getframe(1))
        if spot.file is None and threading.get_ident() != self._thread:
            # A device's backward pass has its own thread, while ours waits in `backward()`.
            waiting = self._search(sys._current_frames().get(self._thread))
            return waiting._replace(module=spot.module)
        return spot

    def within_backward(self) -> Spot:
        """Only in what autograd called: a custom function, a hook or a checkpoint's rerun."""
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
        # Outermost first, so that a model made since the start names its parts.
        for call in reversed(calls):
            module = self._name(call.f_locals["self"])
        return Spot(file, line, module, own)

    def _name(self, module: Any) -> ModuleName:
        if name := self._modules.known(module):
            return name
        self._modules.learn(self._namespaces)
        return self._modules.add(module)

    def named(self, spots: Iterable[Spot]) -> dict[Spot, AllocationSite]:
        spots = set(spots)
        modules = labels({spot.module for spot in spots if spot.module})
        self.sources = Sources(spot.code for spot in spots if spot.code)
        return {
            spot: site_of(self.sources, spot, spot.module and modules[spot.module])
            for spot in spots
        }
