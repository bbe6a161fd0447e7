"""Finds lines and modules in the stacks and Python spans that a profiler recorded."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers, follow, levels, nearest
from asc_notebook.algorithms.intervals import bounds
from asc_notebook.algorithms.nesting import Nesting
from asc_notebook.assemble.attribution.sites import Site, Sites
from asc_notebook.assemble.operators import Operators
from asc_notebook.common.messages import tr
from asc_notebook.common.own_code import is_own
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import STEP_RANGE, Category
from asc_notebook.tables.source_text import MODULE_FRAME, STACK_FRAME

# Limits in characters, which allow hundreds of frames. Keeping the whole stacks of a deep recursion
# would cost the square of its depth.
_LONGEST_STACK, _LONGEST_FRAME = 50_000, 1000


def recorded_sites(capture: Capture, operators: Operators, include: tuple[str, ...]) -> Sites:
    spans = capture.spans[["name", "thread_id", "start_ns", "duration_ns"]]
    is_python = (capture.spans.category == Category.PYTHON).to_numpy()
    is_module = is_python & categoricals.where(
        spans.name, lambda name: name.startswith(MODULE_FRAME)
    )
    stack = operators.frame["stack"].astype("category")
    if stack.isna().all() and (is_python & ~is_module).any():
        stack = _stacks_from_spans(spans[is_python & ~is_module], operators)
        message = tr(
            "The recorded stacks name functions, not the lines inside them, so `line` is the line "
            "of each function's `def`. Their paths are shortened too, so only well-known packages "
            "count as libraries. %%npuprof records exact lines."
        )
        capture.problems.info(message)
    # The vendor's inner calls have no stack. A step's stack is of the moment when it began.
    code = stack.cat.codes.to_numpy("int64")
    is_step = categoricals.where(operators.frame.name, lambda name: name.startswith(STEP_RANGE))
    site = follow(code, nearest(operators.parent, (code >= 0) & ~is_step))
    site_of = site_reader(include)
    sites = Sites(site, np.full(len(operators), -1), [*map(site_of, stack.cat.categories)])
    if is_module.any():
        _add_modules(sites, spans[is_module], operators)
    return sites


def site_reader(include: tuple[str, ...]) -> Callable[[str], Site]:
    """Return a function that finds the user's innermost line in a stack."""
    own = cache(partial(is_own, include=include))

    def site_of(stack: str) -> Site:
        frame = next((frame for frame in STACK_FRAME.finditer(stack) if own(frame[1])), None)
        return Site(stack, frame[1], int(frame[2])) if frame else Site(stack)

    return site_of


def _around(spans: pd.DataFrame, operators: Operators) -> tuple[Integers, Integers]:
    """Each span's parent, and the innermost span that was running as each operator began."""
    nesting = Nesting(spans.thread_id.to_numpy("int64"), *bounds(spans))
    return nesting.parent, nesting.innermost(operators.thread, operators.start, operators.start)


def _add_modules(sites: Sites, spans: pd.DataFrame, operators: Operators) -> None:
    parent, innermost = _around(spans, operators)
    code, names = pd.factorize(spans.name)
    sites.modules = [name.removeprefix(MODULE_FRAME) for name in names]
    sites.module = follow(code, innermost)
    calls = pd.DataFrame({"inner": code, "outer": follow(code, parent)})
    calls = calls[(calls.outer >= 0) & (calls.outer != calls.inner)].drop_duplicates("inner")
    sites.module_parents = {sites.modules[i]: sites.modules[o] for i, o in calls.to_numpy()}


def _stacks_from_spans(spans: pd.DataFrame, operators: Operators) -> pd.Series:
    """Build each operator's stack from the spans of the Python calls around it."""
    parent, innermost = _around(spans, operators)
    name, names = pd.factorize(spans.name)
    # Spans with the same name and callers share a chain. A link is an outer chain and a name.
    chain = np.full(len(spans), -1)
    links: list[tuple[int, int]] = []
    for level in levels(parent):
        codes, keys = pd.factorize((follow(chain, parent[level]) + 1) * len(names) + name[level])
        chain[level] = codes + len(links)
        links += [(key // len(names) - 1, key % len(names)) for key in keys.tolist()]
    texts = [name[:_LONGEST_FRAME] for name in names]

    def text(link: int) -> str | None:
        frames, length = [], 0
        while link >= 0 and length < _LONGEST_STACK:
            link, frame = links[link]
            frames.append(texts[frame])
            length += len(texts[frame])
        return "\n".join(frames + ["(outer frames left out)"] * int(link >= 0)) or None

    codes, used = pd.factorize(follow(chain, innermost))
    return pd.Series(categoricals.from_codes(codes, map(text, used)))
