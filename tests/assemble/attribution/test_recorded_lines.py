import inspect

import pytest
import torch

import asc_notebook as an
from asc_notebook.common.own_code import is_own
from tests.support.captures import ALEXNET, RESNET, messages


def launchers(profile):
    return profile.ops.loc[profile.kernels.op]


def test_alexnet_kernels_by_module_and_line(real):
    ops = launchers(real(ALEXNET))
    counts = ops.groupby(["module", "phase"]).size()
    for index in range(5):
        assert counts[f"Conv2d_{index}"].to_dict() == {"forward": 4, "backward": 11 if index else 6}
    by_line = real(ALEXNET).top("line").set_index("name")["count"]
    assert by_line["/home/developer/imagenet_script/main.py:354"] == 134
    assert by_line["(collectives)"] == 4
    assert set(ops.phase[ops.name.str.startswith("aclnnForeach")]) == {"optimizer"}
    assert set(ops.phase[ops.name == "HcclAllreduce"]) == {"backward"}


def test_including_a_library(captures, tmp_path, real):
    saved = real(ALEXNET).save(tmp_path / "saved.npuprof")
    for path in (captures / ALEXNET, saved):
        ops = launchers(an.load(path, include="torchvision"))
        convolutions = ops[ops.module == "Conv2d_1"]
        assert convolutions.file.str.endswith("torchvision/models/alexnet.py").all()
        assert convolutions.line.tolist() == [48] * 15


def test_cuda_backward_goes_to_the_forward_line(real):
    ops = real(RESNET).ops
    (line,) = set(ops.line[ops.name == "aten::conv2d"])
    assert ops.line[ops.name == "CudnnConvolutionBackward"].tolist() == [line] * 318


def test_stacks_that_name_only_functions_say_so(tmp_path):
    def forward(layer):
        x = torch.ones(2, 4)
        return layer(x).sum()

    layer = torch.nn.Linear(4, 4)
    with torch.profiler.profile(with_stack=True, with_modules=True) as profiler:
        forward(layer).backward()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    profile = an.load(tmp_path / "trace.json")
    ops = profile.ops[profile.ops.name.isin(["aten::addmm", "AddmmBackward0"])]
    assert ops.line.tolist() == [inspect.getsourcelines(forward)[1]] * 2
    assert ops.module.tolist() == ["Linear_0"] * 2
    assert "name functions, not the lines" in messages(profile)


@pytest.mark.parametrize(
    ("file", "own"),
    [
        ("/home/a/train.py", True),
        ("models/net.py", True),
        ("/tmp/ipykernel_7/123.py", True),
        ("<ipython-input-3-abc>", True),
        ("/opt/conda/lib/python3.9/site-packages/timm/models/vit.py", False),
        ("C:\\env\\Lib\\site-packages\\torch\\nn\\functional.py", False),
        ("/usr/lib/python3.10/contextlib.py", False),
        ("torch/nn/modules/conv.py", False),
        ("threading.py", False),
        ("<string>", False),
        ("/tmp/torchinductor_a/xy/code.py", False),
    ],
)
def test_own_code(file, own):
    assert is_own(file) == own
