"""A job of two ranks and two steps, small enough to work every figure out on paper.

Steps 7 and 8 last 1,000 µs each and are alike. On rank 0, in µs from the start of a step:

    host  operator          line  device   task        duration
     20   aten::copy_        10    60- 80  a copy         20
    100   aten::mm           11   150-350  MatMul        200
    200   aten::relu         12   350-400  Relu           50
    300   aten::mm, backward      420-720  MatMul        300
    400   c10d::allreduce_   14   620-870  all-reduce    250, of which the last 100 move 2 MB
    500   aten::add_         15   870-900  Add            30

So a step computes for 580 and communicates for 250, of which 150 are not hidden. From its first
kernel to the next step's, the device idles for 1,000 - 580 - 150 = 270. The last step ends with
its last kernel, and idles for 20.

Rank 1's backward MatMul takes 350. It enters the all-reduce only at 770, and so never waits.

8 MiB are allocated at first. The first three kernels' operators add 4, 2 and 1 MiB, which are all
alive at 330 and freed within the step, so the peak is 15 MiB. Half a MiB of the first 8 is freed
in step 7, and the last `add_` leaves 256 KiB behind.
"""

from tests.support.synthetic.job import (
    COLLECTIVE,
    COPY,
    CUBE,
    KIB,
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

# A float of microseconds since 1970 cannot hold these 123 ns.
START_NS = 1000 * US + 123
BACKWARD_NODE = ("MmBackward0", "autograd::engine::evaluate_function: MmBackward0")
_INPUT, _WEIGHT, _OUTPUT = (1024, 512), (512, 1024), (1024, 1024)


def paper_job(rank=0):
    def at(time_us):
        return START_NS + time_us * US

    blocks = [
        Block(operator, size, at(step + start), at(step + end))
        for step in (0, 1000)
        for operator, size, start, end in (
            ("aten::mm", 4 * MIB, 105, 340),
            ("aten::relu", 2 * MIB, 205, 345),
            ("aten::mm", MIB, 305, 540),
        )
    ]
    blocks += [
        Block(None, 512 * KIB, None, at(600)),
        Block("aten::add_", 256 * KIB, at(1505), None),
    ]
    steps = [_step(7, at(0), rank), _step(8, at(1000), rank)]
    samples = [Sample(at(500), load=1), Sample(at(1500), load=3)]
    return Job(rank, steps, blocks, samples, allocated=8 * MIB, reserved=32 * MIB)


def _step(number, start, rank):
    def task(kind, core, first_us, last_us, *tensors, **more):
        return Task(kind, core, start + first_us * US, (last_us - first_us) * US, *tensors, **more)

    def call(name, time_us, *launched, **more):
        return Call(name, start + time_us * US, *launched, **more)

    computed, entered = (770, 770) if rank else (720, 620)
    forward = task("MatMul", CUBE, 150, 350, (_INPUT, _WEIGHT), _OUTPUT)
    relu = task("Relu", VECTOR, 350, 400, (_OUTPUT,), _OUTPUT)
    backward = task("MatMul", CUBE, 420, computed, (_WEIGHT, _OUTPUT), _WEIGHT)
    reduction = task("hcom_allReduce_", COLLECTIVE, entered, 870, count=500_000, transfer=100 * US)
    update = task("Add", VECTOR, 870, 900, (_WEIGHT, _WEIGHT), _WEIGHT)
    calls = [
        call("aten::copy_", 20, task(COPY, COPY, 60, 80), line=10),
        call("aten::mm", 100, forward, line=11, module="Linear_0", sequence=number),
        call("aten::relu", 200, relu, line=12, module="ReLU_0"),
        call("aten::mm", 300, backward, inside=BACKWARD_NODE, sequence=number),
        call("c10d::allreduce_", 400, reduction, line=14),
        call("aten::add_", 500, update, line=15, inside=("Optimizer.step#SGD.step",)),
    ]
    return Step(number, start, 1000 * US, calls)
