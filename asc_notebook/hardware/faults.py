"""What is wrong with a set-up, and the fix."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.common.units import listed
from asc_notebook.hardware import installation
from asc_notebook.hardware.smi import Chips, host_numbers
from asc_notebook.hardware.visible_devices import (
    VARIABLE,
    devices_in_use,
    listed_devices,
    visible_devices,
)
from asc_notebook.tables.problems import Severity

_DRIVER_LIBRARY = re.compile(r"lib(ascend_hal|drvdsmi_host|dcmi|c_sec)\.so")


class Fault(NamedTuple):
    """One thing that is wrong. The cause and the fix are whole sentences."""

    severity: Severity
    cause: str
    fix: str

    def __str__(self) -> str:
        return prose(self.cause, self.fix)


class Framework(NamedTuple):
    """What PyTorch says of itself."""

    # The first line of the error, if torch or torch_npu cannot be imported.
    import_error: str | None = None
    npu_count: int = 0
    cuda_count: int = 0


def diagnose(chips: Chips, framework: Framework) -> list[Fault]:
    """Every fault of this machine's set-up, errors first."""
    has_torch_npu = installation.package_version("torch_npu") is not None
    has_hardware = bool(chips.rows or installation.device_files() or framework.npu_count)
    faults = list(_package_faults(framework.import_error, has_torch_npu, has_hardware))
    if has_hardware or has_torch_npu:
        hidden = hidden_devices(chips, framework.npu_count)
        faults += filter(None, (denied_access(), hidden, unsuited_numpy(), competing_profiler()))
    is_explained = any(fault.severity == "error" for fault in faults)
    if chips.rows and has_torch_npu and not framework.npu_count and not is_explained:
        fix = tr(
            "Check that the driver suits this CANN release and, in a container, that the "
            "/dev/davinci* files are passed in and no other container holds them."
        )
        faults.append(Fault("error", tr("npu-smi lists chips, but PyTorch sees none."), fix))
    if framework.npu_count:
        faults += filter(None, (missing_msprof(), blocking_launches()))
    faults += _chip_faults(chips)
    return sorted(faults, key=lambda fault: fault.severity != "error")


def failed_import(error: str) -> Fault:
    """Explain why torch or torch_npu cannot be imported where torch-npu is installed."""
    cause = prose(_import_failure(error), tr("torch-npu needs CANN's libraries."))
    return _special_import_fault(error) or Fault("error", cause, _source_cann())


def _special_import_fault(error: str) -> Fault | None:
    """The fault behind a failed import, or None if sourcing CANN's environment is the fix."""
    if fault := mismatched_torch():
        return fault
    cause = _import_failure(error)
    if missing := re.match(r"No module named '(\w+)", error):
        fix = tr("Install the package that provides {module}; restart.").format(module=missing[1])
    elif _DRIVER_LIBRARY.search(error):
        cause, fix = prose(cause, tr("That library is the NPU driver's.")), _add_driver()
    elif "Two accelerators" in error:
        fix = tr("torch-npu needs the CPU build of torch; install that in place of this one.")
    elif re.search(r"libstdc\+\+.* version .* not found", error):
        cause = prose(cause, tr("Another package loaded an older C++ library first."))
        preload = _run_first(f"export LD_PRELOAD={Path(sys.prefix, 'lib/libstdc++.so.6')}")
        fix = prose(preload, tr("You may name any other copy that is new enough."))
    elif installation.cann_home() and "cannot open shared object" not in error:
        fix = tr("Check that torch, torch-npu and CANN suit each other.")
    else:
        return None
    return Fault("error", cause, fix)


def _import_failure(error: str) -> str:
    # A second import after a failure raises this error, whatever went wrong the first time.
    if "TORCH_LIBRARY" in error:
        return tr("PyTorch cannot be imported (it failed earlier in this process).")
    return tr("PyTorch cannot be imported ({error}).").format(error=error.rstrip(". "))


