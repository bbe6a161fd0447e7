"""Steps, layers, phases and kinds from bare kernel tables, against what each was built to have."""

import pandas as pd
import pytest

import asc_notebook as an
from tests.support.captures import OUTPUT, messages
from tests.support.command import runner
from tests.support.synthetic.language_model import HIDDEN, LanguageModel
from tests.support.synthetic.lockstep import loaded


def plain(column):
    return [None if pd.isna(value) else value for value in column.tolist()]


def found(profile):
    kernels = profile.kernels
    return list(zip(*(plain(kernels[name]) for name in ("step", "layer", "phase")), strict=True))


def kinds(profile):
    return list(zip(plain(profile.steps.kind), plain(profile.steps.tokens), strict=True))


def serving(attention="paged", **design):
    model = LanguageModel(**design).serve(201, 1, attention, us=900)
    for sequences in (1, 1, 2):
        model.serve(sequences, sequences, attention)
    return model.serve(90, 3, attention, us=400).serve(3, 3, attention)


SERVED = [
    ("prefill", 201),
    ("decode", 1),
    ("decode", 1),
    ("decode", 2),
    ("prefill", 90),
    ("decode", 3),
]


@pytest.mark.parametrize(
    ("attention", "design"),
    [
        ("paged", {}),
        ("paged", {"layers": 7, "dense": 3}),
        ("paged", {"layers": 1}),
        ("packed", {}),
        ("plain", {"layers": 2}),
    ],
)
def test_each_pass_is_a_step_of_its_own_kind(tmp_path, attention, design):
    model = serving(attention, **design)
    profile = model.load(tmp_path)
    assert found(profile) == model.truth
    assert kinds(profile) == SERVED
    assert profile.info["steps_from"] == "repetition"
    assert "inferred for each pass" in messages(profile, "info")


def test_inferred_steps_add_up_to_the_whole_capture(tmp_path):
    model = serving()
    whole, cut = model.load(tmp_path, step_at=False), model.load(tmp_path)
    times = ["duration_ns", "compute_ns", "idle_ns"]
    assert cut.steps[times].sum().tolist() == whole.steps[times].iloc[0].tolist()
    assert kinds(whole) == [("mixed", 298)]
    assert whole.info["steps_from"] == "capture"


def test_a_step_that_the_capture_cuts_is_none_but_has_its_layers(tmp_path):
    model, kept = serving(), slice(22, -20)
    profile = model.load(tmp_path, kept)
    assert kinds(profile) == SERVED[1:-1]
    steps = [step - 1 if 0 < step < 5 else None for step, _, _ in model.truth[kept]]
    assert plain(profile.kernels.step) == steps
    is_attention = (profile.kernels.type == "FusedInferAttentionScore").to_numpy()
    assert profile.kernels.layer[is_attention].tolist() == [2, 3] + [0, 1, 2, 3] * 4 + [0, 1, 2]
    assert f"{steps.count(None)} kernels at its ends" in messages(profile, "info")


@pytest.mark.parametrize(("tokens", "slowest_us"), [(90, 516), (1, 2_000_717)])
def test_a_long_wait_is_in_no_step_only_if_a_prefill_follows(tmp_path, tokens, slowest_us):
    model = LanguageModel().serve(1, 1).serve(1, 1).serve(1, 1)
    model.now += 2_000_000
    profile = model.serve(tokens, 1).serve(1, 1).load(tmp_path)
    assert profile.steps.duration_ns[:3].tolist() == [717_000, 717_000, slowest_us * 1000]
    assert ("idles for 2.00 s" in messages(profile, "info")) == (tokens > 1)


def test_step_at_does_not_average_a_step_that_the_capture_cuts(tmp_path):
    profile = serving().load(tmp_path, slice(70, None), step_at="ArgMaxV2")
    assert kinds(profile) == [(None, None), *SERVED[2:]]


def test_steps_that_grow_are_told_to_keep_a_cache(tmp_path):
    for lengths, is_advised in (((40, 42, 44, 46), True), ((40, 48, 44, 46), False)):
        model = LanguageModel()
        for tokens in lengths:
            model.serve(tokens, 2, "plain")
        assert ("no-kv-cache" in model.load(tmp_path).advice().rule.tolist()) == is_advised


def test_a_kernel_without_a_time_is_in_no_step_and_disturbs_none(tmp_path):
    model = serving()
    model.rows[60]["Start Time(us)"] = "N/A"
    profile = model.load(tmp_path)
    assert found(profile) == [*model.truth[:60], *model.truth[61:], (None, None, None)]
    assert profile.kernels.category.iloc[-1] == "matmul"


