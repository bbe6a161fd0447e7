"""Real PyTorch on the CPU. What modules tell is the truth for what the order alone suggests."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import asc_notebook as an

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow
SIZES = {"vocab_size": 500, "hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
PROMPT = torch.arange(2, 42).view(2, 20)
GENERATED = [["prefill", 40]] + [["decode", 2]] * 5


def language_model(family, attention):
    sizes = {"intermediate_size": 64, "num_key_value_heads": 2} if family != "gpt2" else {}
    if "moe" in family:
        sizes |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    config = transformers.AutoConfig.for_model(family, **SIZES, **TOKENS, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def both_ways(work, folder):
    """The work recorded live with its modules, and by torch.profiler with no marks at all."""
    with an.profile(device="cpu", memory=False) as run:
        torch.manual_seed(0)
        work()
    with torch.profiler.profile(record_shapes=True) as profiler:
        torch.manual_seed(0)
        work()
    profiler.export_chrome_trace(str(folder / "trace.json"))
    return run.profile, an.load(folder / "trace.json")


def layers_of(profile, *names):
    ops = profile.ops
    return ops.layer[ops["name"].isin(names)].fillna(-1).tolist()


@pytest.mark.parametrize(
    ("family", "attention"), [("llama", "sdpa"), ("gpt2", "eager"), ("qwen3_moe", "eager")]
)
def test_generate_is_one_prefill_and_five_decodes(tmp_path, family, attention):
    model = language_model(family, attention).eval()
    live, bare = both_ways(lambda: model.generate(PROMPT, max_new_tokens=6), tmp_path)
    assert (live.info["steps_from"], bare.info["steps_from"]) == ("model calls", "repetition")
    for profile in (live, bare):
        assert profile.steps[["kind", "tokens"]].to_numpy().tolist() == GENERATED
        assert profile.ops.layer.max() == 2
        by_name = profile.ops.groupby("name").category.unique()
        assert list(by_name["aten::argmax"]) == ["sampling"]
        assert list(by_name["aten::embedding"]) == ["embedding"]
    assert layers_of(bare, "aten::mm", "aten::addmm") == layers_of(live, "aten::mm", "aten::addmm")


def test_compiled_decodes_have_the_layers_of_the_eager_prefill():
    model = language_model("llama", "sdpa").eval()
    compiled = torch.compile(lambda tokens: model(tokens, use_cache=False), backend="eager")
    with torch.no_grad():
        compiled(PROMPT[:, :1])
        with an.profile(device="cpu", memory=False) as run:
            for call, tokens in ((model, PROMPT), *[(compiled, PROMPT[:, :1])] * 2):
                call(tokens)
                an.step()
    assert run.profile.steps[["kind", "tokens"]].to_numpy().tolist() == GENERATED[:3]
    assert layers_of(run.profile, "aten::silu") == [0, 1, 2] * 3


def test_an_encoders_pass_makes_the_first_step_the_prefill(tmp_path):
    sizes = {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 4, "num_decoder_layers": 3}
    config = transformers.T5Config(
        vocab_size=500, decoder_start_token_id=0, eos_token_id=None, **sizes
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    for profile in both_ways(lambda: model.generate(PROMPT, max_new_tokens=6), tmp_path):
        assert profile.steps[["kind", "tokens"]].to_numpy().tolist() == GENERATED
        assert profile.ops.layer.nunique() == 7


@pytest.mark.parametrize("recomputes", [False, True])
def test_backward_has_the_layers_of_forward(tmp_path, recomputes):
    model = language_model("llama", "eager")
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for layer in model.model.layers if recomputes else ():
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)

    def train():
        for _ in range(2):
            for _ in range(2):
                model(PROMPT, labels=PROMPT, use_cache=False).loss.backward()
            optimizer.step()

    live, bare = both_ways(train, tmp_path)
    for profile in (live, bare):
        assert profile.steps[["kind", "tokens"]].to_numpy().tolist() == [["train", 80]] * 2
        assert layers_of(profile, "aten::silu_backward") == [2, 1, 0] * 4
        assert set(profile.ops.category[profile.ops["name"] == "RsqrtBackward0"]) == {"norm"}
    assert layers_of(bare, "aten::mm") == layers_of(live, "aten::mm")
    part = live.select(module="*.mlp")
    assert (
        an.load(part.export(tmp_path / "part.trace.json")).ops.step.tolist()
        == part.ops.step.tolist()
    )


def test_an_encoder_has_layers_but_no_prefill(tmp_path):
    block = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = nn.Sequential(nn.Embedding(500, 32), nn.TransformerEncoder(block, 3)).eval()
    with torch.no_grad():
        for profile in both_ways(lambda: [model(PROMPT) for _ in range(3)], tmp_path):
            assert profile.steps.kind.isna().tolist() == [True] * 3
            assert profile.ops.layer.nunique() == 3


def test_a_plain_stack_of_unlike_modules_has_no_layers(tmp_path):
    parts = nn.Sequential(nn.Linear(20, 20), nn.ReLU(), nn.Linear(20, 20), nn.ReLU())
    live, _ = both_ways(lambda: parts(PROMPT.float()), tmp_path)
    assert live.ops.layer.isna().all()
