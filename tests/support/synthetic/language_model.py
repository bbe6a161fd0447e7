"""Synthetic bare kernel tables of language models, with Ascend's types in the order they run in."""

import asc_notebook as an
from tests.support.captures import write_rows

HIDDEN, WIDE, HEADS, HEAD_SIZE, VOCABULARY = 512, 2048, 4, 128, 32000
KERNEL_US, LAUNCH_US, PAUSE_US = 10, 1, 200
EAGER = 4294967295


def _cell(shapes):
    return ";".join(",".join(map(str, shape)) for shape in shapes)


class LanguageModel:
    """Each method adds kernels. `truth` has the step, layer and phase that each was meant to have.

    The first `dense` layers have a plain feed-forward part, and the others have experts.
    """

    def __init__(self, layers=4, dense=None, shapes=True):
        self.layers, self.shapes = layers, shapes
        self.dense = layers if dense is None else dense
        self.rows, self.truth, self.now = [], [], 1000
        self.step, self.layer, self.phase, self.graph = 0, None, "forward", EAGER

    def kernel(self, kind, *inputs, output=None, types=None, us=KERNEL_US, core="AI_CORE"):
        output = output or (inputs[0] if inputs else ())
        row = {"Model ID": self.graph, "Stream ID": 2, "Name": kind, "Type": kind}
        row |= {"Accelerator Core": core, "Start Time(us)": self.now, "Duration(us)": us}
        if self.shapes:
            row |= {"Input Shapes": _cell(inputs), "Output Shapes": _cell([output])}
            row["Input Data Types"] = types or ";".join(["DT_BF16"] * len(inputs))
            row["Output Data Types"] = "DT_BF16"
        self.rows.append(row)
        self.truth.append((self.step, self.layer, self.phase))
        self.now += us + LAUNCH_US

    def matmul(self, rows, inner, columns, us=KERNEL_US):
        self.kernel("MatMulV2", (rows, inner), (columns, inner), output=(rows, columns), us=us)

    def norm(self, tokens, kind="RmsNorm"):
        self.kernel(kind, (tokens, HIDDEN), (HIDDEN,))

    def send(self):
        self.kernel("hcom_batchSendRecv_", core="HCCL")

    def end_step(self, pause_us=PAUSE_US):
        self.step, self.now = self.step + 1, self.now + pause_us

    def paged_attention(self, tokens, sequences):
        query, cache = (tokens, HEADS, HEAD_SIZE), (100, 128, HIDDEN)
        self.kernel("ReshapeAndCacheNdKernel", query, query, cache, cache, (tokens,))
        types = "DT_BF16;DT_BF16;DT_BF16;INT32"
        self.kernel("FusedInferAttentionScore", query, cache, cache, (sequences, 64), types=types)

    def packed_attention(self, tokens, sequences):
        self.kernel("FusedInferAttentionScore", *[(tokens, HEADS, HEAD_SIZE)] * 3)

    def plain_attention(self, tokens, sequences):
        length = tokens // sequences
        query, scores = (sequences, HEADS, length, HEAD_SIZE), (sequences, HEADS, length, 256)
        self.kernel("BatchMatMulV2", query, (sequences, HEADS, HEAD_SIZE, 256), output=scores)
        self.kernel("Muls", scores)
        self.kernel("Cast", scores)
        self.kernel("SoftmaxV2", scores)
        self.kernel("BatchMatMulV2", scores, (sequences, HEADS, 256, HEAD_SIZE), output=query)

    def flash_attention(self, tokens, sequences):
        self.kernel("FlashAttentionScore", *[(tokens // sequences, sequences, HIDDEN)] * 3)

    def block(self, layer, tokens, sequences, attention, us=KERNEL_US):
        """`us` is the time of its first product."""
        self.layer = layer
        self.norm(tokens, "AddRmsNorm" if layer else "RmsNorm")
        self.matmul(tokens, HIDDEN, 3 * HIDDEN, us)
        self.kernel("ApplyRotaryPosEmb", (tokens, HEADS, HEAD_SIZE))
        getattr(self, f"{attention}_attention")(tokens, sequences)
        self.matmul(tokens, HIDDEN, HIDDEN)
        self.norm(tokens, "AddRmsNorm")
        if layer < self.dense:
            self.matmul(tokens, HIDDEN, 2 * WIDE)
            self.kernel("SwiGlu", (tokens, 2 * WIDE), output=(tokens, WIDE))
            self.matmul(tokens, WIDE, HIDDEN)
        else:
            self.matmul(tokens, HIDDEN, 8)
            self.kernel("TopKV2", (tokens, 8))
            self.kernel("MoeDistributeDispatchV2", (tokens, HIDDEN))
            self.kernel("GroupedMatmulSwigluQuant", (tokens, HIDDEN), (8, HIDDEN, 2 * WIDE))
            self.kernel("GroupedMatmul", (tokens, WIDE), (8, WIDE, HIDDEN))
            self.kernel("MoeDistributeCombineV2", (tokens, HIDDEN))
        self.layer = None

    def embed(self, tokens):
        table = (VOCABULARY, HIDDEN)
        self.kernel("GatherV2", table, (tokens,), output=(tokens, HIDDEN), types="DT_BF16;INT64")

    def head(self, tokens, rows):
        self.norm(tokens, "AddRmsNorm")
        self.matmul(rows, HIDDEN, VOCABULARY)
        self.kernel("Cast", (rows, VOCABULARY))

    def serve(self, tokens, sequences, attention="paged", us=KERNEL_US, ends=True):
        """One step of a server, which is a decode if there are as many tokens as sequences."""
        self.kernel("Fill", (sequences,))
        self.embed(tokens)
        for layer in range(self.layers):
            self.block(layer, tokens, sequences, attention, us)
        self.head(tokens, sequences)
        self.kernel("ArgMaxV2", (sequences, VOCABULARY), output=(sequences,))
        self.kernel("Cast", (sequences,))
        if ends:
            self.end_step()
        return self

    def forward(self, tokens, embeds=True, has_loss=True):
        self.phase = "forward"
        if embeds:
            self.embed(tokens)
        for layer in range(self.layers):
            self.block(layer, tokens, 1, "flash")
        if has_loss:
            self.head(tokens, tokens)
            self.kernel("Exp", (tokens, VOCABULARY), types="FLOAT")
            self.kernel("Log", (tokens,), types="FLOAT")

    def backward(self, tokens, embeds=True, has_loss=True, recomputes=False):
        self.phase = "backward"
        if has_loss:
            self.kernel("OnesLike", (1,))
            self.kernel("Mul", (tokens, VOCABULARY), types="FLOAT")
            self._gradients(tokens, HIDDEN, VOCABULARY)
            self.norm(tokens, "RmsNormGrad")
        for layer in reversed(range(self.layers)):
            if recomputes:
                self.block(layer, tokens, 1, "flash")
            self.layer = layer
            self._gradients(tokens, WIDE, HIDDEN)
            self.kernel("SwiGluGrad", (tokens, WIDE))
            self._gradients(tokens, HIDDEN, 2 * WIDE)
            self.norm(tokens, "RmsNormGrad")
            self._gradients(tokens, HIDDEN, HIDDEN)
            self.kernel("FlashAttentionScoreGrad", *[(tokens, 1, HIDDEN)] * 3)
            self._gradients(tokens, HIDDEN, 3 * HIDDEN)
            self.norm(tokens, "RmsNormGrad")
            self.kernel("Add", (tokens, HIDDEN))
        self.layer = None
        if embeds:
            self.kernel("EmbeddingDenseGradV2", (tokens, HIDDEN))

    def _gradients(self, tokens, inner, columns):
        self.matmul(tokens, columns, inner)
        self.matmul(columns, tokens, inner)

    def update(self, kind="ApplyAdamWV2"):
        self.phase = "optimizer"
        for _ in range(6 * self.layers):
            self.kernel(kind, (HIDDEN, HIDDEN))
        self.end_step()

    def write(self, folder, kept=slice(None)):
        folder.mkdir(parents=True, exist_ok=True)
        write_rows(folder / "kernel_details.csv", self.rows[kept])
        return folder / "kernel_details.csv"

    def load(self, folder, kept=slice(None), **options):
        return an.load(self.write(folder, kept), **options)
