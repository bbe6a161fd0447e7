import pickle
from pathlib import Path

import pytest

import asc_notebook as an

NAMES = ("expandable", "with_empty_cache", "with_multi_devices")
FRAMES = [
    {"filename": "CUDACachingAllocator.cpp", "line": 0, "name": "malloc"},
    {"filename": "/env/site-packages/torch/nn/modules/linear.py", "line": 9, "name": "forward"},
    {"filename": "/home/train.py", "line": 7, "name": "<b>step</b>"},
]


def real_file(captures, name):
    return captures / "memory-snapshots" / f"snapshot_{name}.pkl"


def load(tmp_path, content):
    file = tmp_path / "snapshot.pickle"
    file.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))
    return an.load_snapshot(file)


def text_of(snapshot):
    return snapshot._repr_mimebundle_()["text/plain"]


def test_the_known_figures(captures):
    snapshot = an.load_snapshot(real_file(captures, "expandable"))
    assert (len(snapshot.segments), len(snapshot.events)) == (2, 8092)
    assert snapshot.segments.reserved_bytes.sum() == 643_825_664
    assert snapshot.segments.allocated_bytes.sum() == 408_698_880
    assert snapshot.by_stack().size_bytes.sum() == 408_698_880
    assert snapshot.events.time_ns.isna().all()
    assert "memory_leaks_demo.py:18" in text_of(snapshot)


@pytest.mark.parametrize("name", NAMES)
def test_segments_match_the_allocators_own_totals(captures, name):
    snapshot = an.load_snapshot(real_file(captures, name))
    raw = pickle.loads(real_file(captures, name).read_bytes())
    columns = ["device", "reserved_bytes", "allocated_bytes", "requested_bytes"]
    assert snapshot.segments[columns].to_numpy().tolist() == [
        [segment[key] for key in ("device", "total_size", "allocated_size", "requested_size")]
        for segment in raw["segments"]
    ]
    assert snapshot.problems.empty
    assert (snapshot.events.requested_bytes <= snapshot.events.reserved_bytes).all()


def test_devices_are_kept_apart(captures):
    file = real_file(captures, "with_multi_devices")
    second = an.load_snapshot(file, device=1)
    # This history starts with the device's first segment, and all is freed at its end.
    assert second.events.reserved_bytes.iloc[[0, -1]].tolist() == [2 * 2**20, 551_550_976]
    assert second.events.requested_bytes.iloc[[0, 1, -1]].tolist() == [0, 37_632, 0]
    assert "device 1" in text_of(second)
    assert "device=1" in text_of(an.load_snapshot(file))
    with pytest.raises(an.CaptureError, match=r"has no device 5\. It has: 0, 1"):
        an.load_snapshot(file, device=5)


def cuda_snapshot():
    def block(size, state):
        return {"size": size, "requested_size": size - 12, "state": state, "frames": FRAMES}

    def event(action, size, **more):
        return {
            "action": action,
            "size": size,
            "stream": 0,
            "time_us": 1_700_000_000_000_001,
            **more,
        }

    blocks = [block(512, "inactive"), block(2048, "active_allocated"), block(1536, "inactive")]
    return {
        "segments": [{"device": 0, "address": 2**47, "total_size": 4096, "blocks": blocks}],
        "device_traces": [
            [
                event("alloc", 2036, addr=2**47 + 512, frames=FRAMES),
                event("oom", 2**30, device_free=7),
                event("free_requested", 500, addr=2**47),
                event("free_completed", 500, addr=2**47),
            ]
        ],
        "allocator_settings": {"expandable_segments": False},
    }


def test_the_form_that_cuda_writes(tmp_path):
    snapshot = load(tmp_path, cuda_snapshot())
    assert snapshot.events.requested_bytes.tolist() == [2536, 2536, 2036, 2036]
    assert snapshot.events.time_ns[0] == 1_700_000_000_000_001_000
    assert snapshot.segments.fragmentation.tolist() == [0.25]
    assert (snapshot.blocks.address - 2**47).tolist() == [0, 512, 2560]
    live = snapshot.by_stack()[["file", "line", "size_bytes"]]
    assert live.to_numpy().tolist() == [["/home/train.py", 7, 2048]]
    assert "Out of memory at event 1, asking for 1.00 GiB" in text_of(snapshot)


def test_snapshots_that_lack_a_part(tmp_path):
    assert "_record_memory_history" in text_of(load(tmp_path, cuda_snapshot()["segments"]))
    assert "holds nothing" in text_of(load(tmp_path, {"segments": [], "device_traces": [[]]}))
    history_only = load(tmp_path, {**cuda_snapshot(), "segments": []})
    assert history_only.events.requested_bytes.min() == 0
    assert "0 segments" in text_of(history_only)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_that_would_run_code_is_refused(tmp_path, protocol):
    marker = tmp_path / "ran"

    class Touches:
        def __reduce__(self):
            return Path.touch, (marker,)

    with pytest.raises(an.CaptureError, match="not plain data"):
        load(tmp_path, pickle.dumps({**cuda_snapshot(), "extra": Touches()}, protocol))
    assert not marker.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is no pickle, or is cut short"),
        (pickle.dumps(cuda_snapshot())[:200], "is no pickle, or is cut short"),
        (b'{"segments": []}', "is no pickle"),
        ({"weights": [1]}, "is no allocator snapshot.*segments"),
        (3, "is no allocator snapshot"),
        ([{"address": 0, "total_size": -1, "blocks": []}], "total_size"),
        ({"segments": [], "device_traces": [[{"action": "alloc", "frames": [1]}]]}, "no allocator"),
    ],
)
def test_other_files_get_a_clear_error(tmp_path, content, message):
    with pytest.raises(an.CaptureError, match=f"snapshot.pickle.*{message}"):
        load(tmp_path, content)


def test_a_missing_file_and_a_folder(tmp_path):
    for path, cause in [(tmp_path / "none.pickle", "does not exist"), (tmp_path, "is a folder")]:
        with pytest.raises(an.CaptureError, match=cause):
            an.load_snapshot(path)
