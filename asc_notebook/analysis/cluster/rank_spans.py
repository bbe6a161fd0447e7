"""What a timeline of several ranks keeps of each one's profile: a few lanes of few columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.algorithms.nesting import Nesting
from asc_notebook.analysis.timeline import lanes
from asc_notebook.analysis.timeline.layers import layer_spans
from asc_notebook.common.messages import tr
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import CODED, INTEGER, STEP_RANGE, Category, Column, Table

SPANS = Table(
    "spans",
    "a span of one rank",
    Column("name", CODED, "Name as recorded"),
    Column("category", CODED, "Kind of span"),
    Column("kind", "int8", "Kind of its lane"),
    Column("lane", CODED, "Name of its lane"),
    Column("start_ns", INTEGER, "Start, since `origin_ns`"),
    Column("duration_ns", INTEGER, "Duration"),
    Column("place", CODED, "The `file:line` that ran it"),
)
COLLECTIVES_LANE = tr("Collectives")
# Deeper calls are most of a trace, and say little about why a rank is late.
HOST_LEVELS = 4
_OWN_THREADS = 2
_ON_HOST = (*Category.OPERATORS, Category.LINE, Category.GC)


class RankSpans(NamedTuple):
    origin_ns: int
    spans: pd.DataFrame
    sources: dict[str, str]


def rank_spans(data: ProfileData) -> RankSpans:
    places = _places(data.ops)

    def lane(rows: pd.DataFrame, kind: int, **columns: object) -> pd.DataFrame:
        op = forest.positions(rows.op, data.ops.index)
        rows = rows.filter(SPANS.column_names).assign(kind=kind, **columns)
        return SPANS.conform(rows.assign(place=places.take(op, allow_fill=True)))

    events, kernels = timed(data.events), timed(data.kernels)
    is_gloo = categoricals.where(events["name"], lambda name: name.startswith("gloo:"))
    is_step = categoricals.where(events["name"], lambda name: name.startswith(STEP_RANGE))
    is_host = events.category.isin(_ON_HOST).to_numpy()
    host = _outer_levels(events[is_host & ~is_gloo & ~is_step])
    # On the CPU that table would only repeat Gloo's calls.
    listed = timed(data.collectives[:0] if data.on_cpu else data.collectives)
    communicating = [
        listed.assign(op=data.kernels.op.reindex(listed.kernel.fillna(-1)).array),
        kernels[kernels.is_communication & ~kernels.index.isin(listed.kernel.dropna())],
        events[is_host & is_gloo],
    ]
    computing = kernels[~kernels.is_communication]
    parts = [
        lane(host, lanes.OPERATORS, lane=_host_lanes(host)),
        lane(layer_spans(data), lanes.LAYERS, lane=tr("Layers")),
        lane(computing, lanes.DEVICE, lane=tr("Kernels"), category=Category.KERNEL),
        *(lane(rows, lanes.COLLECTIVES, lane=COLLECTIVES_LANE) for rows in communicating),
    ]
    return RankSpans(data.origin_ns, categoricals.pruned(categoricals.concat(parts)), data.sources)


def _places(ops: pd.DataFrame) -> pd.Categorical:
    """Each operator's `file:line`, with one text for each distinct line."""
    lines = ops.groupby(["file", "line"], sort=False)
    codes = lines.ngroup().fillna(-1).to_numpy("int64")
    return categoricals.from_codes(codes, (f"{file}:{line}" for file, line in lines.size().index))


def _outer_levels(events: pd.DataFrame) -> pd.DataFrame:
    threads = events.thread.cat.codes.to_numpy("int64")
    return events[forest.depths(Nesting(threads, *bounds(events)).parent) < HOST_LEVELS]


def _host_lanes(events: pd.DataFrame) -> pd.Series:
    """The busiest threads keep their names, and the others share a lane."""
    busy = events.duration_ns.groupby(events.thread, observed=True).sum()
    own = set(busy.nlargest(_OWN_THREADS + (len(busy) == _OWN_THREADS + 1)).index)
    names = np.array([*events.thread.cat.categories, None], dtype=object)
    shown = (name if name in own else tr("Other threads") for name in names)
    codes = events.thread.cat.codes.to_numpy("int64") % len(names)
    return pd.Series(categoricals.from_codes(codes, shown), events.index)
