"""The work on gradients and parameters that lies outside the optimizer's own ranges."""

import copy

import pytest
import torch
from torch import nn
from torch.optim import swa_utils
from torch.profiler import profile, record_function

import asc_notebook as an


def clip(model, **_):
    nn.utils.clip_grad_norm_(model.parameters(), 1)


def clip_in_a_loop(model, **_):
    nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=False)


def clip_values(model, **_):
    nn.utils.clip_grad_value_(model.parameters(), 1)


def average(model, twin, **_):
    with torch.no_grad():
        for kept, now in zip(twin.parameters(), model.parameters(), strict=True):
            kept.mul_(0.9).add_(now, alpha=0.1)


def average_at_once(model, twin, **_):
    swa_utils.get_ema_multi_avg_fn()(list(twin.parameters()), list(model.parameters()), 1)


def step(optimizer, **_):
    optimizer.step()


def zero(model, **_):
    model.zero_grad(set_to_none=False)


def scaled_step(scaler, optimizer, model, **_):
    scaler.unscale_(optimizer)
    clip(model)
    scaler.step(optimizer)
    scaler.update()


def recorded(how, train, folder):
    if how == "live":
        with an.profile(device="cpu") as run:
            train()
        return run.profile
    with profile(record_shapes=how == "full", with_stack=how == "full") as profiler:
        train()
    profiler.export_chrome_trace(str(folder / "trace.json"))
    return an.load(folder / "trace.json")


def phases_inside(ops, name):
    ranges = ops[ops.name == name]
    assert len(ranges)
    calls = ops[ops.name.str.startswith("aten::")]
    return {
        phase
        for start, length in zip(ranges.start_ns, ranges.duration_ns, strict=True)
        for phase in calls.phase[calls.start_ns.between(start, start + length)]
    }


@pytest.mark.parametrize("how", ["live", "bare", "full"])
@pytest.mark.parametrize(
    "updates",
    [
        (clip, step, average, zero),
        (clip_values, step, average_at_once),
        (clip_in_a_loop,),
        (scaled_step,),
    ],
    ids=lambda updates: updates[0].__name__,
)
def test_updates_are_the_optimizers_and_the_next_batch_is_not(updates, how, tmp_path):
    model = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 2))
    optimizer, twin = torch.optim.SGD(model.parameters(), 0.1), copy.deepcopy(model)
    scaler = torch.amp.GradScaler("cpu", enabled=scaled_step in updates)

    def train():
        for _ in range(2):
            for _ in range(2):
                with record_function("model"):
                    batch = torch.randn(4, 8).sub_(1).div_(2)
                    loss = scaler.scale(model(batch).sum())
                loss.backward()
            for update in updates:
                with record_function("update"):
                    update(model=model, twin=twin, optimizer=optimizer, scaler=scaler)
        with record_function("model"), torch.no_grad():
            model(torch.randn(4, 8))

    ops = recorded(how, train, tmp_path).ops
    assert phases_inside(ops, "update") == {"optimizer"}
    assert phases_inside(ops, "model") == {"forward"}


@pytest.mark.parametrize("how", ["live", "bare"])
def test_a_forward_pass_between_backward_and_the_step_stays_forward(how, tmp_path):
    model, batch = nn.Linear(8, 2), torch.ones(4, 8)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def train():
        model(batch).sum().backward()
        with record_function("model"), torch.no_grad():
            model(batch).softmax(-1)
        with record_function("update"):
            clip(model)
        optimizer.step()

    ops = recorded(how, train, tmp_path).ops
    assert phases_inside(ops, "model") == {"forward"}
    assert phases_inside(ops, "update") == {"optimizer"}
