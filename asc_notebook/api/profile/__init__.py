"""The Profile class. Its tables, its views and its replay are in the modules beside this one."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from asc_notebook.analysis.memory.captured_memory import captured_memory
from asc_notebook.analysis.profile import selection, summary, top
from asc_notebook.analysis.profile.gaps import gaps
from asc_notebook.analysis.profile.parts import is_part
from asc_notebook.analysis.profile.slow_layers import with_likes
from asc_notebook.analysis.replay.selected import tied_to
from asc_notebook.analysis.roofline import roofline
from asc_notebook.analysis.roofline.flops import with_rates
from asc_notebook.analysis.roofline.peaks import peaks_of
from asc_notebook.analysis.rules import advise
from asc_notebook.api.advice import Advice, Roofline
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.exporting import shareable
from asc_notebook.api.memory.reports import MemoryReport
from asc_notebook.api.profile.replay import ProfileReplay
from asc_notebook.api.profile.tables import ProfileTables
from asc_notebook.api.profile.views import ProfileViews
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.export.targets import check_profile_target, copy_mark, suffix_of
from asc_notebook.store import npuprof
from asc_notebook.tables.profile_data import ProfileData, device_label

if TYPE_CHECKING:
    import networkx as nx


@checked
class Profile(ProfileTables, ProfileViews, ProfileReplay):
    """One process and one device, in the same tables whatever recorded them.

    Get one from `load`, `profile` or `%%npuprof`. Event tables hold exact nanoseconds since
    `origin_ns`; summaries hold microseconds. Unknown values are NA.

    Example:
        >>> prof = an.load("capture")
        >>> len(prof.steps)
        3
    """

    def __init__(self, data: ProfileData) -> None:
        self._data = data
        # False for the result of `select`.
        self._is_whole = True

    def summary(
        self, peak_tflops: float | None = None, *, peak_gb_per_s: float | None = None
    ) -> pd.Series:
        """Sum up the mean step. Of several kinds of step, that is the kind with the most.

        Args:
            peak_tflops: The peak that `mfu` is a share of, in TFLOP/s. By default, the chip's.
            peak_gb_per_s: The memory's peak, for a decode's `weight_floor_us`. Likewise.

        Returns:
            A Series of the number of `steps`, the mean `step_us`, its split into `compute_us`,
            `exposed_communication_us` and `idle_us`, the `utilization`, `peak_allocated_bytes`,
            `flops`, `tflop_per_s`, `mfu` and more. `attrs["note"]` says what the FLOPs rest on.

        Raises:
            ValueError: A peak is not a positive number.

        Example:
            >>> print(prof.summary()["steps"])
            3
        """
        figures = summary.summarize(self._data, peaks_of(self.info, peak_tflops, peak_gb_per_s))
        # Only a whole step yields its tokens.
        return figures.drop("tokens_per_s", errors="ignore") if is_part(self._data) else figures

    def top(
        self,
        by: str = "type",
        n: int | None = None,
        *,
        depth: int | None = None,
        fold: bool = False,
        peak_tflops: float | None = None,
    ) -> pd.DataFrame:
        """Rank where the time went: kernel time, or operator self time on the CPU.

        A line that only sleeps or runs plain Python has no row, unless it does so inside a named
        range on the CPU. Its time is in `gaps()` and in the card's Lines tab.

        Args:
            by: `type`, `name`, `core`, `shape`, `op`, `module`, `line`, `category`, `layer` or
                `phase`, which all add up to the same total, or `api` for calls into CANN or CUDA.
            n: How many rows to keep. By default, all.
            depth: Give the modules at this depth their children's time. The model has depth 0.
            fold: Make one row of repeated modules, such as `layers.*.mlp`.
            peak_tflops: The peak that a category's `mfu` is a share of. By default, the chip's.

        Returns:
            A row per group, largest `total_us` first. Lines also have their `code`, categories
            `tflop_per_s` and `mfu`, and layers `against_like`. `attrs["note"]` has any caveat.

        Raises:
            ValueError: `by` is none of these, a number is negative, or an option is not for `by`.

        Example:
            >>> prof.top(by="api", n=1).name.tolist()
            ['aclnnMatmul']
        """
        table = top.top(self._data, by, n, depth, fold)
        if by == "category":
            return with_rates(table, self._data, peaks_of(self.info, peak_tflops, None))
        if peak_tflops is not None:
            message = tr("peak_tflops goes with by='category', not with by={by!r}")
            raise refusal(ValueError(message.format(by=by)))
        return with_likes(table, self._data) if by == "layer" else table

    def gaps(self) -> pd.DataFrame:
        """List the stretches in which the device ran no kernel, or the CPU no operator.

        Returns:
            A row per stretch: `start_ns`, `duration_ns`, `step`, the kernels `before` and `after`
            it, and its `cause`, `file` and `line`. `attrs["note"]` says what it cannot tell.

        Example:
            >>> longest = prof.gaps().nlargest(3, "duration_ns")
        """
        data = self._data
        # Between the pieces of a part ran the work that was left out.
        return gaps(replace(data, steps=data.steps[:0]) if is_part(data) else data)

    def advice(
        self, *, peak_tflops: float | None = None, peak_gb_per_s: float | None = None
    ) -> Advice:
        """Say what to change first, and how much it can save.

        Args:
            peak_tflops: The device's peak rate of operations, in TFLOP/s. By default it follows
                from the capture's device information.
            peak_gb_per_s: The device's peak memory bandwidth, in GB/s, with the same default.

        Returns:
            A DataFrame of findings: `rule`, `title`, `saving_us`, `evidence`, `fix` and more.
            `saving_us` is an upper bound per step, and the largest comes first. The display ranks
            by `step_saving_us`, which the replayed step gains at best. It is NA without a replay.

        Raises:
            ValueError: A peak is not a positive number.

        Example:
            >>> findings = prof.advice()[["title", "saving_us", "fix"]]
        """
        peaks = peaks_of(self.info, peak_tflops, peak_gb_per_s)
        heading = tr("Advice for {device}").format(device=device_label(self.info))
        return Advice(advise(self._data, peaks), heading)

    def roofline(
        self, *, peak_tflops: float | None = None, peak_gb_per_s: float | None = None
    ) -> Roofline:
        """Set each kernel's achieved rates against the device's peaks.

        Args:
            peak_tflops: The device's peak rate of operations, in TFLOP/s. By default it follows
                from the capture's device information.
            peak_gb_per_s: The device's peak memory bandwidth, in GB/s, with the same default.

        Returns:
            A DataFrame of FLOPs, bytes, rates and the `bound` of each kernel and shape, which
            displays with its plot. Shares of a peak are NA where the peak is unknown.

        Raises:
            ValueError: A peak is not a positive number.

        Example:
            >>> rates = prof.roofline(peak_tflops=320, peak_gb_per_s=1600)
        """
        peaks = peaks_of(self.info, peak_tflops, peak_gb_per_s)
        heading = tr("Roofline of {device}").format(device=device_label(self.info))
        return Roofline(roofline(self._data, peaks), heading, peaks)

    def select(
        self,
        *,
        step: int | Iterable[int] | None = None,
        start_ns: float | None = None,
        end_ns: float | None = None,
        kind: str | None = None,
        phase: str | None = None,
        module: str | None = None,
        name: str | None = None,
    ) -> "Profile":
        """Keep what meets all the conditions: some steps, a window, or a part of every step.

        Args:
            step: The number of one step, or several.
            start_ns: Where the window starts, in nanoseconds since `origin_ns`.
            end_ns: Where the window ends.
            kind: The kind of the steps: `train`, `prefill`, `decode` or `mixed`.
            phase: `forward`, `backward` or `optimizer`.
            module: A glob for modules, which are kept with their children.
            name: A glob for ranges, which are kept with all inside them and their kernels.

        Returns:
            A smaller Profile with the same row labels and origin. Spans keep their whole duration,
            while `steps` is cut to the window. After `phase`, `module` or `name`, a step lasts as
            long as the kept work runs, and there is no idle time, verdict or advice.

        Raises:
            ValueError: There is no such step, kind, phase, module or range.

        Example:
            >>> prof.select(step=[2, 3]).steps.step.tolist()
            [2, 3]
        """
        conditions = {"phase": phase, "module": module, "name": name}
        data = selection.select(self._data, step, start_ns, end_ns, kind, **conditions)
        part = Profile(tied_to(self._data, data, start_ns is None and end_ns is None))
        part._is_whole = False
        return part

    def graph(self) -> "nx.DiGraph":
        """Build the flow of tensors if `--graph` recorded it, else the module and call tree.

        Returns:
            A networkx graph, whose `graph["kind"]` says which it is. Nodes have `name`, `module`,
            `time_us`, `allocated_bytes`, `input_shapes` and `critical`. Tensor edges have `shape`,
            `dtype` and `bytes`.

        Example:
            >>> graph = prof.graph()
            >>> critical = [node["name"] for node in graph.nodes.values() if node["critical"]]
        """
        from asc_notebook.analysis.graph.building import build_graph

        return build_graph(self._data)

    def memory_report(self) -> MemoryReport:
        """Find the peak of the tensors' allocator, and what was alive then.

        Returns:
            A MemoryReport, as `%%npumem` gives for live code.

        Example:
            >>> largest = prof.memory_report().at_peak(by="op")
        """
        return MemoryReport(captured_memory(self._data))

    def save(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write one `.npuprof` file, which `load` opens in this and every later release.

        Args:
            path: The file to write, ending in `.npuprof`.
            redact: Leave out home folders, user and host names, addresses and source text.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> len(an.load(prof.save("run.npuprof")).steps)
            3
        """
        file = npuprof.checked_path(Path(path).expanduser())
        # A whole profile that goes back into its own file loses nothing.
        is_unchanged = self._is_whole and not redact and file.resolve() == self._data.opened_from
        check_profile_target(file, self._data, overwrite or is_unchanged)
        npuprof.save(shareable(self._data, redact), file, copy_mark(self._data, npuprof.SUFFIX))
        return file

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write a file for someone who has none of our tools.

        Args:
            path: The file, whose suffix chooses the format. `.html` is an offline report, `.ipynb`
                an executed notebook with its `.npuprof`, `.json` a small summary, `.csv` the
                kernels (operators on the CPU), `.svg` a flame graph, and `.trace.json` a trace for
                Perfetto.
            redact: Leave out home folders, user and host names, addresses and source text.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> prof.export("report.html", redact=True).name
            'report.html'
        """
        from asc_notebook.export.formats import PROFILE_SUFFIXES, export_profile

        target = Path(path).expanduser()
        suffix_of(target, PROFILE_SUFFIXES)
        check_profile_target(target, self._data, overwrite)
        data = shareable(self._data, redact)
        export_profile(data, target, Profile(data))
        return target

    def __repr__(self) -> str:
        steps, ops = counted(len(self.steps), "step", "steps"), counted(len(self.ops), "op", "ops")
        kernels = counted(len(self.kernels), "kernel", "kernels")
        return tr("<Profile of {device}: {steps}, {ops}, {kernels}>").format(
            device=device_label(self.info), steps=steps, ops=ops, kernels=kernels
        )
