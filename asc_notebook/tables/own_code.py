"""Tells the user's own code from installed libraries, by a file's path alone."""

import re
import sys
from collections.abc import Iterable

_INSTALLED = re.compile(r"(?:^|/)(?:site|dist)-packages/(.*)")
_STANDARD = re.compile(r"(?:^|/)lib(?:64)?/python\d[\d.]*t?/(.*)|/Python\d*/Lib/(.*)")
_TYPED = re.compile(r"<(ipython-input|stdin|python-input)")
_GENERATED = re.compile(r"/torchinductor_[^/]*/|/bin/[^/.]+$")
# Profilers cut the search path off a file's name, so these are all that is left to go by.
_LIBRARIES = frozenset(
    {
        *("torch", "torch_npu", "torchair", "torchvision", "torchaudio", "triton", "apex"),
        *("transformers", "accelerate", "diffusers", "datasets", "peft", "timm", "deepspeed"),
        *("lightning", "pytorch_lightning", "numpy", "scipy", "pandas", "sympy", "PIL", "tqdm"),
        *("einops", "typing_extensions", "IPython", "ipykernel", "ipykernel_launcher", "tornado"),
        *("vllm", "vllm_ascend", "sglang", "megatron", "mindspeed", "mindspeed_llm", "trl", "verl"),
        *("flash_attn", "xformers", "torchmetrics", "tokenizers", "safetensors", "mmengine", "ray"),
        *("traitlets", "zmq", "pytest", "_pytest", "pluggy", "asc_notebook"),
    }
)


def is_own(file: str, include: Iterable[str] = ()) -> bool:
    """`include` names installed packages to count as the user's, such as `torchvision.models`."""
    file = file.replace("\\", "/")
    if file.startswith("<"):
        return bool(_TYPED.match(file))
    if _GENERATED.search(file):
        return False
    if found := _INSTALLED.search(file) or _STANDARD.search(file):
        module = found[found.lastindex or 0]
    else:
        module = file
        top = file.partition("/")[0].removesuffix(".py")
        if top not in _LIBRARIES and top not in sys.stdlib_module_names:
            return True
    dotted = module.removesuffix(".py").replace("/", ".") + "."
    return any(dotted.startswith(f"{package}.") for package in include)
