"""Opens the captures of all ranks of one job."""

import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.analysis.cluster import Doubt, combine
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.cluster.cluster import Cluster
from asc_notebook.api.cluster.launches import of_one_launch
from asc_notebook.api.cluster.ranks import Outcome, RankSource, reduce_all
from asc_notebook.common.errors import CaptureError, refusal
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import printable, prose, tr
from asc_notebook.common.units import listed
from asc_notebook.read.archives import Source, unpacked
from asc_notebook.read.layouts.run import Run, children
from asc_notebook.read.locate import find_runs, not_read, with_older_run
from asc_notebook.store.npuprof import is_saved_profile
from asc_notebook.tables.cluster import RankData, rank_ranges

_RANK_IN_NAME = re.compile(r"rank[-_]?(\d{1,6})(?!\d)", re.IGNORECASE)
# Earlier times count from a boot, and so differ between hosts.
_YEAR_2001_NS = 10**18
_CLOCK_SKEW_NS, _WRONG_CLOCK_NS = 2 * 10**9, 600 * 10**9


@checked
def load_cluster(
    path: FilePath, executor: Executor | None = None, *, limits: Limits | None = None
) -> Cluster:
    """Open the captures of all ranks of a job, and reduce each to a few small tables.

    Args:
        path: The folder or archive that holds every rank's capture.
        executor: Where the ranks are read: by default in local processes, else on any
            `concurrent.futures.Executor` whose workers see the same path, such as dask's
            `client.get_executor()`.
        limits: Bounds on what is read, as a `Limits` or a dict. Raise one if a sound file is
            refused.

    Returns:
        The Cluster. Its `problems` names the ranks that are broken or missing.

    Raises:
        CaptureError: No rank is usable.

    Example:
        >>> job = an.load_cluster("job")
        >>> job.ranks
        [0, 1]
    """
    if executor is not None and not isinstance(executor, Executor):
        fault = tr("executor must be a concurrent.futures.Executor, not {type}.")
        is_dask = hasattr(executor, "get_executor")
        hint = tr("For a dask client, pass client.get_executor().") if is_dask else None
        raise refusal(TypeError(prose(fault.format(type=type(executor).__name__), hint)))
    limits, path = limits or Limits(), Path(path).expanduser().absolute()
    with unpacked(path, limits, keep_packed=is_saved_profile) as source:
        doubts: list[Doubt] = [(*problem, None) for problem in source.problems]
        found = _runs(source.path, doubts)
        runs = _newest(found, doubts)
        shared = Counter(run.root for run in runs)
        sources = [
            RankSource(run, run.devices[0] if shared[run.root] > 1 else None, limits)
            for run in runs
        ]
        outcomes = list(reduce_all(sources, executor))
        older = list({*found} - {*runs})
        for at, (origin, outcome) in enumerate(outcomes):
            if isinstance(outcome, str) and origin.run.rank is not None:
                outcomes[at] = origin, with_older_run(outcome, origin.run, older)
        ranks, origins = _numbered(source, of_one_launch(outcomes, doubts), doubts)
    doubts = [
        (level, file and printable(file), printable(text), rank)
        for level, file, text, rank in doubts
    ]
    return Cluster(combine(ranks, doubts), path, origins)


def _runs(path: Path, doubts: list[Doubt]) -> list[Run]:
    """Return the runs that may be ranks, saved profiles and emptied capture folders included."""
    try:
        if not (path.is_file() or path.is_dir()):
            message = tr(
                "{path} does not exist, or is neither a file nor a folder. Give the folder that "
                "holds every rank's capture."
            )
            raise CaptureError(message.format(path=path))
        entries = children(path) if path.is_dir() else [path]
        # A launch saves its ranks in a folder that bears the name of a saved profile.
        entries = [entry for entry in entries if entry.suffix == ".npuprof"]
        files = [file for at in entries for file in (children(at) if at.is_dir() else [at])]
        saved = [Run(file, {}) for file in files if file.suffix == ".npuprof"]
        try:
            runs = saved if saved and path.is_file() else find_runs(path)
        except CaptureError:
            if not saved:
                raise
            runs = []
        if saved and all(run.fault or run.is_incidental for run in runs):
            runs += saved
        # Beside real captures, stray files and the folders above them are no ranks.
        if proper := [run for run in runs if not run.fault and not run.is_incidental]:
            above = {parent for run in proper if run.root.is_dir() for parent in run.root.parents}
            unread = [
                run
                for run in runs
                if (run.is_incidental or run.root in above) and _rank_of(run, None) is None
            ]
            runs = [run for run in runs if run not in unread]
            if files := [file for run in unread for file in run.all_files + run.unclaimed]:
                files = [file.relative_to(path) for file in files]
                doubts.append(("info", None, not_read(files, most=len(files)), None))
        if files := [file.relative_to(path) for run in runs for file in run.unclaimed]:
            message = tr(
                "Not read: {files}. Files that lie side by side are not joined into ranks; put "
                "each rank's files into a folder of its own, such as rank0."
            ).format(files=listed(files, most=len(files)))
            doubts.append(("warning", None, message, None))
        return runs
    except OSError as error:
        file = error.filename or path
        message = tr("{file} cannot be read: {cause}.")
        raise CaptureError(message.format(file=file, cause=error.strerror or error)) from None


def _newest(runs: list[Run], doubts: list[Doubt]) -> list[Run]:
    """Keep each rank's newest run. A profiler whose schedule repeats leaves several."""
    kept, seen, repeated = [], set(), set()
    for run in sorted(runs, key=lambda run: -run.recorded_at):
        if run.rank is not None and run.rank in seen:
            repeated.add(run.rank)
        else:
            kept.append(run)
            seen.add(run.rank)
    if repeated:
        message = tr("There are several runs of {ranks}; the newest was used.")
        message = message.format(ranks=rank_ranges([*repeated]))
        doubts.append(("warning", None, message, None))
    return kept


