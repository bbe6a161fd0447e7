"""What only torch.profiler's traces have, and the execution traces beside a recording's."""

import json

import pytest

import asc_notebook as an
from tests.support.captures import messages
from tests.support.synthetic.job import BACKWARD_THREAD, MAIN_THREAD, MIB, US

SCHEMAS = {
    "aten::mm": "aten::mm(Tensor self, Tensor mat2) -> Tensor",
    "aten::relu": "aten::relu(Tensor self) -> Tensor",
    "aten::add_": "aten::add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha) -> Tensor(a!)",
    "c10d::allreduce_": "c10d::allreduce_(Tensor(a!)[] tensors, int timeout) -> Tensor(a!)[]",
}
# Each tensor has a storage of its own, under the same id.
INPUT, WEIGHT, PRODUCT, ACTIVATION, GRADIENT = range(1, 6)
SHAPES = {INPUT: [1024, 512], WEIGHT: [512, 1024], GRADIENT: [512, 1024]}
STEP = [
    ("aten::mm", MAIN_THREAD, [INPUT, WEIGHT], [PRODUCT]),
    ("aten::relu", MAIN_THREAD, [PRODUCT], [ACTIVATION]),
    ("autograd::engine::evaluate_function: MmBackward0", BACKWARD_THREAD, [], []),
    ("aten::mm", BACKWARD_THREAD, [INPUT, ACTIVATION], [GRADIENT]),
    ("c10d::allreduce_", MAIN_THREAD, [[GRADIENT]], [[GRADIENT]]),
    ("aten::add_", MAIN_THREAD, [WEIGHT, GRADIENT], [WEIGHT]),
]


def edited(written, folder, change):
    trace = json.loads(written("cuda").read_text())
    trace["traceEvents"] = change(trace["traceEvents"])
    file = folder / "trace.json"
    file.write_text(json.dumps(trace))
    return file


def test_the_header(loaded):
    info = loaded("cuda").info
    assert info["options"] == {"shapes": True, "memory": True}
    assert info["versions"] == {"cuda": "12040"}
    job = {"backend": "nccl", "rank": 0, "world_size": 2}
    assert info["metadata"] == {"host_name": "paper", "distributedInfo": job}


def test_calls_into_cuda_and_the_group_of_a_collective(loaded):
    calls = loaded("cuda").top("api").set_index("name").total_us
    assert calls.to_dict() == {"cudaLaunchKernel": 40, "cudaMemcpyAsync": 8}
    assert loaded("cuda").collectives.group.tolist() == ["4242"] * 2


def test_of_two_devices_the_busier_is_opened(written, tmp_path):
    def move_relu(events):
        return [event | {"pid": 1} if event["name"] == "Relu" else event for event in events]

    profile = an.load(edited(written, tmp_path, move_relu))
    assert (profile.kernels.duration_ns / US).tolist() == [200, 300, 250, 30] * 2
    assert profile.ops.name[profile.kernels.op[:2]].tolist() == ["aten::mm"] * 2
    assert "device=N" in messages(profile, "warning")


def test_another_accelerator_is_read_as_a_gpu(written, tmp_path):
    names = {"kernel": "mlu_kernel", "cuda_runtime": "mlu_runtime", "gpu_memcpy": "mlu_transfer"}

    def rename(events):
        return [event | {"cat": names.get(event["cat"], event["cat"])} for event in events]

    profile = an.load(edited(written, tmp_path, rename))
    assert profile.ops.device_ns[profile.ops.name == "aten::mm"].sum() == 1000 * US
    assert "mlu_kernel" in messages(profile, "warning")


def test_memory_on_a_device_whose_events_were_not_recorded(written, tmp_path):
    def host_only(events):
        return [e for e in events if e["cat"] not in ("kernel", "cuda_runtime", "gpu_memcpy")]

    profile = an.load(edited(written, tmp_path, host_only))
    assert (profile.info["backend"], len(profile.memory)) == ("cpu", 0)
    assert "allocated on an accelerator (CUDA)" in messages(profile, "warning")


