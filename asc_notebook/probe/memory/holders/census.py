"""Every live storage, once, with its holders."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from asc_notebook.common.gc_pause import collector_paused
from asc_notebook.common.messages import tr
from asc_notebook.probe.memory.holders.autograd import gradient_of
from asc_notebook.probe.memory.holders.references import References, Sort, all_tensors
from asc_notebook.probe.memory.holders.roots import Root, Scope
from asc_notebook.probe.memory.holders.trails import Trail, assigning_lines, onward
from asc_notebook.probe.storages import block_of, key_of, lenders, storages_of
from asc_notebook.record.lines.sources import OwnFiles, Sources
from asc_notebook.tables.memory import use
from asc_notebook.tables.memory.use import AllocationSite, Block, Form, Hold, Holder

NOBODY = Holder(
    tr("no variable (garbage, or C++ code)"), Form.NOBODY, tr("import gc; gc.collect();")
)
UNTRACED = Holder(tr("small tensors, not traced"), Form.NOBODY, "")
# Bounds the work where hundreds of variables lead to one model.
_MOST_HOLDERS = 12
_KINDS = (use.PARAMETERS, use.GRADIENTS, use.OPTIMIZER_STATE, use.ACTIVATIONS, use.OTHER)
# An object, the trail to it, what that goes through, its line, and the ids along its named part.
_Step = tuple[Any, Trail, str | None, AllocationSite | None, tuple[int, ...]]


@dataclass
class Census:
    blocks: dict[int, Block] = field(default_factory=dict)
    # One without a block has no memory of its own, and only points into another.
    storages: dict[int, Any] = field(default_factory=dict)
    # Autograd nodes by holder, and the sequence number of each.
    graphs: dict[Holder, list[int]] = field(default_factory=lambda: defaultdict(list))


def take_census(
    scope: Scope,
    is_worth_tracing: Callable[[dict[int, Block]], bool],
    shown: tuple[Any, Holder] | None = None,
) -> Census:
    """`is_worth_tracing` is asked about blocks of no known holder, before each slower search."""
    with torch._C.DisableTorchFunction(), collector_paused():
        search = _Search(scope)
        own = scope.own_roots() + ([Root(shown[0], holder=shown[1])] if shown else [])
        search.follow(own, None)
        search.add(all_tensors())
        for libraries in (False, True):
            strays = {key: block for key, block in search.blocks.items() if key not in search.holds}
            if not strays or not is_worth_tracing(strays):
                return search.finished(UNTRACED)
            search.follow(scope.library_roots() if libraries else own, strays, libraries)
        return search.finished(NOBODY)


class _Search:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._is_own = OwnFiles(())
        self._census = Census()
        self.blocks = self._census.blocks
        self.holds: dict[int, dict[Holder, str | None]] = {}
        # By the id of each tensor, which is kept so that the id stays its own.
        self._keys: dict[int, tuple[Any, list[int]]] = {}

    def add(self, tensors: list[Any]) -> None:
        for tensor in tensors:
            if id(tensor) in self._keys:
                continue
            keys: list[int] = []
            self._keys[id(tensor)] = tensor, keys
            for storage in storages_of(tensor):
                keys.append(key := key_of(storage))
                if key not in self.blocks:
                    base = tensor._base
                    self.blocks[key] = block_of(storage, tensor if base is None else base)
                    self._census.storages[key] = storage
            if issubclass(type(tensor), torch.nn.Parameter):
                self._mark(tensor, use.PARAMETERS)
            elif not tensor.is_leaf:
                self._mark(tensor, use.ACTIVATIONS)
            if (gradient := gradient_of(tensor)) is not None:
                self.add([gradient])
                self._mark(gradient, use.GRADIENTS)

    def _mark(self, tensor: Any, kind: str) -> None:
        for key in self._keys[id(tensor)][1]:
            self.blocks[key].kind = min(kind, self.blocks[key].kind, key=_KINDS.index)

    def follow(
        self, roots: list[Root], wanted: Collection[int] | None, libraries: bool = False
    ) -> None:
        thorough = wanted is not None and not libraries
        references = References(self._scope.walls, self._scope.owns_class, thorough=thorough)
        references.explore(root.value for root in roots)
        self.add(references.tensors)
        children = references.leading_to(
            tensor
            for tensor in references.tensors
            if wanted is None or any(key in wanted for key in self._keys[id(tensor)][1])
        )
        roots = [root for root in roots if id(root.value) in children]
        visits: Counter[int] = Counter()
        if libraries:
            # Walking from all at once finds the shortest of the countless ways there.
            self._walk(roots, children, references, visits, most=1)
            return
        roots.sort(key=lambda root: not issubclass(type(root.value), torch.nn.Module))
        for root in roots:
            self._walk([root], children, references, visits, _MOST_HOLDERS)

    def _walk(
        self,
        roots: list[Root],
        children: dict[int, list[Any]],
        references: References,
        visits: Counter[int],
        most: int,
    ) -> None:
        is_library = roots[0].is_library if roots else False
        pending: deque[_Step] = deque(
            (root.value, Trail.of(root.name, root.holder), None, root.site, ()) for root in roots
        )
        seen = set()
        while pending:
            value, trail, through, site, named = pending.popleft()
            key = id(value)
            state = key, trail.holder and trail.holder.name
            if state in seen or visits[key] >= most:
                continue
            seen.add(state)
            visits[key] += 1
            sort, lines = references.sort_of(value), {}
            if sort is Sort.TENSOR:
                self._hold(
                    value, _in_library(trail) if is_library else trail.ended(), through, site
                )
            elif sort is Sort.NODE:
                through = through or use.GRAPH
                if not is_library and hasattr(value, "_sequence_nr"):
                    self._census.graphs[trail.ended()].append(value._sequence_nr())
            elif type(value) is FrameType:
                through = use.TRACEBACK
                lines = assigning_lines(value) if self._is_own[value.f_code.co_filename] else {}
            if not children[key]:
                continue
            if not (trail.holder or is_library) and self._scope.is_opaque(type(value)):
                trail = trail._replace(is_sealed=True)
            trail_to = onward(trail, value)
            named = named if trail.holder else (*named, key)
            for child in children[key]:
                # Neither a pointer back to a parent nor that to one's class makes a holder.
                if id(child) in named or child is type(value):
                    continue
                line = lines.get(id(child))
                at = (
                    AllocationSite(*Sources([value.f_code]).place(value.f_code, line))
                    if line
                    else site
                )
                pending.append((child, trail_to(child), through, at, named))

    def _hold(
        self, tensor: Any, holder: Holder, through: str | None, site: AllocationSite | None
    ) -> None:
        if holder.form == Form.OPTIMIZER and holder.name.endswith(".state"):
            self._mark(tensor, use.OPTIMIZER_STATE)
        for key in self._keys[id(tensor)][1]:
            self._note_hold(key, holder, through)
            if site and through != use.GRAPH and self.blocks[key].site.file is None:
                self.blocks[key].site = site

    def _note_hold(self, key: int, holder: Holder, through: str | None) -> None:
        holds = self.holds.setdefault(key, {})
        holds[holder] = holds.get(holder, through) and through

    def _merge_into_lenders(self) -> None:
        for key, lender in lenders(self._census.storages).items():
            block, kind = self.blocks[lender], self.blocks.pop(key).kind
            block.kind = min(kind, block.kind, key=_KINDS.index)
            for holder, through in self.holds.get(key, {}).items():
                self._note_hold(lender, holder, through)

    def finished(self, of_the_rest: Holder) -> Census:
        self._merge_into_lenders()
        for key, block in self.blocks.items():
            holds = [Hold(*hold) for hold in self.holds.get(key, {of_the_rest: None}).items()]
            if len(holds) > 1:
                holds.sort(key=_precedence)
                # A gradient has one reference, however many ways lead to its parameter.
                spare = [hold for hold in holds if hold.holder.form == Form.GRADIENTS][1:]
                holds = [hold for hold in holds if hold not in spare]
            block.holds = tuple(holds)
            if block.kind == use.OTHER and holds[0].through == use.GRAPH:
                block.kind = use.ACTIVATIONS
        return self._census


def _in_library(trail: Trail) -> Holder:
    """Dropping more than the tensor, such as a function for its default value, breaks a library."""
    holder = trail.ended()
    drops_more = trail.holder is not None and holder.form == Form.VARIABLE
    return holder._replace(form=Form.LIBRARY, release="" if drops_more else holder.release)


def _precedence(hold: Hold) -> tuple[bool, bool, int]:
    through = hold.through
    return through == use.GRAPH, through is not None, Form.PRECEDENCE.index(hold.holder.form)
