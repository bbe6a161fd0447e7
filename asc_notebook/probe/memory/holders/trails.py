"""Turns a chain of references into a name that the user knows, and a way to break it."""

import dis
import functools
import gc
from collections import deque
from contextlib import suppress
from types import CellType, FrameType, FunctionType, MemberDescriptorType, MethodType, TracebackType
from typing import Any, NamedTuple

import torch

from asc_notebook.analysis.memory.row_names import ITS_CACHE, ITS_GRADIENTS
from asc_notebook.probe.memory.holders.autograd import gradient_of
from asc_notebook.record.lines.frames import variables_of
from asc_notebook.record.lines.sources import Sources
from asc_notebook.tables.memory.use import AllocationSite, Form, Holder

# In a dict or tuple up to this size, each list or model gets a name, as in `logs["outputs"]`.
_MOST_NAMED_ENTRIES = 8
_MUTABLE = (list, dict, set, deque)
_NAMEABLE = (list, deque, torch.nn.Module, torch.optim.Optimizer)
_CACHED_FUNCTION: type = type(functools.lru_cache(print))


class Trail(NamedTuple):
    """The way from a root to an object."""

    # The object's name for the user, such as `run.history`.
    name: str = ""
    # An expression for the object. It differs from the name only inside a closure.
    code: str = ""
    # The statement that drops the reference to the object.
    release: str = ""
    # The holder, once it is settled. The rest of the way then adds nothing to the name.
    holder: Holder | None = None
    # The outermost model or the optimizer that the object is a part of.
    owner: Holder | None = None
    # The container that the object is a named entry of.
    outer: Holder | None = None
    # Set if the object only stores its parent's parts. For a dict it is `__dict__`, `_modules` or
    # `state`; for a closure's tuple it is the names of the variables, with spaces between them.
    role: str | None = None
    # Whether the way has entered a library's object, which would break if it lost a part.
    # `release` then drops that whole object.
    is_sealed: bool = False

    @classmethod
    def of(cls, variable: str, holder: Holder | None) -> "Trail":
        return cls(variable, variable, f"del {variable}", holder)

    def ended(self, form: str = Form.VARIABLE) -> Holder:
        """The settled holder, or else one that is named after the way so far."""
        return self.holder or Holder(self.name, form, self.release, outer=self.outer)

    def attribute(self, name: str) -> "Trail":
        return self._extended(f".{name}", f"{self.code}.{name} = None")

    def item(self, key: object) -> "Trail":
        return self._extended(f"[{key!r}]", f"del {self.code}[{key!r}]")

    def unless_sealed(self, release: str) -> str:
        return self.release if self.is_sealed else release

    def _extended(self, part: str, release: str) -> "Trail":
        name, code, release = self.name + part, self.code + part, self.unless_sealed(release)
        return Trail(name, code, release, None, self.owner, self.outer, None, self.is_sealed)


# The trails to some children of an object by their ids, and the trail to all its other children.
Onward = tuple[dict[int, Trail], Trail]


def onward(trail: Trail, parent: Any) -> Onward:
    """Extend `trail`, which leads to `parent`, to the children of `parent`."""
    kind = type(parent)
    if issubclass(kind, torch.Tensor):
        return _from_tensor(trail, parent)
    if trail.holder:
        return {}, trail
    if trail.role:
        return _from_part(trail, parent)
    if issubclass(kind, (*_MUTABLE, tuple, frozenset)):
        return _from_container(trail, parent)
    if kind is _CACHED_FUNCTION:
        capacity = parent.cache_info().maxsize
        release = f"{trail.code}.cache_clear()"
        name = trail.name + ITS_CACHE
        return {}, Trail(holder=Holder(name, Form.CONTAINER, release, capacity, is_label=True))
    if issubclass(kind, (BaseException, TracebackType, FrameType)):
        # An error and its frames refer to one another, so only a collection frees them.
        release = f"{trail.release}; import gc; gc.collect();"
        return {}, Trail(holder=trail.ended()._replace(release=release))
    if issubclass(kind, torch.nn.Module) and not trail.owner:
        trail = trail._replace(owner=trail.ended(Form.MODEL))
    elif issubclass(kind, torch.optim.Optimizer):
        trail = trail._replace(owner=trail.ended(Form.OPTIMIZER))
    return _from_object(trail, parent)


def _from_tensor(trail: Trail, tensor: Any) -> Onward:
    """A tensor's holder also holds its base and its graph. Its gradient gets a holder apart."""
    holder, gradient = trail.ended(), gradient_of(tensor)
    closed = trail if trail.holder else Trail(holder=holder)
    # A gradient's own graph leads back to the parameters, and so to the gradients again.
    if gradient is None or holder.form == Form.GRADIENTS:
        return {}, closed
    release = f"{trail.code}.grad = None" if trail.code else holder.release
    if holder.form in (Form.MODEL, Form.OPTIMIZER):
        release = f"{holder.name}.zero_grad()"
    name = holder.name + ITS_GRADIENTS
    of_gradient = Trail(holder=Holder(name, Form.GRADIENTS, release, is_label=True))
    return {id(gradient): of_gradient}, closed


