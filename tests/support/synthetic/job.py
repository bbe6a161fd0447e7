"""What one rank of an invented job did, in no profiler's format. `writers` gives it one.

Times are nanoseconds after `traces.EPOCH_US`, and sizes are bytes.
"""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

US, KIB, MIB = 1000, 2**10, 2**20
MAIN_THREAD, BACKWARD_THREAD, QUEUE_THREAD = 100, 101, 102
COMPUTE_STREAM, COLLECTIVE_STREAM = 2, 5
CUBE, VECTOR, COLLECTIVE, COPY = "AI_CORE", "AI_VECTOR_CORE", "COMMUNICATION", "MEMCPY_ASYNC"
GROUP = "4242"
SCRIPT = "/job/train.py"
# The share of a kernel's time for which each pipe of its core is busy.
PIPE_RATIOS = {CUBE: {"aic_mac": 0.75, "aic_mte2": 0.5}, VECTOR: {"aiv_vec": 0.25, "aiv_mte3": 0.5}}
BLOCK_COUNTS = {CUBE: 20, VECTOR: 40}


@dataclass(frozen=True)
class Task:
    """A kernel, a collective or a copy, on the device."""

    type: str
    core: str
    start: int
    duration: int
    inputs: tuple[tuple[int, ...], ...] = ()
    output: tuple[int, ...] = ()
    # A collective sends this many float32 elements to its peer, in the last `transfer` of its time.
    count: int = 0
    transfer: int = 0

    @property
    def end(self):
        return self.start + self.duration

    @property
    def payload(self):
        return 4 * self.count


@dataclass(frozen=True)
class Call:
    """An operator on the host, which launches one task 22 µs after it starts."""

    name: str
    start: int
    task: Task
    # Of SCRIPT. The backward thread runs no Python, so its calls have none.
    line: int | None = None
    module: str | None = None
    # The operators and ranges around it, and the Python frames around those; innermost first.
    inside: tuple[str, ...] = ()
    frames: tuple[str, ...] = ()
    # Shared by a forward operator and the autograd node that differentiates it.
    sequence: int = -1
    duration: int = 50 * US

    @property
    def thread(self):
        return MAIN_THREAD if self.line else BACKWARD_THREAD

    @property
    def stack(self):
        return (*self.frames, f"{SCRIPT}({self.line}): train_step") if self.line else ()


class Step(NamedTuple):
    number: int
    start: int
    duration: int
    calls: list[Call]


class Launch(NamedTuple):
    """A call with its step, and the id that profilers link it to its task by."""

    id: int
    step: int
    call: Call
    task: Task


class Block(NamedTuple):
    """A block of memory. A start or an end outside the capture is None."""

    operator: str | None
    size: int
    start: int | None
    end: int | None


class MemoryChange(NamedTuple):
    time: int
    address: int
    # Negative for a release.
    size: int
    # The allocator's total after the change.
    allocated: int


class Sample(NamedTuple):
    """A reading of the device's counters. `load` multiplies those that vary."""

    time: int
    load: int = 1


@dataclass
class Job:
    rank: int
    steps: list[Step]
    blocks: list[Block]
    samples: list[Sample]
    # The allocator's totals when the capture starts. The reserved one never changes.
    allocated: int
    reserved: int

    @property
    def device(self):
        return self.rank

    @property
    def peer(self):
        return self.rank ^ 1

    def launches(self, *cores):
        """Those of tasks on these cores, or all."""
        calls = ((step.number, call) for step in self.steps for call in step.calls)
        found = (Launch(at, step, call, call.task) for at, (step, call) in enumerate(calls, 1))
        return [launch for launch in found if not cores or launch.task.core in cores]

    def memory_changes(self):
        changes = sorted(
            (time, at * 2**30, sign * block.size)
            for at, block in enumerate(self.blocks, 1)
            for time, sign in ((block.start, 1), (block.end, -1))
            if time is not None
        )
        allocated = self.allocated
        return [MemoryChange(*change, allocated := allocated + change[2]) for change in changes]

    def activity(self):
        """The (start, end) intervals of each lane of Ascend's overlap analysis, in their order."""
        tasks = [launch.task for launch in self.launches(CUBE, VECTOR, COLLECTIVE)]
        times = sorted({time for task in tasks for time in (task.start, task.end)})
        pieces = [
            (start, end, {task.core for task in tasks if task.start <= start < task.end})
            for start, end in pairwise(times)
        ]

        def intervals(holds):
            runs = [list(run) for held, run in groupby(pieces, lambda p: holds(p[2])) if held]
            return [(run[0][0], run[-1][1]) for run in runs]

        return {
            "Computing": intervals(lambda cores: bool(cores - {COLLECTIVE})),
            "Communication": intervals(lambda cores: COLLECTIVE in cores),
            "Communication(Not Overlapped)": intervals(lambda cores: cores == {COLLECTIVE}),
            "Free": intervals(lambda cores: not cores),
        }

    def step_splits(self):
        """Each step's time in each lane, from its first kernel to the next step's first."""
        firsts = {}
        for launch in self.launches(CUBE, VECTOR, COLLECTIVE):
            firsts.setdefault(launch.step, launch.task.start)
        windows, lanes = pairwise([*firsts.values(), 2**62]), self.activity()
        return {
            step: {
                lane: sum(max(0, min(end, high) - max(start, low)) for start, end in intervals)
                for lane, intervals in lanes.items()
            }
            for step, (low, high) in zip(firsts, windows, strict=True)
        }
