"""Layers that are slower than their like: those that run the same products on the same shapes."""

import math

import numpy as np
import pandas as pd

from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.common.messages import prose, tr, tr_in
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import INTEGER, REAL, TEXT, Column, Table, as_text
from asc_notebook.tables.sharing import shared
from asc_notebook.tables.structure import UNKNOWN_KIND

LIKES = Table(
    "likes",
    "a layer that has a like, in one phase of one kind of step",
    Column("kind", TEXT, "Kind of step, or `other`"),
    Column("phase", TEXT, "Phase, or empty"),
    Column("layer", INTEGER, "Its number"),
    Column("like_ns", REAL, "What its like takes, summed over the steps"),
    Column("against_like", REAL, "Its time over that of its like, in the median step"),
    Column("is_slow", "bool", "Whether that is neither noise nor the model's design"),
)
# Kernels and operators each have only some of these columns.
_READ = (
    *("name", "type", "category", "is_communication", "input_shapes"),
    *("step", "phase", "layer", "start_ns", "duration_ns", "self_ns"),
)
_PASS, _LAYER = ["step", "phase", "layer"], ["kind", "phase", "layer"]
# Of two layers, neither can be called the odd one.
_FEWEST_ALIKE = 3
_SLOW_ON_DEVICE, _SLOW_ON_CPU = 1.25, 1.5
# A slow layer lies this many times as far from its like as the median layer does.
_SPREADS = 5
# Two slow layers alone make a pattern only if they are at most this far apart.
_LONGEST_PERIOD = 8
_SLOW_IF_UNLIKE = 3
# On a CPU, the first layer finds the caches cold.
_SLOW_IF_FIRST_ON_CPU = 2
_PRODUCTS = ("matmul", "convolution", "attention", "moe")
# How often noise alone may mark any layer of a CPU profile.
_BY_CHANCE = 2e-3
# Prefill and decode have these names in every language.
_WHERE = {
    "train": tr_in("where a layer is slow", "train"),
    "mixed": tr_in("where a layer is slow", "mixed"),
    "other": tr_in("where a layer is slow", "other"),
    "forward": tr_in("where a layer is slow", "forward"),
    "backward": tr_in("where a layer is slow", "backward"),
    "optimizer": tr_in("where a layer is slow", "optimizer"),
}


@shared
def layer_work(data: ProfileData) -> pd.DataFrame:
    """The kernels, or without any the operators, that lie in a layer and have times, by start."""
    table = data.ops if data.kernels.empty else data.kernels
    rows = table.loc[table.layer.notna(), [name for name in _READ if name in table]]
    # A collective mostly waits for other ranks, and may run long after its layer has ended.
    is_exchange = rows.category.isin(["communication"]) | rows.get("is_communication", False)
    columns = {
        "step": rows.step.fillna(-1).astype("int64"),
        "phase": rows.phase.fillna(""),
        "layer": rows.layer.astype("int64"),
        "type": rows["type"].fillna(rows["name"]) if "type" in rows else rows["name"],
        "is_exchange": is_exchange.astype(bool),
    }
    work = timed(rows.assign(**columns))
    return work[work.phase != "optimizer"].sort_values("start_ns", kind="stable")


def layer_runs(work: pd.DataFrame) -> pd.DataFrame:
    """`step, phase, layer, start_ns, duration_ns` of each unbroken run of a layer's work."""
    work = work[~work.is_exchange] if "self_ns" not in work else work
    keys = np.array([work.step, pd.factorize(work.phase)[0], work.layer], "int64")
    first = np.flatnonzero(np.diff(keys, prepend=-2).any(axis=0))
    start, end = bounds(work)
    end = np.maximum.reduceat(end, first) if len(first) else end
    # Streams overlap, and one layer's last kernel may outlast the next layer's first.
    end = np.minimum(end, np.append(start[first[1:]], end[-1:]))
    runs = {name: work[name].array.take(first) for name in _PASS}
    return pd.DataFrame(runs | {"start_ns": start[first], "duration_ns": end - start[first]})


