"""Kineto writes names, stacks and paths between quotes as they are."""

import json

import pytest

import asc_notebook as an
from asc_notebook.common.own_code import is_own
from tests.support.captures import messages

PATHS = [
    r"C:\Users\kim\work\fit.py",
    r"C:\temp\new\fit.py",
    r"D:\u1234\run.py",
    r"D:\ucafe.py",
    r"\\nas\team\train.py",
    r"\\server\share\Program Files (x86)\x.py",
    r"C:/Users/kim\train.py",
    r"nets\backbone.py",
    r"C:\用户\train.py",
]
LIBRARY = r"torch\nn\functional.py(9): relu"
HASH = "c" + "ab2" * 17


def event(name, args, at=0, duration=20, category="cpu_op"):
    place = f'"pid": 1, "tid": 1, "ts": {1000 + at}, "dur": {duration}'
    return f'{{"ph": "X", "cat": "{category}", "name": "{name}", {place}, "args": {{{args}}}}}'


def text_of(events, tail=""):
    return '{"traceEvents": [\n' + ",\n".join(events) + "\n]" + tail + "}"


def load(tmp_path, text):
    file = tmp_path / "trace.json"
    file.write_text(text, encoding="utf-8")
    return an.load(file)


@pytest.mark.parametrize("is_escaped", [False, True])
@pytest.mark.parametrize("path", PATHS)
def test_a_windows_path_in_a_stack_is_kept(tmp_path, path, is_escaped):
    stack = f"{LIBRARY};{path}(12): step"
    written = json.dumps(stack) if is_escaped else f'"{stack}"'
    args = f'"Call stack": {written}, "Input Dims": [[2, 3]]'
    profile = load(tmp_path, text_of([event("aten::mm", args, 30 * at) for at in range(3)]))
    found = profile.ops[["file", "line", "input_shapes", "stack"]].to_numpy().tolist()
    assert found == [[path, 12, "2,3", stack.replace(";", "\n")]] * 3
    assert not is_escaped or "Repaired" not in messages(profile)


@pytest.mark.parametrize("path", PATHS)
def test_a_windows_path_in_a_frames_name_is_kept(tmp_path, path):
    frames = [
        event(name, "", 0, 50 - at, "python_function")
        for at, name in enumerate((f"{path}(12): step", LIBRARY))
    ]
    ops = load(tmp_path, text_of([event("aten::mm", "", 5), *frames])).ops
    assert (ops.file[0], ops["stack"][0]) == (path, f"{LIBRARY}\n{path}(12): step")


def test_the_vendors_line_breaks_are_no_paths(tmp_path):
    stack = json.dumps("<built-in x>;\r\n/a/torch/site-packages/b.py(1): f;\r\nfit.py(2): g")
    ops = load(tmp_path, text_of([event("aten::mm", f'"Call stack": {stack}')])).ops
    assert (ops.file[0], ops.line[0]) == ("fit.py", 2)


@pytest.mark.parametrize(
    ("fault", "is_lost"),
    [
        (r'"folder": "C:\data\"', False),
        ('"backend": "say "hi" twice"', False),
        ('"Process Group Description": ', True),
        ('"scale": inf', True),
        ('"Concrete Inputs": ["", ""none""]', True),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_one_invalid_argument_costs_no_other(tmp_path, fault, is_lost, order):
    args = ", ".join(['"Input Dims": [[2, 3]]', '"Input type": ["float"]', fault][::order])
    profile = load(tmp_path, text_of([event("aten::mm", args, at) for at in (0, 30)]))
    assert (
        profile.ops[["input_shapes", "input_types"]].to_numpy().tolist() == [["2,3", "float"]] * 2
    )
    assert ("without the arguments" if is_lost else "Repaired 2 events") in messages(profile)


def test_a_windows_path_in_the_header_costs_nothing(tmp_path):
    tail = r', "traceName": "C:\Users\kim\t.json", "distributedInfo": {"rank": 3}'
    assert load(tmp_path, text_of([event("aten::mm", "")], tail)).info["rank"] == 3


def test_a_cut_keeps_the_whole_events_and_no_other(tmp_path):
    events = [event("aten::mm", rf'"Call stack": "{PATHS[0]}(12): f"', at) for at in (0, 30, 60)]
    text = text_of(events)
    end = text.index(events[2]) + len(events[2])
    for length, count in ((end, 3), (end - 1, 2), (end - 9, 2), (end - len(events[2]) + 1, 2)):
        assert load(tmp_path, text[:length]).ops.line.tolist() == [12] * count


@pytest.mark.parametrize(
    ("file", "own"),
    [
        (r"c:\python39\lib\threading.py", False),
        (r"C:\Users\kim\anaconda3\envs\dl\lib\runpy.py", False),
        (r"C:\Users\kim\miniconda3\Lib\concurrent\futures\thread.py", False),
        (r"C:\env\Scripts\torchrun.exe\__main__.py", False),
        (r"C:\work\lib\types.py", True),
        (r"C:\python-work\lib\net.py", True),
        (f"/scratch/cache/ab/{HASH}.py", False),
        (rf"D:\cache\ab\{HASH}.py", False),
        (f"ab/{HASH}.py", False),
        (f"/scratch/cache/ab/{HASH}.debug/output_code.py", False),
        ("fx_generated__abc.py", False),
        ("<eval_with_key>.3 from /home/a/net.py:7 in forward", False),
        ("/work/torch_compile_debug/run_1/torchair/output_code.py", False),
        ("/scratch/cache/ab/config.py", True),
    ],
)
def test_own_code(file, own):
    assert is_own(file) == own
