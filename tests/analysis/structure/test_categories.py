"""Names are those of the vendor's kernel lists, of cuBLAS, cuDNN and vLLM, and of PyTorch."""

import pytest

from asc_notebook.analysis.structure.categories import category_of, meaning_of_module
from asc_notebook.tables.structure import CATEGORIES
from tests.support.synthetic.language_model import LanguageModel

NAMES = {
    "attention": """FlashAttentionScore FlashAttentionScoreGrad FusedInferAttentionScore
        PromptFlashAttention IncreFlashAttention PagedAttentionMaskNdKernel SparseFlashAttention
        RINGMLAPrefillBF16Kernel LightningIndexer AttentionUpdate ReshapeAndCacheNdKernel
        KvRmsNormRopeCache ApplyRotaryPosEmb AtbRopeKernel InterleaveRope _triton_rope
        mla_preprocess_0_mix_aic split_qkv_rmsnorm_rope_kernel ScatterPaKvCache
        chunk_fwd_kernel_o chunk_gated_delta_rule_fwd_kernel_h solve_tril_16x16_kernel
        RotaryPositionEmbedding kernel_unified_attention_3d attn_fwd
        aten::scaled_dot_product_attention""",
    "matmul": """MatMulV2 MatMulV3 BatchMatMulV2 QuantBatchMatmulV3 TransposeBatchMatMul
        WeightQuantBatchMatmulV2 AllGatherMatmul volta_sgemm_128x64_nn nvjet_tst_128x8
        Cijk_Alik_Bljk_MLA_SGD aten::addmm aten::linear""",
    "convolution": "Conv2D Conv2DBackpropFilter sm80_xmma_fprop_implicit_gemm aten::conv2d",
    "moe": """GroupedMatmul GroupedMatmulSwigluQuant MoeGatingTopK MoeTokenPermute
        MoeTokenUnpermute fused_moe_kernel""",
    "communication": """hcom_allReduce_ MoeDistributeDispatchV2 MoeDistributeCombineV2
        DispatchFFNCombine ncclDevKernel_AllReduce_Sum gloo:all_reduce""",
    "norm": """RmsNorm AddRmsNorm AddRmsNormBias AddRmsNormDynamicQuant LayerNormV3 GemmaRmsNorm
        BNTrainingReduce aten::native_layer_norm_backward""",
    "activation": "SwiGlu SwiGluGrad Gelu FastGelu Relu Swish aten::silu act_and_mul_kernel",
    "embedding": "EmbeddingDenseGradV2 aten::embedding",
    "loss": "CrossEntropyLoss NLLLossGrad aten::mse_loss",
    "sampling": "ApplyTopKTopPWithSorted ArgMaxV2 Sort rejection_greedy_sample_kernel",
    "optimizer": "ApplyAdamWV2 ApplyMomentum ForeachAddList aten::_fused_adamw_",
    "layout": "TransData Transpose Cast ConcatD Slice TensorMove aten::to aten::t",
    "other": """Add Mul Exp LpNormV2 MaxPoolWithArgmaxV1 Select hadamard_transform aten::normal_
        aten::upsample_bilinear2d aten::grid_sampler aten::linalg_vector_norm lambda""",
}


@pytest.mark.parametrize("category", CATEGORIES)
def test_a_name_has_its_category(category):
    names = NAMES[category].split()
    assert {name: category_of(name) for name in names} == dict.fromkeys(names, category)


@pytest.mark.parametrize(
    ("module", "category"),
    [
        ("model.layers.3.input_layernorm", "norm"),
        ("transformer.h.0.ln_1", "norm"),
        ("Qwen2MoeRMSNorm_7", "norm"),
        ("Qwen2MoeAttention_2", "attention"),
        ("Qwen2MoeDecoderLayer_2", "other"),
        ("Qwen2MoeForCausalLM", "other"),
        ("LlamaRotaryEmbedding_0", "attention"),
        ("model.layers.3.mlp.experts.5", "moe"),
        ("model.embed_tokens", "embedding"),
        ("model.layers.3.mlp.act_fn", "activation"),
        ("model.layers.3.self_attn.q_proj", "other"),
    ],
)
def test_only_the_end_of_a_modules_name_counts(module, category):
    assert CATEGORIES[meaning_of_module(module).code] == category


def categories(profile, kind):
    kernels = profile.kernels
    return kernels.category[kernels.type == kind].tolist()


def test_work_on_the_logits_is_sampling_when_serving_and_loss_when_training(tmp_path):
    served = LanguageModel().serve(8, 8).load(tmp_path / "served")
    assert categories(served, "Cast") == ["sampling", "layout"]
    assert categories(served, "GatherV2") == ["embedding"]
    model = LanguageModel()
    model.forward(64), model.backward(64), model.update()
    trained = model.load(tmp_path / "trained")
    assert [categories(trained, kind) for kind in ("Cast", "Exp", "Log", "Mul")] == [["loss"]] * 4


def test_choosing_inside_a_layer_is_routing(tmp_path):
    profile = LanguageModel(dense=1).serve(8, 8).load(tmp_path)
    assert categories(profile, "TopKV2") == ["moe"] * 3


def test_attention_of_plain_kernels_is_attention(tmp_path):
    profile = LanguageModel().serve(8, 8, "plain").load(tmp_path)
    assert categories(profile, "BatchMatMulV2") == ["attention"] * 8
    assert categories(profile, "SoftmaxV2") == categories(profile, "Muls") == ["attention"] * 4
