"""Small files that stand for gigabytes or for endless work, opened under a cap on both."""

import bz2
import io
import json
import pickle
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest

import asc_notebook as an
from tests.support.captures import messages
from tests.support.synthetic.traces import AscendTrace

_CAPPED = """
import json, resource, sys, warnings
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
import pyarrow
pyarrow.set_cpu_count(1)
import asc_notebook as an
warnings.simplefilter("error", RuntimeWarning)
outcomes = {}
for name, code in json.load(sys.stdin).items():
    try:
        outcomes[name] = repr(eval(code))
    except Exception as error:
        outcomes[name] = f"{type(error).__name__}: {error}"
with open("/proc/self/status") as status:
    peak_kb = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
print(json.dumps([outcomes, peak_kb]))
"""
LONG = "x" * 2**20
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's limits.")


def capped(expressions):
    done = subprocess.run(
        [sys.executable, "-c", _CAPPED],
        input=json.dumps(expressions),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    outcomes, peak_kb = json.loads(done.stdout)
    assert peak_kb < 2**20
    return outcomes


def saved(file, manifest=(), **tables):
    """A table is its columns, or a pair of them and how often they repeat."""
    header = {"format_version": 1, "origin_ns": 0, "info": {"backend": "cpu"}, "tables": [*tables]}
    with zipfile.ZipFile(file := file.with_suffix(".npuprof"), "w") as archive:
        archive.writestr("npuprof.json", json.dumps(header | dict(manifest)), zipfile.ZIP_DEFLATED)
        for name, content in tables.items():
            columns, repeats = content if isinstance(content, tuple) else (content, 1)
            table, buffer = pa.table(columns), io.BytesIO()
            with parquet.ParquetWriter(buffer, table.schema, compression="zstd") as writer:
                for _ in range(repeats):
                    writer.write_table(table, 2**30)
            archive.writestr(f"{name}.parquet", buffer.getvalue())
    return file


def ops(count, **columns):
    times = {"start_ns": np.arange(count) * 10, "duration_ns": [5] * count, "self_ns": [5] * count}
    return {"name": ["aten::add"] * count, **times, **columns}


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, "int32"), [text])


def module_chain(count):
    return {"module_parents": {f"m{i + 1}": f"m{i}" for i in range(count - 1)}}


def nested_trace(file, count, *kinds):
    """Each kind is a category and a name. Every level also runs one addition, for 5 µs."""
    spans = [
        (category, name.format(level), level * 10 + inset, (count - level) * 20 - 2 * inset)
        for inset, (category, name) in enumerate(kinds)
        for level in range(count)
    ]
    spans += [("cpu_op", "aten::add", level * 10 + 4, 5) for level in range(count)]
    events = [
        {"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": 1, "ts": 1e6 + ts, "dur": dur}
        for cat, name, ts, dur in spans
    ]
    return written(file, json.dumps({"schemaVersion": 1, "traceEvents": events}).encode())


def written(file, content):
    file.write_bytes(content)
    return file


def snapshot(file, blocks=(), segments=1, events=(), devices=1):
    segment = {"address": 0, "total_size": 512, "blocks": blocks}
    content = {"segments": [segment] * segments, "device_traces": [events] * devices}
    return written(file, pickle.dumps(content))


def block(**fields):
    return {"size": 512, "state": "active_allocated", **fields}


def tuple_that_doubles(file):
    """A dict whose key is a pair of one pair, sixty times over."""
    doubling = (pickle.DUP + pickle.TUPLE2) * 60
    return written(file, b"\x80\x04})" + doubling + pickle.NONE + pickle.SETITEM + pickle.STOP)


def database(file, strings, added_column=None):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("CREATE TABLE STRING_IDS (id, value)")
        connection.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", enumerate(strings))
        connection.execute("CREATE TABLE PYTORCH_API (startNs, endNs, globalTid, name)")
        rows = ((at * 10, at * 10 + 5) for at in range(10_000))
        connection.executemany("INSERT INTO PYTORCH_API VALUES (?, ?, 1, 0)", rows)
        if added_column:
            connection.execute(f"ALTER TABLE PYTORCH_API ADD COLUMN {added_column}")
    return file


def long_name_over_many_kernels(file):
    trace = AscendTrace()
    launcher = trace.op(f"aten::{LONG}", 0, 10)
    for at in range(3000):
        trace.link(launcher, trace.kernel("k", 100 + at * 10, 5))
    return trace.write(file)


