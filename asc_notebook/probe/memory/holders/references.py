"""The references that lead from some roots to tensors."""

import gc
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import compress
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np
import torch
from pandas.api.types import infer_dtype

from asc_notebook.probe.memory.holders.autograd import held_by_node, held_by_tensor, is_node_type

# The ids of the types whose values cannot lead to a tensor.
_ATOMS = frozenset(map(id, (str, bytes, int, float, bool, complex, type(None), CodeType)))
# From `_MANY` children on, an object may be a data set, and its records are ruled out in batches.
_MANY, _BATCH, _RECORD_DEPTH = 2000, 1000, 4


class Sort(Enum):
    """How an object's children are found. A node is autograd's, and a wall is never entered."""

    TENSOR, NODE, ARRAY, CLASS, PLAIN, WALL = auto(), auto(), auto(), auto(), auto(), auto()


class References:
    """The graph of references below some roots.

    Only the types of objects are examined, since `isinstance` would wake a lazy object.
    """

    def __init__(
        self, walls: Iterable[Any], enters_class: Callable[[type], bool], *, thorough: bool
    ) -> None:
        """The search stops at `walls`, and at the classes that `enters_class` rejects.

        A `thorough` one also looks into NumPy arrays, which the garbage collector does not track.
        """
        self._enters_class, self._thorough = enters_class, thorough
        self._sorts: dict[int, Sort] = {}
        self._walls = {id(wall) for wall in walls} | _namespaces_and_running_frames()
        # Objects are kept so that their ids stay valid: torch makes nodes and saved tensors anew.
        self._objects: dict[int, Any] = {}
        self._parents: dict[int, list[int]] = {}
        self.tensors: list[Any] = []

    def sort_of(self, value: Any) -> Sort:
        kind = type(value)
        return self._sorts.get(id(kind)) or self._sorts.setdefault(id(kind), _sort(kind))

    def explore(self, roots: Iterable[Any]) -> None:
        """Note the parents of every object below the roots, and collect the tensors."""
        objects, parents, walls = self._objects, self._parents, self._walls
        pending = []
        for root in roots:
            if id(root) not in parents and id(root) not in walls:
                objects[id(root)], parents[id(root)] = root, []
                pending.append(root)
        is_quick, sorts, plain = not self._thorough, self._sorts, Sort.PLAIN
        while pending:
            parent = pending.pop()
            above = id(parent)
            children: Iterable[Any]
            # Libraries have hundreds of thousands of small plain objects, hence this fast path.
            is_plain = is_quick and sorts.get(id(type(parent))) is plain
            if is_plain and len(referents := gc.get_referents(parent)) < _MANY:
                children = filter(gc.is_tracked, referents)
            else:
                children = self._children(parent)
            for child in children:
                key = id(child)
                if key in parents:
                    parents[key].append(above)
                elif key not in walls:
                    objects[key], parents[key] = child, [above]
                    pending.append(child)

    def leading_to(self, tensors: Iterable[Any]) -> dict[int, list[Any]]:
        """Map the id of each object that leads to these tensors to its children that do too."""
        children: dict[int, list[Any]] = defaultdict(list, {id(tensor): [] for tensor in tensors})
        pending = list(children)
        while pending:
            key = pending.pop()
            for parent in self._parents[key]:
                if parent not in children:
                    pending.append(parent)
                children[parent].append(self._objects[key])
        return dict(children)

    def _children(self, value: Any) -> Iterable[Any]:
        sort = self.sort_of(value)
        if sort is Sort.WALL or (sort is Sort.CLASS and not self._enters_class(value)):
            return ()
        if sort is Sort.ARRAY:
            array = np.ndarray.view(value, np.ndarray)
            inside = _objects_in(array.ravel("K")) if array.dtype == object else []
            base = np.ndarray.base.__get__(value)
            return [*self._containers([base]), *self._worth_a_look(inside)]
        children = self._worth_a_look(gc.get_referents(value))
        if sort is Sort.TENSOR:
            self.tensors.append(value)
            return [*children, *held_by_tensor(value)]
        return [*children, *held_by_node(value)] if sort is Sort.NODE else children

    def _worth_a_look(self, values: list[Any]) -> list[Any]:
        """The values that may lead to a tensor."""
        values = self._containers(values)
        if len(values) < _MANY:
            return values
        batches = (values[at : at + _BATCH] for at in range(0, len(values), _BATCH))
        return [value for batch in batches if not self._is_plain_data(batch) for value in batch]

    def _containers(self, values: list[Any]) -> list[Any]:
        """The values that can refer to other objects."""
        if not self._thorough:
            return list(filter(gc.is_tracked, values))
        if len(values) > _MANY and _are_atoms(values):
            return []
        return [value for value in values if id(type(value)) not in _ATOMS]

    def _is_plain_data(self, values: list[Any]) -> bool:
        """Whether no tensor lies below these values. This is far quicker than visiting each."""
        for _ in range(_RECORD_DEPTH):
            kinds = list(map(id, map(type, values)))
            samples = dict(zip(kinds, values, strict=True))
            sorts = {kind: self.sort_of(sample) for kind, sample in samples.items()}
            if {*sorts.values()} - {Sort.PLAIN, Sort.CLASS} or len(values) > 100 * _BATCH:
                return False
            plain = {kind for kind, sort in sorts.items() if sort is Sort.PLAIN}
            values = list(compress(values, map(plain.__contains__, kinds)))
            if not (values := self._containers(gc.get_referents(*values))):
                return True
        return False


def _objects_in(array: np.ndarray) -> list[Any]:
    """The array's objects, or none if all are text, which pandas tells far sooner than Python."""
    is_text = len(array) > _MANY and type(array[0]) is str and infer_dtype(array) == "string"
    return [] if is_text else array.tolist()


def _are_atoms(values: list[Any]) -> bool:
    try:
        return _ATOMS.issuperset(map(id, set(map(type, values))))
    except TypeError:
        # A metaclass can make its classes unhashable.
        return False


def _sort(kind: type) -> Sort:
    for base, sort in (
        (torch.Tensor, Sort.TENSOR),
        (np.ndarray, Sort.ARRAY),
        (type, Sort.CLASS),
        (ModuleType, Sort.WALL),
    ):
        if issubclass(kind, base):
            return sort
    return Sort.NODE if is_node_type(kind) else Sort.PLAIN


def module_namespaces() -> dict[str, dict[str, Any]]:
    return {
        name: ModuleType.__getattribute__(module, "__dict__")
        for name, module in list(sys.modules.items())
        if issubclass(type(module), ModuleType)
    }


def _namespaces_and_running_frames() -> set[int]:
    """The ids of the modules' namespaces and of the running frames, where every search stops.

    Each function refers to all the variables of its module, but is no useful holder of them.
    """
    walls = set(map(id, module_namespaces().values()))
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        walls.add(id(frame))
        frame = frame.f_back
    return walls


def all_tensors() -> list[Any]:
    """Every tensor that Python knows of, whoever holds it."""
    kinds = [torch.Tensor]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    wanted = set(map(id, kinds))
    objects = gc.get_objects()
    return list(compress(objects, map(wanted.__contains__, map(id, map(type, objects)))))