def test_a_fault_in_a_guess_does_not_cost_the_capture(tmp_path, monkeypatch):
    monkeypatch.setattr("asc_notebook.analysis.structure.finding.forward_passes", None)
    with pytest.warns(RuntimeWarning, match="TypeError"):
        profile = serving().load(tmp_path)
    assert (len(profile.kernels), len(profile.steps)) == (6 * 47, 1)
    assert "without categories" in messages(profile, "warning")


def test_the_layers_of_one_pass_are_not_steps(tmp_path):
    model = LanguageModel(layers=12).serve(8, 8)
    for kept in (slice(None), slice(25, -25)):
        profile = model.load(tmp_path, kept)
        assert (len(profile.steps), profile.info["steps_from"]) == (1, "capture")
        assert profile.kernels.step.notna().all()


def test_a_draft_model_is_part_of_the_step_before_it(tmp_path):
    model = LanguageModel()
    for _ in range(3):
        model.serve(8, 4, ends=False)
        model.embed(4)
        model.block(0, 4, 4, "paged")
        model.kernel("ArgMaxV2", (4, 32000))
        model.end_step()
    profile = model.load(tmp_path)
    assert kinds(profile) == [("decode", 8)] * 3
    assert plain(profile.kernels.step) == [step for step, _, _ in model.truth]
    attention = profile.kernels[profile.kernels.type == "FusedInferAttentionScore"]
    assert attention.layer.tolist() == [0, 1, 2, 3, 4] * 3


def test_passes_are_found_by_unknown_kernels_that_recur(tmp_path):
    model = LanguageModel(layers=5)
    for _ in range(4):
        for name in ("prepare_0", "prepare_1", "prepare_2"):
            model.kernel(name, (8,))
        for layer in range(5):
            model.block(layer, 8, 8, "paged")
        model.end_step()
    assert found(model.load(tmp_path)) == model.truth


def test_without_shapes_only_a_far_longer_pass_is_taken_for_a_prefill(tmp_path):
    profile = serving(shapes=False).load(tmp_path / "some")
    assert kinds(profile) == [(kind, None) for kind, _ in SERVED]
    assert "told apart only by their times" in messages(profile, "info")
    alike = LanguageModel(shapes=False).serve(1, 1).serve(1, 1).serve(1, 1)
    assert kinds(alike.load(tmp_path / "alike")) == [(None, None)] * 3


def training(steps=3, in_turns=True, optimizer="ApplyAdamWV2", recomputes=False, **stage):
    model = LanguageModel()
    for _ in range(steps):
        for direction in "fbfb" if in_turns else "ffbb":
            if direction == "f":
                model.forward(64, **stage)
            else:
                model.backward(64, recomputes=recomputes, **stage)
            if stage:
                model.send()
        model.update(optimizer)
    return model


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"optimizer": "Axpy"},
        {"recomputes": True},
        {"in_turns": False, "has_loss": False},
        {"in_turns": False, "has_loss": False, "embeds": False},
        {"embeds": False},
    ],
    ids=["whole", "plain optimizer", "recomputed", "first stage", "middle stage", "last stage"],
)
def test_a_training_step_holds_all_its_micro_batches(tmp_path, design):
    model = training(**design)
    profile = model.load(tmp_path)
    assert found(profile) == model.truth
    assert kinds(profile) == [("train", 128)] * 3


def test_micro_batches_without_an_update_stay_one_step(tmp_path):
    model = LanguageModel()
    for _ in range(4):
        model.forward(64), model.backward(64)
    assert kinds(model.load(tmp_path)) == [("train", 256)]


def test_a_training_capture_that_is_cut_keeps_its_whole_steps(tmp_path):
    model, kept = training(steps=4), slice(130, -100)
    steps = [step - 1 if step in (1, 2) else None for step, _, _ in model.truth[kept]]
    assert plain(model.load(tmp_path, kept).kernels.step) == steps


def perceptron(layers, repeats, pause_us):
    model = LanguageModel()
    for _ in range(repeats):
        for layer in range(layers):
            model.matmul(8, HIDDEN, HIDDEN)
            if layer < layers - 1 or repeats == 1:
                model.kernel("Gelu", (8, HIDDEN))
        model.end_step(pause_us)
    return model


def test_a_model_without_attention_is_cut_only_where_the_evidence_is_clear(tmp_path):
    model = perceptron(4, 5, 200)
    assert found(model.load(tmp_path)) == model.truth
    assert plain(model.load(tmp_path, slice(3, -2)).steps.step) == [0, 1, 2]
    for doubtful in (perceptron(4, 5, 0), perceptron(24, 1, 0), perceptron(1, 50, 200)):
        assert len(doubtful.load(tmp_path).steps) == 1


