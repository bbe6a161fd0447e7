"""What is wrong with a set-up, and the fix."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.messages import tr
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

_RESTART = tr("in the shell that starts Jupyter or Python, then start it again.")
_DRIVER_LIBRARY = re.compile(r"lib(ascend_hal|drvdsmi_host|dcmi|c_sec)\.so")


class Fault(NamedTuple):
    severity: Severity
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


class Framework(NamedTuple):
    """What PyTorch says of itself."""

    # The first line of the error, if torch or torch_npu cannot be imported.
    import_error: str | None = None
    npu_count: int = 0
    cuda_count: int = 0


def diagnose(chips: Chips, framework: Framework) -> list[Fault]:
    """Gravest first."""
    has_torch_npu = installation.package_version("torch_npu") is not None
    has_hardware = bool(chips.rows or installation.device_files() or framework.npu_count)
    faults = list(_package_faults(framework, has_torch_npu, has_hardware))
    if has_hardware or has_torch_npu:
        hidden = hidden_devices(chips, framework.npu_count)
        faults += filter(None, (denied_access(), hidden, unsuited_numpy(), competing_profiler()))
    is_explained = any(fault.severity == "error" for fault in faults)
    if chips.rows and has_torch_npu and not framework.npu_count and not is_explained:
        fix = tr("Check that the driver suits this CANN release and, in a container, that the ")
        fix += tr("/dev/davinci* files are passed in and no other container holds them.")
        faults.append(Fault("error", tr("npu-smi lists chips, but PyTorch sees none."), fix))
    if framework.npu_count:
        faults += filter(None, (missing_msprof(), blocking_launches()))
    faults += _chip_faults(chips)
    return sorted(faults, key=lambda fault: fault.severity != "error")


def source_cann() -> str:
    if script := installation.set_env_script():
        return tr("Run `source {quote}` {restart}").format(
            quote=shlex.quote(str(script)), restart=_RESTART
        )
    return tr(
        "Run `source {root}/ascend-toolkit/set_env.sh` (or the set_env.sh of your CANN "
        "installation; none was found in the usual places) {restart}"
    ).format(root=installation.ROOT, restart=_RESTART)


def failed_import(error: str) -> Fault:
    """Explain why torch or torch_npu cannot be imported where torch-npu is installed."""
    if fault := mismatched_torch():
        return fault
    # Importing again after a failure raises this, whatever went wrong at first.
    said = (
        tr("it failed earlier in this process") if "TORCH_LIBRARY" in error else error.rstrip(". ")
    )
    cause = tr("PyTorch cannot be imported ({said}).").format(said=said)
    if missing := re.match(r"No module named '(\w+)", error):
        return Fault(
            "error",
            cause,
            tr("Install the package that provides {missing}; restart.").format(missing=missing[1]),
        )
    if _DRIVER_LIBRARY.search(error):
        return Fault(
            "error",
            tr("{cause} That library is the NPU driver's.").format(cause=cause),
            _add_driver(),
        )
    if "Two accelerators" in error:
        fix = tr("torch-npu needs the CPU build of torch; install that in place of this one.")
        return Fault("error", cause, fix)
    if re.search(r"libstdc\+\+.* version .* not found", error):
        cause += tr(" Another package loaded an older C++ library first.")
        fix = tr("Run `export LD_PRELOAD={path}`, or name another").format(
            path=Path(sys.prefix, "lib/libstdc++.so.6")
        )
        return Fault(
            "error",
            cause,
            tr("{fix} that is new enough, {restart}").format(fix=fix, restart=_RESTART),
        )
    if installation.cann_home() and "cannot open shared object" not in error:
        return Fault("error", cause, tr("Check that torch, torch-npu and CANN suit each other."))
    return Fault(
        "error", tr("{cause} torch-npu needs CANN's libraries.").format(cause=cause), source_cann()
    )


def mismatched_torch() -> Fault | None:
    wanted, torch = installation.torch_wanted(), installation.package_version("torch")
    if not wanted or not torch or re.match(rf"{re.escape(wanted)}(?!\d)", torch):
        return None
    return Fault(
        "error",
        tr(
            "torch-npu {package_version} is built for torch {wanted}, but torch {torch} is "
            "installed."
        ).format(
            package_version=installation.package_version("torch_npu"), wanted=wanted, torch=torch
        ),
        tr(
            "Run `pip install 'torch=={wanted}.*'`, or install the torch-npu that suits both this "
            "torch and your CANN. Then restart."
        ).format(wanted=wanted),
    )


def denied_access() -> Fault | None:
    denied = [f for f in installation.device_files() if not os.access(f, os.R_OK | os.W_OK)]
    if not denied:
        return None
    return Fault(
        "error",
        tr("This user may not open {value}.").format(value=listed([*denied], most=3)),
        f"Have an administrator run `usermod -aG {_group(denied[0])} <your user>`, then log in "
        "again and restart Jupyter or Python.",
    )


def hidden_devices(chips: Chips, npu_count: int = 0) -> Fault | None:
    """`npu_count` is how many PyTorch sees."""
    count = len(chips.rows) or len(installation.chip_files())
    wanted, visible, in_use = listed_devices(), visible_devices(count), devices_in_use()
    if wanted is None or visible is None:
        return None
    listing = os.environ[VARIABLE]
    setting = f"{VARIABLE}={listing!r}"
    # Without a count of the chips, the list may go on past the last one.
    expected = visible if count else visible[:npu_count]
    if npu_count > len(visible) or (npu_count and in_use and in_use != expected):
        used = (
            tr(" The process uses NPU {value}.").format(value=listed([*in_use])) if in_use else ""
        )
        cause = tr("{setting} has no effect: it was changed after torch_npu started.{used}").format(
            setting=setting, used=used
        )
        return Fault("warning", cause, tr("Set it {restart}").format(restart=_RESTART))
    if visible and len(visible) == len(listing.rstrip(",").split(",")):
        return None
    effect = (
        tr("leaves only NPU {value} visible").format(value=listed([*visible]))
        if visible
        else "hides every NPU"
    )
    severity: Severity = "warning" if visible else "error"
    absent = next((number for number in wanted if 0 < count <= number), None)
    if absent is None:
        tidy = ",".join(map(str, sorted(set(map(int, re.findall(r"\d{1,4}", listing))))))
        fix = tr("List your devices in ascending order, with commas alone")
        return Fault(
            severity, f"{setting} {effect}.", f"{fix}{tidy and f', as in {tidy}'}, {_RESTART}"
        )
    cause = tr(
        "{setting} {effect}, since {absent} names no chip: CANN counts from 0 to {count}."
    ).format(setting=setting, effect=effect, absent=absent, count=count - 1)
    if meant := [str(number) for (npu, _), number in host_numbers().items() if npu == absent]:
        cause += tr(" What npu-smi calls NPU {absent} is {meant} to CANN.").format(
            absent=absent, meant=",".join(meant)
        )
    fix = tr("List your devices by the Chip Logic ID of `npu-smi info -m` {restart}").format(
        restart=_RESTART
    )
    return Fault(severity, cause, fix)


def unsuited_numpy() -> Fault | None:
    numpy, cann = installation.package_version("numpy"), installation.cann_version()
    if not numpy or not cann or numpy.startswith("1.") or not cann.startswith(("7.", "8.")):
        return None
    # The failure is on record for releases up to 8.2.
    is_certain = not re.match(r"8\.[3-9]", cann)
    return Fault(
        "error" if is_certain else "warning",
        tr(
            "NumPy {numpy} is installed, and CANN {cann} {value} open a device under NumPy 2 "
            "(error 500001)."
        ).format(numpy=numpy, cann=cann, value="cannot" if is_certain else "may fail to"),
        # Naming this package makes pip also take back those of its dependencies that need NumPy 2.
        tr("Run `pip install 'numpy<2' asc_notebook`, then restart."),
    )


def competing_profiler() -> Fault | None:
    names = [name for name in ("PROFILER_SAMPLECONFIG", "PROFILING_MODE") if os.environ.get(name)]
    if not names:
        return None
    return Fault(
        "error",
        tr(
            "{names} {value} set, so CANN's own profiler has the NPU and torch_npu's would record "
            "nothing."
        ).format(names=" and ".join(names), value="is" if len(names) == 1 else "are"),
        tr("Do not start under msprof, and run `unset {names}` {restart}").format(
            names=" ".join(names), restart=_RESTART
        ),
    )


def missing_msprof() -> Fault | None:
    if installation.find_msprof():
        return None
    cause = tr(
        "msprof, which decodes what the NPU records, is not on PATH. It is in the CANN toolkit."
    )
    return Fault("error", cause, source_cann())


def blocking_launches() -> Fault | None:
    if os.environ.get("ASCEND_LAUNCH_BLOCKING") != "1":
        return None
    return Fault(
        "warning",
        tr("ASCEND_LAUNCH_BLOCKING=1 makes the host wait for every kernel, which slows each step."),
        tr("Unless you are debugging, run `unset ASCEND_LAUNCH_BLOCKING` {restart}").format(
            restart=_RESTART
        ),
    )


def _package_faults(
    framework: Framework, has_torch_npu: bool, has_hardware: bool
) -> Iterator[Fault]:
    if not has_torch_npu:
        if framework.import_error:
            cause = tr("PyTorch cannot be imported ({rstrip}).").format(
                rstrip=framework.import_error.rstrip(". ")
            )
            yield Fault("error", cause, tr("Repair the PyTorch installation."))
        if has_hardware:
            fix = tr("Install the torch and torch-npu that suit your CANN release.")
            yield Fault("error", tr("This machine has NPUs, but torch-npu is not installed."), fix)
        return
    first = failed_import(framework.import_error) if framework.import_error else mismatched_torch()
    if first:
        yield first
    if installation.cann_home() is None and not (first and first.fix == source_cann()):
        yield Fault("error", tr("CANN's environment is not sourced."), source_cann())


def _chip_faults(chips: Chips) -> Iterator[Fault]:
    if chips.failure:
        fix = (
            tr("Its output is shown as it came.")
            if chips.unread_output
            else tr("Run it in a terminal.")
        )
        if _DRIVER_LIBRARY.search(chips.unread_output):
            fix = _add_driver()
        yield Fault("warning", chips.failure, fix)
    if ill := [chip for chip in chips.rows if chip.health != "OK"]:
        states = [f"NPU {chip.npu} chip {chip.chip}: {chip.health}" for chip in ill]
        yield Fault(
            "warning",
            tr("Not every chip is healthy ({value}).").format(value=listed([*states], most=4)),
            tr("`npu-smi info -t health -i {npu} -c {chip}` gives the reason.").format(
                npu=ill[0].npu, chip=ill[0].chip
            ),
        )


def _add_driver() -> str:
    folders = ":".join(f"{installation.ROOT}/driver/lib64/{name}" for name in ("driver", "common"))
    return tr(
        "Install the driver, or mount it into the container, and run `export "
        "LD_LIBRARY_PATH={folders}:$LD_LIBRARY_PATH` {restart}"
    ).format(folders=folders, restart=_RESTART)


def _group(file: Path) -> str:
    with suppress(KeyError, OSError):
        if (group := file.group()) != "root":
            return group
    return "HwHiAiUser"
