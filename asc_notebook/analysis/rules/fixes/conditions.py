"""What a fix needs, and the words that say so where a capture cannot tell."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from asc_notebook.analysis.rules.fixes.setup import Setup
from asc_notebook.common.messages import tr
from asc_notebook.hardware.chips import SERIES


class Proviso(NamedTuple):
    words: str
    # Whether the words are a thing, which goes into the list after "needs".
    is_need: bool = False


# True if it holds, False if it does not, and otherwise what the user has to check.
Condition = Callable[[Setup], bool | Proviso]

_VERSION = re.compile(r"(\d+)\.(\d+)(?:\.(\d+))?(\.?(?:a|b|rc|dev))?(?:\.post(\d+))?")
# torch_npu is released for several versions of torch at once, and each release is for one CANN.
# These are the first wheels of a release. Later versions of torch have only later releases.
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


def joined(words: list[str], last: str) -> str:
    return f" {last} ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _any_of(series: frozenset[str]) -> str:
    names = joined([name for name in SERIES if name in series], "or")
    return f"an {names}" if names.startswith("A") else f"a {names}"


def chip(*series: str) -> Condition:
    def check(setup: Setup) -> bool | Proviso:
        able, unable = setup.series & set(series), setup.series - set(series)
        if not able or not unable:
            return bool(able)
        if len(unable) < len(able):
            return Proviso(tr("not on {any_of} chip").format(any_of=_any_of(unable)))
        return Proviso(f"{_any_of(able)} chip", is_need=True)

    return check


def wheel_for_cann(release: Literal["8.0", "8.1"]) -> Condition:
    """The torch_npu that was released for this CANN, or a later one."""

    def check(setup: Setup) -> bool | Proviso:
        version = _parsed(setup.torch_npu)
        if version is None or (version.is_preview and version.torch == _LATER_TORCH):
            return Proviso(
                tr("torch_npu for CANN {release} or later").format(release=release), is_need=True
            )
        first = _FIRST_WHEELS[release].get(version.torch)
        return version.torch >= _LATER_TORCH if first is None else version.post >= first

    return check


def torch_version(accepts: Callable[[tuple[int, int, int]], bool], words: str) -> Condition:
    def check(setup: Setup) -> bool | Proviso:
        version = _parsed(setup.torch)
        return Proviso(words, is_need=True) if version is None else accepts(version.torch)

    return check


def torch_since(major: int, minor: int) -> Condition:
    return torch_version(
        lambda torch: torch >= (major, minor),
        tr("torch {major}.{minor} or later").format(major=major, minor=minor),
    )


def fact(name: str, wanted: bool, proviso: str | None = None) -> Condition:
    """A field of Setup has this value. Without a proviso, it must be known to."""

    def check(setup: Setup) -> bool | Proviso:
        value = getattr(setup, name)
        return Proviso(proviso) if value is None and proviso else value == wanted

    return check


def known(condition: Condition) -> Condition:
    return lambda setup: condition(setup) is True


def may_be_inference(setup: Setup) -> bool:
    """A forward pass alone may still be part of training, so the fix's text says "inference"."""
    return not setup.trains


def triton(setup: Setup) -> bool | Proviso:
    """A package can be installed, so its absence rules nothing out."""
    return setup.has_triton or Proviso("the triton-ascend package", is_need=True)


def allocator_lacks(pattern: str, proviso: str | None = None) -> Condition:
    def check(setup: Setup) -> bool | Proviso:
        if setup.allocator is None:
            return Proviso(proviso) if proviso else True
        return not re.search(pattern, setup.allocator)

    return check