def test_fields_of_the_wrong_type_cost_only_themselves(written, tmp_path):
    def spoil(events):
        spoilt = {"Relu": {"name": 404}, "Add": {"dur": "soon"}}
        spoilt["aten::relu"] = {"args": {"Sequence number": "many", "Input Dims": [[8, 8]]}}
        return [event | spoilt.get(event["name"], {}) for event in events]

    profile = an.load(edited(written, tmp_path, spoil))
    kernels = profile.kernels
    assert (kernels.duration_ns / US).fillna(-1).tolist() == [200, 50, 300, 250, -1] * 2
    assert (kernels["name"][1], profile.ops.name[kernels.op[1]]) == ("404", "aten::relu")
    assert profile.ops.input_shapes[kernels.op[1]] == "8,8"


def described(argument):
    """A tensor or a list of tensors, as the observer's value, shape, type and strides."""
    if isinstance(argument, list):
        values, shapes, types, strides = map(list, zip(*map(described, argument), strict=True))
        return values, shapes, f"GenericList[{','.join(types)}]", strides
    rows, columns = SHAPES.get(argument, [1024, 1024])
    value = [argument, argument, 0, rows * columns, 4, "cuda:0"]
    return value, [rows, columns], "Tensor(float)", [columns, 1]


def execution_trace(is_before_torch_2_3):
    # The recorder's mark tells the profiled thread from others, such as a loader's.
    mark, unprofiled = ("asc_notebook.mark.start", MAIN_THREAD, [], []), ("aten::mm", 999, [], [])
    nodes = []
    for identity, (name, thread, *sides) in enumerate([mark, unprofiled, *STEP, *STEP], 2):
        node, facts = (
            {"id": identity, "name": name},
            {"tid": thread, "op_schema": SCHEMAS.get(name, "")},
        )
        for side, arguments in zip(("input", "output"), sides, strict=True):
            values, shapes, types, strides = (
                [described(a)[i] for a in arguments] for i in range(4)
            )
            if is_before_torch_2_3:
                node |= {f"{side}s": values, f"{side}_shapes": shapes, f"{side}_types": types}
            else:
                node[f"{side}s"] = {
                    "values": values,
                    "shapes": shapes,
                    "types": types,
                    "strides": strides,
                }
        attributes = [{"name": key, "value": value} for key, value in facts.items()]
        nodes.append(
            node
            | (
                {"parent": 1, **facts}
                if is_before_torch_2_3
                else {"ctrl_deps": 1, "attrs": attributes}
            )
        )
    return {"nodes": nodes}


def load_with(written, folder, dataflow):
    file = edited(written, folder, list)
    (folder / "asc_notebook.json").write_text("{}")
    (folder / "asc_notebook.dataflow.json").write_text(json.dumps(dataflow))
    return an.load(file)


@pytest.mark.parametrize("is_before_torch_2_3", [False, True])
def test_an_execution_trace_gives_the_flow_of_tensors(written, tmp_path, is_before_torch_2_3):
    profile = load_with(written, tmp_path, execution_trace(is_before_torch_2_3))
    start_us = profile.ops.start_ns // US
    edges = {
        (start_us[source], start_us[target]): (edge["dtype"], edge["bytes"] / MIB)
        for source, target, edge in profile.graph().edges(data=True)
    }
    # A step is a chain, and the next one reads the weight that it updated.
    chain = {(100, 200): 4, (200, 300): 4, (300, 400): 2, (400, 500): 2}
    paper = {(step + a, step + b): mib for step in (1000, 2000) for (a, b), mib in chain.items()}
    paper |= {(1500, 2100): 2, (1500, 2500): 2}
    assert edges == {ends: ("float32", mib) for ends, mib in paper.items()}


def test_an_execution_trace_of_an_unknown_form_costs_only_the_flow(written, tmp_path):
    profile = load_with(written, tmp_path, {"nodes": [{"id": 1}]})
    assert len(profile.kernels) == 10
    assert "not an execution trace that we know" in messages(profile, "warning")
