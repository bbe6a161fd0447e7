"""An invented data-parallel training job, and when each of its kernels runs.

The planted problem: one rank's data has padding, which it clears with an indexed assignment. That
kernel runs on the AI CPU, and the other ranks wait for it in the all-reduce.
"""

import random
from dataclasses import dataclass
from typing import NamedTuple

RANKS, STEPS, PADDED_RANK = 4, 6, 2
LAUNCH_NS = 40_000
TRANSFER_NS, GRADIENT_BYTES = 1_700_000, 33_554_432


class Operator(NamedTuple):
    name: str
    # Of the imagined train.py.
    line: int
    kernel: str
    core: str
    duration_ns: int
    input_shapes: str = ""
    input_types: str = ""
    output_shape: str = ""


class Call(NamedTuple):
    operator: Operator
    launch_ns: int
    start_ns: int
    end_ns: int


@dataclass
class Step:
    number: int
    start_ns: int
    calls: list[Call]

    @property
    def end_ns(self) -> int:
        return self.calls[-1].end_ns if self.calls else self.start_ns

    def add(self, operator: Operator, duration_ns: int) -> None:
        """The host launches at a steady pace, and the device runs one kernel after another."""
        launch_ns = self.start_ns + (len(self.calls) + 1) * LAUNCH_NS
        start_ns = max(launch_ns + LAUNCH_NS, self.end_ns)
        self.calls.append(Call(operator, launch_ns, start_ns, start_ns + duration_ns))


def _matmul(line: int, m: int, k: int, n: int) -> Operator:
    tensors = f"{m},{k};{k},{n}", "DT_BF16;DT_BF16", f"{m},{n}"
    return Operator("aten::mm", line, "MatMulV2", "AI_CORE", 330_000, *tensors)


def _vector(name: str, line: int, kernel: str, duration_ns: int, shape: str) -> Operator:
    return Operator(name, line, kernel, "AI_VECTOR_CORE", duration_ns, shape, "DT_BF16", shape)


_NARROW, _WIDE = "8192,1024", "8192,4096"
_FORWARD = [
    _matmul(21, 8192, 1024, 4096),
    _vector("aten::gelu", 22, "Gelu", 120_000, _WIDE),
    _matmul(23, 8192, 4096, 1024),
] * 2
_BACKWARD = [
    _matmul(41, 4096, 8192, 1024),
    _matmul(41, 8192, 1024, 4096),
    _vector("aten::gelu_backward", 41, "GeluGrad", 170_000, _WIDE),
    _matmul(41, 1024, 8192, 4096),
    _matmul(41, 8192, 4096, 1024),
] * 2
_ASSIGN = Operator(
    "aten::index_put_",
    38,
    "IndexPut",
    "AI_CPU",
    4_200_000,
    f"{_NARROW};900",
    "DT_BF16;INT64",
    _NARROW,
)
_MULTIPLY = _vector("aten::mul", 38, "Mul", 35_000, _NARROW)
ALL_REDUCE = Operator("c10d::allreduce_", 41, "hcom_allReduce_", "COMMUNICATION", TRANSFER_NS)
_UPDATE = _vector("npu::npu_apply_adam_w", 42, "ApplyAdamW", 240_000, "16777216")


def simulate(*, mended: bool) -> list[list[Step]]:
    """Each rank's steps. The same arguments give the same times."""
    noise = random.Random(int(mended))
    ranks: list[list[Step]] = [[] for _ in range(RANKS)]
    for number in range(STEPS):
        for rank, steps in enumerate(ranks):
            steps.append(Step(number, steps[-1].end_ns if steps else 0, []))
            clearing = [_MULTIPLY if mended else _ASSIGN] if rank == PADDED_RANK else []
            for operator in (*_FORWARD, *clearing, *_BACKWARD):
                steps[-1].add(operator, round(operator.duration_ns * noise.uniform(0.97, 1.03)))
        # No data moves until the last rank has arrived.
        reduced_ns = max(steps[-1].end_ns for steps in ranks) + ALL_REDUCE.duration_ns
        for steps in ranks:
            steps[-1].add(ALL_REDUCE, reduced_ns - steps[-1].end_ns)
            steps[-1].add(_UPDATE, _UPDATE.duration_ns)
    return ranks