@pytest.mark.parametrize("glob", ["ArgMaxV2", "argmax*"])
def test_step_at_ends_a_step_with_each_match(tmp_path, glob):
    profile = serving().load(tmp_path, step_at=glob)
    last = profile.kernels.groupby("step").type.last()
    assert last.tolist() == ["ArgMaxV2"] * 6
    assert plain(profile.kernels.step)[-1] is None
    assert (kinds(profile), profile.info["steps_from"]) == (SERVED, "step_at")


def test_step_at_cuts_a_saved_profile_too(tmp_path):
    saved = serving().load(tmp_path, step_at=False).save(tmp_path / "one.npuprof")
    assert kinds(an.load(saved)) == [("mixed", 298)]
    assert kinds(an.load(saved, step_at="ArgMaxV2")) == SERVED


@pytest.mark.parametrize(
    ("step_at", "said"), [("Nothing*", "ArgMaxV2"), (True, "False"), ("", "name")]
)
def test_a_step_at_that_cannot_cut_is_refused(tmp_path, step_at, said):
    with pytest.raises(ValueError, match=f"step_at.*{said}"):
        serving().load(tmp_path, step_at=step_at)


def test_marked_steps_stay_and_say_how_to_cut_them(tmp_path):
    model = serving()
    model.rows = [{"Step Id": 7, **row} for row in model.rows]
    profile = model.load(tmp_path)
    assert (profile.steps.step.tolist(), profile.info["steps_from"]) == ([7], "markers")
    assert "step_at='ArgMaxV2'" in messages(profile, "info")
    assert "were replaced" in messages(model.load(tmp_path, step_at="ArgMaxV2"), "info")


@pytest.mark.parametrize("name", ["saved.npuprof", "saved.trace.json"])
def test_steps_and_kinds_survive_a_file(tmp_path, name):
    model = serving()
    for row in model.rows[100:150]:
        row["Model ID"] = 47
    profile = model.load(tmp_path / "capture")
    again = an.load((profile.save if name.endswith("npuprof") else profile.export)(tmp_path / name))
    assert (kinds(again), found(again)) == (SERVED, found(profile))
    assert again.info["steps_from"] == "repetition"
    assert plain(again.kernels.model_id) == [None] * 100 + [47] * 50 + [None] * 132
    assert again.kernels.replayed.sum() == 50


def test_the_card_never_averages_prefill_with_decode(tmp_path, monkeypatch, capfd):
    model = LanguageModel().serve(201, 1, us=900)
    for _ in range(11):
        model.serve(1, 1)
    command, file = runner(tmp_path, monkeypatch, capfd), model.write(tmp_path)
    # A step has 47 kernels of 10 µs with 1 µs after each, and a pause of 200 µs.
    text = command("summary", file).out
    assert "1 prefill of 201 tokens in 4.28 ms · 11 decodes, median 717 µs, slowest 717 µs." in text
    assert "of a 699 µs decode step" in text
    assert "of a 4.28 ms prefill step" in text
    assert f"{201 / 4277e-6:,.0f} tokens/s in prefill steps" in text
    assert "· 1 step ·" in command("summary", file, "--step-at", "false").out
    assert "· 48 steps ·" in command("summary", file, "--step-at", "SwiGlu").out


@pytest.mark.parametrize(("more_decodes", "steps"), [(0, [1, 2, 3, 5] * 2), (1, [0, 0])])
def test_a_cluster_infers_steps_only_if_its_ranks_agree(tmp_path, more_decodes, steps):
    for rank in range(2):
        model = serving()
        for _ in range(rank * more_decodes):
            model.serve(3, 3, "paged")
        model.write(tmp_path / f"rank{rank}_ascend_pt" / OUTPUT)
        (tmp_path / f"rank{rank}_ascend_pt" / f"profiler_info_{rank}.json").write_text("{}")
    job = loaded(tmp_path)
    assert job.steps.step.tolist() == steps
    assert ("differ between ranks" in messages(job, "warning")) == bool(more_decodes)


def test_a_cluster_compares_marked_steps_of_one_kind(tmp_path):
    model = serving()
    marked = zip(model.rows, model.truth, strict=True)
    model.rows = [{"Step Id": step, **row} for row, (step, _, _) in marked]
    for rank in range(2):
        model.write(tmp_path / f"rank{rank}_ascend_pt" / OUTPUT)
        (tmp_path / f"rank{rank}_ascend_pt" / f"profiler_info_{rank}.json").write_text("{}")
    job = an.load_cluster(tmp_path)
    assert job.steps.step.tolist() == [1, 2, 3, 5] * 2
    assert "only its decode steps" in messages(job, "warning")
