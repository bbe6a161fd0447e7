import json
import subprocess
import sys
import zipfile

import pytest

import asc_notebook as an
from asc_notebook.analysis.redaction.redactor import Redactor
from tests.support.captures import ALEXNET, OUTPUT
from tests.support.exports import SUFFIXES, readable
from tests.support.synthetic.traces import AscendTrace


def capture(folder, *names, host="node7", **metadata):
    """One of its tables is broken, so that a message speaks of it."""
    trace = AscendTrace()
    trace.op("ProfilerStep#1", 0, 100_000)
    for index, name in enumerate(names, start=1):
        trace.op(name, index * 1000, 500)
    trace.link(trace.op("aten::mm", 50_000, 2000), trace.kernel("MatMul", 54_000, 9000))
    run = trace.write(folder).rename(folder / f"{host}_4242_20260101120000000_ascend_pt")
    (run / "profiler_metadata.json").write_text(json.dumps(metadata))
    (run / OUTPUT / "memory_record.csv").write_bytes(b"\0\1\2" * 100)
    return run


def redacted_names(profile, folder):
    return an.load(profile.save(folder / "out.npuprof", redact=True)).ops.name.tolist()[1:-1]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_redaction(real, tmp_path, suffix):
    plain, redacted = (
        readable(real(ALEXNET).export(tmp_path / f"{redact}{suffix}", redact=redact))
        for redact in (False, True)
    )
    assert "/home/" not in redacted
    assert "developer/" not in redacted
    assert ("/home/developer" in plain) == (suffix != ".svg")
    assert ("main.py" in redacted) == (suffix != ".svg")


def test_redaction_of_names_addresses_and_source(tmp_path, monkeypatch, real):
    import torch

    monkeypatch.setattr("platform.node", lambda: "gpu-box7.example")
    monkeypatch.setattr("getpass.getuser", lambda: "mallory")
    monkeypatch.setenv("HOME", "/data/people/m1")
    typed = [
        "on gpu-box7 by mallory",
        "/data/people/m1/x.py",
        "C:\\Users\\Ann Lee\\x.py",
        "/mnt/home/bob/bob_run",
    ]
    with an.profile(device="cpu") as run:
        for name in typed:
            with torch.profiler.record_function(name):
                secret_recipe = torch.ones(2)
    assert secret_recipe is not None
    profile = an.load(run.profile.save(tmp_path / "run.npuprof", redact=True))
    ranges = profile.ops.name[profile.ops.parent.isna()].tolist()
    assert ranges == ["on redacted by redacted", "~/x.py", "~\\x.py", "~/redacted_run"]
    assert profile.sources == {}
    assert profile.ops.self_ns.tolist() == run.profile.ops.self_ns.tolist()
    for redact in (False, True):
        for name in ("report.html", "summary.json"):
            written = readable(run.profile.export(tmp_path / name, redact=redact))
            assert ("secret_recipe" in written) != redact
    groups = an.load(
        real("alexnet-db-level0").save(tmp_path / "db.npuprof", redact=True)
    ).collectives.group
    assert groups[0].startswith("address0%")


@pytest.mark.parametrize("way", ["absolute", "relative", "archive", "saved"])
def test_the_captures_path_leaves_every_file(tmp_path, monkeypatch, way):
    runs = tmp_path / "project falcon" / "acme"
    capture(runs, host="older-host")
    newest = capture(runs, output="/mnt/falcon/traces/latest")
    # With only CANN's part parsed, a message quotes a command that has the whole path.
    parsed = newest / "PROF_000001_20260102120000000_A" / "mindstudio_profiler_output"
    parsed.mkdir(parents=True)
    (newest / OUTPUT / "trace_view.json").rename(parsed / "msprof_20260102120000.json")
    (newest / OUTPUT).rename(newest / "FRAMEWORK")
    newest.rename(runs / newest.name.replace("20260101", "20260102"))
    monkeypatch.chdir(tmp_path)
    path = runs.relative_to(tmp_path) if way == "relative" else runs
    if way == "archive":
        with zipfile.ZipFile(path := runs.parent / "acme.zip", "w") as archive:
            for file in runs.rglob("*"):
                archive.write(file, file.relative_to(runs))
    profile = an.load(path)
    if way == "saved":
        profile = an.load(profile.save("plain.npuprof"))
    assert "falcon" in " ".join(profile.problems.message)
    reopened = an.load(profile.save("out.npuprof", redact=True))
    texts = [reopened.problems.to_csv(), str(reopened.info)]
    texts += [readable(profile.export(f"out{s}", redact=True)) for s in (".html", ".json")]
    for text in texts:
        for secret in ("falcon", "acme", "older-host", "node7", tmp_path.name):
            assert secret not in text
    assert "analyse('…" in texts[0]


