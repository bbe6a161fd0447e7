"""The real captures, and ways to alter copies of them."""

import csv
import json
import shutil
from pathlib import Path

ALEXNET = "alexnet-text-level1/rank0_ascend_pt"
ALEXNET_LEVEL0 = "alexnet-text-level0/rank0_ascend_pt"
FORWARD = "forward-cann91/host_59186_20260601142437309_ascend_pt"
RESNET = "cuda-2021-resnet50/resnet50_num_workers_0"
OUTPUT = "ASCEND_PROFILER_OUTPUT"


def writable_copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for path in (Path(target), *Path(target).rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return Path(target)


def read_rows(file):
    with Path(file).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def write_rows(file, rows):
    with Path(file).open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def edit_rows(file, change):
    write_rows(file, change(read_rows(file)))


def edit_trace(capture, change):
    file = capture / OUTPUT / "trace_view.json"
    file.write_text(json.dumps(change(json.loads(file.read_bytes()))))


def messages(profile, severity=None):
    problems = profile.problems
    return "\n".join(
        problems.message[problems.severity == severity] if severity else problems.message
    )