def kinds_of_steps(data: ProfileData, steps: pd.Series) -> pd.Series:
    kinds = dict(zip(data.steps.step, data.steps.kind.fillna(UNKNOWN_KIND), strict=True))
    return as_text(steps.map(kinds).astype(object)).fillna(UNKNOWN_KIND)


def slow_layers(data: ProfileData, work: pd.DataFrame | None = None) -> pd.DataFrame:
    """A row of `LIKES` for each layer that has a like. Layers are compared within each step.

    `work` is a part of `layer_work(data)`, for a caller that leaves out some steps.
    """
    if work is None or len(work) == len(layer_work(data)):
        return _likes_in_all_work(data)
    return _likes(data, work)


@shared
def _likes_in_all_work(data: ProfileData) -> pd.DataFrame:
    return _likes(data, layer_work(data))


def _likes(data: ProfileData, work: pd.DataFrame) -> pd.DataFrame:
    # The host's times say nothing of a device's layers.
    if data.kernels.empty and not data.on_cpu:
        return LIKES.empty()
    if work.layer.nunique() < _FEWEST_ALIKE:
        return LIKES.empty()
    passes = _passes(data, work)
    if passes.empty:
        return LIKES.empty()
    figures = {"like_ns": ("like_ns", "sum"), "against_like": ("ratio", "median")}
    table = passes.groupby(_LAYER).agg(**figures).reset_index().assign(is_slow=False)
    least = _SLOW_ON_CPU if data.kernels.empty else _SLOW_ON_DEVICE
    for (kind, phase), layers in table.groupby(["kind", "phase"]):
        ratios = layers.against_like
        slow = layers[(ratios >= least) & (ratios - 1 > _SPREADS * (ratios - 1).abs().median())]
        own = passes[(passes.kind == kind) & (passes.phase == phase)]
        for label, layer, ratio in slow[["layer", "against_like"]].itertuples():
            is_cold = layer == 0 and ratio < _SLOW_IF_FIRST_ON_CPU
            is_real = len(data.kernels) > 0 or (not is_cold and _is_beyond_noise(own, layer))
            table.loc[label, "is_slow"] = is_real and not _is_by_design(layers, ratio)
    return LIKES.conform(table)


def _passes(data: ProfileData, work: pd.DataFrame) -> pd.DataFrame:
    """`kind, like_ns, ratio` for each step, phase and layer that has a like."""
    if (work.step >= 0).any():
        work = work[work.step >= 0]
    own = work[~work.is_exchange]
    if own.empty:
        return own
    types, shapes = (pd.factorize(own[name])[0] for name in ("type", "input_shapes"))
    # A sum of hashes is the same for the same kernels in any order.
    look = (pd.util.hash_array(types * (shapes.max() + 2) + shapes) >> 32).astype("int64")
    # A first layer has another norm or builds a mask, so only the products have to be the same.
    look *= own.category.isin(_PRODUCTS).to_numpy(bool)
    sums = own[_PASS].assign(look=look, time_ns=own.duration_ns.astype("float64"))
    passes = sums.groupby(_PASS).sum()
    if data.kernels.empty:
        # On the CPU, the Python between a layer's operators is part of the layer.
        waiting = work[work.is_exchange].groupby(_PASS).self_ns.sum().astype("float64")
        elapsed = layer_runs(work).groupby(_PASS).duration_ns.sum()
        passes["time_ns"] = elapsed.sub(waiting, fill_value=0)
    passes = passes.reset_index()
    alike = passes.groupby(["step", "phase", "look"]).time_ns
    size, like_ns = alike.transform("size"), alike.transform("median")
    like_ns = like_ns.where(size >= _FEWEST_ALIKE)
    # A layer like no other is built to differ, but hardly to take several times as long.
    longest_ns = like_ns.groupby([passes.step, passes.phase]).transform("max")
    is_odd = (size == 1) & (passes.time_ns >= _SLOW_IF_UNLIKE * longest_ns)
    passes = passes.assign(like_ns=like_ns.mask(is_odd, longest_ns))
    passes = passes[passes.like_ns > 0]
    ratio = passes.time_ns / passes.like_ns
    return passes.assign(kind=kinds_of_steps(data, passes.step), ratio=ratio)


