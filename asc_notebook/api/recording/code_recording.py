"""Takes a recording from the recorder, through the readers, to a Profile."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import pandas as pd

from asc_notebook.analysis.profile.recording_overhead import inflated_peak, slowdown
from asc_notebook.analysis.rules import UNFINISHED
from asc_notebook.analysis.structure.finding import with_structure
from asc_notebook.api.loading import opened
from asc_notebook.api.profile import Profile
from asc_notebook.api.recording import rank_files
from asc_notebook.common import interrupts
from asc_notebook.common.errors import CaptureError, OptionError, RecordingError, RefusalError
from asc_notebook.common.messages import prose, tr
from asc_notebook.hardware.known_errors import add_hint
from asc_notebook.record.ascend.backend import AscendBackend
from asc_notebook.record.ascend.outcome import measured_device, parse_recording
from asc_notebook.record.launch.early_end import Terminated
from asc_notebook.record.launch.membership import membership
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.recorder import Recorder
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import ProfileData, new_info
from asc_notebook.tables.schema import STEP_RANGE
from asc_notebook.tables.structure import StepsFrom

# A capture up to this size is read in about a second, which one interrupt may wait for.
_QUICK_BYTES = 20 * 2**20


class CodeRecording:
    """One recording. Creating it checks everything that can be checked before the code runs.

    Call its methods from an `uninterrupted` function that also takes the `result`.
    """

    def __init__(self, options: RecordOptions) -> None:
        self._options = options
        self.result: Profile | None = None
        # True once the user's code has raised, which tells its errors from the recording's.
        self.code_failed = False
        # Whether the code is a whole script, and not a block of one.
        self.is_script = False
        self._has_ended_repeat = False
        # Called once the profiler has stopped, before the slow work on its files.
        self.on_stopped: Callable[[], None] = lambda: None
        check_targets(options)
        # The code may destroy its process group, or be the first to make one.
        self._member = membership()
        self._recorder = Recorder(options)

    @interrupts.uninterrupted
    def run(self, code: Callable[[], Any], statements: Sequence[CodeType] = ()) -> Any:
        """Run the code as often as asked, and return its last value. A cell has `statements`."""
        __tracebackhide__ = True
        code = interrupts.users_code(code)
        try:
            for _ in range(self._options.warmup):
                code()
        except BaseException as error:
            self.code_failed = True
            add_hint(error)
            self._recorder.discard()
            raise
        self.begin(sys._getframe(), statements)
        try:
            # An empty profile must not take the place of the last one.
            interrupts.pass_on()
        except BaseException:
            self.abandon()
            raise
        try:
            for _ in range((self._options.repeat or 1) - 1):
                code()
                self._recorder.end_repeat()
                self._has_ended_repeat = True
            value = code()
            if self._options.repeat:
                self._recorder.end_repeat()
        except BaseException as error:
            self.code_failed = True
            self.finish(error)
            raise
        self.finish(None)
        return value

    def begin(self, outermost: FrameType | None, statements: Sequence[CodeType] = ()) -> None:
        self._recorder.begin(outermost, statements)

    def abandon(self) -> None:
        """End a recording in which none of the code has run."""
        try:
            _end(self._recorder)
        finally:
            self._recorder.discard()

    @interrupts.uninterrupted
    def finish(self, error: BaseException | None) -> None:
        """`error` is what the code raised, which no failure here may bury."""
        if error is not None:
            add_hint(error)
        try:
            self._collect(error)
        except Exception as failure:
            if error is None:
                raise
            print(tr("The profile is lost: {failure}").format(failure=failure), file=sys.stderr)

    def _has_whole_step(self, data: ProfileData) -> bool:
        """Whether code that ended early had ended a step. If not, all that ran is taken for one."""
        if self._options.repeat:
            return self._has_ended_repeat
        return data.info.get("steps_from") != StepsFrom.CELL

    def _collect(self, error: BaseException | None) -> None:
        """Stop the profiler, read its files into `result`, and save that if it was asked for."""
        recorder = self._recorder
        del self._recorder
        try:
            _end(recorder)
            self.on_stopped()
            if member := membership() or self._member:
                for key, value in member.described(self.is_script).items():
                    known = recorder.notes.info.get(key)
                    recorder.notes.info[key] = known | value if isinstance(known, dict) else value
            if error is not None:
                message = tr("The code ended early with {type}; the profile is partial.")
                if isinstance(error, Terminated):
                    message = tr("The code was stopped from outside; the profile is partial.")
                recorder.problems.warning(message.format(type=type(error).__name__))
            capture = recorder.write_files(isinstance(error, KeyboardInterrupt))
            late = Problems()
            is_quick = recorder.target.backend != "npu" and _size(recorder.folder) < _QUICK_BYTES
            if interrupts.is_waiting() and not is_quick:
                message = tr("The profile is read first. Interrupt again to keep only its files.")
                print(message, file=sys.stderr, flush=True)
            if capture and recorder.target.backend == "npu":
                capture = parse_recording(capture, self._options.keep_raw, late)
            if capture:
                reading = interrupts.patient if is_quick else interrupts.breakable
                # Steps that were inferred rank by rank might not be the same on every rank.
                data = reading(_read)(capture, recorder, late, not (member and self.is_script))
                # An interrupt or an exit is how a server or an endless loop is meant to end.
                if isinstance(error, Exception) and not self._has_whole_step(data):
                    unfinished = tr("The code ended early, before any step was complete.")
                    data.info.setdefault("doubts", {})[UNFINISHED] = unfinished
                self.result = _with_distortions(data, recorder)
            else:
                info = new_info(**recorder.notes.info)
                self.result = Profile(ProfileData(info, problems=recorder.problems.table()))
            if capture and self._options.keep_raw:
                # Ranks that stop in the same instant give their captures the same name.
                name = f"rank{member.rank}_{capture.name}" if member else capture.name
                self.result.info["source"] = str(
                    shutil.move(capture, self._options.keep_raw / name)
                )
        except BaseException as failure:
            if not any(path.is_file() for path in recorder.folder.rglob("*")):
                recorder.discard()
                raise
            kept = tr("The raw data is kept in {folder}.").format(folder=recorder.folder)
            if isinstance(failure, RecordingError | CaptureError | OSError):
                raise RecordingError(prose(str(failure), kept)) from None
            print(prose(kept, tr("asc_notebook.load opens that folder.")), file=sys.stderr)
            raise
        recorder.discard()
        if not (file := self._options.save):
            return
        has_failed = error is not None or (self.result.problems.severity == "error").any()
        if has_failed and not has_work(self.result) and file.exists():
            message = tr("Nothing was recorded, so {file} stays as it is.")
            print(message.format(file=file), file=sys.stderr)
        else:
            rank_files.save(self.result, file, self._options.overwrite)


def check_targets(options: RecordOptions) -> None:
    """Raise OptionError if the files that the options ask for cannot be written."""
    if options.save:
        try:
            rank_files.check_save(options.save, options.overwrite)
        except (ValueError, OSError) as error:
            raise OptionError(str(error).rstrip(".")) from None
    if options.keep_raw:
        _make_writable_folder(options.keep_raw)


def has_work(profile: Profile) -> bool:
    """Say whether a profile holds more than the ranges that mark its steps."""
    return not (profile.kernels.empty and profile.ops.name.str.startswith(STEP_RANGE).all())


def _end(recorder: Recorder) -> None:
    try:
        recorder.end()
    finally:
        AscendBackend.close_abandoned()


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))


def _make_writable_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        message = tr("Raw data cannot be kept in {folder}: {cause}")
        raise OptionError(message.format(folder=folder, cause=error.strerror)) from None


def _read(capture: Path, recorder: Recorder, late: Problems, infers_steps: bool) -> ProfileData:
    """`late` holds the problems that arose after the notes were written."""
    target = recorder.target
    device = measured_device(capture, target, late) if target.backend == "npu" else target.index
    structure = partial(with_structure, keeps_steps=not infers_steps)
    try:
        data = opened(capture, None, device, (), None, structure)
    except RefusalError:
        data = opened(capture, None, None, (), None, structure)
        message = tr("Nothing ran on {target}, so this is device {device}, where the work was.")
        late.warning(message.format(target=target, device=data.info["device"]))
    if data.ops.empty and recorder.notes.steps:
        message = tr("The code ran no PyTorch operator on this thread, so the profile is empty.")
        late.warning(message)
    late.extend_from(data.problems)
    data.info["source"] = None
    return replace(data, problems=late.table())


def _with_distortions(data: ProfileData, recorder: Recorder) -> Profile:
    """Return the Profile, with a warning wherever recording changed what it measured."""
    problems = Problems()
    problems.extend_from(data.problems)
    if slower := slowdown(data, recorder.tracing, recorder.addition_ns):
        problems.warning(slower)
    if larger := inflated_peak(data, recorder.backend.held_bytes):
        problems.warning(larger)
        data.info.setdefault("doubts", {}).setdefault("memory", larger)
    if recorder.stepper.was_cut and not recorder.notes.steps:
        data = _without_steps(data)
    return Profile(replace(data, problems=problems.table()))


def _without_steps(data: ProfileData) -> ProfileData:
    """Remove the one step that readers assume, since a recording that was cut is no whole step."""
    tables = {"ops": data.ops, "kernels": data.kernels, "collectives": data.collectives}
    unplaced: dict[str, Any] = {
        name: table.assign(step=pd.Series(pd.NA, table.index, table.step.dtype))
        for name, table in tables.items()
    }
    return replace(data, steps=data.steps[:0], **unplaced)
