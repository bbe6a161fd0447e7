"""A comparison tells other work from an optimisation, and draws nothing from doubted figures."""

import json
import os
from dataclasses import replace
from functools import cache

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import asc_notebook as an
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0, RESNET, messages
from tests.support.command import runner
from tests.support.synthetic.runs import Run, steady


def batches(size, us, steps=4):
    """Each step is one product of `size` rows, which takes `us`, and about 100 µs of Python."""
    run = Run()
    for step in range(steps):
        run.step(("aten::mm", us), python=(99, 101)[step % 2])
    for event in run.events:
        if event["name"] == "aten::mm":
            event["args"]["Input Dims"] = [[size, 64], [64, 32]]
    return run


def shown(result):
    return result._repr_mimebundle_()["text/plain"]


def document(result, tmp_path):
    return json.loads(result.export(tmp_path / "comparison.json").read_text())


@pytest.fixture
def gate(tmp_path, monkeypatch, capfd):
    run = runner(tmp_path, monkeypatch, capfd)
    return lambda old, new, *more: run("compare", "--baseline", old, "--current", new, *more)


@pytest.fixture(scope="module")
def summaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("summaries")
    big = batches(1024, 900).load(folder / "big.trace").export(folder / "big.json")
    small = batches(128, 60).load(folder / "small.trace").export(folder / "small.json")
    return big, small


def test_a_smaller_batch_is_no_speed_up(summaries, tmp_path):
    result = an.compare(*summaries)
    assert (result.verdict, result.change) == ("inconclusive", -0.84)
    headline = document(result, tmp_path)["text"]
    assert headline.startswith("Different work")
    assert "1.00 ms in big.json and 160 µs in small.json" in headline
    assert 'top(by="shape")' in headline
    warning = "aten::mm [1024,64;64,32] where the current profile runs aten::mm [128,64;64,32]"
    assert warning in messages(result, "warning")
    assert result.top(by="shape")[["name", "change_us", "status"]].to_numpy().tolist() == [
        ["aten::mm [1024,64;64,32]", -900, "vanished"],
        ["(outside operators)", 0, "kept"],
        ["aten::mm [128,64;64,32]", 60, "new"],
    ]


def test_the_evidence_quotes_the_same_layer_on_both_sides(tmp_path):
    """Half the batch makes the second layer's gradient as large as the first layer's was."""

    def gradients(batch):
        run = Run()
        for _ in range(4):
            run.step(("aten::mm", 2 * batch), ("aten::mm", 4 * batch))
        products = [event for event in run.events if event["name"] == "aten::mm"]
        for event, width in zip(products, [256, 512] * 4, strict=True):
            event["args"]["Input Dims"] = [[512, batch], [batch, width]]
        return run.write(tmp_path / f"{batch}.json")

    pair = "[512,128;128,512] where the current profile runs aten::mm [512,64;64,512]"
    assert pair in messages(an.compare(gradients(128), gradients(64)), "warning")


def test_the_gate_names_other_work_and_still_fails_on_more_of_it(summaries, gate):
    status, out, _ = gate(*summaries)
    assert status == 0
    assert "Passed: the runs do different work" in out
    status, out, _ = gate(*summaries[::-1], "--json")
    found = json.loads(out)
    assert (status, found["verdict"], found["different_work"]) == (1, "slower", ["shapes"])
    assert (found["baseline"]["name"], found["current"]["name"]) == ("small.json", "big.json")
    assert found["text"].startswith("Slower, with different work")


def test_padding_for_the_hardware_is_the_same_work(tmp_path):
    odd, padded = batches(1000, 900), batches(1024, 400)
    result = an.compare(odd.write(tmp_path / "a.json"), padded.write(tmp_path / "b.json"))
    assert (result.verdict, messages(result)) == ("faster", "")


def test_a_summary_without_shapes_says_what_it_cannot_show(summaries, tmp_path):
    big, small = summaries
    content = json.loads(big.read_text())
    del content["breakdown"]["shape"], content["breakdown"]["kernel_shape"]
    del content["updates_weights"]
    (older := tmp_path / "older.json").write_text(json.dumps(content))
    result = an.compare(older, small)
    assert "another batch size would go unnoticed" in messages(result)
    assert result.top("shape").attrs["note"] == "The baseline has no shapes."


