"""Lists every live storage once, with its holders."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from asc_notebook.analysis.memory.row_names import NO_VARIABLE, UNTRACED
from asc_notebook.common.gc_pause import collector_paused
from asc_notebook.probe.memory.holders.autograd import gradient_of
from asc_notebook.probe.memory.holders.references import References, Sort, all_tensors
from asc_notebook.probe.memory.holders.roots import Root, Scope
from asc_notebook.probe.memory.holders.trails import Trail, assigning_sites, onward
from asc_notebook.probe.storages import block_of, hollowness, key_of, lenders, storages_of
from asc_notebook.record.lines.sources import OwnFiles
from asc_notebook.tables.memory import use
from asc_notebook.tables.memory.use import AllocationSite, Block, Form, Hold, Holder

_COLLECT = "import gc; gc.collect();"
_NOBODY = Holder(NO_VARIABLE, Form.NOBODY, _COLLECT, is_label=True)
_UNTRACED = Holder(UNTRACED, Form.NOBODY, "", is_label=True)
# Tensors without a holder that come to less than this are not worth a slower search.
_NOTABLE_BYTES = 2**16
# This limit bounds the work where hundreds of variables lead to one model.
_MOST_HOLDERS = 12
# A storage that is of several kinds counts as the first of them.
_KINDS = (use.PARAMETERS, use.GRADIENTS, use.OPTIMIZER_STATE, use.ACTIVATIONS, use.OTHER)
# A step of the walk: an object, the trail to it, the graph or traceback that the trail goes
# through, the line that set it, and the ids of the objects that make up the trail's name.
_Step = tuple[Any, Trail, str | None, AllocationSite | None, tuple[int, ...]]


@dataclass
class Census:
    """The live storages and their blocks, both by the storage's key."""

    blocks: dict[int, Block] = field(default_factory=dict)
    # A storage without a block has no memory of its own, and only points into another.
    storages: dict[int, Any] = field(default_factory=dict)
    # How many of the user's tensors are fake or on the meta device.
    hollow: int = 0
    # For each holder, the sequence numbers of the autograd nodes that it keeps alive.
    graphs: dict[Holder, list[int]] = field(default_factory=lambda: defaultdict(list))


def take_census(
    scope: Scope,
    device: str,
    must_trace: Callable[[dict[int, Block]], bool] = lambda strays: False,
    shown: tuple[Any, Holder] | None = None,
) -> Census:
    """Find every live storage, and who holds it.

    A quick search of the user's variables comes first, then a thorough one, then one of the
    libraries. Each slower search runs if the blocks that still have no holder take much of
    `device`, or if `must_trace` says so of them. `shown` is the code's value, with the holder that
    it is about to get.
    """
    with torch._C.DisableTorchFunction(), collector_paused():
        search = _Search(scope)
        own = scope.own_roots() + ([Root(shown[0], holder=shown[1])] if shown else [])
        search.follow(own, None)
        search.count_hollow()
        search.add(all_tensors())
        for libraries in (False, True):
            strays = {key: block for key, block in search.blocks.items() if key not in search.holds}
            size = sum(block.size_bytes for block in strays.values() if block.device == device)
            if size < _NOTABLE_BYTES and not must_trace(strays):
                return search.finished(_UNTRACED)
            search.follow(scope.library_roots() if libraries else own, strays, libraries)
        return search.finished(_NOBODY)


