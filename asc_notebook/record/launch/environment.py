"""The environment of launched ranks: the caller's, without what a notebook has put there."""

import os
import socket
import sys

import psutil

_QUEUE, AUTOLOAD = "TASK_QUEUE_ENABLE", "TORCH_DEVICE_BACKEND_AUTOLOAD"


def environment_for(nproc: int) -> dict[str, str]:
    # The launcher reads its options from variables that begin so, which a scheduler may have set.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PET_")}
    for name in _overwritten_by_torch_npu():
        del variables[name]
        if (first := psutil.Process().environ().get(name)) is not None:
            variables[name] = first
    # This backend draws into the cell of a kernel, and a rank has none.
    if "matplotlib_inline" in variables.get("MPLBACKEND", ""):
        del variables["MPLBACKEND"]
    if nproc > 1:
        # The launcher would set the same, but under a banner.
        variables.setdefault("OMP_NUM_THREADS", "1")
    else:
        # A script that starts ranks of its own, as a server does, would else wait for the
        # launcher's store at an address of its own choice.
        variables.setdefault("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    # Gloo would listen on the address of the host's name, which may not even resolve.
    if any(name == "lo" for _, name in socket.if_nameindex()):
        variables.setdefault("GLOO_SOCKET_IFNAME", "lo")
    return variables


def _overwritten_by_torch_npu() -> list[str]:
    """Its import turns the queue off in an interactive session, and may leave autoloading off."""
    if "torch_npu" not in sys.modules:
        return []
    is_interactive = hasattr(sys, "ps1") or "IPython" in sys.modules or sys.flags.interactive
    names = [_QUEUE, AUTOLOAD] if is_interactive else [AUTOLOAD]
    return [name for name in names if os.environ.get(name) == "0"]
