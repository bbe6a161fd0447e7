"""Names cut to fit."""


def clipped(text: str, most: int = 1500) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def clipped_within(name: str, most: int) -> str:
    """Keeps the end too, which is where a shape or a line number is."""
    tail = most // 3
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"
