"""The Profile class."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from asc_notebook.analysis.memory.captured_memory import captured_memory
from asc_notebook.analysis.profile import selection, summary, top
from asc_notebook.api.advice import Advice, Roofline, advice_of, roofline_of
from asc_notebook.api.arguments import checked
from asc_notebook.api.exporting import shareable
from asc_notebook.api.memory.reports import MemoryReport
from asc_notebook.common.units import counted
from asc_notebook.export.targets import check_profile_target, copy_mark, suffix_of
from asc_notebook.store import npuprof
from asc_notebook.tables.profile_data import ProfileData, device_label

if TYPE_CHECKING:
    import networkx as nx

    from asc_notebook.views.core.view import View
    from asc_notebook.views.drilldown.widget import DrillDown
    from asc_notebook.views.profile.indexes import Indexes


@checked
class Profile:
    """One process and one device, in the same tables whatever recorded them.

    Get one from `load`, `profile` or `%%npuprof`. Event tables hold exact nanoseconds since
    `origin_ns`; summaries hold microseconds. Unknown values are NA.
    """

    def __init__(self, data: ProfileData) -> None:
        self._data = data
        self._is_whole = True

    @property
    def info(self) -> dict[str, Any]:
        """What was measured and how: `backend`, `device`, `chip`, `rank`, `options` and more."""
        return self._data.info

    @property
    def origin_ns(self) -> int:
        """The time that the tables count from, in nanoseconds on the capture's clock."""
        return self._data.origin_ns

    @property
    def events(self) -> pd.DataFrame:
        """Every span of the trace."""
        return self._data.events

    @property
    def ops(self) -> pd.DataFrame:
        """Framework operator calls and named ranges."""
        return self._data.ops

    @property
    def kernels(self) -> pd.DataFrame:
        """Device kernels and collectives, once each, with their hardware counters."""
        return self._data.kernels

    @property
    def collectives(self) -> pd.DataFrame:
        """Size, transfer and waiting of each collective."""
        return self._data.collectives

    @property
    def steps(self) -> pd.DataFrame:
        """Each step's duration, and how the device spent it."""
        return self._data.steps

    @property
    def memory(self) -> pd.DataFrame:
        """Allocator samples. Components overlap, so never add them."""
        return self._data.memory

    @property
    def allocations(self) -> pd.DataFrame:
        """The life of each block of memory."""
        return self._data.allocations

    @property
    def counters(self) -> pd.DataFrame:
        """Sampled values, such as the clock and HBM bandwidth."""
        return self._data.counters

    @property
    def problems(self) -> pd.DataFrame:
        """Whatever was repaired, skipped or missing, gravest first."""
        return self._data.problems

    @property
    def sources(self) -> dict[str, str]:
        """The text of the cells and files that `ops.file` names, for a live recording."""
        return self._data.sources

    def summary(self) -> pd.Series:
        """The number of steps, their mean time and its split, utilization and peak memory."""
        return summary.summarize(self._data)

    def top(self, by: str = "type", n: int | None = None) -> pd.DataFrame:
        """Kernel time, or operator self time on the CPU, grouped and largest first.

        `by` is `type`, `name`, `core`, `shape`, `op`, `module` or `line`, which all add up to the
        same total, or `api` for calls into CANN or CUDA. `n` keeps the first rows only.
        Lines also have their `code`, where the source was recorded.
        """
        return top.top(self._data, by, n)

    def advice(
        self, *, peak_tflops: float | None = None, peak_gb_per_s: float | None = None
    ) -> Advice:
        """A DataFrame of what to change: `rule`, `title`, `saving_us`, `evidence`, `fix` and more.

        `saving_us` is an upper bound per step, and the largest comes first. The device's peaks
        let the rules compare kernels with their roofline.
        """
        return advice_of(self._data, peak_tflops, peak_gb_per_s)

    def roofline(
        self, *, peak_tflops: float | None = None, peak_gb_per_s: float | None = None
    ) -> Roofline:
        """A DataFrame of FLOPs, bytes, achieved rates and the bound of each kernel and shape.

        It displays with its plot. Shares of a peak are NA unless the peak is given here or follows
        from the capture's device information.
        """
        return roofline_of(self._data, peak_tflops, peak_gb_per_s)

    def select(
        self,
        *,
        step: int | Iterable[int] | None = None,
        start_ns: float | None = None,
        end_ns: float | None = None,
    ) -> "Profile":
        """A smaller Profile: one step or several, or whatever overlaps a window of time.

        Row labels and the origin stay as they are. Spans keep their whole duration, while
        `steps` is cut to the window.
        """
        part = Profile(selection.select(self._data, step, start_ns, end_ns))
        part._is_whole = False
        return part

    def graph(self) -> "nx.DiGraph":
        """The flow of tensors if it was recorded with `--graph`, else the module and call tree.

        `graph.graph["kind"]` says which. Nodes have `name`, `module`, `time_us`,
        `allocated_bytes`, `input_shapes` and `critical`; tensor edges `shape`, `dtype` and `bytes`.
        """
        from asc_notebook.analysis.graph.building import build_graph

        return build_graph(self._data)

    def memory_report(self) -> MemoryReport:
        """The peak of the tensors' allocator, what was alive then, and how long blocks lived."""
        return MemoryReport(captured_memory(self._data))

    def save(
        self, path: str | os.PathLike[str], *, redact: bool = False, overwrite: bool = False
    ) -> Path:
        """Write one `.npuprof` file, which `load` opens in this and every later release.

        `redact` removes home folders, user and host names, addresses and source text. An existing
        file is replaced only if a rerun wrote it, unless `overwrite` is set.
        """
        file = npuprof.checked_path(Path(path).expanduser())
        # A whole profile that goes back into its own file loses nothing.
        is_unchanged = self._is_whole and not redact and file.resolve() == self._data.opened_from
        check_profile_target(file, self._data, overwrite or is_unchanged)
        npuprof.save(shareable(self._data, redact), file, copy_mark(self._data, npuprof.SUFFIX))
        return file

    def export(
        self, path: str | os.PathLike[str], *, redact: bool = False, overwrite: bool = False
    ) -> Path:
        """Write a file for someone who has none of our tools. Its suffix chooses the format.

        `.html` is an offline report, `.ipynb` an executed notebook with its `.npuprof`, `.json` a
        small summary, `.csv` the kernels (operators on the CPU), `.svg` a flame graph, and
        `.trace.json` a trace for Perfetto. `redact` and `overwrite` are as in `save`.
        """
        from asc_notebook.export.formats import PROFILE_SUFFIXES, export_profile

        target = Path(path).expanduser()
        suffix_of(target, PROFILE_SUFFIXES)
        check_profile_target(target, self._data, overwrite)
        data = shareable(self._data, redact)
        export_profile(data, target, Profile(data))
        return target

    # Views are imported on use, since Bokeh takes longer to import than most captures to load.

    def timeline(self) -> "View":
        """Host threads and device streams over time."""
        from asc_notebook.views.timeline.lanes import timeline_view

        return timeline_view(self._indexes())

    def memory_curve(self) -> "View":
        """Allocated and reserved memory, on the timeline's axis. Every spike stays visible."""
        from asc_notebook.views.timeline.curves import memory_view

        return memory_view(self._indexes())

    def utilization(self) -> "View":
        """The device's busy share, cube and vector use, HBM bandwidth and clock, over time."""
        from asc_notebook.views.timeline.curves import utilization_view

        return utilization_view(self._indexes())

    def flamegraph(self, time: str | None = None) -> "View":
        """Time by phase, module and operator. `time` is `device` or `host`; by default both."""
        from asc_notebook.views.graph.flame import flame_view

        return flame_view(self._indexes(), time)

    def graph_view(self, color: str = "time") -> "View":
        """`graph()` in layers, collapsed by module. `color` is `time` or `memory`."""
        from asc_notebook.views.graph.graph import graph_view

        return graph_view(self._indexes(), color)

    def explore(self) -> "DrillDown":
        """The operator drill-down in plain ipywidgets. Its `selection` is a DataFrame.

        It is the same one as in this profile's card, so `selection` follows clicks in either.
        """
        from asc_notebook.live.registry import drilldown_of

        return drilldown_of(self._indexes(), hand_out=True)

    def _indexes(self) -> "Indexes":
        from asc_notebook.live.channel import linked

        return linked(self._data)

    def __repr__(self) -> str:
        sizes = ((self.steps, "step"), (self.ops, "op"), (self.kernels, "kernel"))
        counts = ", ".join(counted(len(table), noun, noun + "s") for table, noun in sizes)
        return f"<Profile of {device_label(self.info)}: {counts}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.profile.advice import advised_overview
        from asc_notebook.views.profile.card import card_bundle

        return card_bundle(self._indexes(), advised_overview(self._data))
