"""The paper job's allocator at 342 µs into step 7, when only the 4 MiB have been freed."""

import pytest

import asc_notebook as an
from tests.support.synthetic.job import MIB, SCRIPT, US
from tests.support.synthetic.paper_job import START_NS, paper_job
from tests.support.synthetic.traces import EPOCH_US
from tests.support.synthetic.writers.snapshot import snapshot, snapshot_before_torch_2_1

TIME = START_NS + 342 * US


@pytest.mark.parametrize("write", [snapshot, snapshot_before_torch_2_1])
def test_segments_and_blocks(tmp_path, write):
    loaded = an.load_snapshot(write(tmp_path, paper_job(), time=TIME))
    assert loaded.problems.empty
    columns = ["reserved_bytes", "allocated_bytes", "free_bytes", "largest_free_bytes"]
    assert (loaded.segments[columns] / MIB).to_numpy().tolist() == [[32, 11, 21, 17]]
    assert loaded.segments.fragmentation.tolist() == pytest.approx([4 / 21])
    blocks = loaded.blocks
    assert ((blocks.address - blocks.address[0]) / MIB).tolist() == [0, 8, 12, 14, 15]
    assert (blocks.requested_bytes / MIB).fillna(-1).tolist() == [8, -1, 2, 1, -1]
    assert blocks[["file", "line"]].dropna().to_numpy().tolist() == [[SCRIPT, 12]]


@pytest.mark.parametrize("cuda", [False, True])
def test_the_history_of_one_of_two_devices(tmp_path, cuda):
    file = snapshot(tmp_path, paper_job(0), paper_job(1), time=TIME, cuda=cuda)
    events = an.load_snapshot(file, device=1).events
    assert events.action.tolist() == [*["alloc"] * 3, "free_requested", "free_completed"]
    assert (events.requested_bytes / MIB).tolist() == [12, 14, 15, 11, 11]
    assert set(events.reserved_bytes) == {32 * MIB}
    times_us = (events.time_ns.dropna() // US - EPOCH_US).tolist()
    assert times_us == ([1105, 1205, 1305, 1340, 1340] if cuda else [])
