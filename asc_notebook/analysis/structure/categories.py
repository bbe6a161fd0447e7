"""What the name of a kernel, an operator or a module says about its work, as tables.

A name is cut into lower-case words, so `MatMulV3` reads `mat mul v 3`. A phrase matches whole
words, and its spaces are optional. The first row that matches decides.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from asc_notebook.tables.structure import CATEGORIES, Code

# These say nothing of the part of the model, so the operator, module or place may say more.
GENERIC = (Code.LAYOUT, Code.OTHER)


class Role(IntEnum):
    """What a call does within its category, where layers or steps are found by that."""

    NONE = 0
    # It mixes the tokens, as attention proper does once in each layer.
    MIXER = 1
    CACHE = 2
    ROTARY = 3
    # It chooses the next token. Sorting and the like also serve to route tokens to experts.
    CHOICE = 4
    GATHER = 5


class Meaning(NamedTuple):
    code: int
    role: int
    is_backward: bool


_CALLS = (
    # Tensile spells its options in letters that can read as any word.
    (Code.MATMUL, "^cijk"),
    (Code.OTHER, r"upsample|grid sampler?|\w*pool\w*"),
    (Code.COMMUNICATION, r"^hcom|[nrhm]ccl\w*|^c 10 d|^gloo|record param comms"),
    (Code.COMMUNICATION, "cross device reduce|(one|two) shot all reduce"),
    (Code.COMMUNICATION, "moe distribute|distribute barrier|dispatch (ffn|gmm) combine|deep ep"),
    (Code.OPTIMIZER, r"\w*(?<!h)adam w?|sgd|lamb|ada(grad|delta|factor|max)|rms prop"),
    (Code.OPTIMIZER, "apply momentum|multi tensor apply|foreach(?! copy)"),
    (Code.LOSS, r"cross entropy|nll|\w*loss|kl div"),
    (Code.MOE, "moe|experts?|routing|router|grouped (mat mul|mm|gemm)|gmm|top k (softmax|gating)"),
    (Code.MOE, "mat mul ogs|finalize mat mul|bitmatrix"),
    (Code.ATTENTION, "(reshape|concat) and cache|kv cache|rope cache", Role.CACHE),
    (Code.ATTENTION, "mla (preprocess|prolog)", Role.CACHE),
    (Code.ATTENTION, "m?rope|rotary", Role.ROTARY),
    (Code.ATTENTION, "lightning indexer|attention update|reduce segments|merge (attn|states)"),
    (Code.ATTENTION, "chunk (fwd|bwd|scaled|local)|solve tril|recompute w u|gdn gating"),
    (Code.ATTENTION, r"attention|attn|f?mha|sdpa|\w*mla|flash (fwd|bwd)", Role.MIXER),
    (Code.ATTENTION, "batch (decode|prefill) with", Role.MIXER),
    (Code.ATTENTION, "gated delta|selective (scan|state)|causal conv", Role.MIXER),
    (Code.LAYOUT, "nchw to nhwc|nhwc to nchw|trans data"),
    (Code.NORM, r"(layer|\w*rms|batch|group|instance) norm|bn"),
    (Code.CONVOLUTION, "conv|convolution|convolve|fprop|[dw]grad|winograd|scudnn"),
    (Code.MATMUL, r"mat mul|\w?gem[mv]|nvjet|marlin|(add|badd)?b?mm|(add)?mv|linear|einsum"),
    (Code.COMMUNICATION, "all gather|all reduce|reduce scatter|all to allv?"),
    (Code.EMBEDDING, "embedding"),
    (Code.ACTIVATION, r"\w*[ir]?elu|silu|\w*swish|(swi|ge|re)? glu|\w*sigmoid|\w*tanh"),
    (Code.ACTIVATION, "mish|softplus|act and mul|threshold backward"),
    (Code.SAMPLING, "arg max|multinomial|sampl(e|er|ing)|rejection", Role.CHOICE),
    (Code.SAMPLING, "top [kp]|sort|exponential"),
    (Code.OTHER, "gather|index select", Role.GATHER),
    (Code.LAYOUT, "transpose|permute|cast|copy|clone|contiguous|tensor move|concat|cat|stack|pack"),
    (Code.LAYOUT, "slice|split|chunk|narrow|unbind|unpack|as strided|view|reshape|(un)?flatten"),
    (Code.LAYOUT, "(un)?squeeze|expand|broadcast to|tile|repeat|pad|type as|^aten (t|to|select)$"),
)
# Only the end of a module's name counts, since its start may be the model's: `Qwen2MoeAttention`.
_MODULES = (
    (Code.ATTENTION, r"(rotary|rope)( \w+){0,2}", Role.ROTARY),
    (Code.NORM, "(layer|rms|batch|group)? norm( gated| d)?|ln( f)?|bn"),
    (Code.ATTENTION, "attn|attention|mla"),
    (Code.MOE, "moe( block| layer)?|experts?|router"),
    (Code.EMBEDDING, "embeddings?|embed( tokens| positions)?|w[tp]e"),
    (Code.ACTIVATION, r"act( fn)?|activation( fn)?|\w*elu|re lu|si lu( and mul)?|swi glu"),
    (Code.LOSS, "loss( fn| fct)?|criterion|cross entropy"),
    (Code.SAMPLING, "sampler"),
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_VERSION = re.compile(r"(?=V\d)")
# The arguments of a C++ kernel's template can run to pages, and its own name comes first.
_LONGEST_NAME = 400
_is_backward = re.compile(r"\b([dw]?grad|backward|backprop|bprop|bwd?)\b").search
_NOTHING = Code.OTHER, Role.NONE


def _compiled(
    rows: tuple[tuple[Any, ...], ...], end: str
) -> list[tuple[re.Pattern[str], int, int]]:
    return [
        (re.compile(rf"\b(?:{phrases.replace(' ', ' ?')}){end}"), code, sum(role))
        for code, phrases, *role in rows
    ]


_CALL_PATTERNS, _MODULE_PATTERNS = _compiled(_CALLS, r"\b"), _compiled(_MODULES, "$")


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(_VERSION.sub(" ", name[:_LONGEST_NAME]))]


@lru_cache(maxsize=8192)
def meaning_of(name: str) -> Meaning:
    """The meaning of a kernel's name or type, or of an operator's name."""
    text = " ".join(_words(name))
    code, role = next((row[1:] for row in _CALL_PATTERNS if row[0].search(text)), _NOTHING)
    return Meaning(code, role, code != Code.OPTIMIZER and bool(_is_backward(text)))


def meaning_of_module(name: str) -> Meaning:
    """The meaning of `model.layers.3.input_layernorm` or `Qwen2RMSNorm_7`."""
    own = next((part for part in reversed(name.split(".")) if not part.isdecimal()), "")
    return _meaning_of_module(" ".join(word for word in _words(own) if not word.isdecimal()))


@lru_cache(maxsize=1024)
def _meaning_of_module(text: str) -> Meaning:
    code, role = next((row[1:] for row in _MODULE_PATTERNS if row[0].search(text)), _NOTHING)
    return Meaning(code, role, False)


def category_of(name: str) -> str:
    """The category that a kernel's type or an operator's name has by itself."""
    return CATEGORIES[meaning_of(name).code]
