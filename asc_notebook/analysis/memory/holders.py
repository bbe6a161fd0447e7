"""Live blocks, grouped by who holds them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from asc_notebook.tables.memory.use import CPP_CODE, GRAPH, HOLDERS, Block, Holder, shape_text

# Another holder that shares less than this part of a row's bytes is not worth naming.
_NOTABLE_SHARE = 0.01
_MOST_OTHERS = 12


def holders_table(blocks: Iterable[Block]) -> pd.DataFrame:
    """A row for each holder, largest first. Each block counts for its first holder only."""
    groups: dict[str, list[Block]] = defaultdict(list)
    for block in blocks:
        groups[block.holder.name if block.holder else CPP_CODE].append(block)
    table = HOLDERS.conform(pd.DataFrame([_row(name, group) for name, group in groups.items()]))
    return table.sort_values("size_bytes", ascending=False, kind="stable", ignore_index=True)


def _row(name: str, blocks: list[Block]) -> dict[str, object]:
    size = sum(block.size_bytes for block in blocks)
    largest = max(blocks, key=lambda block: block.size_bytes)
    shared: Counter[Holder] = Counter()
    for block in blocks:
        for hold in block.holds[1:]:
            shared[hold.holder] += block.size_bytes
    sharers = shared.most_common(_MOST_OTHERS)
    others = [holder for holder, part in sharers if part >= _NOTABLE_SHARE * size]
    own = [hold.holder for hold in largest.holds[:1]]
    return {
        "holder": name,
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
    """The code that makes all these holders let go.

    Parts are cleared before the variables that lead to them are deleted, and a collection is last.
    """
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