def test_the_settings_of_a_built_in_model_are_evidence(tmp_path):
    old, new = steady(500).load(tmp_path / "a.json"), steady(100).load(tmp_path / "b.json")
    old.info["options"]["batch_size"], new.info["options"]["batch_size"] = 32, 4
    result = an.compare(old, new)
    assert result.verdict == "inconclusive"
    assert "batch_size went from 32 to 4" in messages(result, "warning")


def test_runs_are_named_by_as_much_path_as_differs_unless_redacted(tmp_path):
    for folder, size in (("monday", 1024), ("tuesday", 128)):
        (tmp_path / folder).mkdir()
        batches(size, size).write(tmp_path / folder / "run.json")
    result = an.compare(an.load(tmp_path / "monday/run.json"), tmp_path / "tuesday/run.json")
    assert "monday/run.json → tuesday/run.json" in shown(result)
    for suffix in ("json", "html", "csv"):
        assert "monday" not in result.export(tmp_path / f"c.{suffix}", redact=True).read_text()


def test_a_run_named_in_gbk_bytes_can_be_shown(tmp_path):
    file = steady().write(tmp_path / os.fsdecode("基线.json".encode("gbk")))
    assert ".json · Baseline".encode() in shown(an.compare(file, file)).encode()


@pytest.mark.parametrize(
    ("baseline", "current", "subjects"),
    [
        ("gpu-qwen-eager/h100.json.gz", ALEXNET, ["phases", "shapes"]),
        ("cuda-2023-alexnet", ALEXNET, ["phases"]),
        ("cuda-2023-alexnet", "qwen3-4rank-csv/rank_0_ascend_pt", ["phases"]),
        ("gpu-vllm/decode.json.gz", "gpu-vllm/mixed.json.gz", ["kinds"]),
        ("gpu-qwen-eager/h100.json.gz", "gpu-qwen-eager/mi300.json.gz", []),
        (RESNET, RESNET.replace("_0", "_4"), []),
        (ALEXNET_LEVEL0, ALEXNET, []),
    ],
)
def test_real_pairs(real, tmp_path, baseline, current, subjects):
    result = an.compare(real(baseline), real(current))
    assert document(result, tmp_path)["different_work"] == subjects


NET = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64))
X, W, Q = torch.randn(256, 64), torch.randn(192, 64), torch.randn(2, 4, 64, 16)
CONV, IMAGES = nn.Conv2d(3, 8, 3), torch.randn(4, 3, 16, 16)
LONG = torch.randn(2048, 256)
SGD = torch.optim.SGD(NET.parameters(), lr=0)


def train(model=NET, update=SGD.step):
    NET.zero_grad()
    model(X).sum().backward()
    update()


@torch.no_grad()
def update_by_hand():
    for weight in NET.parameters():
        weight.sub_(0 * weight.grad)


def forward():
    return NET(X)


OTHER_WORK = {
    "batch": (forward, lambda: NET(X[:128]), "shapes"),
    "resolution": (lambda: CONV(IMAGES), lambda: CONV(IMAGES[..., :8, :8]), "shapes"),
    "no products": (lambda: LONG.sort(), lambda: LONG[:32].sort(), "shapes"),
    "backward": (train, forward, "phases"),
    "optimizer": (train, lambda: train(update=lambda: None), "phases"),
    "more batches": (lambda: [NET(X) for _ in range(4)], forward, "call counts"),
}
OPTIMISATIONS = {
    "fused projections": (
        lambda: [functional.linear(X, part) for part in W.chunk(3)],
        lambda: functional.linear(X, W),
    ),
    "fused attention": (
        lambda: (Q @ Q.mT / 4).softmax(-1) @ Q,
        lambda: functional.scaled_dot_product_attention(Q, Q, Q),
    ),
    "fused activation": (lambda: X * X.sigmoid(), lambda: functional.silu(X)),
    "another dtype": (lambda: X @ W.T, lambda: X.bfloat16() @ W.bfloat16().T),
    "a removed copy": (lambda: NET(X.clone().T.contiguous().T), forward),
    "batching": (lambda: [NET(part) for part in X.split(50)], forward),
    "checkpointing": (lambda: train(lambda x: checkpoint(NET, x, use_reentrant=False)), train),
    "an optimizer for a loop": (lambda: train(update=update_by_hand), train),
    "a product for a broadcast": (
        lambda: (X[:, None] - X).pow(2).sum(-1),
        lambda: X.pow(2).sum(1)[:, None] + X.pow(2).sum(1) - 2 * X @ X.T,
    ),
}


