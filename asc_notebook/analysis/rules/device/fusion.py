"""Runs of operators that one fused operator could replace."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import TimeSet, covered_ns
from asc_notebook.analysis.profile.operation_names import ELEMENTWISE, operation
from asc_notebook.analysis.profile.workload import LOADER
from asc_notebook.analysis.rules import edits
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, time_taken
from asc_notebook.analysis.rules.fixes.catalog import FIXES
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.findings import Finding
from asc_notebook.tables.replay import Edit

# Each pattern has a name, a regular expression over the words of `operation`, and the purpose of
# its fix. Earlier patterns have the first claim on an operator.
_ATTENTION = "matmul (mul|div|add|maskedfill|cast|eq){0,4} softmax (cast|dropout|copy){0,3} matmul"
_PATTERNS = (
    (tr("Attention"), _ATTENTION, "attention"),
    ("RMSNorm", "cast? (pow|mul) mean add (rsqrt mul|sqrt div) cast? mul?", "rms-norm"),
    (tr("Rotary embedding"), "mul neg cat mul add", "rotary"),
    ("GELU", "mul? pow mul add mul tanh add mul{1,2}", "gelu"),
    ("SwiGLU", "silu matmul? mul", "swiglu"),
    ("Conv+BN+ReLU", "conv add? batchnorm+ relu", "fold-norm"),
    ("Conv+BN", "conv add? batchnorm+", "fold-norm"),
)
_NOT_READY_MADE = tr(
    "No ready-made fusion is known for this chip, framework and release. It would take a kernel of "
    "your own."
)
_FEWEST_REPEATS, _LONGEST_RUN = 6, 10
# CANN puts these between the kernels of a pattern.
_FILLERS = ("transdata", "memset", "slice", "stridedslice", "dsagenbitmask")
_OPTIMIZER = r"Optimizer\.step#(?!.*Fused)"
_FUSED_STEP = r"aten::_fused_|npu::npu_(apply|bert_apply)_adam|aclnn(Apply|Fused)"
_HAS_FOREACH = r"SGD|ASGD|[NR]?Adam|AdamW|Ada(max|delta|grad|factor)|RMSprop|Rprop"
_FEWEST_OPTIMIZER_TASKS = 4


def fusion(case: Case) -> Iterator[Finding]:
    case.need_tasks()
    yield from _optimizer(case)
    items = _items(case)
    # Each operator is spelled as one character, so that a regular expression can find the runs.
    letters = {word: chr(0x4E00 + code) for code, word in enumerate(items.word.cat.categories)}
    codes = items.word.cat.codes.to_numpy("uint32") + 0x4E00
    names, free = items["name"].to_numpy(object), np.ones(len(items), dtype=bool)

    def runs(expression: str) -> pd.DataFrame | None:
        """Claim any free items that match, and return them with the number of their `run`."""
        spelled = re.sub(r"[a-z]+", lambda word: letters.get(word[0], "#"), expression)
        text = np.where(free, codes, ord(" ")).astype("<u4").tobytes().decode("utf-32-le")
        spans = [found.span() for found in re.finditer(spelled.replace(" ", ""), text)]
        if not spans:
            return None
        first, last = np.array(spans, dtype="int64").T
        run, members = forest.spread(first, last - first)
        free[members] = False
        return items.iloc[members].assign(
            run=run, label=np.array(_labels(names, spans), object)[run]
        )

    for name, sequence, purpose in _PATTERNS:
        if (members := runs(sequence)) is not None:
            title = tr("{name} runs as separate operators").format(name=name)
            yield _finding(case, members, title, case.fix(purpose) or _NOT_READY_MADE)
            # A run that casts to a wider type and back loses both casts when it is fused.
            casts = members[members.word.isin(["cast"])]
            case.claim(_tasks_of(case, casts[casts.run.duplicated(keep=False)]))
    chain = "|".join(sorted((ELEMENTWISE | {"cast"}) & letters.keys())) or "#"
    members = runs(f"({chain}){{2,{_LONGEST_RUN}}}")
    if members is None:
        return
    members = members[members.run.groupby(members.label).transform("nunique") >= _FEWEST_REPEATS]
    if len(members):
        first = tr("Use operators that do several steps at once, such as addcmul or lerp.")
        fix = case.fix("compile", first="" if case.setup.server else first)
        yield _finding(case, members, tr("Chains of elementwise operators repeat"), fix)


def _items(case: Case) -> pd.DataFrame:
    """What ran, in order: PyTorch's operators where kernels are linked to them, else kernels."""
    tasks = case.tasks
    op, is_free = (
        forest.follow(case.tensor_op, tasks.op.to_numpy("int64")),
        case.is_unclaimed(tasks),
    )
    if (op[is_free] >= 0).any():
        is_linked = is_free & (op >= 0) & ~case.inside(rf"Optimizer\.|{LOADER}", pd.Series(op))
        items = _merged(_times(tasks)[is_linked], op[is_linked], "op")
        items["name"] = case.of_op("name", items.op)
        items = items.iloc[np.argsort(case.op_thread[items.op], kind="stable")]
    else:
        items = tasks[is_free & ~tasks.operation.isin(_FILLERS)].sort_values(
            "stream", kind="stable"
        )
        items = _times(items).assign(op=items.op, name=items.type)
    return items.assign(word=categoricals.rewrite(items["name"], operation)).reset_index(drop=True)


