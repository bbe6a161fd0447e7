"""A module's place among the modules that called it."""

# It stands before the name of every node of the backward pass, and says nothing.
AUTOGRAD = "autograd::engine::evaluate_function: "


def module_chain(module: str, parents: dict[str, str]) -> list[str]:
    """From the outermost module down to this one. Empty for no module."""
    chain = [module] if module else []
    while chain and (outer := parents.get(chain[-1])) and outer not in chain:
        chain.append(outer)
    return chain[::-1]


def short_name(module: str, parents: dict[str, str]) -> str:
    """`gpt.h.0.attn` is `attn` inside `gpt.h.0`. A bare number keeps the name before it."""
    own = module.removeprefix(f"{parents.get(module)}.")
    return ".".join(module.split(".")[-2:]) if own.isdigit() else own
