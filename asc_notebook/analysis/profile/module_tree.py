"""The modules as a tree: cut at a depth, with repeated modules folded, or below some of them."""

import re
from collections import defaultdict
from collections.abc import Callable

from asc_notebook.analysis.graph.hierarchy import module_chains
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.sharing import shared

# The profiler names a module by its class and a serial number. A live recording has its path.
_SERIAL = re.compile(r"([^.]+)_\d+")
_Chains = dict[str, tuple[str, ...]]


@shared
def chains_of(data: ProfileData) -> _Chains:
    """For each module that ran or called one that did, those from the outermost down to it."""
    chains = module_chains(data.ops.module.dropna().unique().tolist(), data.module_parents)
    return {module: chain for module, chain in chains.items() if chain}


@shared
def folded_names(data: ProfileData) -> dict[str, str]:
    """For each module, the name that it shares with its repeats.

    `model.layers.3.mlp` gives `model.layers.*.mlp`. The profiler's `Linear_17` says nothing alone,
    so it gives `Qwen2Model_0.Qwen2DecoderLayer_*.Qwen2MLP_*.Linear_*`. A module without repeats
    keeps its name.
    """
    chains = chains_of(data)
    if all(map(_SERIAL.fullmatch, chains)):
        return _folded_by_class(chains)
    firsts = data.ops[["module", "name"]].dropna().drop_duplicates("module")
    return _folded_by_path(chains, dict(zip(firsts.module, firsts["name"], strict=True)))


def row_names(data: ProfileData, depth: int | None, fold: bool) -> dict[str, str]:
    """For each module, the row that its time goes to. The outermost modules have depth 0."""
    folded = folded_names(data) if fold else {}
    levels = None if depth is None else depth + 1
    rows = {module: chain[:levels][-1] for module, chain in chains_of(data).items()}
    return {module: folded.get(row, row) for module, row in rows.items()}


def shown_module(name: str) -> str:
    """A child of a Sequential model has only a number for a path, so it is shown as `[3]`."""
    return re.sub(r"^[0-9]+(?=\.|$)", r"[\g<0>]", name)


def with_children(data: ProfileData, is_wanted: Callable[[str], object]) -> list[str]:
    """The modules that are wanted by their name or their folded name, and all below them."""
    folded = folded_names(data)
    wanted = {module for module, name in folded.items() if is_wanted(module) or is_wanted(name)}

    def lies_in_wanted(module: str) -> bool:
        # A list of modules is never called, so only the paths of its members name it.
        paths = (module[: dot.start()] for dot in re.finditer(r"\.", module))
        return module in wanted or any(map(is_wanted, paths))

    roots = set(filter(lies_in_wanted, folded))
    return [module for module, chain in chains_of(data).items() if not roots.isdisjoint(chain)]


def _folded_by_path(chains: _Chains, first_operator: dict[str, str]) -> dict[str, str]:
    """Numbers become `*`, except those of a Sequential's unlike leaves, such as Linear and ReLU."""
    holders = {chain[-2] for chain in chains.values() if len(chain) > 1}

    def starred(path: str) -> str:
        return ".".join("*" if part.isdecimal() else part for part in path.split("."))

    looks: dict[str, set[str | None]] = defaultdict(set)
    for module in chains:
        looks[starred(module)].add(None if module in holders else first_operator.get(module))
    folded = {}
    for module in chains:
        name, number = starred(module), module.rpartition(".")[2]
        is_unlike = number.isdecimal() and module not in holders and len(looks[name]) > 1
        folded[module] = name[:-1] + number if is_unlike else name
    return folded


def _folded_by_class(chains: _Chains) -> dict[str, str]:
    """Modules of one class fold if their parents do. A Sequential is known by what it holds."""
    classes = {module: module.rpartition("_")[0] for module in chains}
    held: dict[str, set[str]] = defaultdict(set)
    for module, chain in chains.items():
        if len(chain) > 1 and classes[chain[-2]] == "Sequential":
            held[chain[-2]].add(classes[module])
    repeats: dict[object, list[str]] = defaultdict(list)
    for module, chain in chains.items():
        repeats[tuple((classes[link], *sorted(held[link])) for link in chain)].append(module)
    folded: dict[str, str] = {}
    # A parent comes before its children.
    for first, *others in repeats.values():
        outer = [folded[parent] for parent in chains[first][-2:-1]]
        name = ".".join([*outer, f"{classes[first]}_*"]) if others else first
        folded |= dict.fromkeys((first, *others), name)
    return folded