def _times(tasks: pd.DataFrame) -> pd.DataFrame:
    start, duration = tasks.start_ns, tasks.duration_ns
    return pd.DataFrame({"start_ns": start, "end_ns": start + duration, "time_ns": duration})


def _merged(rows: pd.DataFrame, keys: Integers, key_name: str) -> pd.DataFrame:
    """For each key, the first start, the last end and the summed time of its rows."""
    groups = rows.groupby(keys)
    times = [groups.start_ns.min(), groups.end_ns.max(), groups.time_ns.sum()]
    return pd.concat(times, axis=1).reset_index(names=key_name)


def _tasks_of(case: Case, items: pd.DataFrame) -> pd.DataFrame:
    tasks = case.tasks
    op = forest.follow(case.tensor_op, tasks.op.to_numpy("int64"))
    return tasks[((op >= 0) & np.isin(op, items.op)) | tasks.start_ns.isin(items.start_ns.dropna())]


def _labels(names: np.ndarray, spans: list[tuple[int, int]]) -> list[str]:
    """The names in each run: `conv2d + batch_norm`."""
    return [" + ".join(names[first:last]).replace("aten::", "") for first, last in spans]


def _finding(case: Case, members: pd.DataFrame, title: str, fix: str) -> Finding:
    """A fused operator still does the run's products, or else its longest member's work."""
    products = members.time_ns.where(members.word.isin(["matmul", "conv"]), 0)
    runs = _merged(members, members.run.to_numpy(), "run")
    # The members of a run lie side by side.
    first = np.flatnonzero(np.diff(members.run, prepend=-1))
    products_ns = np.add.reduceat(products.to_numpy(), first)
    kept = np.where(
        products_ns > 0, products_ns, np.maximum.reduceat(members.time_ns.to_numpy(), first)
    )
    names, op = members.label.array[first], members.op.to_numpy()[first]
    runs = runs.assign(name=names, op=op, duration_ns=runs.end_ns - runs.start_ns)
    counted = case.counted(len(runs), "such run", "such runs")
    evidence = time_taken(case, runs.assign(duration_ns=runs.time_ns), counted)
    longest = members.time_ns.groupby(members.run).idxmax()[products_ns == 0]
    edit = edits.without_tasks(case, _tasks_of(case, members[products == 0].drop(longest)))
    return blame(case, runs, runs.time_ns - kept, title, evidence, fix, edit=edit)


def _optimizer(case: Case) -> Iterator[Finding]:
    is_step = case.named(_OPTIMIZER)
    owner, op = case.owner(is_step), case.outermost(is_step)
    if not len(op):
        return
    steps = case.calls(op[~np.isin(op, owner[case.named(_FUSED_STEP)])])
    # A closure runs the model inside the optimizer's step.
    steps = steps[~steps.op.isin(owner[case.named(r"aten::(linear|conv\dd|matmul)$")])]
    step = forest.follow(owner, case.tasks.op.to_numpy("int64"))
    is_theirs = np.isin(step, steps.op)
    tasks = case.tasks[is_theirs].assign(op=step[is_theirs])
    if steps.empty or len(tasks) < _FEWEST_OPTIMIZER_TASKS * len(steps):
        return
    kind = steps["name"].iloc[0].partition("#")[2].removesuffix(".step")
    uses_foreach = bool(steps.op.isin(owner[case.named("aten::_foreach_")]).any())
    cost = case.idle.left.during(steps)
    saving_ns = case.idle.take(TimeSet.of(steps))
    if case.data.on_cpu:
        evidence = time_taken(case, tasks, case.counted(len(tasks), "operator", "operators"))
    else:
        evidence = time_taken(case, tasks, case.counted(len(tasks), "kernel", "kernels"))
        if saving_ns:
            idles = tr("The {device} idles for {time} between them.")
            idles = idles.format(device=case.device, time=case.per_step(saving_ns))
            evidence = prose(evidence, idles)
        cost = cost + steps.op.map(tasks.duration_ns.groupby(tasks.op).sum()).fillna(0)
        saving_ns += covered_ns(tasks)
    title = tr("The {kind} optimizer is not fused").format(kind=kind)
    fix = _optimizer_fix(case, kind, uses_foreach)
    cause = tr("Most of the delay comes while the {kind} optimizer steps.").format(kind=kind)
    edit = _fused_steps(case, steps, tasks)
    yield blame(
        case, steps, cost, title, evidence, fix, saving_ns=saving_ns, cause=cause, edit=edit
    )


def _fused_steps(case: Case, steps: pd.DataFrame, tasks: pd.DataFrame) -> Edit:
    """At best one launch is left of an optimizer's step, and it takes as long as the longest."""
    times = tasks.duration_ns.groupby(tasks.op)
    if case.data.on_cpu:
        left = steps.op.map(times.max()) / steps.duration_ns.astype("float64")
        return edits.less_host(case, steps, left.fillna(0).clip(upper=1))
    host = edits.less_host(case, steps, 1 / steps.op.map(times.size()).fillna(1))
    return edits.together(host, edits.shorter(case, tasks.drop(times.idxmax())))


def _optimizer_fix(case: Case, kind: str, uses_foreach: bool) -> str:
    fix = case.fix(f"fused-{kind}") if f"fused-{kind}" in FIXES else ""
    if not fix and not uses_foreach and re.fullmatch(_HAS_FOREACH, kind):
        fix = case.fix("foreach")
    spread = tr(
        "No fused {kind} is known to work for this run. Spread its cost over more samples, with a "
        "larger batch or by accumulating gradients."
    )
    return fix or spread.format(kind=kind)
