"""All that a profile holds, as plain data. It is kept beside a file, to check the file against."""

import math
from pathlib import Path

import msgspec

import asc_notebook as an
from asc_notebook.store.npuprof import _STORED
from asc_notebook.tables import schema

KEPT = Path(__file__).parent / "kept"
GROUPINGS = ("op", "type", "line", "module")


def _table(frame):
    columns = {
        name: {
            # pandas 2 and 3 name the same type of text differently.
            "dtype": "text" if values.dtype == schema.TEXT else str(values.dtype),
            "values": values.astype(object).where(values.notna(), None).tolist(),
        }
        for name, values in frame.items()
    }
    return {"labels": frame.index.tolist(), "columns": columns}


def _graph(graph):
    nodes = {str(node): [data["name"], data["module"]] for node, data in graph.nodes(data=True)}
    edges = {
        f"{source} {target}": [data.get(key) for key in ("shape", "dtype", "bytes")]
        for source, target, data in graph.edges(data=True)
    }
    return {"kind": graph.graph["kind"], "nodes": nodes, "edges": edges}


def profile_content(profile):
    data = profile._data
    return {
        "info": profile.info,
        "origin_ns": profile.origin_ns,
        "sources": profile.sources,
        "module_parents": data.module_parents,
        "tables": {table.name: _table(getattr(data, table.name)) for table in _STORED},
        "graph": _graph(profile.graph()),
    }


def _rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("index")


def baseline_content(side):
    """The figures that `compare` takes from a profile or a summary."""
    result = an.compare(side, side)
    rankings = {
        by: _rows(result.top(by).set_index("name").filter(regex="baseline|code"))
        for by in GROUPINGS
    }
    counters = {
        f"{row.kernels} {row.counter}": row.baseline for row in result.counters.itertuples()
    }
    return {**rankings, "summary": _rows(result.summary()[["baseline"]]), "counters": counters}


def compared_content(side):
    """The figures that `compare` takes from a job or a kernel, or from its JSON file."""
    result = an.compare(side, side)
    return {
        "summary": _rows(result.summary()[["baseline"]]),
        "table": _table(result.table.filter(regex="name|baseline")),
    }


def write_json(content, file):
    file.write_bytes(msgspec.json.encode(content) + b"\n")


def write_content(profile, file):
    write_json({"profile": profile_content(profile), "baseline": baseline_content(profile)}, file)


def differences(kept, found, path=""):
    """Where `found` lacks or alters something of `kept`. Added keys are no difference."""
    # Only a figure that is worked out stands alone. A table's values are a list, and are exact.
    if isinstance(kept, float) and isinstance(found, float) and math.isclose(kept, found):
        return []
    if not isinstance(kept, dict) or not isinstance(found, dict):
        return [] if kept == found else [f"{path} was {kept!r:.200}, and is {found!r:.200}"]
    return [
        difference
        for key, value in kept.items()
        for difference in (
            differences(value, found[key], f"{path}/{key}")
            if key in found
            else [f"{path}/{key} is gone"]
        )
    ]
