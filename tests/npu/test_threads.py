"""Other threads join torch_npu's own profiler."""

import pytest

from tests.npu.notebook import problems

_SET_UP = """
import threading
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
def answer():
    with torch.no_grad():
        return model(x).cos()
def there(function):
    return pool.submit(function).result()
there(answer);
"""
_COS = "p.ops.loc[p.kernels.op[p.kernels.name == 'aclnnCos_Cos']]"


@pytest.fixture(scope="module", autouse=True)
def pool(kernel):
    kernel.ok(_SET_UP)


def test_a_new_threads_kernels_have_their_operator(kernel):
    kernel.ok("%%npuprof p -q\nx.sin()\nt = threading.Thread(target=x.cos)\nt.start(); t.join()")
    assert "other threads" not in problems(kernel, "warning")
    assert kernel.value("p.ops.name[p.kernels.op].tolist()") == ["aclnnSin", "aclnnCos"]


def test_an_older_pool_gives_lines_and_steps_in_each_recording(kernel):
    for _ in range(2):
        kernel.ok("%%npuprof p -q\nfor _ in range(3):\n    there(answer)")
        assert kernel.value(f"{_COS}.step.tolist()") == [0, 1, 2]
        assert kernel.value(f"{_COS}.line.tolist()") == [7] * 3
        assert kernel.value("there(torch.autograd._profiler_enabled)") is False


def test_one_thread_starts_and_another_stops(kernel):
    kernel.ok(
        "run = an.profile()\n"
        "t = threading.Thread(target=run.__enter__); t.start(); t.join()\n"
        "there(answer), there(answer)\n"
        "there(lambda: run.__exit__(None, None, None))\n"
        "p = run.profile"
    )
    assert problems(kernel, "error") == ""
    assert kernel.value(f"{_COS}.step.tolist()") == [0, 1]
