"""A layered layout of a directed graph, without Graphviz.

Nodes take the rank of the longest path to them, long edges get a bend in each rank that they
cross, and sweeps order and place each rank by the mean position of its neighbours.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise

import networkx as nx

# An edge across more ranks than this is drawn directly, since its bends would swamp the nodes.
_LONGEST_ROUTED = 16
_SWEEPS = 3
_BEND_WIDTH = 0.14
_LONERS_PER_RANK = 2

Point = tuple[int, float]


@dataclass(frozen=True)
class GraphLayout:
    """A point is a rank and an offset within it. Nodes are at least 1 apart."""

    nodes: dict[Hashable, Point]
    edges: dict[tuple[Hashable, Hashable], list[Point]]


def layered(graph: nx.DiGraph) -> GraphLayout:
    names = _in_order(graph)
    number = {name: at for at, name in enumerate(names)}
    edges = [(number[a], number[b]) for a, b in graph.edges if a != b]
    rank = _ranks(len(names), sorted(edge for edge in edges if edge[0] < edge[1]))
    paths = []
    for source, target in edges:
        between = range(rank[source] + 1, rank[target])
        bends = range(len(rank), len(rank) + len(between) * (len(between) < _LONGEST_ROUTED))
        rank.extend(between[: len(bends)])
        paths.append([source, *bends, target])
    offset = _offsets(rank, paths, len(names), [number[name] for name in graph])
    return GraphLayout(
        {name: (rank[at], offset[at]) for at, name in enumerate(names)},
        {(names[p[0]], names[p[-1]]): [(rank[at], offset[at]) for at in p] for p in paths},
    )


def _in_order(graph: nx.DiGraph) -> list[Hashable]:
    """The nodes in topological order. Within a cycle they keep the order of their adding."""
    added = {name: at for at, name in enumerate(graph)}
    cycles = nx.condensation(graph)
    parts = (cycles.nodes[part]["members"] for part in nx.topological_sort(cycles))
    return [name for members in parts for name in sorted(members, key=added.__getitem__)]


def _ranks(count: int, edges: list[tuple[int, int]]) -> list[int]:
    """Each node's rank. Nodes are numbered in topological order, and the edges are sorted."""
    rank = [0] * count
    inputs = [0] * count
    consumers: list[list[int]] = [[] for _ in range(count)]
    for source, target in edges:
        rank[target] = max(rank[target], rank[source] + 1)
        inputs[target] += 1
        consumers[source].append(target)
    # Weights and masks would all sit in the top rank, far from where they are used.
    for node in reversed(range(count)):
        if consumers[node] and inputs[node] <= len(consumers[node]):
            rank[node] = min(rank[consumer] for consumer in consumers[node]) - 1
    # Nodes without edges go into ranks of their own, below the others.
    loners = [node for node in range(count) if not (inputs[node] or consumers[node])]
    below = max(rank, default=0) + bool(edges)
    per_rank = max(_LONERS_PER_RANK, int(len(loners) ** 0.5 / 2))
    for at, node in enumerate(loners):
        rank[node] = below + at // per_rank
    return rank


def _offsets(rank: list[int], paths: list[list[int]], count: int, given: list[int]) -> list[float]:
    """Each node's offset in its rank.

    The first `count` nodes are the graph's, and start in the order `given`. The others are bends.
    """
    above: list[list[int]] = [[] for _ in rank]
    below: list[list[int]] = [[] for _ in rank]
    for path in paths:
        for upper, lower in pairwise(path):
            if rank[lower] == rank[upper] + 1:
                above[lower].append(upper)
                below[upper].append(lower)
    layers: list[list[int]] = [[] for _ in range(max(rank, default=-1) + 1)]
    for node in (*given, *range(count, len(rank))):
        layers[rank[node]].append(node)
    width = [1.0] * count + [_BEND_WIDTH] * (len(rank) - count)
    offset = [0.0] * len(rank)
    for _ in range(_SWEEPS):
        for order, neighbours in ((layers, above), (layers[::-1], below)):
            for layer in order:
                wanted = {node: _pull(node, neighbours[node], offset, count) for node in layer}
                layer.sort(key=wanted.__getitem__)
                _place(layer, wanted, width, offset)
    return offset


def _pull(node: int, neighbours: list[int], offset: list[float], count: int) -> float:
    """The mean offset of a node's neighbours.

    Bends count only where there is no other neighbour, or a residual chain would drift to one side.
    """
    leading = [other for other in neighbours if other < count] or neighbours
    return sum(offset[other] for other in leading) / len(leading) if leading else offset[node]


def _place(
    layer: list[int], wanted: dict[int, float], width: list[float], offset: list[float]
) -> None:
    """Set the offsets as near to those wanted as the order allows. Crowded runs move as one."""
    packed, reach = [], 0.0
    # Each block has the weighted sum of its nodes' wanted shifts, their weight and their number.
    blocks: list[tuple[float, float, int]] = []
    for node in layer:
        packed.append(reach + width[node] / 2)
        reach += width[node]
        weight, size = width[node] ** 4, 1
        pull = (wanted[node] - packed[-1]) * weight
        while blocks and blocks[-1][0] / blocks[-1][1] > pull / weight:
            earlier = blocks.pop()
            pull, weight, size = pull + earlier[0], weight + earlier[1], size + earlier[2]
        blocks.append((pull, weight, size))
    shifts = (pull / weight for pull, weight, size in blocks for _ in range(size))
    for node, place, shift in zip(layer, packed, shifts, strict=True):
        offset[node] = place + shift
