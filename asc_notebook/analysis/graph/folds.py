"""A profile's graph as items that open and close: modules, repeated blocks and operators."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import networkx as nx
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.analysis.graph.hierarchy import AUTOGRAD, hierarchy_of, module_chains, short_name
from asc_notebook.common.messages import tr
from asc_notebook.tables.profile_data import ProfileData

OP, MODULE, REPEAT, PHASE = "op", "module", "repeat", "phase"

# An item groups the operators directly inside it if it has more than this.
_LOOSE_IN_FLOW, _LOOSE_IN_TREE = 24, 4
# In a dataflow, more calls of one operator than this are grouped in any case.
_ALIKE_IN_FLOW = 5
_MOST_SIBLINGS = 80
# The most items that the first picture shows, and the most that it opens.
_SHOWN_IN_FLOW, _SHOWN_IN_TREE = 44, 34
_OPEN_AT_FIRST = 48


@dataclass(eq=False)
class Item:
    name: str
    kind: str
    module: str = ""
    # The node of the graph that it stands for. None for a group that was made here.
    node: int | None = None
    children: list["Item"] = field(default_factory=list)
    # The item's position in `Folds.items`.
    key: int = -1
    parent: "Item | None" = None
    time_us: float = 0
    allocated_bytes: int = 0
    count: int = 0
    shapes: str = ""
    critical: bool = False
    # Equal for items that run the same operators in the same submodules.
    signature: int = 0

    @property
    def is_block(self) -> bool:
        """Whether this is a module, or a repetition of one."""
        return self.kind == MODULE or (self.kind == REPEAT and self.children[0].is_block)

    def walk(self) -> Iterator["Item"]:
        waiting = [self]
        while waiting:
            yield (item := waiting.pop())
            waiting.extend(reversed(item.children))


class Folds:
    """The tree of items.

    In a dataflow an open item gives way to its children; in a hierarchy it points to them.
    """

    def __init__(self, data: ProfileData, graph: nx.DiGraph) -> None:
        self.data, self.graph = data, graph
        self.is_flow = graph.graph["kind"] == "dataflow"
        self.root = Item("", PHASE)
        # The steps of a dataflow repeat one another, so the last stands for all.
        self.steps = sorted({step for _, step in graph.nodes(data="step", default=-1)})
        (self._grow_flow if self.is_flow else self._grow_tree)()
        for item in reversed(list(self.root.walk())):
            item.children = _bundled(_repeats_folded(self._loose_grouped(item.children)))
            _summed(item)
        self.items = list(self.root.walk())
        for key, item in enumerate(self.items):
            item.key = key
            for child in item.children:
                child.parent = item

    def shown(self, opened: Collection[int]) -> dict[str, nx.DiGraph]:
        """The visible items and their edges; a dataflow has a graph for each phase.

        A hierarchy hangs from `root`, which is not meant to be drawn.
        """
        if self.is_flow:
            return {phase.name: self._flow(phase, opened) for phase in self.root.children}
        tree, waiting = nx.DiGraph(), [self.root]
        for item in waiting:
            if item is self.root or item.key in opened:
                waiting += item.children
                tree.add_edges_from((item, child) for child in item.children)
        return {"": tree}

    def opened_at_first(self) -> list[int]:
        """The keys of the costliest modules, as many as can be open in a small picture."""
        tops = self.root.children
        closed = [child for phase in tops for child in phase.children] if self.is_flow else [*tops]
        opened, count = list[int](), len(closed)
        most = _SHOWN_IN_FLOW if self.is_flow else _SHOWN_IN_TREE
        while closed and len(opened) < _OPEN_AT_FIRST:
            closed.remove(item := max(closed, key=lambda item: item.time_us))
            is_worth = item.kind == MODULE and any(child.is_block for child in item.children)
            is_alone = item.kind == MODULE and len(item.parent.children if item.parent else ()) == 1
            if is_alone or (is_worth and count + len(item.children) <= most):
                opened.append(item.key)
                closed += item.children
                count += len(item.children) - self.is_flow
        return opened

    def ops_of(self, item: Item) -> pd.Index:
        """The rows of `ops` behind an item, with everything that they called."""
        keys = self.item_of_op
        return self.data.ops.index[(item.key <= keys) & (keys < self.key_after(item))]

    def key_after(self, item: Item) -> int:
        """Keys are in preorder, so those inside an item lie between its own and this one."""
        while item.children:
            item = item.children[-1]
        return item.key + 1

    @cached_property
    def item_of_op(self) -> forest.Integers:
        """For each row of `ops`, the key of the innermost item behind which it lies, or -1."""
        ops = self.data.ops
        keys = {item.node: item.key for item in self.items if item.node is not None}
        nodes = ops.index if self.is_flow else hierarchy_of(self.data).node_of_op
        own = pd.Series(keys, dtype="int64").reindex(nodes, fill_value=-1).to_numpy("int64")
        if not self.is_flow:
            return own
        return forest.follow(own, forest.nearest(forest.positions(ops.parent, ops.index), own >= 0))

    def _item_of(self, node: int) -> Item:
        facts = self.graph.nodes[node]
        is_module = facts["kind"] == MODULE
        name = short_name(facts["name"], self.data.module_parents) if is_module else facts["name"]
        return Item(
            name.removeprefix(AUTOGRAD),
            MODULE if is_module else OP,
            facts["module"],
            node,
            time_us=facts["time_us"],
            allocated_bytes=facts["allocated_bytes"],
            count=facts["count"],
            shapes=facts["input_shapes"],
            critical=facts["critical"],
        )

    def _grow_tree(self) -> None:
        items = {node: self._item_of(node) for node in self.graph}
        for node, item in items.items():
            above = next(self.graph.predecessors(node), None)
            (self.root if above is None else items[above]).children.append(item)

    def _grow_flow(self) -> None:
        parents, holders = self.data.module_parents, dict[tuple[str, str], Item]()
        chains = module_chains((module for _, module in self.graph.nodes(data="module")), parents)
        for node, facts in sorted(self.graph.nodes(data=True)):
            if facts["step"] != self.steps[-1]:
                continue
            holder, phase = self.root, facts["phase"] or "forward"
            for module in ("", *chains[facts["module"]]):
                if (phase, module) not in holders:
                    name, kind = (short_name(module, parents), MODULE) if module else (phase, PHASE)
                    holders[phase, module] = Item(name, kind, module)
                    holder.children.append(holders[phase, module])
                holder = holders[phase, module]
            holder.children.append(self._item_of(node))
        # The optimizer's thousands of small operators follow the gradients, as one item.
        if len(self.root.children) > 1 and (optimizer := holders.get(("optimizer", ""))):
            self.root.children.remove(optimizer)
            optimizer.kind = MODULE
            self.root.children[-1].children.append(optimizer)

    def _loose_grouped(self, children: list[Item]) -> list[Item]:
        """Group an item's operators: by name in a dataflow, the cheapest in a hierarchy."""
        loose = [child for child in children if child.kind == OP]
        others = [child for child in children if child.kind != OP]
        if not self.is_flow:
            loose.sort(key=lambda item: -item.time_us)
            if len(loose) > _LOOSE_IN_TREE + 1:
                rest = loose[_LOOSE_IN_TREE:]
                name = tr("{count:,} more operators").format(count=len(rest))
                loose[_LOOSE_IN_TREE:] = [_repeat(name, rest)]
            return others + loose
        calls = Counter(child.name for child in loose)
        most = 1 if len(loose) > _LOOSE_IN_FLOW else _ALIKE_IN_FLOW
        groups: dict[object, list[Item]] = {}
        for child in children:
            is_grouped = child.kind == OP and calls[child.name] > most
            groups.setdefault(child.name if is_grouped else child, []).append(child)
        return [
            _repeat(f"{group[0].name} ×{len(group):,}", group) if len(group) > 1 else group[0]
            for group in groups.values()
        ]

    def _flow(self, phase: Item, opened: Collection[int]) -> nx.DiGraph:
        """The visible items of a phase, joined wherever a tensor passes between them."""
        flow, waiting, holder = nx.DiGraph(), phase.children[::-1], dict[int, Item]()
        while waiting:
            item = waiting.pop()
            if item.key in opened and item.children:
                waiting.extend(reversed(item.children))
            else:
                holder |= {inner.node: item for inner in item.walk() if inner.node is not None}
        flow.add_nodes_from(holder[node] for node in sorted(holder))
        for source, target, facts in self.graph.edges(holder, data=True):
            if holder.get(target, holder[source]) is not holder[source]:
                edge = holder[source], holder[target]
                was_critical = flow.get_edge_data(*edge, default={}).get("critical")
                flow.add_edge(*edge, critical=bool(was_critical or facts["critical"]))
        return flow


