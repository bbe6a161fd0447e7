"""Measures each setting of a sweep in turn."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from asc_notebook.analysis.compare.benchmark import OUT_OF_MEMORY, BenchmarkData, Trial
from asc_notebook.analysis.compare.digest import comparable
from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.code_recording import CodeRecording
from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.hardware.known_errors import add_hint
from asc_notebook.probe.memory.allocator import reset_peak
from asc_notebook.record.backend import is_profiling
from asc_notebook.record.options import OptionError, RecordOptions, check_count
from asc_notebook.record.target import choose_target
from asc_notebook.record.workloads import timing
from asc_notebook.tables.problems import Problems

DEFAULT_WARMUP = 2
# Utilization takes in the gaps between calls, so it needs more than one.
_PROFILED_CALLS = 3


class Setting(NamedTuple):
    labels: dict[str, Any]
    # Puts the setting in place and returns the code to time.
    prepare: Callable[[], Callable[[], object]]
    # Asked after the first call, which may be what defines it.
    items: Callable[[], object] | None = None
    # As in `Trial`.
    amounts: Mapping[str, object] = {}


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    device: str = "auto"
    repeat: int | None = None
    warmup: int = DEFAULT_WARMUP
    profiled: bool = True


class Sweep:
    """Whatever ends `run`, `data` has the settings that were finished."""

    def __init__(self, options: SweepOptions) -> None:
        RecordOptions(device=options.device, repeat=options.repeat)
        check_count("warmup", options.warmup, 0)
        problems = Problems()
        self._options, self.target = options, choose_target(options.device, problems)
        if is_profiling():
            raise RecordingError(
                tr("A profiler is running, and would slow what is timed. Stop it.")
            )
        used = {"repeat": options.repeat, "warmup": options.warmup}
        self.data = BenchmarkData({**self.target.described(), "options": used}, problems)

    def run(self, settings: Sequence[Setting], announce: Callable[[str], object]) -> None:
        __tracebackhide__ = True
        first_device = self.target.current_index()
        for number, setting in enumerate(settings, 1):
            trial = Trial(setting.labels, dict(setting.amounts))
            place = f" {number} of {len(settings)}: {trial.label}" if trial.label else "…"
            announce(f"Timing{place}")
            try:
                self._try(setting, trial, has_rivals=len(settings) > 1)
            except KeyboardInterrupt:
                # The timings stand even where a profiled pass is interrupted.
                if trial.times_us:
                    self.data.trials.append(trial)
                raise
            self.data.trials.append(trial)
        if (device := self.target.current_index()) not in (first_device, self.target.index):
            other = f"{self.target.backend}:{device}"
            self.data.problems.warning(
                tr(
                    "The code switched to {other}, but {target} was waited for and measured. "
                    "Choose it with --device {other}."
                ).format(other=other, target=self.target)
            )

    def _try(self, setting: Setting, trial: Trial, has_rivals: bool) -> None:
        __tracebackhide__ = True
        # On a device, what the last setting left behind would count towards this one's peak.
        if self.data.trials and self.target.backend != "cpu":
            timing.release_memory(self.target)
        try:
            self._measure(setting, trial, has_rivals)
        except BaseException as error:
            if not timing.is_out_of_memory(error):
                add_hint(error)
                where = f" at {trial.label}" if trial.label else ""
                self.data.problems.warning(
                    tr("The benchmark ended early{where} with {type}.").format(
                        where=where, type=type(error).__name__
                    )
                )
                raise
            trial.status = OUT_OF_MEMORY
            said = next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
            self.data.problems.info(
                tr("{label} ran out of memory: {said}").format(
                    label=trial.label or "The code", said=said
                )
            )
        # Only now has the traceback let go of the failed call's tensors.
        if trial.status == OUT_OF_MEMORY:
            timing.release_memory(self.target)

    def _measure(self, setting: Setting, trial: Trial, has_rivals: bool) -> None:
        __tracebackhide__ = True
        code = setting.prepare()
        trial.first_us = timing.time_call_us(code, self.target)
        trial.items = _item_count(setting.items()) if setting.items else None
        for _ in range(self._options.warmup):
            code()
        reset_peak(self.target)
        trial.times_us = timing.steady_times_us(code, self.target, self._options.repeat)
        trial.peak_bytes = timing.peak_bytes(self.target)
        if self._options.profiled:
            self._profile(code, trial)
            if has_rivals and not trial.items:
                self._note_work(code, trial)

    def _note_work(self, code: Callable[[], object], trial: Trial) -> None:
        """Shapes would distort the other pass. The host's side shows them for any device."""
        __tracebackhide__ = True
        options = RecordOptions(device="cpu", repeat=1, lines=False, memory=False)
        if profile := self._recorded(
            code, options, tr("The work is unknown for {label}.").format(label=trial.label)
        ):
            trial.work = None if profile._data.doubt("time") else comparable(profile._data)

    def _recorded(
        self, code: Callable[[], object], options: RecordOptions, unknown: str
    ) -> Profile | None:
        """The timings stand even where a profiled pass fails."""
        __tracebackhide__ = True
        try:
            recording = CodeRecording(options)
            recording.run(code, warmup=0)
        except Exception as error:
            if not (isinstance(error, RecordingError) or timing.is_out_of_memory(error)):
                raise
            self.data.problems.warning(
                tr("{unknown} The profiled pass failed: {error}").format(
                    unknown=unknown, error=error
                )
            )
            return None
        return recording.result

    def _profile(self, code: Callable[[], object], trial: Trial) -> None:
        __tracebackhide__ = True
        on_cpu = self.target.backend == "cpu"
        unknown = tr("{value} is unknown").format(value="Peak memory" if on_cpu else "Utilization")
        unknown += tr(" for {label}.").format(label=trial.label) if trial.label else "."
        options = RecordOptions(
            device=str(self.target),
            repeat=1 if on_cpu else _PROFILED_CALLS,
            level=0,
            shapes=False,
            lines=False,
            memory=on_cpu,
        )
        if (profile := self._recorded(code, options, unknown)) is None:
            return
        if doubt := profile._data.doubt("memory" if on_cpu else "time"):
            self.data.problems.warning(f"{unknown} {doubt}")
            return
        figures, problems = profile.summary(), profile.problems
        if on_cpu:
            peak = figures.peak_allocated_bytes
            trial.peak_bytes = None if pd.isna(peak) else int(peak)
        elif pd.notna(figures.utilization):
            trial.utilization = float(figures.utilization)
        else:
            causes = problems.message[problems.severity != "info"]
            self.data.problems.warning(" ".join([unknown, *causes[:1]]))


def _item_count(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        found = repr(value) if isinstance(value, Real | str) else f"a {type(value).__name__}"
        raise OptionError(
            tr("--items must give a positive number, such as len(batch), not {found}").format(
                found=found
            )
        )
    return float(value)