class _Failure(NamedTuple):
    """A run that cannot be read."""

    rank: int | None
    run: Run
    cause: str

    def doubt(self, loaded: dict[int, RankSource]) -> Doubt:
        """It is only a warning if another run of the same rank was loaded."""
        rank, name = self.rank, self.run.root.name
        if rank is None:
            message = tr("{name} was left out.")
        elif rank not in loaded:
            message = tr("Rank {rank} was left out.")
        elif self.run.recorded_at >= loaded[rank].run.recorded_at:
            message = tr("Rank {rank} is from an older run, as its newest cannot be read.")
        else:
            message = tr("An older run of rank {rank} cannot be read.")
        text = prose(message.format(name=name, rank=rank), self.cause)
        return "warning" if rank in loaded else "error", name, text, rank


def _numbered(
    source: Source, outcomes: list[Outcome], doubts: list[Doubt]
) -> tuple[dict[int, RankData], dict[int, RankSource]]:
    """Give each capture its rank, with its path as seen from the folder or archive."""
    ranks: dict[int, RankData] = {}
    origins: dict[int, RankSource] = {}
    unnumbered: list[tuple[RankSource, RankData]] = []
    failures: list[_Failure] = []
    read = [(origin.run, outcome) for origin, outcome in outcomes if not isinstance(outcome, str)]
    # A server's front end, or a launcher, is recorded along with its workers.
    has_workers = any(_uses_device(data) or _rank_of(run, data) is not None for run, data in read)
    for origin, outcome in sorted(outcomes, key=lambda pair: -pair[0].run.recorded_at):
        name = origin.run.root.name
        rank = _rank_of(origin.run, None if isinstance(outcome, str) else outcome)
        if isinstance(outcome, str):
            failures.append(_Failure(rank, origin.run, source.reworded(outcome)))
        elif rank is None and has_workers and not _uses_device(outcome):
            message = tr(
                "Left out: it records no rank and no work on a device, as a server's front end "
                "does. If it is a rank, put the number in its name, as in rank0."
            )
            # A process that asked for no device is surely no worker; one that did may have failed.
            is_sure = outcome.info["backend"] == "cpu" and any(_uses_device(d) for _, d in read)
            doubts.append(("info" if is_sure else "warning", name, message, None))
        elif rank is None and any(_ran_apart(outcome, newer) for _, newer in unnumbered):
            message = tr(
                "Left out: it records no rank, and a newer run used its device at another time. "
                "Use an.compare() for two runs. If they are ranks, name them rank0 and rank1."
            )
            doubts.append(("warning", name, message, None))
        elif rank is None:
            unnumbered.append((origin, outcome))
        elif rank in ranks:
            message = tr("Left out: a newer run is also rank {rank}.").format(rank=rank)
            doubts.append(("warning", name, message, rank))
        else:
            ranks[rank], origins[rank] = outcome, origin
    failures.sort(key=lambda failure: (failure.rank or 0, failure.run.root.name))
    if not ranks and not unnumbered:
        message = tr("No rank under {path} is usable.").format(path=source.path)
        raise CaptureError(prose(message, failures[0].cause))
    doubts += (failure.doubt(origins) for failure in failures)
    taken = {*ranks, *(failure.rank for failure in failures)}
    free = (rank for rank in range(len(outcomes) + 1) if rank not in taken)
    unnumbered.sort(key=lambda pair: (pair[1].info["device"] or 0, pair[0].run.root))
    for (origin, outcome), rank in zip(unnumbered, free, strict=False):
        ranks[rank], origins[rank] = outcome, origin
        message = tr("It records no rank, and was numbered in order of device and name.")
        doubts.append(("warning", origin.run.root.name, message, rank))
    doubts += _unrelated(ranks)
    return ranks, {rank: origin.within(source.path) for rank, origin in origins.items()}


def _ran_apart(one: RankData, other: RankData) -> bool:
    """Ranks on several hosts may share a device number, but then they run at the same time."""
    return one.info["device"] == other.info["device"] and _time_apart([one, other]) > _CLOCK_SKEW_NS


def _time_apart(runs: Iterable[RankData]) -> int:
    """From the end of the first run to the start of the last, among those with a real date."""
    starts, ends = [], []
    for run in runs:
        start, end = bounds(timed(run.steps))
        if run.origin_ns >= _YEAR_2001_NS and len(start):
            starts.append(run.origin_ns + int(start.min()))
            ends.append(run.origin_ns + int(end.max()))
    return max(starts, default=0) - min(ends, default=0)


def _unrelated(ranks: dict[int, RankData]) -> list[Doubt]:
    if (apart_ns := _time_apart(ranks.values())) <= _WRONG_CLOCK_NS:
        return []
    message = tr(
        "The ranks were recorded {hours:,.2f} hours apart. Unless a host's clock is that far off, "
        "they are not of one run; an.compare() is for two runs."
    )
    return [("warning", None, message.format(hours=apart_ns / 3600e9), None)]


def _uses_device(data: RankData) -> bool:
    has_work = len(data.kernel_totals) or data.steps.device_span_ns.notna().any()
    return data.info["backend"] != "cpu" and bool(has_work or len(data.collectives))


def _rank_of(run: Run, data: RankData | None) -> int | None:
    """Return the rank that a run records, else the one in its name, else None."""
    named = _RANK_IN_NAME.search(run.root.name)
    candidates = (run.rank, data.info["rank"] if data else None, named and int(named[1]))
    return next((rank for rank in candidates if isinstance(rank, int) and rank >= 0), None)
