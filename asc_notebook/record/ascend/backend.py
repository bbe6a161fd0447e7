"""Records an NPU through torch_npu.profiler, which reports failures only by printing them."""

import inspect
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import prose, tr
from asc_notebook.hardware import faults
from asc_notebook.hardware.cann_log import CannLog
from asc_notebook.record.ascend.outcome import Complaints
from asc_notebook.record.ascend.parser_process import time_limit_s
from asc_notebook.record.ascend.vendor_errors import profiler_said, quoted, replaced_options
from asc_notebook.record.backend import Backend, is_profiling
from asc_notebook.record.patches import npu_profiler
from asc_notebook.record.patches.output_capture import captured_output
from asc_notebook.record.torch_import import import_torch_npu

# Shorter garbage collections are too many, and too short to leave the device idle.
_SHORTEST_GC_MS = 1.0


class AscendBackend(Backend):
    """Uses no schedule and no `with_stack`: each has traps, and the recorder needs neither."""

    # torch_npu has one profiler for the whole process.
    _open: ClassVar["AscendBackend | None"] = None
    _profiler: Any = None

    @classmethod
    def close_abandoned(cls) -> None:
        """Clean up if `stop` was never called, since the code's own profiler ended the capture."""
        if cls._open:
            cls._open._close()

    def check(self) -> None:
        super().check()
        # This raises if the variable that sets the limit is not valid.
        time_limit_s()
        # Raw data that is kept can be parsed on another machine.
        undecodable = None if self.options.keep_raw else faults.missing_msprof()
        if fault := faults.competing_profiler() or undecodable:
            raise RecordingError(str(fault))
        if fault := faults.blocking_launches():
            self.problems.warning(str(fault))

    def start(self) -> None:
        profiler = import_torch_npu().profiler
        self._log, self._until_stop = CannLog(), ExitStack()
        AscendBackend._open = self
        try:
            with captured_output(self.chatter), self.target.made_current():
                self._until_stop.enter_context(npu_profiler.apart_from_users_profilers(profiler))
                self._start(profiler)
        except BaseException:
            self._close()
            raise
        if not is_profiling():
            self._close()
            no_reason = tr("It gave no reason. Restart, and check the set-up with %npuinfo.")
            said = profiler_said(self.chatter) or no_reason
            raise RecordingError(prose(tr("torch_npu's profiler did not start."), said))
        if replaced := replaced_options(self.chatter):
            message = tr("An option was not accepted. torch_npu said: {quotes}")
            self.problems.warning(quoted(message, replaced))

    def stop(self) -> None:
        self._close()
        if is_profiling():
            message = tr("torch_npu's profiler did not stop; restart to end it.")
            raise RecordingError(prose(message, profiler_said(self.chatter)))

    def can_cover_threads(self) -> bool:
        return hasattr(import_torch_npu().profiler.profile, "enable_profiler_in_child_thread")

    def join(self) -> None:
        import_torch_npu().profiler.profile.enable_profiler_in_child_thread(
            record_shapes=self.options.shapes, profile_memory=self.options.memory
        )

    def leave(self) -> None:
        # The public method first synchronizes, which would open NPU 0 on a thread that used none.
        import_torch_npu()._C._profiler._disable_profiler_in_child_thread()

    def forget(self) -> None:
        if AscendBackend._open is self:
            self._close()
        self.chatter.clear()
        for capture in self.folder.glob("*_ascend_pt"):
            shutil.rmtree(capture, ignore_errors=True)

    def write_files(self) -> Path:
        """Return the raw capture, which `parse_recording` takes next."""
        capture = next(self.folder.glob("*_ascend_pt"), None)
        if capture is None:
            message = tr("torch_npu's profiler wrote nothing.")
            raise RecordingError(prose(message, profiler_said(self.chatter)))
        Complaints(self.chatter, self._log.errors(), str(self._log.folder)).write(capture)
        return capture

    def _start(self, profiler: Any) -> None:
        handler = profiler.tensorboard_trace_handler(
            str(self.folder.resolve()), worker_name=npu_profiler.WORKER, analyse_flag=False
        )
        if handler is None:
            # Without a handler, the data would go to the current folder.
            message = tr(
                "torch_npu's profiler refuses to write to {folder}. Set TMPDIR to a path of "
                "letters, digits, dots, dashes and underscores, and restart."
            )
            raise RecordingError(message.format(folder=self.folder))
        configuration = self._configuration(profiler)
        try:
            self._profiler = profiler.profile(
                activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
                on_trace_ready=handler,
                record_shapes=self.options.shapes,
                profile_memory=self.options.memory,
                experimental_config=configuration,
            )
        except RuntimeError as error:
            self.chatter.append(f"RuntimeError: {error}")
        else:
            self._profiler.start()

    def _close(self) -> None:
        """Stop the profiler if it runs, and undo the patches."""
        running, self._profiler = self._profiler, None
        AscendBackend._open = None
        with captured_output(self.chatter), self._until_stop:
            if running is None:
                return
            with ExitStack() as on_device:
                try:
                    on_device.enter_context(self.target.made_current())
                except RuntimeError as error:
                    self.chatter.append(f"RuntimeError: {error}")
                running.stop()
                if is_profiling():
                    npu_profiler.stop_without_waiting(running)
            # Otherwise its destructor would stop whichever capture is running by then.
            running.stopped = True

    def _configuration(self, profiler: Any) -> Any:
        """Make an `_ExperimentalConfig` of those settings that this release accepts."""
        options, group = self.options, self.options.metric_group
        metrics = getattr(profiler.AiCMetrics, "AiCoreNone" if group == "none" else group, None)
        if metrics is None:
            message = tr("This torch_npu has no metrics group {group}.")
            raise RecordingError(message.format(group=group))
        accepted = inspect.signature(profiler._ExperimentalConfig).parameters
        settings = {
            "profiler_level": getattr(profiler.ProfilerLevel, f"Level{options.level}"),
            "aic_metrics": metrics,
            "l2_cache": options.l2_cache,
            "gc_detect_threshold": _SHORTEST_GC_MS if options.gc else None,
            "mstx" if "mstx" in accepted else "msprof_tx": True,
            # torch_npu would put a range of its own around every collective.
            "mstx_domain_exclude": ["communication"],
            # Simplification deletes CANN's own tables, HBM bandwidth among them.
            "data_simplification": False,
            "export_type": "text",
        }
        for option, setting in (("l2_cache", "l2_cache"), ("gc", "gc_detect_threshold")):
            if getattr(options, option) and setting not in accepted:
                message = tr("This torch_npu cannot record {option}; it was left out.")
                self.problems.warning(message.format(option=option))
        made = profiler._ExperimentalConfig(**{k: v for k, v in settings.items() if k in accepted})
        if group == "none" and getattr(made, "_aic_metrics", metrics) != metrics:
            message = tr(
                "This torch_npu records the PipeUtilization counters at every level but 0, "
                "whatever is asked. Use --level 0 to do without."
            )
            self.problems.warning(message)
        return made
