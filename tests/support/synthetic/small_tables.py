"""The profiler's tables with a few invented rows. Times are in µs."""

import json

from tests.support.synthetic.runs import Run

KERNEL_HEADER = "Name,Type,Start Time(us),Duration(us)\n"
API = "Level,API Name,Time(us),Count,Avg(us),Min(us),Max(us)\nacl,aclnnToy,30,3,10,9,11\n"
STEPS = "Step,Computing,Communication(Not Overlapped),Free\n0,30,0,80\n"
TYPES = (
    "OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)\n"
    "MatMul,AI_CORE,2,60,20,30,40,60\n"
    "Cast,AI_VECTOR_CORE,3,30,5,10,15,30\n"
    "Cast,AI_CPU,1,10,10,10,10,10\n"
)


def kernel_table(*names, duration=10):
    """Kernels that start 50 apart; three of them by default."""
    rows = enumerate(names or ["k"] * 3)
    return KERNEL_HEADER + "".join(f"{name},Toy,{1000 + 50 * at},{duration}\n" for at, name in rows)


def kineto_trace(rank=None, operator=("aten::mm", 20, 200)):
    run = Run().step(operator).step(operator)
    header = {} if rank is None else {"distributedInfo": {"rank": rank}}
    return json.dumps({"schemaVersion": 1, **header, "traceEvents": run.events})


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
