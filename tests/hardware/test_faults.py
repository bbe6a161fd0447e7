import os

import pytest

from asc_notebook.hardware import installation
from asc_notebook.hardware.faults import Framework
from asc_notebook.hardware.known_errors import add_hint, hint_for
from asc_notebook.hardware.survey import take_survey
from tests.hardware.machine import dual_die, one_card_in_a_container

WORKING = Framework(npu_count=3)


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)


@pytest.fixture
def install(smi, tmp_path, monkeypatch):
    """A sound Ascend host. Call the result to change the versions that pip installed."""
    smi.prints(dual_die())
    home = tmp_path / "Ascend/ascend-toolkit/latest"
    write(home.parent / "set_env.sh")
    write(home / "bin/msprof")
    write(
        home / "aarch64-linux/ascend_toolkit_install.info", "innerversion=V100\nversion=8.3.RC1\n"
    )
    write(tmp_path / "Ascend/driver/version.info", "Version=25.2.1\nascendhal_version=7.35\n")
    write(tmp_path / "dev/davinci0")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(home))

    def packages(
        torch="2.7.1+cpu", torch_npu="2.7.1.post4", pin="torch==2.7.1+cpu", numpy="1.26.4"
    ):
        site = tmp_path / f"site {torch} {torch_npu} {numpy}"
        installed = ("torch", torch, "numpy"), ("torch_npu", torch_npu, pin), ("numpy", numpy, "")
        for name, version, more in installed:
            metadata = f"Name: {name}\nVersion: {version}\nRequires-Dist: {more}\n"
            write(site / f"{name}-{version}.dist-info/METADATA", metadata)
        monkeypatch.syspath_prepend(site)

    packages()
    return packages


def only_fault(framework=WORKING):
    (fault,) = take_survey(framework).faults
    return str(fault)


def test_a_sound_host(install):
    survey = take_survey(WORKING)
    assert (survey.faults, survey.backend) == ([], "npu")
    assert survey.versions == {
        **{"torch": "2.7.1+cpu", "torch_npu": "2.7.1.post4"},
        **{"cann": "8.3.RC1", "driver": "25.2.1", "npu_smi": "25.2.1"},
    }


def test_not_sourced(install, monkeypatch, tmp_path):
    monkeypatch.delenv("ASCEND_HOME_PATH")
    broken = Framework("libhccl.so: cannot open shared object file")
    assert f"`source {tmp_path}/Ascend/ascend-toolkit/set_env.sh`" in only_fault(broken)
    assert "nothing can be recorded; loading captures works" in take_survey(broken).verdict


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        ("libascend_hal.so: cannot open shared object file", "driver/lib64/driver"),
        ("Two accelerators cannot be used at the same time in PyTorch", "CPU build of torch"),
        ("No module named 'yaml'", "provides yaml"),
        ("/lib/libstdc++.so.6: version `CXXABI_1.3.15' not found", "export LD_PRELOAD="),
        ("libhccl.so: cannot open shared object file", "set_env.sh"),
        ("libtorch_npu.so: undefined symbol: aclrtNew", "CANN suit each other"),
    ],
)
def test_other_failed_imports(install, error, fix):
    assert fix in only_fault(Framework(error))


@pytest.mark.parametrize(
    ("torch", "torch_npu", "pin", "wanted"),
    [
        ("2.8.0", "2.7.1.post4", "torch==2.7.1+cpu", "2.7.1"),
        ("2.7.0", "2.7.1", "torch (==2.7.1)", "2.7.1"),
        ("2.13.0", "2.1.0.post17", "numpy", "2.1"),
    ],
)
def test_mismatched_torch(install, torch, torch_npu, pin, wanted):
    install(torch, torch_npu, pin)
    for framework in (WORKING, Framework("undefined symbol: _ZN3c10")):
        assert f"pip install 'torch=={wanted}.*'" in only_fault(framework)


def test_no_permission(install, tmp_path, monkeypatch):
    device = tmp_path / "dev/davinci0"
    device.chmod(0)
    if os.geteuid() == 0:
        access = os.access
        monkeypatch.setattr(os, "access", lambda path, mode: path != device and access(path, mode))
    fault = only_fault(Framework())
    assert f"may not open {device}" in fault
    assert "usermod -aG" in fault


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("PROFILING_MODE", "dynamic", "unset PROFILING_MODE"),
        ("PROFILER_SAMPLECONFIG", "{}", "unset PROFILER_SAMPLECONFIG"),
        ("ASCEND_LAUNCH_BLOCKING", "1", "unset ASCEND_LAUNCH_BLOCKING"),
    ],
)
def test_variables(install, monkeypatch, name, value, fix):
    monkeypatch.setenv(name, value)
    assert fix in only_fault()


def test_two_variables_of_another_profiler_make_one_fault(install, monkeypatch):
    monkeypatch.setenv("PROFILING_MODE", "dynamic")
    monkeypatch.setenv("PROFILER_SAMPLECONFIG", "{}")
    fault = only_fault()
    assert "PROFILER_SAMPLECONFIG, PROFILING_MODE are set" in fault
    assert "`unset PROFILER_SAMPLECONFIG PROFILING_MODE`" in fault


