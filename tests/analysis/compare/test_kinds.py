"""Comparisons of language models: kinds of step, inferred steps, categories and layers."""

import csv
import json
from dataclasses import replace

import pytest

import asc_notebook as an
from tests.support.captures import messages
from tests.support.command import runner
from tests.support.synthetic.language_model import HEAD_SIZE, HEADS, LanguageModel

DECODES = 6


def served(prefill_us=500, decode_us=10, prefills=1, decodes=DECODES, tokens=200, **options):
    model = LanguageModel(layers=4, **options)
    for _ in range(prefills):
        model.serve(tokens, 2, us=prefill_us, ends=False).end_step(0)
        for _ in range(decodes):
            model.serve(2, 2, us=decode_us, ends=False).end_step(0)
    return model


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    return lambda model, **options: model.load(tmp_path_factory.mktemp("run"), **options)


@pytest.fixture(scope="module")
def usual(load):
    return load(served())


@pytest.fixture(scope="module")
def summary(usual, tmp_path_factory):
    """The usual run's summary, as a formatter leaves it."""
    file = usual.export(tmp_path_factory.mktemp("summary") / "usual.json")
    file.write_text(json.dumps(json.loads(file.read_text()), sort_keys=True))
    return file


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    return runner(tmp_path, monkeypatch, capfd)


def verdicts(result):
    return dict(zip(result.kinds.kind, result.kinds.verdict, strict=True))


def as_of_the_first_release(profile, file):
    """A summary without any of the keys that came with a model's structure."""
    document = json.loads(profile.export(file).read_text())
    for key in ("kind", "kinds", "summary_of_all", "whole"):
        document.pop(key, None)
    for key in ("category", "layer", "phase"):
        del document["breakdown"][key]
    del document["info"]["steps_from"], document["steps"]["kind"], document["steps"]["tokens"]
    file.write_text(json.dumps(document))
    return file


def test_more_decodes_are_no_change(summary, load):
    result = an.compare(summary, load(served(decodes=20)))
    assert (result.verdict, verdicts(result)["decode"]) == ("same", "same")
    assert result.change == pytest.approx(0, abs=0.005)
    assert result.kinds.current_steps.tolist() == [20, 1]


def test_a_slower_prefill_does_not_hide_behind_the_decodes(load):
    result = an.compare(load(served(prefills=3)), load(served(1000, prefills=3)))
    assert result.verdict == "slower"
    assert verdicts(result) == {"prefill": "slower", "decode": "same"}
    assert result.top("category").loc[0, ["name", "change_us"]].tolist() == ["matmul", 2000]
    assert result.top("category", kind="decode").change_us.abs().max() == 0
    with pytest.raises(ValueError, match="prefill, decode"):
        result.top(kind="train")


def test_one_slower_prefill_fails_the_gate(summary, command, tmp_path):
    current = served(1000).write(tmp_path / "current")
    gate = command("compare", "--baseline", summary, "--current", current, "--json", "-o", "a.csv")
    document = json.loads(gate.out)
    assert (gate.status, document["verdict"], document["kind"]) == (1, "inconclusive", "prefill")
    assert document["kinds"]["decode"]["verdict"] == "same"
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        rankings = {(row["kind"], row["by"]) for row in csv.DictReader(file)}
    assert {("prefill", "layer"), ("decode", "category")} <= rankings


def test_the_gate_cuts_both_sides_where_it_is_told(command, tmp_path):
    file = served().write(tmp_path / "run")
    gate = ("compare", "--baseline", file, "--current", file, "--json", "--step-at")
    assert len(json.loads(command(*gate, "false").out)["current"]["step_us"]) == 1
    assert command(*gate, "absent").status == 2


def test_faster_decodes_are_faster_beside_an_unchanged_prefill(usual, load):
    result = an.compare(load(served(decode_us=50)), usual)
    assert (result.verdict, result.kinds.kind[0]) == ("faster", "decode")
    assert "Judged apart, a prefill step" in result._repr_mimebundle_()["text/plain"]


def test_a_prefill_against_decodes_is_never_faster(load):
    profile = load(served(prefills=3))
    steps = profile.steps.groupby("kind").step
    prefills, decodes = (profile.select(step=steps.get_group(k)) for k in ("prefill", "decode"))
    result = an.compare(prefills, decodes)
    assert (result.verdict, result.change < -0.5) == ("inconclusive", True)
    assert "kinds of step" in messages(result)
    assert "Only the baseline has prefill steps" in messages(an.compare(profile, decodes))


def test_fewer_tokens_are_other_work_even_without_shapes(load):
    def with_tokens(model, tokens):
        data = load(model)._data
        return an.Profile(replace(data, steps=data.steps.assign(kind="decode", tokens=tokens)))

    slow, fast = (served(us, us, shapes=False) for us in (50, 10))
    assert an.compare(with_tokens(slow, 32), with_tokens(fast, 32)).verdict == "faster"
    assert an.compare(with_tokens(slow, 32), with_tokens(fast, 8)).verdict == "inconclusive"


