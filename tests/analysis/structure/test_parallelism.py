"""The parallelism that each collective serves."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import asc_notebook as an
from asc_notebook.analysis.structure.process_groups import groups_of, hccl_id
from asc_notebook.store.npuprof import save
from tests.support.captures import OUTPUT
from tests.support.synthetic.gpu_traces import opened, span
from tests.support.synthetic.process_groups import nccl_step, with_groups
from tests.support.synthetic.timelines import Timeline

QWEN3 = "qwen3-4rank-csv/rank_0_ascend_pt"
QWEN3_US = {"pp": 313_878, "dp": 65_412, "embd": 34_624, "mp": 4028, "default_group": 2233}


def microseconds(profile):
    return (profile.collectives.groupby("parallelism").duration_ns.sum() / 1000).to_dict()


def ways(profile):
    return profile.collectives.parallelism.fillna("?").tolist()


def test_qwen3_has_the_known_time_in_each_group(real):
    assert microseconds(real(QWEN3)) == pytest.approx(QWEN3_US, abs=1)


def test_the_kernels_names_alone_tell_their_groups(copy_of):
    capture = copy_of(QWEN3)
    for name in ("communication.json", "analysis.db"):
        (capture / OUTPUT / name).unlink()
    assert microseconds(an.load(capture)) == pytest.approx(QWEN3_US, abs=1)


def test_a_file_that_was_saved_without_the_column_gains_it(real, tmp_path):
    data = real(QWEN3)._data
    old = replace(data, collectives=data.collectives.drop(columns="parallelism"))
    save(old, tmp_path / "old.npuprof")
    assert microseconds(an.load(tmp_path / "old.npuprof")) == pytest.approx(QWEN3_US, abs=1)


@pytest.mark.parametrize("name", ["text-level1", "text-level0", "db-level1"])
def test_ddp_sums_gradients_in_a_group_without_a_name(real, name):
    assert ways(real(f"alexnet-{name}/rank0_ascend_pt")) == ["dp"] * 4


def test_digits_that_two_groups_share_tell_nothing(tmp_path):
    # By the hash's definition, "A" gives 65 in both halves: 65 × 2³² + 65 = 279,172,874,305.
    assert hccl_id("A") == "279172874305"
    twin = next(f"g{n}" for n in range(10**5) if hccl_id(f"g{n}").endswith("305"))
    for names, expected in ((["A"], "tp"), (["A", twin], "?")):
        timeline = Timeline(tmp_path / expected.replace("?", "both"))
        timeline.collective("hcom_allReduce__305_0_1", 0, 100)
        groups = {name: {"group_name": "tp", "global_ranks": [0, 1]} for name in names}
        timeline.files["profiler_metadata.json"] = {"parallel_group_info": groups}
        assert ways(timeline.load()) == [expected]


@pytest.mark.parametrize(
    ("described", "expected"),
    [
        (["TENSOR_MODEL_PARALLEL_GROUP", "PIPELINE_MODEL_PARALLEL_GROUP"], ["tp", "pp"]),
        (["EXPERT_MODEL_PARALLEL_GROUP", "EXPERT_DATA_PARALLEL_GROUP"], ["ep", "ep_dp"]),
        (["DATA_PARALLEL_GROUP_WITH_CP", "EMBEDDING_GROUP"], ["dp", "embd"]),
        (["DATA_PARALLEL_GROUP_WITH_CP", "CONTEXT_PARALLEL_GROUP"], ["dp_cp", "cp"]),
        (["mesh_dp_shard", "mesh_tp", "mesh_mine"], ["dp", "tp", "mesh_mine"]),
        (["tp:device", "default_pg", "undefined"], ["tp", "default_group", "?"]),
    ],
)
@pytest.mark.parametrize("in_header", [True, False])
def test_nccl_groups_are_known_by_their_descriptions(tmp_path, described, expected, in_header):
    events = nccl_step(*((str(at), 100, 50) for at in range(len(described))))
    header = with_groups(0, {str(at): (text, [0, 1]) for at, text in enumerate(described)})
    if not in_header:
        kernels = [event for event in events if event["name"].startswith("nccl")]
        for event, text in zip(kernels, described, strict=True):
            event["args"] |= {"Process Group Description": text, "Process Group Ranks": "[0, 1]"}
    assert ways(opened(tmp_path, events, **(header if in_header else {}))) == expected


def test_groups_survive_saving_and_exporting(tmp_path):
    header = with_groups(0, {"4": ("mesh_tp", [0, 1]), "9": ("mesh_dp", [0, 2])})
    profile = opened(tmp_path, nccl_step(("4", 100, 50), ("9", 100, 50)), **header)
    for file in (profile.save(tmp_path / "a.npuprof"), profile.export(tmp_path / "a.trace.json")):
        copy = an.load(file)
        assert (ways(copy), copy.collectives.group.tolist()) == (["tp", "dp"], ["4", "9"])


@pytest.mark.parametrize(
    "metadata",
    [
        {"parallel_group_info": [1], "distributedInfo": {"pg_config": 7, "world_size": "x"}},
        {"parallel_group_info": {"g": {"group_name": 3, "global_ranks": [-1, "a"]}, "h": None}},
        {"distributedInfo": {"pg_config": [None, {}, {"pg_name": 1, "ranks": "[0, ..., 9]"}]}},
    ],
)
def test_damaged_groups_have_no_names_and_no_members(metadata):
    assert not any(one.parallelism or one.members for one in groups_of({"metadata": metadata}))


def test_sends_inside_the_backward_pass_are_no_pipeline(tmp_path):
    backward = span("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 500, 100)
    for start, expected in ((300, "pp"), (520, "?"), (700, "?")):
        events = [
            span("user_annotation", "ProfilerStep#1", 0, 1000),
            backward,
            span("cpu_op", "c10d::send", start, 20),
            span("cuda_runtime", "cudaLaunchKernel", start + 5, 8, correlation=1),
            span("kernel", "ncclDevKernel_SendRecv", start + 30, 50, 0, 7, correlation=1),
        ]
        assert ways(opened(tmp_path, events)) == [expected]


def test_groups_that_share_an_id_are_matched_apart_and_the_header_gives_the_jobs_size(tmp_path):
    for rank, waits_us in enumerate((300, 100, 40)):
        header = with_groups(rank, {"1": ("mesh_tp", [0, 1] if rank < 2 else [2, 3])}, size=6)
        document = header | {"traceEvents": nccl_step(("1", 100, waits_us))}
        (tmp_path / f"rank{rank}.json").write_text(json.dumps(document))
    with ThreadPoolExecutor(1) as executor:
        job = an.load_cluster(tmp_path, executor)
    assert job.collectives.waiting_ns.fillna(-1).tolist() == [200_000, 0, -1]
    assert job._data.missing == [3, 4, 5]
