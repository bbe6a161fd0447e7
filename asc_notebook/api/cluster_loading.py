"""Opens the captures of all ranks of one job."""

import os
import re
from collections import Counter
from concurrent.futures import Executor
from pathlib import Path

from asc_notebook.analysis.cluster import Doubt, combine
from asc_notebook.api.cluster import Cluster
from asc_notebook.api.ranks import RankSource, reduce_all
from asc_notebook.read.archives import Source, unpacked
from asc_notebook.read.layouts.run import Run, children
from asc_notebook.read.locate import find_runs
from asc_notebook.store.npuprof import is_saved_profile
from asc_notebook.tables.cluster import RankData, rank_ranges
from asc_notebook.tables.errors import CaptureError
from asc_notebook.tables.intervals import bounds, timed
from asc_notebook.tables.limits import Limits

_RANK_IN_NAME = re.compile(r"rank[-_]?(\d{1,6})(?!\d)", re.IGNORECASE)
# Earlier times count from a boot, and so differ between hosts.
_YEAR_2001_NS = 10**18
_CLOCK_SKEW_NS = 2 * 10**9


def load_cluster(
    path: str | os.PathLike[str], executor: Executor | None = None, *, limits: Limits | None = None
) -> Cluster:
    """Open every rank's capture under the folder or archive at `path`.

    Each rank is reduced to a few small tables by one call on `executor`: local processes by
    default, or any `concurrent.futures.Executor`, such as dask's `client.get_executor()`, whose
    workers see the same path. Ranks that are broken or missing are named in `problems`. Raises
    CaptureError if no rank is usable.
    """
    if executor is not None and not isinstance(executor, Executor):
        hint = " For a dask client, pass client.get_executor()." * hasattr(executor, "get_executor")
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}.{hint}"
        )
    limits, path = limits or Limits(), Path(path).expanduser().absolute()
    with unpacked(path, limits, keep_packed=is_saved_profile) as source:
        doubts: list[Doubt] = [(*problem, None) for problem in source.problems]
        runs = _newest(_runs(source.path), doubts)
        shared = Counter(run.root for run in runs)
        sources = [
            RankSource(run, run.devices[0] if shared[run.root] > 1 else None, limits)
            for run in runs
        ]
        ranks, origins = _numbered(source, list(reduce_all(sources, executor)), doubts)
    return Cluster(combine(ranks, doubts), path, origins)


def _runs(path: Path) -> list[Run]:
    """Saved profiles count as ranks, and so do capture folders that were left empty."""
    try:
        if not (path.is_file() or path.is_dir()):
            raise CaptureError(
                f"{path} does not exist, or is neither a file nor a folder. Give the folder that "
                "holds every rank's capture."
            )
        entries = children(path) if path.is_dir() else [path]
        if saved := [Run(file, {}) for file in entries if file.suffix == ".npuprof"]:
            try:
                return find_runs(path) if path.is_dir() else saved
            except CaptureError:
                return saved
        runs = find_runs(path)
        found = {parent for run in runs for parent in (run.root, *run.root.parents)}
        empty = [entry for entry in entries if entry.name.endswith("_ascend_pt")]
        return runs + [Run(entry, {}) for entry in empty if entry.is_dir() and entry not in found]
    except OSError as error:
        file = error.filename or path
        raise CaptureError(f"{file} cannot be read: {error.strerror or error}.") from None


def _newest(runs: list[Run], doubts: list[Doubt]) -> list[Run]:
    """Newest first. A profiler whose schedule repeats leaves several runs of each rank."""
    kept, seen, repeated = [], set(), set()
    for run in sorted(runs, key=lambda run: -run.recorded_at):
        if run.rank is not None and run.rank in seen:
            repeated.add(run.rank)
        else:
            kept.append(run)
            seen.add(run.rank)
    if repeated:
        message = f"There are several runs of {rank_ranges([*repeated])}; the newest was used."
        doubts.append(("warning", None, message, None))
    return kept


def _numbered(
    source: Source, outcomes: list[tuple[RankSource, RankData | str]], doubts: list[Doubt]
) -> tuple[dict[int, RankData], dict[int, RankSource]]:
    """Give each capture its rank, with its path as seen from the folder or archive."""
    ranks: dict[int, RankData] = {}
    origins: dict[int, RankSource] = {}
    unnumbered: list[tuple[RankSource, RankData]] = []
    failures = []
    for origin, outcome in sorted(outcomes, key=lambda pair: -pair[0].run.recorded_at):
        rank, name = _rank_of(origin, outcome), origin.run.root.name
        if isinstance(outcome, str):
            failures.append((rank, name, source.reworded(outcome)))
        elif rank is None and any(_ran_apart(outcome, newer) for _, newer in unnumbered):
            message = (
                "Left out: it records no rank, and a newer run used its device at another time. "
                "Use an.compare() for two runs. If they are ranks, name them rank0 and rank1."
            )
            doubts.append(("warning", name, message, None))
        elif rank is None:
            unnumbered.append((origin, outcome))
        elif rank in ranks:
            doubts.append(("warning", name, f"Left out: a newer run is also rank {rank}.", rank))
        else:
            ranks[rank], origins[rank] = outcome, origin
    failures.sort(key=lambda failure: (failure[0] or 0, failure[1]))
    if not ranks and not unnumbered:
        raise CaptureError(f"No rank under {source.path} is usable. {failures[0][2]}")
    for rank, name, cause in failures:
        what = name if rank is None else f"Rank {rank}"
        doubts.append(("error", name, f"{what} was left out. {cause}", rank))
    taken = {*ranks, *(rank for rank, _, _ in failures)}
    free = (rank for rank in range(len(outcomes) + 1) if rank not in taken)
    unnumbered.sort(key=lambda pair: (pair[1].info["device"] or 0, pair[0].run.root))
    for (origin, outcome), rank in zip(unnumbered, free, strict=False):
        ranks[rank], origins[rank] = outcome, origin
        message = "It records no rank, and was numbered in order of device and name."
        doubts.append(("warning", origin.run.root.name, message, rank))
    return ranks, {rank: origin.within(source.path) for rank, origin in origins.items()}


def _ran_apart(one: RankData, other: RankData) -> bool:
    """Ranks on several hosts may share a device number, but then they run at the same time."""
    if one.info["device"] != other.info["device"]:
        return False
    starts, ends = [], []
    for run in (one, other):
        start, end = bounds(timed(run.steps))
        if run.origin_ns < _YEAR_2001_NS or not len(start):
            return False
        starts.append(run.origin_ns + start.min())
        ends.append(run.origin_ns + end.max())
    return bool(max(starts) - min(ends) > _CLOCK_SKEW_NS)


def _rank_of(origin: RankSource, outcome: RankData | str) -> int | None:
    recorded = None if isinstance(outcome, str) else outcome.info["rank"]
    named = _RANK_IN_NAME.search(origin.run.root.name)
    candidates = (origin.run.rank, recorded, named and int(named[1]))
    return next((rank for rank in candidates if isinstance(rank, int) and rank >= 0), None)
