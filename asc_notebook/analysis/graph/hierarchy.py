"""The tree of modules and of the operator calls inside them, with repeated calls merged."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.graph.module_paths import module_tree
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import STEP_RANGE

_SHAPES_LISTED = 3


class Hierarchy(NamedTuple):
    # Columns name, kind, module, count and input_shapes.
    nodes: pd.DataFrame
    parent: Integers
    node_of_op: Integers


def hierarchy_of(data: ProfileData) -> Hierarchy:
    ops = data.ops
    modules, parents = module_tree(ops.module.dropna().unique().tolist(), data.module_parents)
    module = pd.Index(modules, dtype=object).get_indexer(ops.module.astype(object))
    is_step = ops.name.str.startswith(STEP_RANGE).to_numpy(bool)
    # An operator hangs from its caller, unless a module began between the two.
    caller = forest.positions(ops.parent, ops.index)
    hangs_from_module = (forest.follow(module, caller) != module) | np.append(is_step, True)[caller]
    caller[hangs_from_module] = -1

    name, names = pd.factorize(ops.name)
    node_of_op, texts = np.full(len(ops), -1), names.tolist()
    rows = [(label, "module", label) for label in modules]
    for level in forest.levels(caller):
        level = level[~is_step[level]]
        above = np.where(caller[level] >= 0, node_of_op[caller[level]], module[level])
        codes, keys = pd.factorize((above + 1) * len(names) + name[level])
        node_of_op[level] = codes + len(rows)
        for key in keys.tolist():
            parent = key // len(names) - 1
            rows.append((texts[key % len(names)], "op", rows[parent][2] if parent >= 0 else ""))
            parents.append(parent)

    nodes, tree = pd.DataFrame(rows, columns=["name", "kind", "module"]), np.array(parents, "int64")
    calls = forest.sum_into(node_of_op, np.ones(len(ops), dtype="int64"), len(nodes))
    nodes["count"] = np.where(nodes.kind == "module", forest.subtree_sums(tree, calls), calls)
    shapes = pd.DataFrame({"node": node_of_op, "shapes": ops.input_shapes.array}).dropna()
    shapes = shapes.drop_duplicates().groupby("node").head(_SHAPES_LISTED)
    listed = shapes.groupby("node").shapes.agg(" | ".join).astype(object)
    nodes["input_shapes"] = listed.reindex(nodes.index, fill_value="")
    return Hierarchy(nodes, tree, node_of_op)
