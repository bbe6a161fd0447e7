"""Figures that differ for a reason say so, and none is judged that cannot be."""

import time

import pytest
import torch

import asc_notebook as an
from asc_notebook.analysis.rules.evidence import _innermost
from asc_notebook.api.profile_output import top_text
from asc_notebook.views.core.overview import row_name
from asc_notebook.views.profile.advice import advised_overview
from tests.support.synthetic.runs import Run
from tests.support.synthetic.timelines import Timeline


def text(result):
    return result._repr_mimebundle_()["text/plain"]


def with_range(file, python=(100, 100)):
    """A step has 400 µs in an operator, 200 µs in a range, and some Python."""
    run = Run()
    for own in python:
        run.span("my range", run.now + 400, 200, "user_annotation")
        run.step(("aten::mm", 400), python=200 + own)
    return run.load(file)


@pytest.fixture(scope="module")
def sleeping():
    """Its second step raises, after a whole one."""
    with pytest.raises(ZeroDivisionError), an.profile(device="cpu") as run:
        for left in (1, 0):
            torch.ones(2).neg()
            time.sleep(0.02)
            1 / left
            an.step()
    return run.profile


def test_an_empty_profile_gets_no_advice():
    with an.profile(device="cpu") as run:
        time.sleep(0.02)
    assert run.profile.advice().empty
    assert "no operators" in run.profile.advice().attrs["unchecked"]["python-code"]


def test_code_that_raised_gets_advice_only_on_whole_steps(sleeping, tmp_path):
    with pytest.raises(ZeroDivisionError), an.profile(device="cpu") as run:
        torch.ones(2).neg()
        time.sleep(0.02)
        raise ZeroDivisionError
    saved = an.load(run.profile.save(tmp_path / "partial.npuprof"))
    assert not advised_overview(saved._data).findings
    assert "before any step" in saved.advice().attrs["unchecked"]["python-code"]
    assert "python-code" not in sleeping.advice().attrs["unchecked"]


@pytest.mark.parametrize("ending", [KeyboardInterrupt, SystemExit])
def test_code_that_was_stopped_on_purpose_keeps_its_advice(ending):
    with pytest.raises(ending), an.profile(device="cpu") as run:
        torch.ones(2).neg()
        time.sleep(0.02)
        raise ending
    assert "python-code" not in run.profile.advice().attrs["unchecked"]


def test_the_ranking_by_line_says_where_a_sleep_is(sleeping):
    ranking = sleeping.top(by="line")
    assert "gaps()" in ranking.attrs["note"]
    assert "is left out" in top_text(sleeping, "line", ranking, 20)


def test_the_card_says_how_much_of_its_table_is_outside_operators(tmp_path):
    shown = advised_overview(with_range(tmp_path / "a.json")._data)
    assert shown.split[0].label.startswith("In operators 400 µs")
    assert "400 µs that named ranges, such as my range," in shown.table.note


def test_a_comparison_says_what_its_row_outside_operators_lacks(sleeping, tmp_path):
    ranged = with_range(tmp_path / "a.json")
    assert "(outside operators) leaves out" in text(an.compare(ranged, ranged))
    shown = text(an.compare(sleeping, sleeping))
    assert "named range" not in shown
    assert "only what no line was recorded for" in shown


def test_identical_sides_have_no_interval_and_an_empty_ranking_warns(tmp_path):
    profile = with_range(tmp_path / "a.json", python=(100, 900))
    result = an.compare(profile, profile)
    assert "1.10 ms to 1.10 ms, 0.0%. Both sides have identical times" in text(result)
    with pytest.warns(UserWarning, match="Both profiles have no modules") as caught:
        assert result.top("module").empty
    assert caught[0].filename == __file__


@pytest.mark.parametrize("shapes", [None, "100,100;100,100"])
def test_a_memset_beside_a_matmul_is_no_product_whoever_has_the_shapes(tmp_path, shapes):
    timeline = Timeline(tmp_path)
    op = timeline.op("aten::mm", 0, 50, shapes="100,100;100,100", types="float;float")
    timeline.kernel("MemSet", 100, 100, op)
    own = {"shapes": shapes, "output": "100,100"} if shapes else {}
    timeline.kernel("MatMulV2", 200, 300, op, "AI_CORE", **own)
    timeline.collective("hcom_allReduce__1", 500, 400)
    facts = advised_overview(timeline.load()._data).facts
    assert "2 GFLOP/s; FLOPs known for 75% of compute time" in facts


@pytest.mark.parametrize(("path", "shown"), [("3", "[3]"), ("3.mlp", "[3].mlp"), ("h.3", "h.3")])
def test_a_numbered_module_is_neither_a_figure_nor_a_layer(path, shown):
    assert row_name("module", {"name": path}) == _innermost(path) == shown
    assert row_name("layer", {"name": "3"}) == "layer 3"
