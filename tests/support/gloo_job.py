"""A real data-parallel job on Gloo, as a script. Rank 1 is late in each step."""

import psutil

# Its first argument is a statement, which every rank runs in step 3.
SCRIPT = """\
import os, signal, subprocess, sys, time
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
with open(f"pids{rank}", "w") as file:
    print(os.getpid(), os.getppid(), child.pid, file=file)
print(rank, sys.argv[2:])
for step in range(5):
    if step == 3:
        dist.barrier()
        exec(sys.argv[1])
    if rank == 1:
        time.sleep(0.5)
    model(torch.randn(8, 64)).sum().backward()
    optimizer.step()
dist.destroy_process_group()
sys.exit(0)
"""
LATE_LINE = SCRIPT.splitlines().index("        time.sleep(0.5)") + 1


def pids(folder):
    """Each rank, its parent, and a child that has left its session."""
    found = [int(word) for rank in (0, 1) for word in (folder / f"pids{rank}").read_text().split()]
    assert len(found) == 6
    return found


def alive(folder):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, pids(folder)))
