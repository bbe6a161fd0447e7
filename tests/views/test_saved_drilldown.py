"""What an output saves of the drill-down, against what the live one shows."""

import msgspec
import numpy as np
import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.calls import totals
from asc_notebook.views.drilldown.saved import operators_view
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.timeline.inspection import TOP_ROWS
from asc_notebook.views.timeline.tabs import timeline_view
from tests.support.captures import ALEXNET
from tests.support.synthetic.many_steps import many_steps
from tests.support.synthetic.profiles import crowded, paused, profile_of
from tests.support.synthetic.training_job import training_job
from tests.support.synthetic.writers.ascend import torch_npu_text
from tests.views.test_outputs import unpacked


def saved(profile, detail):
    """Each side's calls, its description and its tables."""
    indexes = Indexes(profile._data)
    sides = operators_view(indexes)._panel(detail)["sides"]
    tables = [{name: unpacked(table) for name, table in side["tables"].items()} for side in sides]
    return indexes, list(zip(indexes.sides, sides, tables, strict=True))


def sums_of(tables, name, first, after):
    if f"by_{name}" in tables:
        sums = tables[f"by_{name}"]
    else:
        calls = tables["calls"]
        sums = calls.assign(part=calls[name], count=1, total=calls.time, longest=calls.time)
    return sums[(sums.part >= first) & (sums.part < after)].join(tables["kinds"], on="kind")


def check_agreement(sums, rows):
    """The totals are equal, and so are those of each type and shape that kept its name."""
    assert (sums["count"].sum(), sums.total.sum()) == (len(rows), rows.time_ns.sum())
    for keys, lost in ((["type"], 3), (["type", "shape"], 2)):
        named = sums[(sums.lost < lost) & ~sums["shape"].str.contains("…")].groupby(keys)
        found = named.agg({"count": "sum", "total": "sum", "longest": "max"})
        live = rows.groupby([rows[key].astype(object) for key in keys]).time_ns
        assert (
            found.to_numpy().tolist()
            == live.agg(["size", "sum", "max"]).loc[found.index].to_numpy().tolist()
        )


@pytest.mark.parametrize("detail", [1, 0.02])
@pytest.mark.parametrize("source", ["synthetic", pytest.param("real", marks=pytest.mark.captures)])
def test_every_part_has_the_totals_of_the_live_drill_down(source, detail, tmp_path, request):
    if source == "real":
        profile = request.getfixturevalue("real")(ALEXNET)
    else:
        profile = an.load(torch_npu_text(tmp_path, training_job()))
    indexes, sides = saved(profile, detail)
    for calls, side, tables in sides:
        assert not calls.on_host or side["is_complete"] == (detail == 1)
        check_agreement(sums_of(tables, "whole", 0, 1), calls.rows)
        assert len(tables["lines"]) > 5
        for at, file, line in tables["lines"].head(6).itertuples():
            check_agreement(sums_of(tables, "line", at, at + 1), calls.at_line(file, line))
        for node in tables["nodes"][1::6].itertuples():
            ops = indexes.folds.ops_of(indexes.folds.items[node.id])
            check_agreement(sums_of(tables, "node", node.id, node.after), calls.of(ops))
        flame, frames = indexes.flame(calls.on_host), tables["frames"]
        for frame in frames[:: len(frames) // 6].itertuples():
            rows = calls.rows[calls.rows.index.isin(calls.source.index[flame.holds(frame.id)])]
            check_agreement(sums_of(tables, "frame", frame.id, frame.after), rows)
            assert rows.time_ns.sum() == flame.frames.total_ns[frame.id]


def test_steps_keep_their_live_rankings_though_calls_cross_their_edges():
    random, count = np.random.default_rng(0), 2000
    start = np.arange(count) * 1000
    outer = {"start_ns": start, "duration_ns": 900, "name": random.integers(40, size=count)}
    inner = outer | {"start_ns": start + 100, "duration_ns": random.integers(800, size=count)}
    ops = pd.concat([pd.DataFrame(outer), pd.DataFrame(inner | {"parent": range(count)})])
    ops = ops.astype({"name": str}).assign(self_ns=1).reset_index(drop=True)
    # The steps overlap, too.
    steps = {"step": range(20), "start_ns": np.arange(20) * 90_450, "duration_ns": 100_000}
    indexes, [(calls, _, tables)] = saved(profile_of("cpu", ops=ops, steps=steps), 0.02)
    assert len(tables["steps"]) == 20
    for at, _, left, right, types in tables["steps"].itertuples():
        rows = calls.within(indexes.zero_ns + left, indexes.zero_ns + right)
        sums, ranking = sums_of(tables, "step", at, at + 1), totals(rows, "type")
        check_agreement(sums, rows)
        assert set(ranking["name"][:TOP_ROWS]) <= set(sums.type)
        assert types == len(ranking) > sums.type.nunique()


def test_pauses_belong_to_stretches_only():
    _, [(_, _, tables)] = saved(paused(), 1)
    assert set(sums_of(tables, "whole", 0, 1).type) == {"aten::mm", "loading", "Optimizer.step"}
    assert tables["calls"].duration.max() == 300_000_000


def test_the_longest_call_of_each_shape_is_saved():
    _, [(_, _, tables), _] = saved(many_steps(), 0.02)
    calls = tables["calls"].join(tables["kinds"], on="kind")
    longest = {"64,10": 5000, "64,128;128,10": 40_000, "64,128;128,1000": 90_000}
    assert calls.groupby("shape").time.max().to_dict() == longest


@pytest.mark.parametrize(("detail", "most"), [(1, 195_000), (0.25, 52_000), (0.02, 41_000)])
def test_its_size_follows_the_detail_whatever_the_names(detail, most):
    random = np.random.default_rng(0)
    profile = crowded(20_000, [random.bytes(200).hex() for _ in range(5000)])
    panel = operators_view(Indexes(profile._data))._panel(detail)
    assert len(msgspec.json.encode(panel["sides"])) < most
    assert unpacked(panel["sides"][0]["tables"]["by_whole"])["count"].sum() == 20_000
    assert panel["kind"] == "operators" and panel["rows"]


def test_bars_and_merged_names_count_every_span():
    tables = timeline_view(Indexes(many_steps()._data))._panel(1)["tables"]
    bars, merged = unpacked(tables["bars"]), unpacked(tables["merged"])
    both = pd.concat([bars[bars["count"] == 1], merged]).groupby("name")["count"].sum()
    assert (both["MatMul"], both["Add"]) == (6000, 12_000)


@pytest.mark.parametrize("detail", [1, 0.02])
def test_layers_and_categories_keep_their_totals_without_room_for_the_calls(detail):
    _, [(_, side, tables), _] = saved(many_steps(), detail)
    assert (side["is_complete"], side["groupings"]) == (False, ["category", "layer"])
    layers = sums_of(tables, "layer", 0, 99)
    layers["name"] = layers.part.map(tables["layers"]["name"])
    # In each of 30 steps, a layer has 20 products of 40 µs and 40 additions of 5 µs.
    assert layers.groupby("name").total.sum()["layer 3"] == 30 * 1000 * 1000
    counts = sums_of(tables, "whole", 0, 1).groupby("category")["count"].sum()
    assert counts.to_dict() == {"matmul": 6000, "other": 12_000}
