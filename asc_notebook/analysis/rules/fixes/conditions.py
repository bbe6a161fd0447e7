"""What a fix needs, and the words that say so where a capture cannot tell."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from asc_notebook.analysis.rules.fixes.setup import Setup
from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.hardware.chips import SERIES


class Need(NamedTuple):
    """Something that a fix needs, and that the capture does not show to be there."""

    name: str


# What the user has to check before trying a fix: a need, or a whole sentence.
Proviso = Need | str
# A condition gives True if it holds, False if it does not, and a proviso if that is unknown.
Condition = Callable[[Setup], bool | Proviso]

_VERSION = re.compile(r"(\d+)\.(\d+)(?:\.(\d+))?(\.?(?:a|b|rc|dev))?(?:\.post(\d+))?")
# torch_npu is released for several versions of torch at once, and each release is for one CANN.
# For each CANN and torch, this is the `.postN` of the first wheel. From _LATER_TORCH on, every
# wheel is recent enough.
_FIRST_WHEELS = {
    "8.0": {(2, 1, 0): 10, (2, 3, 1): 4, (2, 4, 0): 2},
    "8.1": {(2, 1, 0): 12, (2, 3, 1): 6, (2, 4, 0): 4},
}
_LATER_TORCH = (2, 5, 1)


class _Version(NamedTuple):
    torch: tuple[int, int, int]
    post: int
    is_preview: bool


def _parsed(text: object) -> _Version | None:
    if not (found := _VERSION.match(str(text))):
        return None
    major, minor, patch, post = (int(found[group] or 0) for group in (1, 2, 3, 5))
    return _Version((major, minor, patch), post, bool(found[4]))


def joined(names: list[str], *, either: bool = False) -> str:
    """List names as in `a, b and c`, or as in `a, b or c`."""
    *others, last = names
    pair = tr("{others} or {last}") if either else tr("{others} and {last}")
    return pair.format(others=listed(others, len(others)), last=last) if others else last


def with_proviso(fix: str, proviso: str) -> str:
    # Chinese sets no space between sentences, so brackets after a full stop would join the next.
    fix, proviso = (sentence.removesuffix("。") for sentence in (fix, proviso))
    return tr("{fix} ({proviso})").format(fix=fix, proviso=proviso)


def _any_of(series: frozenset[str]) -> str:
    return joined([name for name in SERIES if name in series], either=True)


def chip(*series: str) -> Condition:
    """The chip is of one of these series. The proviso names the shorter list."""

    def check(setup: Setup) -> bool | Proviso:
        able, unable = setup.series & set(series), setup.series - set(series)
        if not able or not unable:
            return bool(able)
        if len(unable) < len(able):
            return tr("It does not work on chip series {series}.").format(series=_any_of(unable))
        return Need(tr("chip series {series}").format(series=_any_of(able)))

    return check


def wheel_for_cann(release: Literal["8.0", "8.1"]) -> Condition:
    """torch_npu is the one that was released for this CANN, or a later one."""

    def check(setup: Setup) -> bool | Proviso:
        version = _parsed(setup.torch_npu)
        if version is None or (version.is_preview and version.torch == _LATER_TORCH):
            return Need(tr("torch_npu for CANN {release} or later").format(release=release))
        first = _FIRST_WHEELS[release].get(version.torch)
        return version.torch >= _LATER_TORCH if first is None else version.post >= first

    return check


def torch_version(accepts: Callable[[tuple[int, int, int]], bool], need: str) -> Condition:
    def check(setup: Setup) -> bool | Proviso:
        version = _parsed(setup.torch)
        return Need(need) if version is None else accepts(version.torch)

    return check


def torch_since(major: int, minor: int) -> Condition:
    need = tr("torch {major}.{minor} or later").format(major=major, minor=minor)
    return torch_version(lambda torch: torch >= (major, minor), need)


def fact(name: str, wanted: object, proviso: str | None = None) -> Condition:
    """A field of Setup has this value. Without a proviso, an unknown value rules the fix out."""

    def check(setup: Setup) -> bool | Proviso:
        value = getattr(setup, name)
        return proviso if value is None and proviso else value == wanted

    return check


def known(condition: Condition) -> Condition:
    """The condition is known to hold."""
    return lambda setup: condition(setup) is True


def may_be_inference(setup: Setup) -> bool:
    """A forward pass alone may still be part of training, so the fix's text says "inference"."""
    return not setup.trains


def triton(setup: Setup) -> bool | Proviso:
    """A package can be installed, so its absence rules nothing out."""
    return bool(setup.has_triton) or Need(tr("the triton-ascend package"))


def allocator_lacks(pattern: str, proviso: str | None = None) -> Condition:
    """PYTORCH_NPU_ALLOC_CONF has no setting that matches."""

    def check(setup: Setup) -> bool | Proviso:
        if setup.allocator is None:
            return proviso or True
        return not re.search(pattern, setup.allocator)

    return check