class _Search:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._is_own = OwnFiles(())
        self._census = Census()
        self.blocks = self._census.blocks
        # For each storage's key, its holders and what each holds it through.
        self.holds: dict[int, dict[Holder, str | None]] = {}
        # For each tensor's id: the tensor, kept so that its id is not reused, and its keys.
        self._keys: dict[int, tuple[Any, list[int]]] = {}

    def add(self, tensors: list[Any]) -> None:
        """Give each storage of these tensors, and of their gradients, a block and a kind."""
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

    def count_hollow(self) -> None:
        self._census.hollow = sum(1 for tensor, _ in self._keys.values() if hollowness(tensor))

    def _mark(self, tensor: Any, kind: str) -> None:
        for key in self._keys[id(tensor)][1]:
            self.blocks[key].kind = min(kind, self.blocks[key].kind, key=_KINDS.index)

    def follow(
        self, roots: list[Root], wanted: Collection[int] | None, libraries: bool = False
    ) -> None:
        """Note who among the roots holds the `wanted` storages, or any storage if that is None."""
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
            # Countless ways lead to a library's tensor. One walk from all roots finds the shortest.
            self._walk(roots, children, references, visits, is_library=True)
            return
        # Models go first, so that they are among the holders that the limit lets through.
        roots.sort(key=lambda root: not issubclass(type(root.value), torch.nn.Module))
        for root in roots:
            self._walk([root], children, references, visits, is_library=False)

    def _walk(
        self,
        roots: list[Root],
        children: dict[int, list[Any]],
        references: References,
        visits: Counter[int],
        is_library: bool,
    ) -> None:
        """Go breadth first from the roots to the tensors, and name the holder of each."""
        pending: deque[_Step] = deque(
            (root.value, Trail.of(root.name, root.holder), None, root.site, ()) for root in roots
        )
        seen, most = set(), 1 if is_library else _MOST_HOLDERS
        while pending:
            value, trail, through, site, named = pending.popleft()
            key = id(value)
            state = key, trail.holder and trail.holder.name
            if state in seen or visits[key] >= most:
                continue
            seen.add(state)
            visits[key] += 1
            sort, sites = references.sort_of(value), {}
            if sort is Sort.TENSOR:
                holder = _in_library(trail) if is_library else trail.ended()
                self._hold(value, holder, through, site)
            elif sort is Sort.NODE:
                through = through or use.GRAPH
                if not is_library and hasattr(value, "_sequence_nr"):
                    self._census.graphs[trail.ended()].append(value._sequence_nr())
            elif type(value) is FrameType:
                through = use.TRACEBACK
                sites = assigning_sites(value) if self._is_own[value.f_code.co_filename] else {}
            if not children[key]:
                continue
            if not (trail.holder or is_library) and self._scope.is_opaque(type(value)):
                trail = trail._replace(is_sealed=True)
            trails, other = onward(trail, value)
            named = named if trail.holder else (*named, key)
            for child in children[key]:
                # A pointer back to a parent, or to the object's class, makes no holder.
                if id(child) not in named and child is not type(value):
                    way, line = trails.get(id(child), other), sites.get(id(child), site)
                    pending.append((child, way, through, line, named))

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
        # A direct reference, whose `through` is None, outweighs any other of the same holder.
        holds[holder] = holds.get(holder, through) and through

    def _merge_into_lenders(self) -> None:
        """Count memory that storages share once, and give it the holders of all of them."""
        for key, lender in lenders(self._census.storages).items():
            block, kind = self.blocks[lender], self.blocks.pop(key).kind
            block.kind = min(kind, block.kind, key=_KINDS.index)
            for holder, through in self.holds.get(key, {}).items():
                self._note_hold(lender, holder, through)

    def _gradient_keepers(self) -> set[Holder]:
        """The first holder of each gradient. Whatever has a graph leads to the gradients too."""
        keepers: set[Holder] = set()
        for holds in self.holds.values():
            direct = [holder for holder, through in holds.items() if through != use.GRAPH]
            keepers.update([holder for holder in direct if holder.form == Form.GRADIENTS][:1])
        return keepers

    def finished(self, of_the_rest: Holder) -> Census:
        """The census, in which `of_the_rest` holds the blocks that no search reached."""
        self._merge_into_lenders()
        keepers = self._gradient_keepers()
        for holder in list(self._census.graphs):
            if holder.form == Form.GRADIENTS and keepers and holder not in keepers:
                del self._census.graphs[holder]
        for key, block in self.blocks.items():
            holds = [Hold(*hold) for hold in self.holds.get(key, {of_the_rest: None}).items()]
            if len(holds) > 1:
                holds.sort(key=_precedence)
                # A gradient has one reference, however many ways lead to its parameter.
                ways = [hold for hold in holds if hold.holder.form == Form.GRADIENTS]
                spare = sorted(ways, key=lambda hold: hold.holder not in keepers)[1:]
                holds = [hold for hold in holds if hold not in spare]
            block.holds = tuple(holds)
            if block.kind == use.OTHER and holds[0].through == use.GRAPH:
                block.kind = use.ACTIVATIONS
        return self._census


def _in_library(trail: Trail) -> Holder:
    """The holder of a library's tensor.

    It gets no statement that drops more than the tensor, such as a function for the sake of its
    default value, since that would break the library.
    """
    holder = trail.ended()
    drops_more = trail.holder is not None and holder.form == Form.VARIABLE
    return holder._replace(form=Form.LIBRARY, release="" if drops_more else holder.release)


def _precedence(hold: Hold) -> tuple[bool, bool, int]:
    """A sort key that puts direct holders first, and those through an autograd graph last."""
    through = hold.through
    return through == use.GRAPH, through is not None, Form.PRECEDENCE.index(hold.holder.form)