def _repeats_folded(children: list[Item]) -> list[Item]:
    """Fold neighbouring modules that differ only in their number, as in `h.0–11 ×12`."""

    def likeness(item: Item) -> object:
        return (re.sub(r"\d+", "", item.name), item.signature) if item.kind == MODULE else item

    folded = []
    for _, alike in groupby(children, likeness):
        run = list(alike)
        names = sorted((item.name for item in run), key=lambda name: (len(name), name))
        last = re.findall(r"\d+", names[-1])[-1:] or [names[-1]]
        folded += [_repeat(f"{names[0]}–{last[0]} ×{len(run)}", run)] if len(run) > 1 else run
    return folded


def _bundled(children: list[Item]) -> list[Item]:
    """Bundle siblings, since hundreds would make a picture that nobody can read or save."""
    if len(children) <= _MOST_SIBLINGS:
        return children
    size = -(-len(children) // (_MOST_SIBLINGS // 2))
    bundles = (children[at : at + size] for at in range(0, len(children), size))
    name = tr("{count:,} from {first}")
    return [_repeat(name.format(count=len(b), first=b[0].name), _bundled(b)) for b in bundles]


def _repeat(name: str, members: list[Item]) -> Item:
    return _summed(Item(name, REPEAT, children=members))


def _summed(item: Item) -> Item:
    """Set an item's signature, and a group's figures, from its children."""
    inner = item.children
    if item.node is None:
        item.time_us = sum(child.time_us for child in inner)
        item.allocated_bytes = sum(child.allocated_bytes for child in inner)
        item.count = sum(child.count for child in inner)
        item.critical = any(child.critical for child in inner)
    blocks = tuple(child.signature for child in inner if child.is_block)
    # The first and last of some blocks often differ in how many times they add or view.
    operators = frozenset(
        leaf.name
        for child in inner
        if not child.is_block
        for leaf in (child.children if child.kind == REPEAT else [child])
    )
    item.signature = hash((blocks, operators))
    return item