class Growing(LanguageModel):
    """Its attention is plain products, whose keys grow by one in each step."""

    def __init__(self, context, decodes, us_per_key=0):
        super().__init__()
        self.context, self.us_per_key = context, us_per_key
        for _ in range(decodes):
            self.serve(1, 1, "plain", ends=False).end_step(0)

    def plain_attention(self, tokens, sequences):
        keys, us = self.context + self.step, 100 + self.us_per_key * self.step
        query, scores = (1, HEADS, 1, HEAD_SIZE), (1, HEADS, 1, keys)
        self.kernel("BatchMatMulV2", query, (1, HEADS, HEAD_SIZE, keys), output=scores, us=us)
        self.kernel("SoftmaxV2", scores)
        self.kernel("BatchMatMulV2", scores, (1, HEADS, keys, HEAD_SIZE), output=query, us=us)


def test_a_growing_cache_is_no_other_work(load):
    assert an.compare(load(Growing(4000, 6)), load(Growing(6000, 6))).verdict == "same"


def test_later_decodes_with_their_longer_cache_are_no_slowdown(load):
    result = an.compare(load(Growing(100, 6, 2)), load(Growing(100, 40, 2)))
    assert result.change == pytest.approx(0, abs=0.005)
    assert "the first 6 of 40" in messages(result)


@pytest.mark.parametrize("cut_is_summary", [False, True])
def test_a_run_saved_as_one_step_meets_the_whole_of_a_cut_one(
    usual, summary, load, tmp_path, cut_is_summary
):
    whole, cut = load(served(), step_at=False), summary if cut_is_summary else usual
    old = as_of_the_first_release(whole, tmp_path / "old.json")
    for sides in ((old, cut), (cut, old), (whole, cut)):
        result = an.compare(*sides)
        assert (result.change, result.table.change_us.abs().max()) == (0, 0)
        assert result.problems.severity.tolist() == ["info"]
        assert "7 steps that were inferred" in messages(result)
    assert "no categories" in an.compare(old, cut).top("category").attrs["note"]


def test_marked_steps_of_unknown_kinds_meet_all_steps(load, tmp_path):
    def marked(model):
        for row, (step, *_) in zip(model.rows, model.truth, strict=True):
            row["Step Id"] = step + 1
        return load(model)

    profile = marked(served())
    old = as_of_the_first_release(profile, tmp_path / "old.json")
    result = an.compare(old, profile)
    assert (result.verdict, result.change, result.table.change_us.abs().max()) == ("same", 0, 0)
    assert "are averaged" in messages(result)
    assert "different work" in repr(an.compare(old, marked(served(decodes=20))))


@pytest.mark.parametrize("by", ["category", "layer", "phase"])
def test_each_grouping_adds_up_to_the_step(usual, load, by):
    result = an.compare(usual, load(served(decode_us=50)))
    table, step = result.top(by), result.summary().loc["step_us"]
    assert "(remainder)" not in table["name"].tolist()
    sums = table[["baseline_us", "current_us", "change_us"]].sum().tolist()
    assert sums == pytest.approx([step.baseline, step.current, 4 * 40], abs=0.01)


def test_a_layer_that_changed_alone_stands_apart(command, tmp_path):
    class OneSlowLayer(LanguageModel):
        def block(self, layer, *arguments):
            super().block(layer, *arguments[:-1], us=200 if layer == 2 else 20)

    files = []
    for model in (LanguageModel(layers=6), OneSlowLayer(layers=6)):
        for _ in range(4):
            model.serve(2, 2)
        files.append(model.write(tmp_path / type(model).__name__))
    text = command("compare", "--baseline", files[0], "--current", files[1], "--by", "layer").out
    rows = [line.split("  ") for line in text.splitlines() if line.startswith("layer")]
    assert [row[0] for row in rows] == ["layer 2", "layers 0–1, 3–5"]
    assert ["+190 µs" in "".join(rows[0]), "+50.0 µs" in "".join(rows[1])] == [True, True]


def test_kernels_with_other_names_are_explained_by_category(usual, load):
    model = served(decode_us=50)
    for row in model.rows:
        row["Name"] = row["Type"] = row["Type"] + "V9"
    text = an.compare(usual, load(model))._repr_mimebundle_()["text/plain"]
    assert "The largest part is matmul, +160 µs" in text
    assert "(vanished)" not in text.partition("Input shapes")[0]


def test_two_devices_meet_in_categories_and_layers(real):
    result = an.compare(*(real(f"gpu-qwen-eager/{name}.json.gz") for name in ("h100", "mi300")))
    for by in ("category", "layer"):
        table = result.top(by)
        assert set(table.status) == {"kept"}
        kernels = table[~table["name"].isin(["(device idle)", "(remainder)"])]
        sums = kernels[["baseline_us", "current_us"]].sum().tolist()
        assert sums == pytest.approx([31_760.058, 29_743.178])
    assert "layers 0–23" in result._repr_mimebundle_()["text/plain"]
