"""Gives each capture of a job its rank, and says why one is left out."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.analysis.cluster import Doubt
from asc_notebook.api.cluster.ranks import Outcome, RankSource
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import prose, tr
from asc_notebook.read.archives import Source
from asc_notebook.read.layouts.run import Run
from asc_notebook.tables.cluster import RankData

_RANK_IN_NAME = re.compile(r"rank[-_]?(\d{1,6})(?!\d)", re.IGNORECASE)
# Earlier times count from a boot, and so differ between hosts.
_YEAR_2001_NS = 10**18
_CLOCK_SKEW_NS, _WRONG_CLOCK_NS = 2 * 10**9, 600 * 10**9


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


def numbered(
    source: Source, outcomes: list[Outcome], doubts: list[Doubt]
) -> tuple[dict[int, RankData], dict[int, RankSource]]:
    """Give each capture its rank, with its path as seen from the folder or archive."""
    ranks: dict[int, RankData] = {}
    origins: dict[int, RankSource] = {}
    unnumbered: list[tuple[RankSource, RankData]] = []
    failures: list[_Failure] = []
    read = [(origin.run, outcome) for origin, outcome in outcomes if not isinstance(outcome, str)]
    # A server's front end, or a launcher, is recorded along with its workers.
    has_workers = any(uses_device(data) or rank_of(run, data) is not None for run, data in read)
    for origin, outcome in sorted(outcomes, key=lambda pair: -pair[0].run.recorded_at):
        name = origin.run.root.name
        rank = rank_of(origin.run, None if isinstance(outcome, str) else outcome)
        if isinstance(outcome, str):
            failures.append(_Failure(rank, origin.run, source.reworded(outcome)))
        elif rank is None and has_workers and not uses_device(outcome):
            message = tr(
                "Left out: it records no rank and no work on a device, as a server's front end "
                "does. If it is a rank, put the number in its name, as in rank0."
            )
            # A process that asked for no device is surely no worker; one that did may have failed.
            is_sure = outcome.info["backend"] == "cpu" and any(uses_device(d) for _, d in read)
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
        raise CaptureError(prose(message, _cause_of_all(failures, source)))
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


def _cause_of_all(failures: list[_Failure], source: Source) -> str:
    """torch_npu parses all captures of a folder in one call, so one command does for raw ranks."""
    first, folder = failures[0], failures[0].run.root.parent
    are_raw = all(
        one.run.parse_command and not one.run.is_parsed and one.run.root.parent == folder
        for one in failures
    )
    command = first.run.parse_command or ""
    if len(failures) < 2 or not are_raw or "analyse(" not in command or source.archive:
        return first.cause
    return tr(
        "They hold raw data only. On a machine with CANN, such as the one that recorded them, run: "
        "{command}"
    ).format(command=command.replace(repr(str(first.run.root)), repr(str(folder))))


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


def uses_device(data: RankData) -> bool:
    has_work = len(data.kernel_totals) or data.steps.device_span_ns.notna().any()
    return data.info["backend"] != "cpu" and bool(has_work or len(data.collectives))


def rank_of(run: Run, data: RankData | None) -> int | None:
    """Return the rank that a run records, else the one in its name, else None."""
    named = _RANK_IN_NAME.search(run.root.name)
    candidates = (run.rank, data.info["rank"] if data else None, named and int(named[1]))
    return next((rank for rank in candidates if isinstance(rank, int) and rank >= 0), None)
