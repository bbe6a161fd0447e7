"""How each rank ended, and which of them failed first."""

import re
import signal
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from asc_notebook.common.errors import CaptureError, OptionError, RecordingError
from asc_notebook.common.messages import prose, tr
from asc_notebook.record.launch.keeper import Board
from asc_notebook.record.workloads.scripts import own_frames, users_frames

# What a collective or the store raises, perhaps only because another rank has gone.
_OF_A_PEER = re.compile(
    r"Connection (closed|reset)|Broken pipe|gloo/transport|Dist(Network|Backend|Store)?Error"
    r"|\b[NH]CCL\b.*\b(error|timeout|abort)",
    re.IGNORECASE,
)
_BY_SIGNAL = 128
_LONGEST_CAUSE = 300


class RankFailure(NamedTuple):
    """Failures sort by how likely each is to have caused the others."""

    may_follow_another: bool
    time: float
    # None where the launcher itself failed.
    rank: int | None
    # The exit status that a shell would show.
    status: int
    cause: str
    traceback: str = ""

    @property
    def message(self) -> str:
        if self.rank is None:
            return self.cause
        return tr("Rank {rank} failed: {cause}").format(rank=self.rank, cause=self.cause)


def how_it_left(error: BaseException | None, script: Path | None) -> dict[str, Any]:
    """Return the facts of a rank's `left` note. It has a `cause` if the script failed."""
    if isinstance(error, KeyboardInterrupt):
        # The stop may have come while the script was still unwinding from an error of its own.
        earlier = error.__context__
        facts = how_it_left(earlier, script) if isinstance(earlier, Exception) else {}
        return {"was_stopped": True} | ({} if facts.get("of_a_peer") else facts)
    if error is None:
        return {}
    if isinstance(error, SystemExit):
        if isinstance(error.code, int):
            cause = tr("it exited with status {status}").format(status=error.code)
            return {"cause": cause, "status": error.code % 256 or 1}
        return {"cause": tr("it exited with {text!r}").format(text=str(error.code)), "status": 1}
    if not (frames := users_frames(error, script)) and isinstance(error, OptionError):
        return {"cause": str(error), "status": 2}
    whole = f"{type(error).__name__}: {error}".strip(": \n")
    cause = whole.splitlines()[0][:_LONGEST_CAUSE]
    for last in list(own_frames(error, script))[-1:]:
        place = {"file": Path(last.tb_frame.f_code.co_filename).name, "line": last.tb_lineno}
        cause = tr("{error} ({file}, line {line})").format(error=cause, **place)
    shown = traceback.format_exception(type(error), error, frames or error.__traceback__)
    of_a_peer = isinstance(error, RuntimeError) and bool(_OF_A_PEER.search(whole))
    return {"cause": cause, "status": 1, "traceback": "".join(shown), "of_a_peer": of_a_peer}


def how_recording_failed(error: Exception) -> dict[str, Any]:
    """Return the facts of a rank's `done` note, for an error that is not the script's."""
    if isinstance(error, CaptureError | OptionError | RecordingError | OSError):
        return {"cause": str(error), "status": 2}
    shown = "".join(traceback.format_exception(error))
    return {"cause": f"{type(error).__name__}: {error}", "status": 3, "traceback": shown}


def has_finished(board: Board, rank: int) -> bool:
    """Whether the script has run to its end, so that no other rank can be waiting for it."""
    return board.read("left", rank).keys() == {"time"}


def failure_of(board: Board, rank: int) -> RankFailure | None:
    """Return None for a rank that runs, that has succeeded, or that fell only to our stop."""
    # A rank's notes are read last to first, so that none is missed while it still posts them.
    ended, done, left = (board.read(kind, rank) for kind in ("exit", "done", "left"))
    if note := next((note for note in (left, done) if "cause" in note), None):
        follows = note.get("of_a_peer", False) or (note is done and bool(left))
        text = _as_sentence(note["cause"])
        if note is done:
            text = prose(tr("its recording did not succeed."), text)
        shown = note.get("traceback", "")
        return RankFailure(follows, note["time"], rank, note["status"], text, shown)
    if left.get("was_stopped"):
        stop = board.read("stop")
        if stop and stop["time"] <= left["time"]:
            return None
        text = tr("it was stopped by a signal from outside.")
        return RankFailure(False, left["time"], rank, _BY_SIGNAL + signal.SIGTERM, text)
    if not ended or ended["is_our_doing"] or (done and not ended["status"]):
        return None
    status = ended["status"]
    # A backend's watchdog aborts the process whose peer is gone.
    follows = status == -signal.SIGABRT or bool(left)
    when = tr("Its script had already ended.") if left else None
    hint = tr("The system does that when memory runs out.") if status == -signal.SIGKILL else None
    text = prose(_as_sentence(_death(status)), hint, when)
    shown_status = _BY_SIGNAL - status if status < 0 else status or 1
    return RankFailure(follows, ended["time"], rank, shown_status, text)


def _as_sentence(cause: str) -> str:
    return tr("{cause}.").format(cause=cause.rstrip(".。"))


def _death(status: int) -> str:
    if status >= 0:
        return tr("it exited with status {status}").format(status=status)
    name = str(-status)
    with suppress(ValueError):
        name = signal.Signals(-status).name
    return tr("it was killed by signal {name}").format(name=name)