@cache
def recorded(code):
    code()
    with an.profile(device="cpu", lines=False, memory=False) as run:
        code()
    return run.profile


@pytest.mark.parametrize("case", OTHER_WORK)
def test_other_work_on_the_cpu(case):
    first, second, subject = OTHER_WORK[case]
    monday, tuesday = recorded(first), recorded(second)
    text = shown(an.compare(monday, tuesday))
    assert f"Different work: the {subject} differ" in text
    assert "monday → tuesday" in text


@pytest.mark.parametrize("case", OPTIMISATIONS)
def test_an_optimisation_is_the_same_work(case):
    assert "work differs" not in messages(an.compare(*map(recorded, OPTIMISATIONS[case])))


def doubted(profile, subject):
    info = profile.info | {"doubts": {subject: "The table is cut short."}}
    return an.Profile(replace(profile._data, info=info))


@pytest.mark.parametrize("order", [1, -1])
def test_doubted_times_give_no_verdict(tmp_path, gate, order):
    cut = doubted(steady(100).load(tmp_path / "a.trace"), "time").export(tmp_path / "cut.json")
    sides = (cut, steady(900).write(tmp_path / "b.trace"))[::order]
    result = an.compare(*sides)
    headline = document(result, tmp_path)["text"]
    assert result.verdict == "inconclusive"
    assert "The table is cut short." in headline
    assert "%" not in headline
    status, out, err = gate(*sides)
    assert (status, out, err.count("The table is cut short.")) == (2, "", 1)


def test_doubted_memory_has_no_change_and_leaves_the_time_verdict(tmp_path, gate):
    whole = steady(500).holding(1000).write(tmp_path / "a.trace")
    cut = doubted(steady(900).holding(100).load(tmp_path / "b.trace"), "memory")
    result = an.compare(whole, cut.export(tmp_path / "cut.json"))
    assert result.verdict == "slower"
    assert result.summary().loc["peak_allocated_bytes", ["difference", "change"]].isna().all()
    assert "The table is cut short." in messages(result, "warning")
    status, out, _ = gate(whole, "cut.json")
    assert (status, "The table is cut short." in out) == (1, True)


def of_steps(times):
    run = Run()
    for us in times:
        run.step(("aten::mm", 1, us - 1))
    return run


def test_a_verdict_stands_beside_the_interval_that_it_rests_on(tmp_path):
    stalled = of_steps([990, 1000, 1010] * 3 + [1800]).write(tmp_path / "a.json")
    slower = of_steps([1190, 1200, 1210] * 3 + [1200]).write(tmp_path / "b.json")
    result = an.compare(stalled, slower)
    found = document(result, tmp_path)
    assert (result.verdict, found["basis"]) == ("slower", "typical steps")
    assert result.interval[0] < 0
    # Without the two quickest and two slowest, the sums are 6,010 and 7,200.
    assert "+19.8% (95% interval +" in found["text"]
    assert found["text"].count("interval") == 1


def test_noise_is_not_shared_out(tmp_path):
    noisy = of_steps([500, 1000, 1500]).write(tmp_path / "a.json")
    result = an.compare(noisy, of_steps([700, 1200, 1700]).write(tmp_path / "b.json"))
    assert result.verdict == "inconclusive"
    assert "Share" not in shown(result)
