"""Calls of a model as steps, with the vendor's profiler."""

from tests.npu.notebook import problems

CALLS = "with torch.no_grad():\n    for _ in range(5):\n        model(x).sin()\n"
SINES = "p.kernels.step[p.kernels.name == 'aclnnSin_Sin'].tolist()"


def test_skip_and_steps_count_the_calls_of_a_model(kernel):
    kernel.ok(f"%%npuprof p -q --skip 1 --steps 3\n{CALLS}")
    assert kernel.value(SINES) == kernel.value("p.steps.step.tolist()") == [1, 2, 3]
    assert "calls of Sequential" in problems(kernel, "info")
    assert problems(kernel, "error") == ""


def test_the_profiler_starts_anew_for_training_that_follows(kernel):
    training = "for _ in range(3):\n    x.sin()\n    train()"
    kernel.ok(f"%%npuprof p -q --skip 1 --steps 2\n{CALLS}{training}")
    assert kernel.value(SINES) == kernel.value("p.steps.step.tolist()") == [1, 2]
    assert kernel.value("p.info['options']['steps_from']") == "optimizer"
    assert problems(kernel, "error") == ""
    assert list(kernel.temporary.glob("asc_notebook_*")) == []
