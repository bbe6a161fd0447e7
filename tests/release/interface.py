"""Keeps interface.txt, the list of what stays supported.

python -m tests.release.interface          adds what is new, and removes nothing
python -m tests.release.interface FILE     writes the present interface to a new FILE
"""

import inspect
import re
import sys
import tempfile
from pathlib import Path

LISTED = Path(__file__).with_name("interface.txt")
_PREFACE = """\
# The public interface. No entry may go, and a signature may only gain optional parameters.
# `python -m tests.release.interface` adds new entries. See docs/compatibility.md.
"""
_SIGNATURE = re.compile(r"(\w+)(\(.*\))")


def parse(text):
    """Pairs of a heading and an entry."""
    pairs, heading = [], None
    for line in text.splitlines():
        if line.startswith(" "):
            pairs.append((heading, line.strip()))
        elif line and not line.startswith("#"):
            heading = line
    return pairs


def render(pairs):
    sections = {}
    for heading, entry in dict.fromkeys(pairs):
        sections[heading] = sections.get(heading, f"\n{heading}\n") + f"  {entry}\n"
    return _PREFACE + "".join(sections[heading] for heading in sorted(sections))


def _parameters(text):
    return list(inspect.signature(eval(f"lambda {text[1:-1]}: 0")).parameters.values())


def _positional(parameters):
    return [p for p in parameters if p.kind <= p.VAR_POSITIONAL]


def supports(present, listed):
    """Whether whatever was written against `listed` means the same against `present`."""
    new, old = _SIGNATURE.fullmatch(present), _SIGNATURE.fullmatch(listed)
    if present == listed or not (new and old and new[1] == old[1]):
        return present == listed
    new, old = _parameters(new[2]), _parameters(old[2])
    added = [p for p in new if p not in old]
    return (
        all(p in new for p in old)
        and _positional(new)[: len(_positional(old))] == _positional(old)
        and all(
            p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in added
        )
    )


def _successor(pair, present):
    heading, entry = pair
    return next((new for new in present if new[0] == heading and supports(new[1], entry)), None)


def broken(listed, present):
    return [pair for pair in listed if not _successor(pair, present)]


def extended(listed, present):
    """Whatever is broken stays, so this cannot make a break pass."""
    return [*(_successor(pair, present) or pair for pair in listed), *present]


def main(file=LISTED):
    from tests.release.survey import survey

    with tempfile.TemporaryDirectory() as folder:
        present = list(survey(Path(folder)))
    file = Path(file)
    listed = parse(file.read_text()) if file.exists() else []
    file.write_text(render(extended(listed, present)))


if __name__ == "__main__":
    main(*sys.argv[1:])