def test_a_failed_import_with_another_cause_does_not_hide_the_environment(install, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH")
    missing, unsourced = take_survey(Framework("No module named 'yaml'")).faults
    assert "provides yaml" in missing.fix
    assert "set_env.sh" in unsourced.fix


@pytest.mark.parametrize(
    ("seen", "found"),
    [(3, "3 NPU chips. "), (2, "3 NPU chips; PyTorch sees 2."), (0, "; PyTorch sees none.")],
)
def test_the_verdict_counts_the_chips(install, seen, found):
    assert found in take_survey(Framework(npu_count=seen)).verdict


@pytest.mark.parametrize(
    ("listing", "seen", "severity", "words"),
    [
        ("2,1", 0, "error", "ascending order, with commas alone, as in 1,2. Set it in the shell"),
        ("1,1", 0, "error", "hides every NPU"),
        ("", 0, "error", "hides every NPU"),
        ("3", 0, "error", "hides every NPU. The number 3 names no chip: CANN counts from 0 to 2"),
        ("1,7,0", 1, "warning", "leaves only NPU 1 visible. The number 7 names no chip"),
        ("0, 1", 1, "warning", "leaves only NPU 0 visible. List your"),
        ("2", 3, "warning", "changed after torch_npu started"),
    ],
)
def test_visible_devices(install, monkeypatch, listing, seen, severity, words):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", listing)
    (fault,) = take_survey(Framework(npu_count=seen)).faults
    assert fault.severity == severity
    assert words in str(fault)


def test_without_npu_smi_the_chips_are_counted_by_their_files(install, smi, monkeypatch):
    smi.program.unlink()
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1")
    assert "1 names no chip" in only_fault(Framework())


@pytest.mark.parametrize("listing", ["1,2", "1,2,"])
def test_a_sound_list_of_visible_devices(install, monkeypatch, listing):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", listing)
    assert take_survey(Framework(npu_count=2)).faults == []


def test_a_visible_device_named_by_npu_smis_first_column(install, smi, monkeypatch):
    smi.prints(one_card_in_a_container())
    smi.prints("NPU ID  Chip ID  Chip Logic ID  Chip Name\n5  0  0  Ascend 310P3\n", "-m")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "5")
    fault = only_fault(Framework())
    assert "5 names no chip" in fault
    assert "What npu-smi calls NPU 5 is 0 to CANN" in fault
    assert "driver" not in fault


@pytest.mark.parametrize(
    ("cann", "severities"), [("8.2.RC1", ["error"]), ("8.5.0", ["warning"]), ("9.0.0", [])]
)
def test_numpy_2(install, tmp_path, cann, severities):
    (next(tmp_path.rglob("ascend_toolkit_install.info"))).write_text(f"version={cann}\n")
    assert take_survey(WORKING).faults == []
    install(numpy="2.2.6")
    faults = take_survey(WORKING).faults
    assert [fault.severity for fault in faults] == severities
    assert all("NumPy 2.2.6" in fault.cause and "numpy<2" in fault.fix for fault in faults)


def test_chips_that_pytorch_cannot_use(install, monkeypatch):
    assert "PyTorch sees none" in only_fault(Framework())
    monkeypatch.setattr(installation, "package_version", {"torch": "2.7.1"}.get)
    assert "torch-npu is not installed" in only_fault(Framework())
    assert take_survey(Framework(cuda_count=1)).verdict.endswith("will measure the CUDA device.")


def test_an_unhealthy_chip(install, smi):
    smi.prints(dual_die().replace("OK            | -", "Alarm | -"))
    assert "npu-smi info -t health -i 0 -c 1" in only_fault()


def shortage(allocated, reserved):
    return (
        "NPU out of memory. Tried to allocate 512.00 MiB (NPU 0; 60.96 GiB total capacity; "
        f"{allocated} GiB already allocated; {allocated} GiB current active; 90.00 MiB free; "
        f"{reserved} GiB reserved in total by PyTorch)"
    )


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (shortage(59.1, 60.2), "smaller batch"),
        (shortage(31.0, 60.2), "expandable_segments"),
        ("call aclnnAdd failed, error code is 161002", "dtype"),
        ("[ERROR] 2026-01-01 (PID:1, Device:0, RankID:-1) ERR01001 OPS invalid parameter", "dtype"),
        ("Profiler is already enabled on this thread", "Another profiler"),
        ("ACL stream synchronize failed, error code:507035", "ASCEND_LAUNCH_BLOCKING"),
    ],
)
def test_hints(message, words):
    error = RuntimeError(message)
    add_hint(error)
    add_hint(error)
    (note,) = error.__notes__
    assert words in note
    assert "\n" not in note


def test_a_setting_that_is_in_force_is_not_offered(monkeypatch):
    monkeypatch.setenv("PYTORCH_NPU_ALLOC_CONF", "expandable_segments:True")
    assert "smaller batch" in hint_for(shortage(31.0, 60.2))


@pytest.mark.parametrize(
    "message",
    ["CUDA out of memory.", "the server's error code is 100000", "NPU error code is 123456"],
)
def test_other_errors_get_no_hint(message):
    assert hint_for(message) is None
