"""A module's place among the modules that called it."""

from collections.abc import Iterable

# It stands before the name of every node of the backward pass, and says nothing.
AUTOGRAD = "autograd::engine::evaluate_function: "
# No view has room for more, and whole chains would cost the square of their length.
_LONGEST_CHAIN = 64


def module_tree(used: Iterable[str], parents: dict[str, str]) -> tuple[list[str], list[int]]:
    """These modules and those around them, each after its parent, and that parent's position.

    Shared modules can call one another. Such a cycle is cut where it closes.
    """
    position: dict[str, int] = {}
    above: list[int] = []
    for module in used:
        new: dict[str, None] = {}
        outer: str | None = module
        while outer and outer not in position and outer not in new:
            new[outer] = None
            outer = parents.get(outer)
        parent = position.get(outer or "", -1)
        for link in reversed(new):
            above.append(parent)
            position[link] = parent = len(position)
    return list(position), above


def module_chains(used: Iterable[str], parents: dict[str, str]) -> dict[str, tuple[str, ...]]:
    """From the outermost module down to each. A very long chain skips to its end."""
    modules, above = module_tree(used, parents)
    chains: dict[str, tuple[str, ...]] = {"": ()}
    for module, parent in zip(modules, above, strict=True):
        outer = chains[modules[parent]] if parent >= 0 else ()
        chains[module] = (*outer[: _LONGEST_CHAIN - 1], module)
    return chains


def short_name(module: str, parents: dict[str, str]) -> str:
    """`gpt.h.0.attn` is `attn` inside `gpt.h.0`. A bare number keeps the name before it."""
    own = module.removeprefix(f"{parents.get(module)}.")
    return ".".join(module.rsplit(".", 2)[-2:]) if own.isdigit() else own
