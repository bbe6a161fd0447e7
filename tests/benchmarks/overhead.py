"""The slowdown that a result states, against the same code run without recording."""

import re
import time
from statistics import median

import torch
from torch import nn

import asc_notebook as an
from tests.benchmarks.measuring import Measure

ROUNDS = 9


def additions():
    total = torch.ones(8)
    for _ in range(5000):
        total = total + 1


def plain_python():
    for number in range(50_000):
        number * number


def training(model, inputs, steps):
    optimizer = torch.optim.Adam(model.parameters())

    def train():
        for _ in range(steps):
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()

    return train


def perceptron(width):
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 8))


def seconds(work):
    began = time.thread_time()
    work()
    return time.thread_time() - began


def factors(work):
    """The true one and the stated one, which is 1 where nothing is said. Both end at 5."""
    work()
    plain = seconds(work)
    with an.profile(device="cpu") as run:
        recorded = seconds(work)
    said = re.search(r"code (?:about )?([\d.]+)", " ".join(run.profile.problems.message))
    return min(recorded / plain, 5), float(said[1]) if said else 1


def measures():
    torch.set_num_threads(1)
    workloads = {
        "5,000 small additions": additions,
        "plain Python": plain_python,
        "tiny perceptron": training(perceptron(64), torch.randn(32, 64), 15),
        "tiny transformer": training(
            nn.TransformerEncoderLayer(32, 2, 64), torch.randn(8, 4, 32), 5
        ),
        "wide perceptron": training(perceptron(512), torch.randn(256, 512), 5),
    }
    for name, work in workloads.items():
        true, stated = map(median, zip(*(factors(work) for _ in range(ROUNDS)), strict=True))
        error = max(true / stated, stated / true)
        yield Measure(f"{name}: {true:.1f} ×, stated as {stated:.1f} ×", error, 1.5)
