"""The spans that a job leaves on the host, which every format records alike."""

from typing import NamedTuple

from tests.support.synthetic.job import (
    COLLECTIVE,
    COPY,
    MAIN_THREAD,
    QUEUE_THREAD,
    US,
    Launch,
)


class Span(NamedTuple):
    name: str
    # `cpu_op`, `python_function`, `enqueue` or `dequeue`; or CANN's level, `acl` or `node`.
    category: str
    thread: int
    start: int
    duration: int
    stack: tuple[str, ...] = ()
    inputs: tuple[tuple[int, ...], ...] = ()
    sequence: int = -1
    is_autograd_node: bool = False
    # Set on the spans that profilers link to a task, or to each other.
    launch: Launch | None = None

    @property
    def end(self):
        return self.start + self.duration


def pytorch_spans(job):
    """Steps, operators, modules and Python frames, as on any device."""
    for step in job.steps:
        yield Span(f"ProfilerStep#{step.number}", "cpu_op", MAIN_THREAD, step.start, step.duration)
        for call in step.calls:
            yield from _nest(call)


def _nest(call):
    """The operator and all that is around it, each a microsecond wider on both sides."""
    own_sequence = call.sequence if call.line else -1
    operator = Span(call.name, "cpu_op", call.thread, call.start, call.duration, call.stack)
    layers = [operator._replace(inputs=call.task.inputs, sequence=own_sequence)]
    for name in call.inside:
        node = {} if call.line else {"sequence": call.sequence, "is_autograd_node": True}
        layers.append(operator._replace(name=name, **node))
    modules = [f"nn.Module: {call.module}"] if call.module else []
    for name in (*call.frames, *modules, *call.stack[-1:]):
        layers.append(operator._replace(name=name, category="python_function", stack=()))
    for depth, span in enumerate(layers):
        yield span._replace(start=span.start - depth * US, duration=span.duration + 2 * depth * US)


def ascend_spans(job, queue=True):
    """The way of each launch through torch_npu and CANN, with or without the task queue."""
    for launch in job.launches():
        call, name = launch.call, cann_function(launch.task)
        launcher = QUEUE_THREAD if queue else call.thread

        def span(name, category, thread, start_us, duration_us, call=call, launch=launch):
            start = call.start + start_us * US
            return Span(name, category, thread, start, duration_us * US, launch=launch)

        yield span(name, "cpu_op", call.thread, 10, 30)._replace(stack=call.stack)
        if queue:
            yield span(f"Enqueue@{name}", "enqueue", call.thread, 12, 3)
            yield span(f"Dequeue@{name}", "dequeue", launcher, 18, 14)
        # The innermost CANN call is the one that is linked to the task, and a copy has no node.
        if launch.task.core == COPY:
            yield span(name, "acl", launcher, 20, 10)
        else:
            yield span(name, "acl", launcher, 20, 10)._replace(launch=None)
            yield span("launch", "node", launcher, 22, 4)


def cann_function(task):
    return {COPY: "aclrtMemcpyAsync", COLLECTIVE: "HcclAllreduce"}.get(
        task.core, f"aclnn{task.type}"
    )


def task_name(launch):
    task = launch.task
    named = {COPY: COPY, COLLECTIVE: f"{task.type}_242_{launch.id}_1"}
    return named.get(task.core, f"{cann_function(task)}_{task.type}")


def shape_list(shapes, separator=";"):
    return separator.join(",".join(map(str, shape)) for shape in shapes)