def _from_container(trail: Trail, container: Any) -> Onward:
    """The entries of a container share one holder, except for a few that get their own names."""
    kind = type(container)
    # A dict's subclass may forbid `clear`, as the outputs of Hugging Face models forbid deleting.
    is_clearable = issubclass(kind, _MUTABLE) and kind.__module__ in ("builtins", "collections")
    whole = Holder(
        f"{trail.name}[…]",
        Form.HOOK if trail.name.endswith("_hooks") else Form.CONTAINER,
        trail.unless_sealed(f"{trail.code}.clear()") if is_clearable else trail.release,
        container.maxlen if issubclass(kind, deque) else None,
        trail.outer,
    )
    entries: list[tuple[Any, Any]] = []
    if issubclass(kind, dict) and dict.__len__(container) <= _MOST_NAMED_ENTRIES:
        entries = [entry for entry in dict.items(container) if type(entry[0]) is str]
    elif kind is tuple and len(container) <= _MOST_NAMED_ENTRIES:
        entries = list(enumerate(container))
    inside, closed = trail._replace(outer=whole, owner=None), Trail(holder=whole)
    named = {}
    for key, value in entries:
        if issubclass(type(value), _NAMEABLE) or trail.name.endswith("defaults__"):
            entry = inside.item(key)
            named[id(value)] = entry._replace(release=trail.release) if kind is tuple else entry
    return named, closed


def _from_object(trail: Trail, parent: Any) -> Onward:
    """Attributes, slots, closures and default values each extend the name."""
    kind, closed = type(parent), Trail(holder=trail.ended())
    named = {}
    if kind is CellType:
        return {}, trail
    if kind is FunctionType:
        named[id(parent.__closure__)] = trail._replace(role=" ".join(parent.__code__.co_freevars))
        for name in ("__defaults__", "__kwdefaults__"):
            named[id(getattr(parent, name))] = trail.attribute(name)
    elif kind is MethodType:
        named[id(parent.__self__)] = trail.attribute("__self__")._replace(release=trail.release)
    if issubclass(kind, type):
        # `vars` gives only a proxy for the dict that holds a class's attributes.
        dicts = (id(part) for part in gc.get_referents(parent) if type(part) is dict)
        return dict.fromkeys(dicts, trail._replace(role="__dict__")), closed
    for base in kind.__mro__:
        for name, slot in vars(base).items():
            if type(slot) is MemberDescriptorType and "__slots__" in vars(base):
                with suppress(AttributeError):
                    named[id(slot.__get__(parent))] = trail.attribute(name)
    with suppress(AttributeError):
        attributes = object.__getattribute__(parent, "__dict__")
        named |= _attributes(trail, attributes)
        named[id(attributes)] = trail._replace(role="__dict__")
    return named, closed


def _attributes(trail: Trail, attributes: dict[str, Any]) -> dict[int, Trail]:
    """The trail to each attribute, by the id of its value. Weights count for their owner."""
    owner, named = trail.owner, {}
    for name, value in attributes.items():
        if owner and name in ("_parameters", "_buffers", "param_groups"):
            named[id(value)] = Trail(holder=owner)
        elif owner and (name == "_modules" or (name == "state" and owner.form == Form.OPTIMIZER)):
            named[id(value)] = trail._replace(role=name)
        elif type(value) not in (bool, int, str) and value is not None:
            named[id(value)] = trail.attribute(name)
    return named


def _from_part(trail: Trail, part: Any) -> Onward:
    """The children of a dict or tuple that has a `role` are named as parts of its parent."""
    role, whole = trail.role or "", trail._replace(role=None)
    other = Trail(holder=whole.ended())
    if type(part) is tuple:
        named = {}
        for at, (name, cell) in enumerate(zip(role.split(), part, strict=False)):
            inside = whole.attribute(f"__closure__[{at}].cell_contents")
            named[id(cell)] = inside._replace(name=f"{whole.name}.<closure {name}>")
    elif role == "state":
        # The keys of an optimizer's state are the parameters, which are not part of that state.
        named = dict.fromkeys(map(id, part), Trail(holder=trail.owner))
        release = trail.unless_sealed(f"{trail.code}.state.clear()")
        other = Trail(holder=Holder(f"{trail.name}.state", Form.OPTIMIZER, release))
    elif role == "_modules":
        named = {
            id(module): whole.item(int(name)) if name.isdecimal() else whole.attribute(name)
            for name, module in part.items()
        }
    else:
        named = _attributes(whole, part)
    return named, other


def assigning_sites(frame: FrameType) -> dict[int, AllocationSite]:
    """Map the id of each variable's value in a stopped frame to the line that last set it."""
    starts, line, lines = dict(dis.findlinestarts(frame.f_code)), frame.f_lineno, {}
    for instruction in dis.get_instructions(frame.f_code):
        if instruction.offset > frame.f_lasti:
            break
        line = starts.get(instruction.offset) or line
        if instruction.opname.startswith(("STORE_FAST", "STORE_DEREF")):
            names = instruction.argval
            lines[names if isinstance(names, str) else names[0]] = line
    sources = Sources([frame.f_code])
    return {
        id(value): AllocationSite(*sources.place(frame.f_code, lines[name]))
        for name, value in variables_of(frame).items()
        if lines.get(name)
    }
