"""Phases and modules as spans, from the first operator that ran in them to the last."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.analysis.graph.module_paths import module_chains, short_name
from asc_notebook.tables import schema
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import Category

MODULES = "Modules"
# A category of the timeline alone.
SCOPE = "scope"


def scope_spans(data: ProfileData) -> pd.DataFrame:
    """Rows shaped as `events`, each before those inside it. Empty if no module was recorded."""
    calls = _outermost_calls(data) if data.ops.module.notna().any() else data.events[:0]
    if calls.empty:
        return schema.EVENTS.empty()
    ops = data.ops.loc[calls.op, ["phase", "module", "step"]]
    module, modules = pd.factorize(ops.module)
    phase, phases = pd.factorize(ops.phase)
    chain_of = module_chains(modules, data.module_parents)
    chains = [*(chain_of[name] for name in modules), ()]
    start, end = bounds(calls)
    setting = np.array([calls.thread.cat.codes, ops.step.fillna(-1).to_numpy("int64"), phase])
    # Gradients are accumulated between one module's backward calls, and do not end it.
    interrupts = (module >= 0) | (ops.phase != "backward").to_numpy(bool)
    levels = [(phase, list(phases), np.arange(len(ops)))]
    for depth in range(max(map(len, chains))):
        codes, names = pd.factorize(
            pd.Series([c[depth] if depth < len(c) else None for c in chains])
        )
        labels = [short_name(name, data.module_parents) for name in names]
        levels.append((codes[module], labels, np.flatnonzero(interrupts)))
    found = []
    for key, labels, rows in levels:
        changes = np.diff(np.vstack([setting, key])[:, rows], prepend=-2).any(axis=0)
        first, last = rows[changes], rows[np.roll(changes, -1)]
        first, last = first[key[first] >= 0], last[key[first] >= 0]
        columns = {
            "name": np.array(labels, dtype=object)[key[first]],
            "thread": calls.thread.array[first],
            "start_ns": start[first],
            "duration_ns": end[last] - start[first],
        }
        found.append(pd.DataFrame(columns))
    spans = pd.concat(found, ignore_index=True).assign(category=SCOPE, process=MODULES)
    return schema.EVENTS.conform(spans)


def _outermost_calls(data: ProfileData) -> pd.DataFrame:
    """The operators' events that lie in no other operator, by thread and then by time."""
    ops, events = data.ops, data.events
    calls = timed(events[(events.category == Category.OP) & events.op.isin(ops.index)])

    # On Ascend a named range is an operator too, and one that holds modules must not hide them.
    is_call = ops["name"].str.contains("::", regex=False, na=False).to_numpy(bool)
    parent = forest.positions(ops.parent, ops.index)
    inside = forest.follow(forest.nearest(parent, is_call), parent) >= 0
    outermost = calls[calls.op.isin(ops.index[is_call & ~inside])]
    return outermost.sort_values(["thread", "start_ns"])
