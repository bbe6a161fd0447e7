import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asc_notebook as an
from asc_notebook.hardware import smi as smi_module
from asc_notebook.hardware.smi_text import UnknownLayoutError, read_chips, read_topology
from tests.hardware.machine import TOPOLOGY, dual_die, single_die

MIB = 2**20
COLUMNS = [
    *("npu", "chip", "name", "health", "power_w", "temperature_c", "utilization"),
    *("memory_used_bytes", "memory_total_bytes", "idle"),
]
INFERENCE = "atlas-800-inference-server_model-3000_version-"
TRAINING = "atlas-800-training-server_model-9010_version-"
# The number of chips and the last one, read off each file.
SAMPLES = {
    "910b": (2, [1, 0, "910B1", "Warning", 102.0, 47, 0, 3486 * MIB, 65536 * MIB, True]),
    f"{INFERENCE}1.0.0-1.0.10": (4, [215, 3, "310", "OK", 12.8, 55, 0, 2703 * MIB, 2**33, True]),
    f"{INFERENCE}1.0.11-1.0.15": (4, [6, 3, "310", "OK", 12.8, 65, 0, 2867 * MIB, 2**33, True]),
    f"{TRAINING}24.1.RC2": (8, [7, 0, "xxx", "Warning", 203.2, 42, 0, 0, 2**35, False]),
    f"{TRAINING}6.0.RC1": (8, [7, 0, "910A", "OK", 191.4, 40, 0, 0, 2**35, True]),
}


@pytest.fixture
def devices_of(captures, smi):
    def devices(name):
        for suffix, option in (("", ""), ("_mapping", "-m")):
            if (file := captures / "npu-smi" / f"{name}{suffix}.txt").exists():
                smi.prints(file.read_text(), option)
        return an.devices()

    return devices


@pytest.mark.parametrize("name", SAMPLES)
def test_real_layouts(devices_of, name):
    count, last = SAMPLES[name]
    table = devices_of(name)
    assert list(table)[: len(COLUMNS)] == COLUMNS
    assert (len(table), table[COLUMNS].iloc[-1].tolist()) == (count, last)
    assert table.device.dropna().tolist() == ([] if name == "910b" else list(range(count)))


def test_processes(devices_of):
    listed = devices_of(f"{TRAINING}24.1.RC2").processes
    assert [len(processes) for processes in listed] == [4] * 8
    assert listed[7][3] == {"pid": 37663, "name": "hlt_host_devmm_", "memory_bytes": 686 * MIB}
    assert devices_of("910b").processes.isna().all()


@pytest.mark.parametrize(
    ("visible", "numbers"), [("2,5", {2: 0, 5: 1}), ("5,2", {}), ("", {}), ("3,x,4", {3: 0})]
)
def test_device_is_the_number_that_torch_uses(devices_of, monkeypatch, visible, numbers):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", visible)
    table = devices_of(f"{TRAINING}6.0.RC1")
    assert table.set_index("npu").device.dropna().to_dict() == numbers


def test_dual_die_boards_inside_a_container(smi):
    smi.prints(dual_die())
    table = an.devices()
    assert table[["npu", "chip"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 0]]
    assert table.power_w[1] is pd.NA
    assert (table.utilization[0], table.memory_used_bytes[0]) == (0.87, 31877 * MIB)
    assert [(p["pid"], p["name"]) for p in table.processes[0]] == [
        (632268, "python3.1"),
        (41, "VLLM Worker"),
    ]
    # The last lists no process, but another container holds its memory.
    assert table.idle.tolist() == [False, True, False]


def test_the_950_has_no_chip_column_and_no_logical_ids(smi):
    smi.prints(single_die())
    heading = "NPU ID  Slot ID  Chip ID  Chip Phy-ID  Chip Name\n"
    smi.prints(f"{heading}2  74  0  2  Ascend950PR\n3  76  0  3  Ascend950PR\n", "-m")
    table = an.devices()
    assert table[[*COLUMNS, "device"]].to_numpy().tolist() == [
        [2, 0, "Ascend950PR", "OK", 250.5, 60, 0.4, 100_000 * MIB, 2**37, False, 0],
        [3, 0, "Ascend950PR", "OK", 190.0, 51, 0.0, 4800 * MIB, 2**37, True, 1],
    ]
    assert table.processes.tolist() == [
        [{"pid": 77, "name": "python", "memory_bytes": 95_000 * MIB}],
        [],
    ]


def test_a_process_name_cannot_spoil_the_table(smi):
    smi.prints(dual_die(process="a|b"))
    assert an.devices().processes[0][0]["name"] == "a|b"


def test_unknown_figures_are_na(smi):
    smi.prints(dual_die(percent="NA", used_mb="NA").partition("| NPU  Chip")[0])
    first = an.devices().iloc[0]
    assert first[["utilization", "memory_used_bytes", "idle"]].isna().all()


@pytest.mark.parametrize(
    "text",
    [
        "dcmi module initialize failed. ret is -8020\n",
        dual_die().replace("AICore(%)", "Load(%)"),
        dual_die().replace("178.5       36", "178.5"),
    ],
)
def test_an_unknown_layout_is_passed_on_and_never_guessed_at(smi, text):
    smi.prints(text)
    with pytest.warns(UserWarning, match="layout that is not known") as caught:
        assert an.devices().empty
    assert text.strip() in str(caught[0].message)


def test_npu_smi_fails_hangs_or_is_absent(smi, monkeypatch):
    smi.program.write_text("#!/bin/sh\necho DrvMngGetConsoleLogLevel failed; exit 87")
    with pytest.warns(UserWarning, match=r"status 87\.\nDrvMng"):
        an.devices()
    monkeypatch.setattr(smi_module, "TIMEOUT_S", 0.1)
    smi.program.write_text("#!/bin/sh\nexec sleep 60")
    with pytest.warns(UserWarning, match="no answer"):
        an.devices()
    monkeypatch.setattr(smi_module, "find_npu_smi", lambda: None)
    table = an.devices()
    assert (len(table), list(table)[: len(COLUMNS)]) == (0, COLUMNS)


def test_topology():
    topology = read_topology(TOPOLOGY)
    assert topology.columns == ["NPU0", "NPU1", "CPUs"]
    assert topology.rows["NPU1"] == ["HCCS", "X", "0-23,48-71"]
    assert read_topology("This device does not support querying topo.") is None


@given(st.integers(0, 1300), st.integers(0, 40), st.text("|/ \n-0N", max_size=3))
def test_damaged_text_is_read_or_refused(start, length, filling):
    text = dual_die()
    try:
        chips = read_chips(text[:start] + filling + text[start + length :])
    except UnknownLayoutError:
        return
    assert len(chips) <= 3