def mismatched_torch() -> Fault | None:
    wanted, torch = installation.torch_wanted(), installation.package_version("torch")
    if not wanted or not torch or re.match(rf"{re.escape(wanted)}(?!\d)", torch):
        return None
    version = installation.package_version("torch_npu")
    cause = tr("torch-npu {version} is built for torch {wanted}, but torch {torch} is installed.")
    cause = cause.format(version=version, wanted=wanted, torch=torch)
    fix = tr(
        "Run `pip install 'torch=={wanted}.*'`, or install the torch-npu that suits both this "
        "torch and your CANN. Then restart."
    )
    return Fault("error", cause, fix.format(wanted=wanted))


def denied_access() -> Fault | None:
    denied = [f for f in installation.device_files() if not os.access(f, os.R_OK | os.W_OK)]
    if not denied:
        return None
    cause = tr("This user may not open {files}.").format(files=listed(denied, most=3))
    fix = tr(
        "Have an administrator run `usermod -aG {group} <your user>`, then log in again and "
        "restart Jupyter or Python."
    )
    return Fault("error", cause, fix.format(group=_group(denied[0])))


def hidden_devices(chips: Chips, npu_count: int = 0) -> Fault | None:
    """Any fault in ASCEND_RT_VISIBLE_DEVICES. `npu_count` is how many devices PyTorch sees."""
    count = len(chips.rows) or len(installation.chip_files())
    wanted, visible, in_use = listed_devices(), visible_devices(count), devices_in_use()
    if wanted is None or visible is None:
        return None
    listing = os.environ[VARIABLE]
    setting = f"{VARIABLE}={listing!r}"
    set_it = tr("Set it in the shell that starts Jupyter or Python, then start it again.")
    # Without a count of the chips, the list may go on past the last one.
    expected = visible if count else visible[:npu_count]
    if npu_count > len(visible) or (npu_count and in_use and in_use != expected):
        cause = tr("{setting} has no effect: it was changed after torch_npu started.")
        used = (
            tr("The process uses NPU {numbers}.").format(numbers=listed(in_use)) if in_use else ""
        )
        return Fault("warning", prose(cause.format(setting=setting), used), set_it)
    if visible and len(visible) == len(listing.rstrip(",").split(",")):
        return None
    cause = tr("{setting} hides every NPU.")
    if visible:
        cause = tr("{setting} leaves only NPU {numbers} visible.")
    cause = cause.format(setting=setting, numbers=listed(visible))
    absent = next((number for number in wanted if 0 < count <= number), None)
    if absent is not None:
        cause = prose(cause, _no_such_chip(absent, count))
        fix = tr("List your devices by the Chip Logic ID of `npu-smi info -m`.")
    elif numbers := sorted(set(map(int, re.findall(r"\d{1,4}", listing)))):
        fix = tr("List your devices in ascending order, with commas alone, as in {listing}.")
        fix = fix.format(listing=",".join(map(str, numbers)))
    else:
        fix = tr("List your devices in ascending order, with commas alone.")
    return Fault("warning" if visible else "error", cause, prose(fix, set_it))


def _no_such_chip(number: int, count: int) -> str:
    """Say why a number names no chip, and what was meant if it is from npu-smi's first column."""
    why = tr("The number {number} names no chip: CANN counts from 0 to {last}.")
    meant = ",".join(str(logical) for (npu, _), logical in host_numbers().items() if npu == number)
    hint = tr("What npu-smi calls NPU {number} is {meant} to CANN.") if meant else ""
    return prose(why, hint).format(number=number, last=count - 1, meant=meant)


def unsuited_numpy() -> Fault | None:
    numpy, cann = installation.package_version("numpy"), installation.cann_version()
    if not numpy or not cann or numpy.startswith("1.") or not cann.startswith(("7.", "8.")):
        return None
    # Naming this package makes pip also take back those of its dependencies that need NumPy 2.
    fix = tr("Run `pip install 'numpy<2' asc_notebook`, then restart.")
    # The failure is on record only for releases up to 8.2.
    if re.match(r"8\.[3-9]", cann):
        cause = tr(
            "NumPy {numpy} is installed, and CANN {cann} may fail to open a device under NumPy 2 "
            "(error 500001)."
        )
        return Fault("warning", cause.format(numpy=numpy, cann=cann), fix)
    cause = tr(
        "NumPy {numpy} is installed, and CANN {cann} cannot open a device under NumPy 2 (error "
        "500001)."
    )
    return Fault("error", cause.format(numpy=numpy, cann=cann), fix)


