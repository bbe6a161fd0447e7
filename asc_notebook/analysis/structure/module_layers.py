"""The model's layers, from recorded modules: numbered siblings that are built alike."""

import re
from collections import Counter, defaultdict

import numpy as np

from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.graph.hierarchy import module_tree

# A live recording names `model.layers.3`, and a profiler `Qwen2DecoderLayer_3`.
_NUMBERED = re.compile(r"(.*\.|[A-Z]\w*_|)(\d{1,9})")
_NUMBER = re.compile(r"\d+")
# A container groups layers into stages, and is none itself.
_CONTAINERS = ("Sequential_", "ModuleList_")


def layers_of_modules(modules: list[str], parents: dict[str, str]) -> Integers:
    """Each module's layer, or -1. The modules come in the order in which they first ran.

    Stacks of layers, such as an encoder and a decoder, are numbered on in the order of their calls.
    """
    names, above = module_tree(modules, parents)
    children: dict[int, set[str]] = defaultdict(set)
    for name, parent in zip(names, above, strict=True):
        if parent >= 0:
            children[parent].add(_NUMBER.sub("", name.removeprefix(f"{names[parent]}.")))
    stacks: dict[tuple[int, str], dict[int, int]] = defaultdict(dict)
    for position in sorted(children):
        found = _NUMBERED.fullmatch(names[position])
        if found and found[1] not in _CONTAINERS:
            stacks[above[position], found[1]][position] = int(found[2])

    layer, count = np.full(len(names) + 1, -1), 0
    for (parent, _), members in stacks.items():
        blocks = _alike(sorted(members, key=members.__getitem__), children)
        if len(blocks) > 1 and not _lies_in_layer(parent, above, layer):
            layer[blocks] = count + np.arange(len(blocks))
            count += len(blocks)
    for position, parent in enumerate(above):
        layer[position] = max(layer[position], layer[parent])
    position_of = {name: position for position, name in enumerate(names)}
    return layer[[position_of.get(name, -1) for name in modules]].astype("int64")


def _alike(members: list[int], children: dict[int, set[str]]) -> list[int]:
    """The members of whose children at least half are found in another member too."""
    uses = Counter(child for member in members for child in children[member])
    return [
        member
        for member in members
        if 2 * sum(uses[child] > 1 for child in children[member]) >= len(children[member])
    ]


def _lies_in_layer(position: int, above: list[int], layer: Integers) -> bool:
    while position >= 0 and layer[position] < 0:
        position = above[position]
    return position >= 0
