"""Decides where steps end, and when the profiler starts and stops."""

import dis
from collections.abc import Iterable
from itertools import pairwise
from types import FrameType, ModuleType
from typing import Literal, Protocol

from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.common.units import counted
from asc_notebook.record.options import DEFAULT_STEPS, RecordOptions
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.recording_notes import StepMarks

Source = Literal["repeat", "step()", "optimizer", "cell"]


class Session(Protocol):
    """The profiler, which runs at most once."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def mark(self) -> str | None:
        """Mark this instant, or return None if the profiler is not running."""


class Stepper:
    """Steps come from repeats, else from `step()`, else from optimizers, else there is one.

    Optimizers that each step once, as a GAN's two do, form a round, which is one step. The members
    of the first round are known only when one of them steps again.
    """

    def __init__(self, options: RecordOptions, session: Session, problems: Problems) -> None:
        self._options, self._session, self._problems = options, session, problems
        self._limit = options.steps or options.repeat or DEFAULT_STEPS
        self.source: Source = "repeat" if options.repeat else "cell"
        # Step i runs from edge i to edge i + 1. An edge is a mark, or None if no profiler ran.
        self._edges: list[str | None] = [None]
        self._marks: list[str] = []
        # The optimizers that have stepped in this round, and those of the round before.
        self._round: set[int] = set()
        self._last_round: set[int] = set()
        self._round_end: str | None = None
        self._started = self._stopped = self.was_cut = False
        # Whether the code calls `step()`. If so, optimizer steps must not use up a small limit.
        self.expects_explicit = False

    def begin(self) -> None:
        if not self._options.skip:
            self._edges = [self._mark()]

    def end_repeat(self) -> None:
        self._close(self._mark())

    def cut(self) -> None:
        """Stop in the middle of a step, which then has no end and is not among the steps."""
        self._stopped = self.was_cut = True
        self._session.stop()

    def end_explicitly(self) -> None:
        """End a step for `step()`, whose first call discards the steps that optimizers made."""
        if self.source == "repeat":
            return
        if self.source == "optimizer":
            if self._stopped:
                message = tr(
                    "step() was first called after the recording had reached its limit, so these "
                    "steps are optimizer steps. Call it sooner, or record more steps."
                )
                self._problems.warning(message)
                return
            del self._edges[1:]
            self._round.clear()
        self.source = "step()"
        self._close(self._mark())

    def optimizer_stepped(self, optimizer: int) -> None:
        if self.source not in ("cell", "optimizer"):
            return
        self.source = "optimizer"
        if optimizer in self._round:
            self._close_round()
        self._round.add(optimizer)
        self._round_end = self._mark()
        if self._last_round and self._round >= self._last_round:
            self._close_round()

    def finish(self) -> list[StepMarks]:
        """Close the last step and return those that were asked for and recorded."""
        if self._round:
            self._edges.append(self._round_end)
        skip = self._options.skip
        is_single = len(self._edges) <= (2 if self.source == "optimizer" else 1)
        if is_single and not skip and not self._stopped:
            self._edges[1:] = [self._mark()]
        count = len(self._edges) - 1
        bounds = list(enumerate(pairwise(self._edges)))[skip : skip + self._limit]
        steps = [StepMarks(step, start, end) for step, (start, end) in bounds if start and end]
        ran = counted(count, "step", "steps")
        if count <= skip and skip and not self.was_cut:
            message = tr_count(
                "Nothing was recorded: the code ran {steps}, and {skip} was to be skipped.",
                "Nothing was recorded: the code ran {steps}, and {skip} were to be skipped.",
                skip,
            )
            hint = None if count else tr("Mark steps with asc_notebook.step(), or use --warmup.")
            self._problems.error(prose(message.format(steps=ran, skip=skip), hint))
        elif self._stopped and not (self.was_cut or self._options.steps or self._options.repeat):
            message = tr(
                "Recording stopped after {limit} steps, the default, while the code ran on "
                "({steps} in all). Choose other steps with --skip and --steps."
            )
            report = self._problems.warning if count > self._limit else self._problems.info
            report(message.format(limit=self._limit, steps=ran))
        return steps

    def overshoots(self, steps: list[StepMarks]) -> bool:
        """Whether the profiler also ran during steps that are not among these."""
        if not steps:
            return bool(self._options.skip) and not self.was_cut
        reached_limit = len(self._edges) - 1 >= self._options.skip + self._limit
        ran_after = steps[-1].end != self._marks[-1] and reached_limit and not self.was_cut
        return steps[0].start != self._marks[0] or ran_after

    def _mark(self) -> str | None:
        """Mark this instant, and first start the profiler if enough steps have been skipped."""
        if not self._started and len(self._edges) >= self._options.skip:
            self._started = True
            self._session.start()
        mark = self._session.mark()
        if mark:
            self._marks.append(mark)
        return mark

    def _close_round(self) -> None:
        self._last_round, self._round = self._round, set()
        self._close(self._round_end)

    def _close(self, mark: str | None) -> None:
        """End a step at the mark, and stop the profiler if that step was the last one wanted."""
        self._edges.append(mark)
        limit = self._limit
        if self.source == "optimizer" and self.expects_explicit:
            limit = max(limit, DEFAULT_STEPS)
        if not self._stopped and len(self._edges) > self._options.skip + limit:
            self._stopped = True
            self._session.stop()


def mentions(function: object, frames: Iterable[FrameType]) -> bool:
    """Whether any frame's code names the function, as `step` or as `an.step`."""
    for frame in frames:
        for load, following in pairwise(dis.get_instructions(frame.f_code)):
            if load.opname not in ("LOAD_GLOBAL", "LOAD_NAME"):
                continue
            value = frame.f_globals.get(load.argval)
            if isinstance(value, ModuleType) and following.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                value = vars(value).get(following.argval)
            if value is function:
                return True
    return False
