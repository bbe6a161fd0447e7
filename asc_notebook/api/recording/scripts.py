"""Records a script in this process, which may be one rank of a job."""

import os
from pathlib import Path

from asc_notebook.api.recording.code_recording import CodeRecording
from asc_notebook.api.recording.programs import (
    Deliver,
    hand_over,
    keeping_stdout_clean,
    record_code,
    require_usable,
)
from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.hardware.visible_devices import VARIABLE
from asc_notebook.record.launch.early_end import EarlyEnd
from asc_notebook.record.launch.membership import membership
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.workloads.scripts import Script as Script


class Onlooker:
    """Is told how far the recording of a rank has come. This one takes no notice."""

    def began(self, folder: Path) -> None:
        """The profiler's files will go to this folder."""

    def left(self, error: BaseException | None) -> None:
        """The script has ended."""

    def stopped(self) -> None:
        """The profiler has stopped."""

    def concluded(self) -> None:
        """The result was delivered, and the process is about to end."""


@uninterrupted
def record_script(
    script: Script,
    options: RecordOptions,
    deliver: Deliver,
    clean_stdout: bool,
    onlooker: Onlooker | None = None,
) -> None:
    """As `record_code`. A rank also delivers if it is terminated, or calls `os._exit`."""
    options = script.with_own_lines(options)
    if not (membership() or onlooker):
        record_code(script.run, options, deliver, clean_stdout)
        return
    told, recording = onlooker or Onlooker(), CodeRecording(options)
    recording.is_script, recording.on_stopped = True, told.stopped
    recorder, visible = recording._recorder, _visible_devices()

    def leave(error: BaseException | None) -> None:
        told.left(error)
        if recorder.target.index is not None and _visible_devices() != visible:
            message = tr(
                "The script changed which devices are visible after {device} had been opened, so "
                "that had no effect. Set the variable before the launch."
            )
            recorder.problems.warning(message.format(device=recorder.target))

    @uninterrupted
    def conclude(error: BaseException | None) -> None:
        leave(error)
        recording.code_failed = error is not None
        recording.finish(error)
        hand_over(recording, deliver)
        told.concluded()

    early_end = EarlyEnd(recorder, conclude)

    def code() -> None:
        try:
            early_end.run(script.run)
        except BaseException as error:
            leave(error)
            raise
        leave(None)

    with early_end.watching():
        told.began(recorder.folder)
        try:
            with keeping_stdout_clean(clean_stdout):
                recording.run(code)
        finally:
            hand_over(recording, deliver)
    require_usable(recording.result)


def _visible_devices() -> list[str | None]:
    return [os.environ.get(name) for name in (VARIABLE, "CUDA_VISIBLE_DEVICES")]
