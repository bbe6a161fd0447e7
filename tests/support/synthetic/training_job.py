"""One invented step of data-parallel training, as large as a real one, for the benchmarks.

Written by `torch_npu_text` it is about 10,000 events and 2 MB of trace: 264 kernels under 900
operators, with stacks, modules, flows, CANN calls, memory, collectives and sampled counters.
"""

import random

from tests.support.synthetic.job import (
    COLLECTIVE,
    COPY,
    CUBE,
    MIB,
    US,
    VECTOR,
    Block,
    Call,
    Job,
    Sample,
    Step,
    Task,
)

_LAYERS, _LAYERS_PER_BUCKET, _SAMPLES, _TOKENS = 20, 5, 450, 2048
_PACE = 100 * US
_LIBRARY = "/home/user/env/lib/python3.11/site-packages/torch"
_MODULE_FRAMES = (
    f"{_LIBRARY}/nn/modules/module.py(1700): _call_impl",
    f"{_LIBRARY}/nn/modules/module.py(1600): _wrapped_call_impl",
)
# Those of a layer inside a block, inside a stack of blocks, inside the wrapped model.
_FORWARD_FRAMES = (
    *_MODULE_FRAMES,
    f"{_LIBRARY}/nn/modules/container.py(200): forward",
    *_MODULE_FRAMES,
    f"{_LIBRARY}/nn/modules/transformer.py(400): forward",
    *_MODULE_FRAMES,
    f"{_LIBRARY}/nn/parallel/distributed.py(1400): _run_ddp_forward",
    f"{_LIBRARY}/nn/parallel/distributed.py(1500): forward",
    *_MODULE_FRAMES,
)
# Module, outer and inner operator, kernel, core, and the kernel's time in µs for a narrow layer.
_LAYER = (
    ("LayerNorm", "aten::layer_norm", "aten::native_layer_norm", "LayerNorm", VECTOR, 30),
    ("Linear", "aten::linear", "aten::addmm", "MatMul", CUBE, 130),
    ("GELU", "aten::gelu", "aten::gelu_out", "Gelu", VECTOR, 20),
    ("Dropout", "aten::dropout", "aten::native_dropout", "Dropout", VECTOR, 15),
    ("Cast", "aten::to", "aten::_to_copy", "Cast", VECTOR, 10),
    ("Residual", "aten::add", "aten::add_out", "Add", VECTOR, 12),
)


class _Schedule:
    """The host launches at a steady pace, and each of two streams runs its tasks in turn."""

    def __init__(self):
        self.noise, self.calls = random.Random(0), []
        self.computed = self.reduced = 0

    def add(self, name, kind, core, duration_us, shape, **place):
        """Adds a call and its task. No two of their times are equal, as in a real capture."""
        start = (len(self.calls) + 1) * _PACE + self.noise.randrange(US)
        duration = round(duration_us * US * self.noise.uniform(0.9, 1.1))
        first = max(start + 40 * US, self.computed + self.noise.randrange(2 * US))
        if core == COLLECTIVE:
            sent = {"count": shape[0] * shape[1], "transfer": duration * 2 // 3}
            task = Task(kind, core, max(first, self.reduced), duration, **sent)
            self.reduced = task.end
        else:
            inputs = (shape, (shape[1], shape[1])) if core == CUBE else (shape,)
            task = Task(kind, core, first, duration, inputs, shape)
            self.computed = task.end
        on_host = self.noise.randrange(45 * US, 65 * US)
        self.calls.append(Call(name, start, task, duration=on_host, **place))


def training_job():
    schedule = _Schedule()
    schedule.add("aten::copy_", COPY, COPY, 80, (_TOKENS, 512), line=10, inside=("aten::to",))
    _forward(schedule)
    _backward(schedule)
    schedule.computed = schedule.reduced
    for layer in range(_LAYERS):
        place = {"line": 42, "inside": ("Optimizer.step#SGD.step",)}
        schedule.add("aten::add_", "Add", VECTOR, 25, (_width(layer), _width(layer)), **place)

    calls, end = schedule.calls, schedule.computed + _PACE
    # The n-th block from the start is freed just after the n-th call from the end.
    blocks = [
        Block(call.name, 4 * call.task.output[0] * call.task.output[1], call.start + 5 * US, None)
        for call in calls
        if call.task.output
    ]
    releases = [max(a.start, b.start) + 30 * US for a, b in zip(blocks, blocks[::-1], strict=True)]
    blocks = [
        block._replace(end=release + at)
        for at, (block, release) in enumerate(zip(blocks, releases, strict=True))
    ]
    samples = [Sample(end * at // _SAMPLES, schedule.noise.randrange(40)) for at in range(_SAMPLES)]
    return Job(0, [Step(1, 0, end, calls)], blocks, samples, 512 * MIB, reserved=4096 * MIB)


def _width(layer):
    return 512 * (1 + layer % 3)


def _parts():
    """Each part of each layer in forward order, with its sequence number."""
    return list(enumerate(((layer, part) for layer in range(_LAYERS) for part in _LAYER), 1))


def _forward(schedule):
    for sequence, (layer, part) in _parts():
        module, outer, operator, kernel, core, duration_us = part
        place = {"line": 20 + _LAYER.index(part), "module": f"{module}_{layer}", "inside": (outer,)}
        frames = (f"{_LIBRARY}/nn/modules/{module.lower()}.py(100): forward", *_FORWARD_FRAMES)
        work = duration_us * _width(layer) / 512, (_TOKENS, _width(layer))
        schedule.add(operator, kernel, core, *work, **place, frames=frames, sequence=sequence)


def _backward(schedule):
    for sequence, (layer, part) in reversed(_parts()):
        module, _, operator, kernel, core, duration_us = part
        node = f"{module}Backward0"
        place = {"inside": (node, f"autograd::engine::evaluate_function: {node}")}
        work = 2 * duration_us * _width(layer) / 512, (_TOKENS, _width(layer))
        names = ("aten::mm", kernel) if core == CUBE else (f"{operator}_backward", f"{kernel}Grad")
        schedule.add(*names, core, *work, **place, sequence=sequence)
        if part == _LAYER[0] and layer % _LAYERS_PER_BUCKET == 0:
            schedule.add("c10d::allreduce_", "hcom_allReduce_", COLLECTIVE, 1500, (5120, 1024))
