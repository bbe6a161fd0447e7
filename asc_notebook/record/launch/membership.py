"""Which rank of which job this process is."""

import hashlib
import os
import sys
import time
from typing import Any, NamedTuple

import psutil


class Membership(NamedTuple):
    rank: int
    world_size: int

    def described(self, is_script: bool) -> dict[str, Any]:
        """Return the entries of `Profile.info` by which the ranks of one launch know each other.

        A launch with a fixed port and no id of its own is told from the next only by its times.
        `is_script` says that the whole script was recorded, so that step 0 holds its start-up.
        """
        names = [os.environ.get(name) for name in ("TORCHELASTIC_RUN_ID", "MASTER_PORT")]
        launch = {
            "id": hashlib.sha256(ascii([*names, self.world_size]).encode()).hexdigest()[:16],
            "world_size": self.world_size,
            "is_script": is_script,
            "started": psutil.Process().create_time(),
            "ended": time.time(),
        }
        return {"rank": self.rank, "metadata": {"launch": launch}}


def membership() -> Membership | None:
    """Return this process's place in a job of several ranks, or None if it runs alone."""
    rank, size = _number("RANK"), _number("WORLD_SIZE")
    distributed = sys.modules.get("torch.distributed")
    # The variables may describe hosts, as where each host spawns its own ranks.
    if distributed and distributed.is_available() and distributed.is_initialized():
        rank, size = distributed.get_rank(), distributed.get_world_size()
    if rank is None or size is None or size < 2 or rank >= size:
        return None
    return Membership(rank, size)


def local_rank() -> int | None:
    """Return the rank among those of this host, by which scripts choose their device."""
    return _number("LOCAL_RANK")


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None
