"""The package against interface.txt."""

import subprocess
import sys

import pytest

from tests.release.interface import LISTED, broken, extended, parse, render, supports
from tests.support.requirements import ROOT


@pytest.fixture(scope="module")
def present(tmp_path_factory):
    file = tmp_path_factory.mktemp("interface") / "present.txt"
    subprocess.run([sys.executable, "-m", "tests.release.interface", file], cwd=ROOT, check=True)
    return parse(file.read_text())


def lines(pairs):
    return "".join(f"\n  {heading}: {entry}" for heading, entry in pairs)


def test_all_that_is_listed_still_works(present):
    listed = parse(LISTED.read_text())
    assert listed
    if lost := broken(listed, present):
        pytest.fail(f"Users rely on these, so bring them back as they were:{lines(lost)}")


def test_all_that_is_public_is_listed(present):
    listed = parse(LISTED.read_text())
    if new := [pair for pair in present if pair not in listed]:
        pytest.fail(
            "These are new. Make them internal, or support them for good by running "
            f"`python -m tests.release.interface`:{lines(new)}"
        )


@pytest.mark.parametrize(
    ("signature", "is_compatible"),
    [
        ("f(a, b=1, *, c=2, d=3)", True),
        ("f(a, b=1, d=3, *, c=2)", True),
        ("f(a, b=1, *, c=2, **more)", True),
        ("g(a, b=1, *, c=2)", False),
        ("f(a, b=1)", False),
        ("f(x, b=1, *, c=2)", False),
        ("f(a, b=2, *, c=2)", False),
        ("f(a, b, *, c=2)", False),
        ("f(a, *, b=1, c=2)", False),
        ("f(a, /, b=1, *, c=2)", False),
        ("f(a, d=3, b=1, *, c=2)", False),
        ("f(a, b=1, *, c=2, d)", False),
        ("f", False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(signature, is_compatible):
    assert supports(signature, "f(a, b=1, *, c=2)") is is_compatible


def test_adding_to_the_list_hides_no_break():
    listed = [("A", "gone"), ("A", "f(a)"), ("A", "g(a)")]
    present = [("B", "gone"), ("A", "f(a, b=1)"), ("A", "g(a, b)")]
    after = parse(render(extended(listed, present)))
    assert set(after) == {*present, ("A", "gone"), ("A", "g(a)")}
    assert broken(after, present) == [("A", "gone"), ("A", "g(a)")]