RANGE, MODULE = ("user_annotation", "range {}"), ("python_function", "nn.Module: M_{}")
FRAME = ("python_function", "/home/me/project/train.py({}): descend")
GROWN, DEEP = "Limits(expanded_bytes=", "Limits(call_depth="
# By name: what makes the file, and what the refusal says.
CAPTURES = {
    "400 million rows": (lambda f: saved(f, ops=({"line": pa.nulls(10**7, "int64")}, 40)), GROWN),
    "long text in many rows": (
        lambda f: saved(f, ops=ops(10_000, module=repeated(LONG, 10_000))),
        GROWN,
    ),
    "long text among events": (lambda f: saved(f, events={"name": repeated(LONG, 10_000)}), GROWN),
    "a column of lists": (lambda f: saved(f, kernels={"odd": [[1]]}), "kernels.odd has the type"),
    "its own parent": (lambda f: saved(f, ops=ops(1, parent=[0])), "ops.parent has a cycle"),
    "a long cycle": (
        lambda f: saved(f, ops=ops(999, parent=np.roll(np.arange(999), 1))),
        "ops.parent has a cycle",
    ),
    "labels that repeat": (lambda f: saved(f, ops=ops(2, _label=[7, 7])), "row labels of ops"),
    "saved deep operators": (
        lambda f: saved(f, ops=ops(10_000, parent=[None, *range(9999)])),
        DEEP,
    ),
    "saved deep modules": (lambda f: saved(f, module_chain(10_000), ops=ops(1)), DEEP),
    "deep information": (
        lambda f: saved(f, {"info": {"backend": "cpu", "x": json.loads("[" * 200 + "]" * 200)}}),
        "Limits(nesting=",
    ),
    "mistyped information": (
        lambda f: saved(f, {"info": {"backend": "cpu", "options": 5}}),
        "options",
    ),
    "deep ranges": (lambda f: nested_trace(f, 10_000, RANGE), DEEP),
    "deep modules": (lambda f: nested_trace(f, 10_000, MODULE), DEEP),
    "deep recursion": (lambda f: nested_trace(f, 10_000, FRAME), DEEP),
    "a long name over many kernels": (long_name_over_many_kernels, GROWN),
    "a database's long text": (lambda f: database(f, [LONG]), GROWN),
    "a database's long default": (
        lambda f: database(f, ["aten::add"], f"type DEFAULT '{LONG[:900_000]}'"),
        GROWN,
    ),
}
SNAPSHOTS = {
    "shared blocks": (lambda f: snapshot(f, [block()] * 8000, segments=8000), GROWN),
    "shared events": (lambda f: snapshot(f, events=[{"action": "a"}] * 8000, devices=8000), GROWN),
    "shared history": (lambda f: snapshot(f, [block(history=[{}] * 8000)] * 8000), GROWN),
    "shared frames": (lambda f: snapshot(f, [block(frames=[{"name": LONG}] * 8000)]), GROWN),
    "shared text": (lambda f: snapshot(f, [block(state=LONG)] * 8000), GROWN),
    "a vast index": (lambda f: written(f, b"\x80\x02Nr\xff\xff\xff\x7f."), "no allocator snapshot"),
    "a vast key": (tuple_that_doubles, "no allocator snapshot"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    return capped(
        {
            name: f"an.{function}({str(make(folder / name))!r})"
            for function, cases in (("load", CAPTURES), ("load_snapshot", SNAPSHOTS))
            for name, (make, _) in cases.items()
        }
    )


@pytest.mark.parametrize("name", [*CAPTURES, *SNAPSHOTS])
def test_it_is_refused(refusals, name):
    assert refusals[name].startswith(("CaptureError", "RefusalError"))
    assert (CAPTURES | SNAPSHOTS)[name][1] in refusals[name]


@pytest.mark.slow
def test_deep_nesting_is_shown_and_exported_once_the_limit_is_raised(tmp_path):
    deep = nested_trace(tmp_path / "deep.json", 5000, MODULE, RANGE, FRAME)
    ring = {"module_parents": {f"m{i}": f"m{(i + 1) % 3000}" for i in range(3000)}}
    cyclic = saved(tmp_path / "cyclic", ring, ops=ops(3000, module=[*ring["module_parents"]]))
    exports = {
        suffix: f"deep.export({str(tmp_path / 'out') + suffix!r}).is_file()"
        for suffix in (".svg", ".json", ".trace.json")
    }
    outcomes = capped(
        {
            "load": f"len((deep := an.load({str(deep)!r}, limits={{'call_depth': 20_000}})).ops)",
            "sum": "float(deep.top('name').set_index('name').total_us['aten::add'])",
            "card": "'text/html' in deep._repr_mimebundle_()",
            "modules in a cycle": f"'text/html' in an.load({str(cyclic)!r})._repr_mimebundle_()",
            **exports,
        }
    )
    assert (outcomes.pop("load"), outcomes.pop("sum")) == ("10000", "25000.0")
    assert set(outcomes.values()) == {"True"}, outcomes


def test_the_limit_on_depth_is_exact(tmp_path):
    """Nine ranges, and an addition in the innermost."""
    trace = nested_trace(tmp_path / "a.json", 9, RANGE)
    profile = an.load(trace, limits={"call_depth": 10})
    for file in (trace, profile.save(tmp_path / "a.npuprof")):
        assert len(an.load(file, limits={"call_depth": 10}).ops) == 18
        with pytest.raises(an.CaptureError, match="deeper than 9 levels"):
            an.load(file, limits={"call_depth": 9})


def test_only_growth_beyond_a_thousandfold_counts(tmp_path):
    low = {"expanded_bytes": 1000}
    assert len(an.load(saved(tmp_path / "varied", ops=ops(50_000)), limits=low).ops) == 50_000
    alike = saved(tmp_path / "alike", ops={"line": np.zeros(200_000, "int64")})
    assert len(an.load(alike).ops) == 200_000
    with pytest.raises(an.CaptureError, match="more than 1,000 bytes"):
        an.load(alike, limits=low)
    padded = written(tmp_path / "a.json.bz2", bz2.compress(b"[" + b" " * 10**6 + b"]"))
    with pytest.raises(an.CaptureError, match="would grow over 1,000 times"):
        an.load(padded, limits=low)


@pytest.mark.parametrize("kind", ["text", "database", "snapshot"])
def test_real_captures_grow_far_less(captures, tmp_path, kind):
    low = {"expanded_bytes": 1}
    if kind == "snapshot":
        files = [*(captures / "memory-snapshots").rglob("*.p*kl*")]
        assert files
        assert all(len(an.load_snapshot(file, limits=low).blocks) for file in files)
    else:
        folder = {"text": "gpu-qwen-eager", "database": "alexnet-db-level0"}[kind]
        file = an.load(captures / folder, limits=low).save(tmp_path / "a.npuprof")
        assert len(an.load(file, limits=low).kernels)


def test_links_that_lead_nowhere_are_reported_and_passed_over(tmp_path):
    flows = {"source": [None, None, 0, 1, 50], "target": [0, 1, 1, 0, 60]}
    profile = an.load(saved(tmp_path / "a", ops=ops(2, parent=[99, None]), dataflow=flows))
    assert "ops.parent has 1 link to rows that ops lacks" in messages(profile, "warning")
    assert list(profile.graph().edges) == [(0, 1)]
    assert profile.top().total_us.tolist() == [0.01]


def test_a_cycle_made_in_memory_raises(tmp_path):
    profile = an.load(saved(tmp_path / "a", ops=ops(3)))
    profile.ops.loc[:, "parent"] = [1, 2, 0]
    with pytest.raises(ValueError, match="leads back"):
        profile.graph()


def test_a_generated_column_is_not_computed(tmp_path):
    file = database(tmp_path / "a.db", ["aten::add"], "sequenceNumber AS (json('{' || name))")
    assert len(an.load(file).ops) == 10_000


def test_spans_that_all_overlap_each_get_a_track(tmp_path):
    trace = AscendTrace()
    for start in (*range(100), *range(1000, 1100)):
        trace.kernel("k", start, 500)
    exported = an.load(trace.write(tmp_path)).export(tmp_path / "a.trace.json")
    spans = [e for e in json.loads(exported.read_text())["traceEvents"] if e["ph"] == "X"]
    first, second = ({span["tid"] for span in half} for half in (spans[:100], spans[100:]))
    assert len(first) == 100
    assert second == first