def test_a_host_is_removed_wherever_it_is_repeated(tmp_path):
    names = ["wait for NODE7", "node7_queue", "node7::step", "from atlas-12", "ssh beta3", "node77"]
    nodes = [{"HOSTNAME": "atlas-12.corp.example"}, {"hosts": ["beta3:8"]}]
    run = capture(tmp_path, *names, host="node7.corp.example", nodes=nodes, note="on node7")
    profile = an.load(run)
    profile.info["options"]["worker"] = "node7"
    assert redacted_names(profile, tmp_path) == [
        *("wait for redacted", "redacted_queue", "redacted::step"),
        *("from redacted", "ssh redacted", "node77"),
    ]
    assert "node7" not in str(an.load(tmp_path / "out.npuprof").info)


def test_a_host_that_only_the_traces_header_names(tmp_path):
    span = {"ph": "X", "cat": "cpu_op", "name": "to zeus9", "pid": 1, "tid": 1, "ts": 1, "dur": 5}
    (file := tmp_path / "t.json").write_text(
        json.dumps({"host_name": "zeus9.example", "traceEvents": [span]})
    )
    assert "zeus9" not in readable(an.load(file).export(tmp_path / "t.trace.json", redact=True))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("fe80::1", "address0"),
        ("2001:db8::1%eth0_60000 2001:DB8:0:0:0:0:0:1", "address0%eth0_60000 address0"),
        ("tcp://[fd00::a]:29500 fd00::b:29500", "tcp://[address0]:29500 address1:29500"),
        ("group_2408:8000::5_0 at 10.1.2.3.", "group_address0_0 at address1."),
        ("group_10.1.2.3 ::ffff:10.1.2.3", "group_address0 ::ffff:address0"),
        ("c10d::add c10::add at::native::add face::add", None),
        ("2026:10:10 at 12:30:45, 0000:3b:00.0, 1.2.3.4.5", None),
        ("aten::add", None),
        ("reduce_max", None),
        ("/model/layers.0/attn", None),
        ("/srv/falcon/train.py(3): main", None),
        ("/srv/falcon/runs/older/trace.json", "…/trace.json"),
    ],
)
def test_what_goes_and_what_stays(text, left):
    redactor = Redactor("/", ["add" * (" " not in text), "Max"], [], ["/srv/falcon/runs"])
    assert redactor.name(text) == (left or text)


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_the_commands_print_nothing_that_they_redact(tmp_path, command, options):
    job = tmp_path / "home" / "carol" / "falcon"
    for rank in (0, 1):
        run = capture(job, host=f"node{rank}x")
        (run / f"profiler_info_{rank}.json").write_text(json.dumps({"rank_id": rank}))
    (run / OUTPUT / "trace_view.json").write_text("{")
    assert "carol" in command("cluster", job, *options).out
    printed = command("cluster", job, *options, "--redact", "-o", "job.html")
    exported = command("export", job, "--rank", 0, "one.csv", "--redact")
    assert (printed.status, exported.status) == (0, 0)
    assert "memory_record.csv" in exported.err
    for text in (printed.out, printed.err, exported.err, readable(tmp_path / "job.html")):
        for secret in ("carol", "falcon", "node0x", "node1x"):
            assert secret not in text


@pytest.mark.slow
def test_long_names_do_not_stall_it():
    """A search that starts again at every letter needs many minutes for these."""
    script = """
from asc_notebook.analysis.redaction.redactor import Redactor
units = ["a", "/a", "a_1", "1.", "2001:", "C:/Users/", "/home/", "a::", "x_ascend_", "a-", " /a"]
texts = [unit * 30_000 + end for unit in units for end in (" ", "_ascend_pt")]
redactor = Redactor("/h/me", [f"a-{n}" for n in range(5000)], texts, ["/a/a/b"])
print(sum(len(redactor.text(text)) > 0 for text in texts))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout.strip() == b"22"
