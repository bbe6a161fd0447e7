"""Two ranks on the real wheel, launched from a kernel whose own task queue is off."""

import pytest

from tests.npu.notebook import npu_kernel

# The stub has no collectives, so the ranks meet through Gloo.
SCRIPT = """\
import os, sys
import torch, torch_npu
import torch.distributed as dist
import asc_notebook as an
rank = int(os.environ["LOCAL_RANK"])
torch.npu.set_device(rank)
dist.init_process_group("gloo")
model = torch.nn.Linear(8, 8).npu()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    model(torch.ones(2, 8).npu()).sin().sum().backward()
    dist.barrier()
    optimizer.step()
    an.step()
dist.barrier()
exec(sys.argv[1])
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launching")
    (folder / "train.py").write_text(SCRIPT)
    set_up = "%load_ext asc_notebook\nimport os, torch, torch_npu"
    variables = {"ASCEND_STUB_DEVICES": "8", "ASCEND_RT_VISIBLE_DEVICES": "4,5"}
    with npu_kernel(folder, set_up, **variables) as running:
        yield running


def of_each_rank(kernel, expression):
    return kernel.value(f"[{expression} for p in map(_npurun.__getitem__, _npurun)]")


def test_each_rank_records_its_own_card_with_the_task_queue_on(kernel):
    assert kernel.value("os.environ['TASK_QUEUE_ENABLE']") == "0"
    kernel.ok("%npurun --nproc 2 --skip 1 --steps 2 train.py pass")
    assert of_each_rank(kernel, "(p.info['rank'], p.info['device'])") == [(0, 4), (1, 5)]
    assert of_each_rank(kernel, "p.steps.step.tolist()") == [[1, 2]] * 2
    assert of_each_rank(kernel, "p.ops.line[p.ops.name == 'aclnnSin'].tolist()[:1]") == [[11]] * 2
    assert of_each_rank(kernel, "'Sin' in p.kernels.type.tolist()") == [True] * 2
    assert of_each_rank(kernel, "'dequeue' in p.events.category.tolist()") == [True] * 2
    assert of_each_rank(kernel, "p.info['settings']['TASK_QUEUE_ENABLE']") == [None] * 2
    assert kernel.value("_npurun.problems.query('severity == \"error\"').message.tolist()") == []


def test_a_rank_whose_device_waits_for_a_dead_peer_keeps_its_steps(kernel):
    fault = 'rank and 1 / 0; os.environ["ASCEND_STUB_FAULT"] = "peer"; torch.npu.synchronize()'
    reply = kernel.run(f"%npurun --nproc 2 --skip 1 --steps 2 train.py '{fault}'")
    assert "Rank 1 failed: ZeroDivisionError" in reply.stderr
    assert f"train.py, line {len(SCRIPT.splitlines())}" in reply.stderr
    assert of_each_rank(kernel, "p.steps.step.tolist()") == [[1, 2]] * 2
    assert of_each_rank(kernel, "'Sin' in p.kernels.type.tolist()") == [True] * 2
