"""Synthetic Kineto traces of ranks that communicate through NCCL. Times are microseconds."""

from tests.support.synthetic.gpu_traces import span

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"


def nccl_step(*calls, product="gemm", collective=ALL_REDUCE, overlap_us=0):
    """One step. Each call is a group's id, the time of a product, and that of its collective."""
    events, now = [], 10
    for turn, (group, compute_us, collective_us) in enumerate(calls):
        sending = now + compute_us - overlap_us
        for at, name, start, duration, args in (
            (2 * turn, product, now, compute_us, {}),
            (2 * turn + 1, collective, sending, collective_us, {"Process Group Name": group}),
        ):
            events += [
                span("cuda_runtime", "cudaLaunchKernel", at, 1, correlation=at + 1),
                span("kernel", name, start, duration, 0, 7 + at % 2, correlation=at + 1, **args),
            ]
        now = sending + collective_us
    return [span("user_annotation", "ProfilerStep#1", 0, now), *events]


def with_groups(rank, groups, size=2):
    """A trace's header, given each group's description and members by its id."""
    listed = [
        {"pg_name": name, "pg_desc": text, "pg_size": len(ranks), "ranks": ranks}
        for name, (text, ranks) in groups.items()
    ]
    info = {"backend": "nccl", "rank": rank, "world_size": size, "pg_config": listed}
    return {"distributedInfo": info}
