"""The small process between torch's launcher and a rank, and the folder through which they talk.

The launcher kills all ranks 30 seconds after one has failed, which is too soon to parse a capture,
and it leaves their children behind. So it is given keepers, which always succeed. A keeper notes
how its rank ended, and ends every process below itself, even once the caller is dead.

This file runs as a script, and imports nothing of the package, so that a keeper stays small.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import psutil

POLL_S = 0.1
# After a request to stop: when a script that ignores it is interrupted, and when it is killed.
_INTERRUPT_S, _KILL_S = 15, 30
# Once the script has ended, a profiler with many events may take this long to stop.
_PROFILER_S = 180
# How long a rank that has delivered its result may take to exit, once the job is stopping.
_EXIT_S = 5
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Board:
    """A folder of small notes, which outlive the process that wrote them.

    The caller posts `request`, then perhaps `stop` and `kill`. Each rank posts `began`, `left` when
    its script has ended, `stopped` when its profiler has, `saved` and `done`. Its keeper posts
    `exit`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def post(self, kind: str, rank: int | None = None, **facts: object) -> None:
        draft = self.folder / f"{kind}-{rank}.{os.getpid()}"
        draft.write_text(json.dumps({"time": time.monotonic(), **facts}))
        draft.replace(draft.with_suffix(""))

    def read(self, kind: str, rank: int | None = None) -> dict[str, Any]:
        """Return the note, which is empty if it has not been posted."""
        try:
            return dict(json.loads((self.folder / f"{kind}-{rank}").read_text()))
        except FileNotFoundError:
            return {}

    def hold(self) -> IO[bytes]:
        """Show that the caller lives, until the file is closed. Its death closes it too."""
        import fcntl

        file = (self.folder / "held").open("wb")
        fcntl.lockf(file, fcntl.LOCK_EX)
        return file

    def is_held(self) -> bool:
        import fcntl

        try:
            with (self.folder / "held").open("rb") as file:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
        return False


def kill_below(process: psutil.Process) -> None:
    """Kill all descendants. One may start another meanwhile, so this looks again."""
    with suppress(psutil.NoSuchProcess):
        for _ in range(10):
            if not (below := process.children(recursive=True)):
                return
            for child in below:
                with suppress(psutil.Error):
                    child.kill()
            psutil.wait_procs(below, timeout=1)


def _set_on_linux(option: int, value: int) -> None:
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _keep(board: Board, rank: int) -> None:
    if not (request := board.read("request")):
        return
    # Orphans then become our children, so that a rank that is killed cannot hide any.
    _set_on_linux(_PR_SET_CHILD_SUBREAPER, 1)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: board.post("stop"))
    variables = {**os.environ, **request["variables"]}
    environment = {name: value for name, value in variables.items() if value is not None}
    try:
        dies_with_us = partial(_set_on_linux, _PR_SET_PDEATHSIG, signal.SIGTERM)
        process = subprocess.Popen(request["command"], env=environment, preexec_fn=dies_with_us)
        sent = _wait(board, rank, process, request["outlives_caller"])
        status = process.poll()
        # The folder is gone if the caller has died, and another keeper has tidied up.
        with suppress(FileNotFoundError):
            board.post("exit", rank, status=status, is_our_doing=status is None or -status in sent)
    finally:
        raw = board.read("began", rank).get("folder")
        kill_below(psutil.Process())
    if not board.is_held():
        if raw and not request["outlives_caller"]:
            shutil.rmtree(raw, ignore_errors=True)
        if all(board.read("exit", each) for each in range(request["nproc"])):
            shutil.rmtree(board.folder, ignore_errors=True)


def _wait(board: Board, rank: int, process: subprocess.Popen[bytes], outlives: bool) -> set[int]:
    """Wait until the rank has ended or must be killed. Return the signals that it was sent."""
    sent: set[int] = set()
    since = None
    while process.poll() is None:
        is_orphan, now = not board.is_held(), time.monotonic()
        if board.read("kill") or (is_orphan and not outlives):
            break
        if since is None and (is_orphan or board.read("stop")):
            since = now
        if since is not None:
            if done := board.read("done", rank):
                if now > max(since, done["time"]) + _EXIT_S:
                    break
            # Parsing has a limit of its own, and a second interrupt ends it.
            elif not board.read("stopped", rank):
                has_left = bool(board.read("left", rank))
                if now > since + (_PROFILER_S if has_left else _KILL_S):
                    break
                is_deaf = now > since + _INTERRUPT_S and not has_left
                if (number := signal.SIGINT if is_deaf else signal.SIGTERM) not in sent:
                    sent.add(number)
                    process.send_signal(number)
        time.sleep(POLL_S)
    return sent


if __name__ == "__main__":
    _keep(Board(Path(sys.argv[1])), int(os.environ["RANK"]))
