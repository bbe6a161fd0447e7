"""Finds the people and machines that a text names: home folders, users, hosts and addresses.

Every search here takes time in proportion to the text's length.
"""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# Neither a host nor a user has a longer name.
_LONGEST_NAME, _SHORTEST_NAME = 255, 3
# A character of a file's name. Punctuation ends the name, also in its full-width forms.
_LETTER = r"""[^/\\\s:;,'"()：；，。、]"""
# Windows' user names may have spaces.
_WINDOWS_HOME = re.compile(
    rf"[A-Za-z]:[/\\]+Users[/\\]+([^/\\\n]{{1,{_LONGEST_NAME}}}(?=[/\\])|{_LETTER}+)"
)
# A home may be mounted anywhere, as in /data/home/NAME, so whole paths are taken and searched.
_UNIX_PATH = re.compile(rf"(?:/{_LETTER}+)+")
_UNIX_HOME = re.compile(rf"/(?:home\d*|Users)/({_LETTER}+)")
_ROOT_HOME = re.compile(r"(?<![\w.])/root(?![\w.-])")
_FILE_NAME = re.compile(rf"(?<!{_LETTER}){_LETTER}*?(?:_ascend_(?:pt|ms)|\.pt\.trace\.json)")
# torch_npu and TensorBoard's handler begin a capture's name with the host's.
_RECORDER = re.compile(
    r"(.+)_\d+_\d{14,17}_ascend_(?:pt|ms)|(.+?)(?:_\d+)?\.\d+\.pt\.trace\.json", re.ASCII
)
_WORD = re.compile(r"[^\W_]+")
_IPV4 = r"(?<!\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"
# C++ names such as `c10d::add` are valid IPv6 too, but no assigned address begins as they do.
_IPV6 = r"(?:\d[\da-f]{3}|f[c-f][\da-f]\d)(?::[\da-f]{0,4}(?![^\W_])){2,7}"
_ADDRESS = re.compile(rf"(?<![^\W_])(?:{_IPV4}|(?P<six>{_IPV6}))", re.IGNORECASE | re.ASCII)
PERSONAL_KEY = re.compile(
    r"(?:^|_)(?:host(?:_?name)?s?|node_?names?|nodelist|user(?:_?name)?|logname|master_addr)$",
    re.IGNORECASE,
)
# These words name nobody, and are parts of paths and of operators' names.
_IMPERSONAL = frozenset(
    {"root", "user", "host", "localhost", "npu", "cpu", "cuda", "torch", "python", "aten"}
)


class Names:
    """Replaces whole names, however many there are.

    A name that is a plain word keeps its case, or a user Max would be found in `reduce_max`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names: set[str] = set()
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for name in (name.strip("_.-") for name in names):
            first = _WORD.match(name)
            if first and _can_name_somebody(name):
                self._names.add(name if name.isalpha() else name.lower())
                self._lengths[first[0].lower()].add(len(name))

    def replaced(self, text: str, stand_in: str) -> str:
        parts, done = [], 0
        for word in _WORD.finditer(text) if self._names else ():
            start = word.start()
            if start >= done and (end := self._end(text, start, word[0])):
                parts += [text[done:start], stand_in]
                done = end
        return "".join([*parts, text[done:]])

    def _end(self, text: str, start: int, word: str) -> int | None:
        """Where the longest name that begins with this word ends, or None."""
        for length in sorted(self._lengths.get(word.lower(), ()), reverse=True):
            found, end = text[start : start + length], start + length
            is_name = (found if found.isalpha() else found.lower()) in self._names
            if is_name and not text[end : end + 1].isalnum():
                return end
        return None


def _can_name_somebody(name: str) -> bool:
    is_number = not any(map(str.isalpha, name))
    fits = _SHORTEST_NAME <= len(name) <= _LONGEST_NAME
    return fits and not is_number and name.lower() not in _IMPERSONAL


def with_short_forms(names: Iterable[str]) -> Iterator[str]:
    """Each name, and its part before the first dot, by which a host is also known."""
    for name in names:
        yield from (name, name.partition(".")[0])


def names_in(text: str) -> Iterator[str]:
    """The owners of home folders, and the hosts that captures are named after."""
    yield from _WINDOWS_HOME.findall(text)
    yield from _UNIX_HOME.findall(text)
    for name in _FILE_NAME.findall(text) if "_ascend_" in text or ".pt.trace" in text else ():
        if len(name) <= 2 * _LONGEST_NAME and (run := _RECORDER.fullmatch(name)):
            yield from with_short_forms([run[1] or run[2]])


def names_by_key(value: Any, is_personal: bool = False) -> Iterator[str]:
    """What a nest of dicts and lists holds under keys such as `host_name` and `USER`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from names_by_key(item, bool(PERSONAL_KEY.search(str(key))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from names_by_key(item, is_personal)
    elif is_personal and isinstance(value, str):
        yield from with_short_forms([value, *re.split(r"[,:\s]+", value)])


def without_homes(text: str) -> str:
    """Replace each home folder with `~`."""

    def from_home(path: re.Match[str]) -> str:
        home = _UNIX_HOME.search(path[0])
        return "~" + _UNIX_HOME.sub("/~", path[0][home.end() :]) if home else path[0]

    return _ROOT_HOME.sub("~", _UNIX_PATH.sub(from_home, _WINDOWS_HOME.sub("~", text)))


def with_addresses(text: str, stand_in: Callable[[str], str]) -> str:
    """Replace each IP address. `stand_in` gets one spelling, however an address is written."""

    def replaced(found: re.Match[str]) -> str:
        if not found["six"]:
            return stand_in(found[0])
        # The match may have taken in a port, or the colon before one.
        for address in (found[0], found[0].rpartition(":")[0]):
            try:
                return stand_in(str(ipaddress.IPv6Address(address))) + found[0][len(address) :]
            except ValueError:
                continue
        return found[0]

    return _ADDRESS.sub(replaced, text)
