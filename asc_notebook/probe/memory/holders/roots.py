"""Where a search for holders starts: variables, the output history, the last error, modules."""

import gc
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import torch

from asc_notebook.analysis.memory.row_names import LAST_TRACEBACK
from asc_notebook.probe.memory.holders.references import module_namespaces
from asc_notebook.record.lines.sources import OwnFiles
from asc_notebook.tables.memory.use import AllocationSite, Form, Holder
from asc_notebook.tables.source_text import lines_of

# The attributes of a library's class are searched only if they are of these types.
_STORES = (list, dict, set, deque, torch.Tensor)
# The user may clear the parts of these, even if a library defines them.
_OPEN = (type, torch.Tensor, torch.nn.Module, torch.optim.Optimizer)
_OUTPUT_ALIAS = re.compile(r"_{1,3}|_\d+")
_HISTORY = Holder("Out[…]", Form.OUTPUT, "%reset -f out")
# IPython keeps the last error in five places, and the error's frames refer to one another.
_FORGET_ERROR = (
    "import gc, sys; sys.last_value = sys.last_exc = sys.last_traceback = None; "
    "get_ipython().InteractiveTB.tb = get_ipython().last_execution_result = None; gc.collect();"
)
_LAST_TRACEBACK = Holder(LAST_TRACEBACK, Form.ERROR, _FORGET_ERROR, is_label=True)


class Root(NamedTuple):
    """An object at which a search starts. It has either a name or a holder."""

    value: Any
    # An expression for the value. The names of its parts extend it.
    name: str = ""
    # The one holder that stands for everything below the value.
    holder: Holder | None = None
    # The line that made the value, where that is known.
    site: AllocationSite | None = None


@dataclass
class Scope:
    """The names that the user can type: the shell's, and those of a function that runs a magic."""

    shell: Any
    local_names: Mapping[str, Any] | None = None
    _is_own: OwnFiles = field(default_factory=lambda: OwnFiles(()))

    @property
    def namespaces(self) -> list[Mapping[str, Any]]:
        return [self.local_names or {}, self.shell.user_ns]

    @property
    def walls(self) -> list[Any]:
        """The objects at which a search stops, since they lead to every variable."""
        shell = self.shell
        return [shell, getattr(shell, "kernel", None), shell.history_manager, *self.namespaces]

    def owns_class(self, kind: type) -> bool:
        """Whether the user's own code defines the class."""
        module = type.__getattribute__(kind, "__module__")
        if not isinstance(module, str) or module == "__main__":
            return True
        return self._owns(getattr(sys.modules.get(module), "__dict__", {}))

    def is_opaque(self, kind: type) -> bool:
        """Whether it is a library's class, such as a trainer, whose parts must not be cleared."""
        package = type.__getattribute__(kind, "__module__").partition(".")[0]
        # torch's optimizers rebuild a cleared state. Others, such as the fused ones, would break.
        is_foreign_optimizer = issubclass(kind, torch.optim.Optimizer) and package != "torch"
        if self.owns_class(kind) or (issubclass(kind, _OPEN) and not is_foreign_optimizer):
            return False
        return package not in sys.stdlib_module_names

    def _owns(self, namespace: Mapping[str, Any]) -> bool:
        file = namespace.get("__file__")
        return isinstance(file, str) and self._is_own[file]

    def own_roots(self) -> list[Root]:
        return [*self._variables(), *self._outputs(), *self._error(), *self._modules(own=True)]

    def library_roots(self) -> list[Root]:
        parts = (Root(value, f"get_ipython().{name}") for name, value in vars(self.shell).items())
        return [*self._modules(own=False), *parts]

    def _variables(self) -> Iterator[Root]:
        history, hidden = self.shell.history_manager.output_hist, self.shell.user_ns_hidden
        shown = set(map(id, history.values()))
        for name, value in {**self.shell.user_ns, **(self.local_names or {})}.items():
            if not isinstance(name, str) or value is history or name.startswith("__builtin"):
                continue
            if _OUTPUT_ALIAS.fullmatch(name):
                # `_` and `_12` count with `Out`, unless they have a value of their own.
                if id(value) not in shown:
                    yield Root(value, holder=Holder(name, Form.VARIABLE, f"%xdel {name}"))
            elif name not in hidden or hidden[name] is not value:
                yield Root(value, name)

    def _outputs(self) -> Iterator[Root]:
        typed = self.shell.history_manager.input_hist_raw
        for count, value in list(self.shell.history_manager.output_hist.items()):
            has_alias = self.shell.user_ns.get(f"_{count}") is value
            release = f"%xdel _{count}" if has_alias else f"del Out[{count!r}]"
            site = None
            if has_alias and isinstance(count, int) and count < len(typed):
                site = AllocationSite(f"In [{count}]", _last_line(typed[count]))
            holder = Holder(f"Out[{count!r}]", Form.OUTPUT, release, outer=_HISTORY)
            yield Root(value, holder=holder, site=site)

    def _error(self) -> Iterator[Root]:
        kept = [getattr(sys, f"last_{name}", None) for name in ("value", "exc", "traceback")]
        kept.append(getattr(self.shell.InteractiveTB, "tb", None))
        # While code under a magic is failing, its error is about to become the last one.
        kept.append(sys.exc_info()[1])
        return (Root(value, holder=_LAST_TRACEBACK) for value in kept if value is not None)

    def _modules(self, *, own: bool) -> Iterator[Root]:
        for module, namespace in module_namespaces().items():
            if namespace is not self.shell.user_ns and self._owns(namespace) == own:
                data = _own_data(namespace) if own else _library_data(module, namespace)
                yield from (Root(value, f"{module}.{name}") for name, value in data)


def _own_data(namespace: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in list(namespace.items()):
        if type(value) is not ModuleType and not str(name).startswith("__"):
            yield name, value


def _library_data(module: str, namespace: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A library's variables, without its functions, which are many and seldom hold a tensor."""
    for name, value in _own_data(namespace):
        if issubclass(type(value), type):
            attributes = type.__getattribute__(value, "__dict__")
            if attributes.get("__module__") == module:
                for key, part in list(attributes.items()):
                    if issubclass(type(part), _STORES) and not key.startswith("__"):
                        yield f"{name}.{key}", part
        elif type(value) is not FunctionType and gc.is_tracked(value):
            yield name, value


def _last_line(cell: str) -> int:
    """The number of the last line that is neither blank nor a comment."""
    lines = enumerate(lines_of(cell), 1)
    return max((at for at, text in lines if text.strip()[:1] not in ("", "#")), default=1)
