"""A training step with lines on, against the same step under plain torch.profiler."""

import time
from statistics import median

import torch
from torch import nn

import asc_notebook as an
from tests.benchmarks.measuring import Measure

ROUNDS, STEPS = 9, 4


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()

        def convolution(inputs, outputs, size, stride=1):
            layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
            return nn.Sequential(layer, nn.BatchNorm2d(outputs))

        self.reduce = convolution(inputs, width, 1)
        self.spatial = convolution(width, width, 3, stride)
        self.expand = convolution(width, 4 * width, 1)
        changes = stride > 1 or inputs != 4 * width
        self.shortcut = convolution(inputs, 4 * width, 1, stride) if changes else nn.Identity()

    def forward(self, x):
        out = self.reduce(x).relu_()
        out = self.spatial(out).relu_()
        out = self.expand(out)
        out += self.shortcut(x)
        return out.relu_()


def resnet50():
    layers = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU()]
    layers, inputs = [*layers, nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for index in range(blocks):
            layers.append(Bottleneck(inputs, width, 2 if index == 0 and width > 64 else 1))
            inputs = 4 * width
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))
    return model, torch.randn(2, 3, 112, 112)


def transformer():
    layer = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
    return nn.TransformerEncoder(layer, 4), torch.randn(4, 32, 128)


def step_seconds(recording, model, inputs, optimizer):
    times = []
    with recording:
        for _ in range(STEPS):
            began = time.perf_counter()
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
            times.append(time.perf_counter() - began)
    return median(times)


def measures():
    torch.set_num_threads(1)
    for name, build in (("ResNet-50", resnet50), ("small transformer", transformer)):
        model, inputs = build()
        workload = model, inputs, torch.optim.SGD(model.parameters(), lr=1e-4)
        pairs = [
            (
                step_seconds(
                    torch.profiler.profile(record_shapes=True, profile_memory=True), *workload
                ),
                step_seconds(an.profile(device="cpu"), *workload),
            )
            for _ in range(ROUNDS)
        ]
        plain_ms = median(plain for plain, _ in pairs) * 1000
        ratio = median(ours / plain for plain, ours in pairs)
        yield Measure(f"{name} step of {plain_ms:.0f} ms, with lines: time", ratio, 1.15)
