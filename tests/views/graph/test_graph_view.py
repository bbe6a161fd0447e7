from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import asc_notebook as an
from asc_notebook.analysis.graph.layered_layout import layered
from asc_notebook.views.graph.graph import graph_scene
from asc_notebook.views.profile.indexes import Indexes
from tests.support.captures import ALEXNET

torch = pytest.importorskip("torch")
nn = torch.nn


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25)), max_size=70), st.booleans())
def test_nodes_never_overlap_and_edges_run_forwards(pairs, may_cycle):
    graph = nx.DiGraph(
        pairs if may_cycle else [sorted(pair) for pair in pairs if len(set(pair)) > 1]
    )
    graph.add_nodes_from(range(26))
    layout = layered(graph)
    for (rank, offset), (other_rank, other) in combinations(layout.nodes.values(), 2):
        assert rank != other_rank or abs(offset - other) > 0.999
    assert set(layout.edges) == {(a, b) for a, b in graph.edges if a != b}
    for (source, target), path in layout.edges.items():
        assert (path[0], path[-1]) == (layout.nodes[source], layout.nodes[target])
        if not nx.has_path(graph, target, source):
            assert all(upper[0] < lower[0] for upper, lower in pairwise(path))


def test_a_chain_is_straight_and_weights_sit_beside_their_use():
    assert (
        len({round(at, 6) for _, at in layered(nx.path_graph(9, nx.DiGraph)).nodes.values()}) == 1
    )
    graph = nx.path_graph(9, nx.DiGraph)
    graph.add_edge("weight", 7)
    assert layered(graph).nodes["weight"][0] == 6


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        alike = [nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(3)]
        self.blocks = nn.ModuleList([*alike, nn.Sequential(nn.Linear(8, 8), nn.ReLU())])

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


@pytest.mark.parametrize("records_dataflow", [False, True])
def test_alike_blocks_fold_and_open(records_dataflow):
    model = Stack()
    with an.profile(device="cpu", graph=records_dataflow) as run, torch.no_grad():
        model(torch.ones(2, 8))
    indexes = Indexes(run.profile._data)
    folds = indexes.folds
    (fold,) = (item for item in folds.items if item.name == "blocks.0–2 ×3")
    ops = run.profile.ops.loc[folds.ops_of(fold)]
    assert (ops.name == "aten::tanh").sum() == (ops.name == "aten::addmm").sum() == 3
    assert "aten::relu" not in set(ops.name)
    assert fold.time_us == pytest.approx(ops.self_ns.sum() / 1000)

    def names(opened):
        return set(graph_scene(indexes, opened)["tables"]["nodes"]["name"])

    opened = folds.opened_at_first()
    assert fold.name in names(opened)
    assert names([*opened, fold.key]) - names(opened) == {"blocks.0", "blocks.1", "blocks.2"}


def test_a_long_edge_passes_behind_no_node():
    x = torch.ones(4, 4)
    with an.profile(device="cpu", graph=True) as run:
        hidden, mask = x.sin(), x.cos().eq(0)
        hidden.tanh().masked_fill(mask, 0).softmax(1).mul(hidden)
    indexes = Indexes(run.profile._data)
    scene = graph_scene(indexes, indexes.folds.opened_at_first())
    nodes, edges, (width, height) = *scene["tables"].values(), scene["node_size"]
    assert max(map(len, edges["xs"])) > 2
    for xs, ys in zip(edges["xs"], edges["ys"], strict=True):
        y = np.arange(ys[0] + height / 2, ys[-1] - height / 2)
        x = np.interp(y, [ys[0] + height / 2, *ys[1:-1], ys[-1] - height / 2], xs)
        is_beside = abs(x[:, None] - nodes["x"]) >= width / 2
        assert (is_beside | (abs(y[:, None] - nodes["y"]) >= height / 2)).all()


def test_the_figure_of_a_real_capture_is_coloured_by_time_or_memory(real):
    def hottest(color):
        nodes = real(ALEXNET).graph_view(color).figure.select_one({"name": "nodes"}).data
        return {
            name
            for name, fill in zip(nodes["name"], nodes["color"], strict=True)
            if fill == "#f0705a"
        }

    # Gradient hooks launch the all-reduces, while the model allocates the activations.
    assert hottest("time") == {"torch::autograd::AccumulateGrad"}
    assert "AlexNet_0" in hottest("memory")
    with pytest.raises(ValueError, match="'time' or 'memory'"):
        real(ALEXNET).graph_view("flops")