def _is_beyond_noise(passes: pd.DataFrame, layer: int) -> bool:
    """A busy CPU holds up any layer now and then, so a slow one must be slow step after step."""
    is_own = passes.layer == layer
    own, others = np.sort(passes.ratio[is_own]), passes.ratio[~is_own]
    # One step in five may be fast.
    spared = len(own) // 5
    chance = ((others >= own[spared]).sum() + 1) / (len(others) + 2)
    ways = math.comb(len(own), spared) * passes.layer.nunique()
    odds = math.log(ways) + (len(own) - spared) * math.log(chance)
    return bool(own[spared] >= _SLOW_ON_DEVICE and odds < math.log(_BY_CHANCE))


def _is_by_design(layers: pd.DataFrame, ratio: float) -> bool:
    """Whether many layers are about that slow, or every n-th, as with sliding-window attention."""
    slow = layers.layer[layers.against_like - 1 >= (ratio - 1) / 2].to_numpy("int64")
    if len(slow) > max(1, len(layers) / 4):
        return True
    periods = np.unique(np.diff(slow))
    if len(periods) != 1 or (len(slow) == 2 and periods[0] > _LONGEST_PERIOD):
        return False
    return bool(slow[0] <= periods[0] and slow[-1] + periods[0] >= layers.layer.max())


def with_likes(ranking: pd.DataFrame, data: ProfileData) -> pd.DataFrame:
    """Add `against_like` and `is_slow` to the ranking by layer.

    A slow layer has the ratio of the phase and kind of step in which it loses the most.
    """
    likes = slow_layers(data)
    weighted = (likes.against_like * likes.like_ns).groupby(likes.layer).sum()
    ratios = (weighted / likes.like_ns.groupby(likes.layer).sum()).to_dict()
    worst = _worst(likes)
    ratios |= dict(zip(worst.layer, worst.against_like, strict=True))
    names = ranking["name"]
    table = ranking.assign(
        against_like=names.map({str(layer): v for layer, v in ratios.items()}).astype("float64"),
        is_slow=names.isin(as_text(worst.layer)).astype(bool),
    )
    doubt = unjudged = None
    if (table.against_like[~table.is_slow] >= _SLOW_ON_DEVICE).any():
        doubt = tr("A layer that is not marked as slow may differ by noise, or by design.")
    if (table.against_like.isna() & names.str.isdecimal()).any():
        unjudged = tr("A layer without a ratio has too few like it to be judged.")
    if doubt or unjudged:
        table.attrs["note"] = prose(ranking.attrs.get("note"), doubt, unjudged)
    return table


def _worst(likes: pd.DataFrame) -> pd.DataFrame:
    """One row for each slow layer, by the time that is lost."""
    slow = likes[likes.is_slow]
    lost_ns = (slow.against_like - 1) * slow.like_ns
    return slow.loc[lost_ns.sort_values(ascending=False).index].drop_duplicates("layer")


def facts(data: ProfileData) -> list[str]:
    """A phrase on the slowest layer for the card's legend, if any layer is slow."""
    likes = slow_layers(data)
    worst = _worst(likes)
    if worst.empty:
        return []
    first, more = worst.iloc[0], len(worst) - 1
    text = tr("Layer {layer} takes {ratio:.1f}× as long as the usual layer")
    text = text.format(layer=first.layer, ratio=first.against_like)
    # Say where, unless that holds wherever the layer runs.
    own = likes[likes.layer == first.layer]
    where = [first[key] for key in ("kind", "phase") if own[key].nunique() > 1]
    if not own.is_slow.all() and (where := [_WHERE.get(w, w) for w in where if w]):
        text = tr("{fact} in {where}").format(fact=text, where=" ".join(where))
    if more:
        text = tr("{fact}, and {count:,} more stand out").format(fact=text, count=more)
    return [text]
