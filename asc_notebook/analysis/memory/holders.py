"""Live blocks, grouped by who holds them."""

import re
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from asc_notebook.tables.memory.use import GRAPH, HOLDERS, Block, Holder, shape_text

# Another holder of less than this part is not worth deleting.
_NOTABLE_SHARE = 0.01
_MOST_OTHERS = 12


def holders_table(blocks: Iterable[Block]) -> pd.DataFrame:
    groups: dict[str | None, list[Block]] = defaultdict(list)
    for block in blocks:
        groups[block.holds[0].holder.name if block.holds else None].append(block)
    rows = [_row(name, group) for name, group in groups.items()]
    rows.sort(key=lambda row: -row["size_bytes"])  # type: ignore[operator]
    return HOLDERS.conform(pd.DataFrame(rows))


def _row(name: str | None, blocks: list[Block]) -> dict[str, object]:
    size = sum(block.size_bytes for block in blocks)
    largest = max(blocks, key=lambda block: block.size_bytes)
    shared: dict[Holder, int] = defaultdict(int)
    for block in blocks:
        for hold in block.holds[1:]:
            shared[hold.holder] += block.size_bytes
    others = [holder for holder, part in shared.items() if part >= _NOTABLE_SHARE * size]
    others = sorted(others, key=lambda holder: -shared[holder])[:_MOST_OTHERS]
    own = [hold.holder for hold in largest.holds[:1]]
    return {
        "holder": name or "C++ code",
        "size_bytes": size,
        "storages": len(blocks),
        "graph_bytes": sum(b.size_bytes for b in blocks if b.holds and b.holds[0].through == GRAPH),
        "shape": shape_text(largest.shape),
        "dtype": largest.dtype,
        "file": largest.site.file,
        "line": largest.site.line,
        "also_held_by": ", ".join(other.name for other in others) or None,
        "free": _statements([*own, *others]) or None,
    }


def _statements(holders: list[Holder]) -> str:
    """In an order that runs: parts before the variables that lead to them, collection last."""
    if len(holders) == 1:
        return holders[0].release
    statements = list(dict.fromkeys(holder.release for holder in holders))
    variables = [s[4:] for s in statements if s.startswith("del ") and s[4:].isidentifier()]
    magics = [statement for statement in statements if statement.startswith("%")]
    collecting = [statement for statement in statements if "gc.collect" in statement]
    done = {*magics, *collecting, *(f"del {variable}" for variable in variables)}
    first = [statement for statement in statements if statement and statement not in done]
    # A variable that is deleted takes its parts along, such as an LSTM's own list of its weights.
    first = [statement for statement in first if _variable_of(statement) not in variables]
    first += [f"del {', '.join(variables)}"] if variables else []
    return "\n".join(filter(None, ["; ".join(first), *magics, *collecting]))


def _variable_of(statement: str) -> str:
    return re.split(r"[.\[]", statement.removeprefix("del "), maxsplit=1)[0]
