"""The pickled snapshots of torch_npu's and CUDA's caching allocators."""

import pickle

from tests.support.synthetic.job import SCRIPT
from tests.support.synthetic.traces import EPOCH_US

_SEGMENT_ADDRESS = 2**44


def snapshot(folder, *jobs, time, cuda=False):
    """Each job's one segment at `time`, and its history until then. Only CUDA records times."""
    content = {
        "segments": [_segment(job, time) for job in jobs],
        "device_traces": [_history(job, time, cuda) for job in jobs],
    }
    return _write(folder, content)


def snapshot_before_torch_2_1(folder, job, *, time):
    """A block has no address, and its request and its frames are under `history`."""
    segment = _segment(job, time)
    for block in segment["blocks"]:
        history = {
            "addr": block.pop("address"),
            "real_size": block.pop("requested_size"),
            "frames": block.pop("frames"),
        }
        block["history"] = [history]
    return _write(folder, {"segments": [segment], "device_traces": [[]]})


def _write(folder, content):
    file = folder / "snapshot.pickle"
    file.write_bytes(pickle.dumps(content))
    return file


def _frames(job, time):
    """The stack of the call that runs at that time, innermost first."""
    for _, _, call, _ in job.launches():
        if call.line and call.start <= time < call.start + call.duration:
            library = "/env/site-packages/torch/nn/modules/module.py"
            return [
                {"filename": library, "line": 1, "name": "_call_impl"},
                {"filename": SCRIPT, "line": call.line, "name": "train_step"},
            ]
    return []


def _places(job):
    """The address of each block allocated in the capture. None is ever used twice."""
    address = _SEGMENT_ADDRESS + job.allocated
    for block in job.blocks:
        if block.start:
            yield address, block
            address += block.size


def _segment(job, time):
    """What was allocated before the capture is one block, which must be whole at `time`."""

    def entry(address, size, is_live, frames=()):
        state = "active_allocated" if is_live else "inactive"
        sizes = {"size": size, "requested_size": size if is_live else 0}
        return {"address": address, **sizes, "state": state, "frames": list(frames)}

    blocks = [entry(_SEGMENT_ADDRESS, job.allocated, True)]
    for address, (_, size, start, end) in _places(job):
        if start <= time:
            blocks.append(entry(address, size, end is None or time < end, _frames(job, start)))
    used = sum(block["size"] for block in blocks)
    blocks.append(entry(_SEGMENT_ADDRESS + used, job.reserved - used, False))
    return {
        "device": job.device,
        "address": _SEGMENT_ADDRESS,
        "total_size": job.reserved,
        "stream": 0,
        "segment_type": "large",
        "is_expandable": False,
        "blocks": blocks,
    }


def _history(job, time, cuda):
    events = []
    for address, (_, size, start, end) in _places(job):
        for action, at in (("alloc", start), ("free_requested", end), ("free_completed", end)):
            if at is not None and at <= time:
                event = {"action": action, "addr": address, "size": size, "stream": 0}
                event |= {"time_us": EPOCH_US + at // 1000} if cuda else {}
                events.append((at, event | {"frames": _frames(job, start)}))
    return [event for _, event in sorted(events, key=lambda timed: timed[0])]
