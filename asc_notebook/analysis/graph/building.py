"""A profile as a networkx graph: its dataflow where that was recorded, else its hierarchy."""

import networkx as nx
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.analysis.graph.hierarchy import hierarchy_of
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.profile_data import ProfileData

_HIERARCHY_NOTE = tr(
    "This is the module and call hierarchy, not the flow of tensors: an edge leads from a module "
    "or an operator to what it called. Record with --graph for the dataflow."
)
_DATAFLOW_NOTE = tr(
    "An edge is a tensor, from the operator that made or last changed it to one that read it. Host "
    "times are inflated by the recording."
)
_COMPILED_NOTE = tr("Tensors cannot be followed through code that torch.compile made.")
_EMPTY_NOTE = tr("There is no graph, since the capture holds no framework operators.")


def build_graph(data: ProfileData) -> nx.DiGraph:
    """Attributes are plain text and numbers, so that the graph can be written as GraphML."""
    # An operator that is in no row of `ops` has no name and no time to show.
    flows = data.dataflow[data.dataflow.target.isin(data.ops.index)]
    graph = _dataflow(data, flows) if len(flows) else _hierarchy(data)
    nx.set_node_attributes(graph, False, "critical")
    graph.graph["time"] = "device" if _has_device_times(data) else "host"
    if len(flows):
        _mark_critical_path(graph)
    return graph


def _has_device_times(data: ProfileData) -> bool:
    return bool(data.ops.self_device_ns.notna().any())


def _own_costs(data: ProfileData) -> dict[str, forest.Integers]:
    """Each operator's time, host time and allocated bytes, without its children's."""
    ops, blocks = data.ops, data.allocations
    host = ops.self_ns.fillna(0).to_numpy("int64")
    allocator = forest.positions(blocks.op, ops.index)
    sizes = blocks.size_bytes.fillna(0).to_numpy("int64")
    return {
        "time": ops.self_device_ns.fillna(0).to_numpy("int64") if _has_device_times(data) else host,
        "host": host,
        "allocated": forest.sum_into(allocator, sizes, len(ops)),
    }


def _add_nodes(graph: nx.DiGraph, nodes: pd.DataFrame, costs: dict[str, forest.Integers]) -> None:
    nodes = nodes.assign(
        time_us=costs["time"] / 1000,
        host_us=costs["host"] / 1000,
        allocated_bytes=costs["allocated"],
    )
    graph.add_nodes_from(nodes.to_dict("index").items())


def _hierarchy(data: ProfileData) -> nx.DiGraph:
    graph = nx.DiGraph(kind="hierarchy", note=_EMPTY_NOTE if data.ops.empty else _HIERARCHY_NOTE)
    tree = hierarchy_of(data)
    costs = {
        name: forest.subtree_sums(
            tree.parent, forest.sum_into(tree.node_of_op, own, len(tree.nodes))
        )
        for name, own in _own_costs(data).items()
    }
    _add_nodes(graph, tree.nodes, costs)
    graph.add_edges_from((int(above), node) for node, above in enumerate(tree.parent) if above >= 0)
    return graph


def _dataflow(data: ProfileData, flows: pd.DataFrame) -> nx.DiGraph:
    graph = nx.DiGraph(kind="dataflow", note=_DATAFLOW_NOTE)
    if data.ops.name.str.startswith(("Torch-Compiled Region", "CompiledFunction")).any():
        graph.graph["note"] = prose(_DATAFLOW_NOTE, _COMPILED_NOTE)
    rows = data.ops.index.get_indexer(flows.target.unique())
    ops, parent = data.ops.iloc[rows], forest.positions(data.ops.parent, data.ops.index)
    nodes = ops[["name", "module", "phase", "file", "input_shapes"]].fillna("")
    nodes = nodes.assign(kind="op", count=1, line=ops.line.fillna(0), step=ops.step.fillna(-1))
    costs = {name: forest.subtree_sums(parent, own)[rows] for name, own in _own_costs(data).items()}
    _add_nodes(graph, nodes.astype({"line": "int64", "step": "int64"}), costs)
    # A tensor is made before it is read, which keeps the graph free of cycles.
    edges = flows[flows.source.isin(ops.index) & (flows.source < flows.target).fillna(False)]
    edges = edges.fillna({"shape": "", "dtype": "", "size_bytes": 0})
    for source, target, shape, dtype, size in edges.itertuples(index=False):
        # Two operators may share several tensors, which are then listed on one edge.
        if edge := graph.get_edge_data(int(source), int(target)):
            shape, dtype = f"{edge['shape']};{shape}", f"{edge['dtype']};{dtype}"
            size += edge["bytes"]
        graph.add_edge(int(source), int(target), shape=shape, dtype=dtype, bytes=int(size))
    return graph


def _mark_critical_path(graph: nx.DiGraph) -> None:
    """Mark the chain of dependent operators that takes longest."""
    nx.set_edge_attributes(graph, False, "critical")
    finish: dict[int, float] = {}
    for node in sorted(graph):
        ready = max((finish[before] for before in graph.predecessors(node)), default=0)
        finish[node] = ready + graph.nodes[node]["time_us"]
    node = max(reversed(finish), key=finish.__getitem__)
    graph.graph["critical_path_us"] = finish[node]
    while node is not None:
        graph.nodes[node]["critical"] = True
        before = max(graph.predecessors(node), key=finish.__getitem__, default=None)
        if before is not None:
            graph.edges[before, node]["critical"] = True
        node = before
