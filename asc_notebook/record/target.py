"""The device that a recording measures."""

from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import prose, tr
from asc_notebook.hardware import faults, installation, smi
from asc_notebook.hardware.known_errors import hint_for
from asc_notebook.hardware.visible_devices import both_names, host_number
from asc_notebook.record.ascend.settings import settings_in_force
from asc_notebook.record.launch.membership import local_rank
from asc_notebook.record.patches.transfer_to_npu import cuda_is_npu
from asc_notebook.record.torch_import import (
    import_torch,
    import_torch_npu,
    is_installed,
    root_cause,
)
from asc_notebook.tables.problems import Problems


@dataclass(frozen=True)
class Target:
    """`backend` is `npu`, `cuda` or `cpu`. The CPU has no `index`."""

    backend: str
    index: int | None = None

    def __str__(self) -> str:
        return self.backend if self.index is None else f"{self.backend}:{self.index}"

    @property
    def runtime(self) -> Any:
        """`torch.npu` or `torch.cuda`."""
        return getattr(import_torch(), self.backend)

    def synchronize(self) -> None:
        if self.index is not None:
            self.runtime.synchronize(self.index)

    def is_capturing(self) -> bool:
        """Whether a device graph is being captured, which synchronizing would spoil."""
        with suppress(AttributeError, RuntimeError):
            return bool(self.runtime.is_current_stream_capturing())
        return False

    def made_current(self) -> AbstractContextManager[object]:
        return nullcontext() if self.index is None else self.runtime.device(self.index)

    def current_index(self) -> int | None:
        return None if self.index is None else self.runtime.current_device()

    def described(self) -> dict[str, Any]:
        """The entries of `Profile.info` that describe the device and its software."""
        versions = {"torch": str(import_torch().__version__)}
        chip = None if self.index is None else self.runtime.get_device_name(self.index)
        info = {"backend": self.backend, "device": self.index, "chip": chip, "versions": versions}
        if self.backend == "npu":
            versions["torch_npu"] = str(import_torch_npu().__version__)
            found = {"cann": installation.cann_version(), "driver": installation.driver_version()}
            versions |= {name: version for name, version in found.items() if version}
            info["settings"] = settings_in_force()
        return info


def choose_target(device: str, problems: Problems) -> Target:
    """Open the device `auto`, `cpu`, `npu[:N]` or `cuda[:N]`, or raise RecordingError."""
    torch = import_torch()
    backend, _, index = device.partition(":")
    if backend == "cuda" and cuda_is_npu():
        backend = "npu"
        problems.info(tr("transfer_to_npu sends CUDA's work to the NPU, so that was measured."))
    if backend == "auto":
        backend = "npu" if _has_npu(problems) else "cuda" if torch.cuda.is_available() else "cpu"
    if backend == "cpu":
        return Target("cpu")
    if is_npu := backend == "npu":
        import_torch_npu()
    runtime = getattr(torch, backend)
    count = runtime.device_count() if runtime.is_available() else 0
    if not count:
        cause = tr("PyTorch sees no {backend} device here.").format(backend=backend.upper())
        fix = _why_no_npu() if is_npu else None
        fix = fix or tr("Check the driver and the variable that lists visible devices.")
        raise RecordingError(prose(cause, fix, tr("Or choose the device cpu.")))
    if index and int(index) >= count:
        message = tr("There is no {device}; the last one is {last}.")
        cause = message.format(device=device, last=Target(backend, count - 1))
        raise RecordingError(prose(cause, _why_not_visible(int(index), count) if is_npu else None))
    try:
        target = Target(backend, int(index) if index else _current(runtime, count))
        # Opening it first keeps the runtime from starting on device 0, which may be someone else's.
        with target.made_current():
            target.synchronize()
    except RuntimeError as error:
        message = tr("The {backend} device cannot be opened ({error}).")
        cause = message.format(backend=backend.upper(), error=root_cause(error))
        fix = _why_not_opened(str(error)) if is_npu else None
        raise RecordingError(prose(cause, fix)) from error
    if is_npu and (names := both_names(target.index or 0)):
        problems.info(names)
    return target


def _current(runtime: Any, count: int) -> int:
    """A rank that has not chosen its device yet is given that of its local rank.

    Otherwise each rank would open device 0 too. Ranks that outnumber the devices share them.
    """
    if (rank := local_rank()) is not None and not runtime.is_initialized():
        runtime.set_device(rank % count)
    return int(runtime.current_device())


def _why_not_visible(asked: int, count: int) -> str | None:
    """The user may have given the host's number for the NPU, which npu-smi and profiles show."""
    meant = [both_names(index) for index in range(count) if host_number(index) == asked]
    return meant[0] if meant else str(faults.hidden_devices(smi.read_chips(), count) or "")


def _why_no_npu() -> str:
    """The cause and its remedy, or an empty text if none is known."""
    return str(faults.hidden_devices(smi.read_chips()) or faults.denied_access() or "")


def _why_not_opened(error: str) -> str | None:
    fault = faults.denied_access() or ("500001" in error and faults.unsuited_numpy())
    return str(fault) if fault else hint_for(error)


def _has_npu(problems: Problems) -> bool:
    if not is_installed("torch_npu"):
        return False
    # A broken torch_npu raises here: falling back would hide it behind a CPU profile.
    import_torch_npu()
    if import_torch().npu.is_available():
        return True
    message = tr("torch_npu is installed but sees no NPU, so another device was measured.")
    problems.warning(prose(message, _why_no_npu() or tr("%npuinfo checks the set-up.")))
    return False