def competing_profiler() -> Fault | None:
    names = [name for name in ("PROFILER_SAMPLECONFIG", "PROFILING_MODE") if os.environ.get(name)]
    if not names:
        return None
    cause = tr_count(
        "{names} is set, so CANN's own profiler has the NPU and torch_npu's would record nothing.",
        "{names} are set, so CANN's own profiler has the NPU and torch_npu's would record nothing.",
        len(names),
    )
    fix = prose(tr("Do not start under msprof."), _run_first(f"unset {' '.join(names)}"))
    return Fault("error", cause.format(names=listed(names)), fix)


def missing_msprof() -> Fault | None:
    if installation.find_msprof():
        return None
    cause = tr(
        "msprof, which decodes what the NPU records, is not on PATH. It is in the CANN toolkit."
    )
    return Fault("error", cause, _source_cann())


def blocking_launches() -> Fault | None:
    if os.environ.get("ASCEND_LAUNCH_BLOCKING") != "1":
        return None
    cause = tr(
        "ASCEND_LAUNCH_BLOCKING=1 makes the host wait for every kernel, which slows each step."
    )
    fix = prose(tr("Only debugging needs it."), _run_first("unset ASCEND_LAUNCH_BLOCKING"))
    return Fault("warning", cause, fix)


def _package_faults(error: str | None, has_torch_npu: bool, has_hardware: bool) -> Iterator[Fault]:
    """The faults of torch, torch-npu and CANN's environment. `error` is that of their import."""
    if not has_torch_npu:
        if error:
            yield Fault("error", _import_failure(error), tr("Repair the PyTorch installation."))
        if has_hardware:
            fix = tr("Install the torch and torch-npu that suit your CANN release.")
            yield Fault("error", tr("This machine has NPUs, but torch-npu is not installed."), fix)
        return
    if fault := _special_import_fault(error) if error else mismatched_torch():
        yield fault
    if error and not fault:
        # Its fix is to source the environment, which must not be said twice.
        yield failed_import(error)
    elif installation.cann_home() is None:
        yield Fault("error", tr("CANN's environment is not sourced."), _source_cann())


def _chip_faults(chips: Chips) -> Iterator[Fault]:
    if chips.failure:
        fix = tr("Run it in a terminal.")
        if _DRIVER_LIBRARY.search(chips.unread_output):
            fix = _add_driver()
        elif chips.unread_output:
            fix = tr("Its output is shown as it came.")
        yield Fault("warning", chips.failure, fix)
    if ill := [chip for chip in chips.rows if chip.health != "OK"]:
        state = tr("NPU {npu} chip {chip}: {health}")
        states = [state.format(npu=chip.npu, chip=chip.chip, health=chip.health) for chip in ill]
        cause = tr("Not every chip is healthy ({states}).").format(states=listed(states, most=4))
        fix = tr("`npu-smi info -t health -i {npu} -c {chip}` gives the reason.")
        yield Fault("warning", cause, fix.format(npu=ill[0].npu, chip=ill[0].chip))


def _run_first(command: str) -> str:
    """The sentence that asks for a command to be run before the process starts."""
    fix = tr("Run `{command}` in the shell that starts Jupyter or Python, then start it again.")
    return fix.format(command=command)


def _source_cann() -> str:
    if script := installation.set_env_script():
        return _run_first(f"source {shlex.quote(str(script))}")
    doubt = tr("No set_env.sh was found in the usual places, so your CANN's may lie elsewhere.")
    return prose(_run_first(f"source {installation.ROOT}/ascend-toolkit/set_env.sh"), doubt)


def _add_driver() -> str:
    folders = ":".join(f"{installation.ROOT}/driver/lib64/{name}" for name in ("driver", "common"))
    export = _run_first(f"export LD_LIBRARY_PATH={folders}:$LD_LIBRARY_PATH")
    return prose(tr("Install the driver, or mount it into the container."), export)


def _group(file: Path) -> str:
    """The group that may open a device file, or else the one that the driver makes by default."""
    with suppress(KeyError, OSError):
        if (group := file.group()) != "root":
            return group
    return "HwHiAiUser"
