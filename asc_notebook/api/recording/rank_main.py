"""The program of each rank that `run` launches."""

import faulthandler
import io
import os
import sys
from contextlib import suppress
from pathlib import Path

from asc_notebook.api.profile import Profile
from asc_notebook.api.recording import rank_files
from asc_notebook.api.recording.code_recording import has_work
from asc_notebook.api.recording.scripts import Onlooker, record_script
from asc_notebook.record.launch.early_end import TERMINATED, Terminated
from asc_notebook.record.launch.endings import how_it_left, how_recording_failed
from asc_notebook.record.launch.keeper import Board
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.workloads.scripts import Script


class _Reporter(Onlooker):
    """Tells the caller and the keeper how far this rank has come."""

    def __init__(self, board: Board, script: Script) -> None:
        self._board, self._path = board, script.path
        self._rank, self._pid = int(os.environ["RANK"]), os.getpid()
        self.error: BaseException | None = None

    def post(self, kind: str, **facts: object) -> None:
        # A process that the script has forked may come back through our frames.
        if os.getpid() == self._pid:
            with suppress(FileNotFoundError):
                self._board.post(kind, self._rank, **facts)

    def began(self, folder: Path) -> None:
        self.post("began", folder=str(folder))

    def left(self, error: BaseException | None) -> None:
        self.error = error
        self.post("left", **how_it_left(error, self._path))

    def stopped(self) -> None:
        self.post("stopped")

    def concluded(self) -> None:
        self.post("done")


def main(words: list[str]) -> None:
    board = Board(Path(words[0]))
    request = board.read("request")
    script, target = Script(**request["script"]), Path(request["target"])
    options, reporter = RecordOptions(**request["options"]), _Reporter(board, script)
    # A crash in native code then shows the script's line.
    faulthandler.enable()
    for stream in (sys.stdout, sys.stderr):
        # Whole lines keep the ranks' output from running into each other.
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors=stream.errors, line_buffering=True)
        stream.reconfigure(write_through=False)

    def deliver(profile: Profile) -> None:
        # A run whose steps were all skipped must not replace the last one's files.
        if not has_work(profile) and (profile.problems.severity == "error").any():
            return
        rank_files.save(profile, target, options.overwrite, by_all=True)
        reporter.post("saved", source=profile.info["source"])

    try:
        record_script(script, options, deliver, clean_stdout=False, onlooker=reporter)
    except BaseException as error:
        if error is not reporter.error and isinstance(error, Exception):
            reporter.post("done", **how_recording_failed(error))
        else:
            reporter.concluded()
        if isinstance(error, Terminated):
            # Exit handlers may wait for peers, and SIGTERM would not have run them either.
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(TERMINATED)
        sys.exit(1)
    reporter.concluded()
