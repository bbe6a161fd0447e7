import pytest

import asc_notebook as an
from asc_notebook.analysis.graph.flame import flame
from asc_notebook.analysis.profile.line_costs import line_costs
from asc_notebook.views.core.overview import row_name
from asc_notebook.views.core.plain_text import table_text
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.profile.lines import lines_panel
from tests.support.captures import ALEXNET, FORWARD
from tests.support.synthetic.profiles import profile_of, three_launches


def test_flame_graphs_on_paper(tmp_path):
    data = an.load(three_launches(tmp_path))._data

    def frames(on_device):
        table = flame(data, on_device).query("kind == 'call'").sort_values(["left_ns", "depth"])
        return [
            (f.name, f.depth - 1, f.left_ns // 1000, f.total_ns // 1000, f.count)
            for f in table.itertuples()
        ]

    assert frames(on_device=False) == [
        *(("aten::mm", 1, 0, 200, 2), ("aclnnLaunch", 2, 0, 120, 2)),
        *(("aten::relu", 1, 200, 100, 1), ("aclnnLaunch", 2, 200, 60, 1)),
    ]
    assert [frame for frame in frames(on_device=True) if frame[1] == 3] == [
        ("MatMul", 3, 0, 300, 2),
        ("Relu", 3, 300, 50, 1),
    ]


def test_the_device_flame_graph_holds_all_kernel_time(real, captures):
    qwen = an.load(captures / "qwen3-4rank-csv", rank=0)
    for profile, total_ns in ((real(ALEXNET), 114_865_613), (qwen, 651_464_360)):
        frames = profile.flamegraph("device").figure.select_one({"name": "frames"}).data
        assert frames["time_ns"][0] == total_ns
    assert "no operator" in qwen.flamegraph("host").note
    with pytest.raises(ValueError, match="'host' or 'device'"):
        qwen.flamegraph("npu")


def test_line_costs_on_paper():
    ops = {
        "name": ["mm", "inner", "MmBackward", "loose"],
        "self_ns": [10, 5, 7, 3],
        "phase": ["forward", "forward", "backward", "forward"],
        "file": ["a.py", "a.py", "a.py", None],
        "line": [4, 4, 4, None],
    }
    kernels = {
        "name": "k",
        "duration_ns": [100, 300, 50, 9],
        "op": [1, 2, 3, None],
        "is_communication": False,
    }
    allocations = {"size_bytes": [64, 32], "op": [0, 2]}
    costs = line_costs(profile_of(ops=ops, kernels=kernels, allocations=allocations)._data)
    assert costs.iloc[0].tolist() == ["a.py", 4, 15, 100, 300, 96, 0]
    # The kernel without an operator counts too, so that the columns add up.
    assert costs.iloc[1].tolist()[2:] == [3, 59, 0, 0, 0]


def test_a_long_source_is_shown_around_its_costly_lines():
    profile = profile_of(
        "cpu", ops={"name": "mm", "self_ns": [5000, 1000], "file": "a.py", "line": [50, 90]}
    )
    profile.sources["a.py"] = "\n".join(f"line {number}" for number in range(1, 200))
    (file,) = lines_panel(Indexes(profile._data), 1)["files"]
    assert [line["number"] for line in file["lines"]] == [*range(48, 53), *range(88, 93)]
    assert (file["lines"][7]["text"], file["lines"][7]["cells"][0]) == ("line 90", ("1.00 µs", 0.2))


def test_without_lines_the_tab_names_the_option(tmp_path):
    panel = lines_panel(Indexes(an.load(three_launches(tmp_path))._data), 1)
    assert "with_stack=True" in panel["note"]


def test_views_of_several_steps_say_that_they_show_totals(real):
    for view in ("flamegraph", "graph_view"):
        assert "totals over 5 steps" in getattr(real(FORWARD), view)().note
        assert "totals over" not in getattr(real(ALEXNET), view)().note


@pytest.mark.parametrize(
    ("place", "shown"),
    [
        ("In [3]:2", "In [3]:2"),
        ("/srv/job/train.py:7", "/srv/job/train.py:7"),
        (
            "/opt/env/lib/python3.11/site-packages/transformers/models/llama/modeling_llama.py:175",
            "…/models/llama/modeling_llama.py:175",
        ),
        (f"C:\\work\\{'a' * 50}.py:1", f"{'a' * 50}.py:1"),
    ],
)
def test_a_long_place_keeps_its_file_and_line(place, shown):
    assert row_name("line", {"name": place, "code": "x + 1"}) == f"{shown}  x + 1"


def test_text_keeps_the_start_of_long_code_and_its_status():
    table = TextTable(["Line"], [[f"train.py:7  y = {'x + ' * 30}1 (new)"]])
    assert table_text(table).splitlines()[1] == f"train.py:7  y = {'x + ' * 12}x… (new)"
