"""Tells the user's own code from installed libraries, by a file's path alone."""

import re
import sys
from collections.abc import Iterable

_INSTALLED = re.compile(r"(?:^|/)(?:site|dist)-packages/(.*)")
_STANDARD = re.compile(r"(?:^|/)lib(?:64)?/python\d[\d.]*t?/(.*)")
# On Windows the standard library lies directly in the folder of Python or of a conda environment.
_WINDOWS_STANDARD = re.compile(
    r"/(?:[^/]{0,40}(?:python|conda|forge)[^/]{0,60}|envs/[^/]+)/lib/(.*)", re.IGNORECASE
)
# The names of code that was typed at a prompt or into a cell.
_TYPED = re.compile(r"<(ipython-input|stdin|python-input)")
# A cache can be put anywhere, so a compiler's files are known by their names too.
_GENERATED = re.compile(
    # Inductor's modules and Triton kernels are named by a hash.
    r"(?:^|/)c[a-z2-7]{51}[./]"
    r"|(?:^|/)(?:fx_generated_|__compiled_fn_|__transformed_code_|triton_hop_)[^/]*$"
    r"|(?:^|/)(?:torchinductor_[^/]*|torch_compile_(?:cache|debug)|\.torchair_cache)/"
    r"|/\.triton/|(?:^|/)_remote_module_[^/]*$|/rank_\d+_\d+/(?:\w+/)?computation_graph\.py$"
    # These are the launchers that pip writes.
    r"|/bin/[^/.]+$|/Scripts/[^/]+(?:\.exe/__main__|-script)\.py$"
)
# Profilers cut `site-packages` off a path, so well-known libraries are known by name too.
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
    """Whether the file is the user's own code.

    `include` names installed packages to count as the user's, such as `torchvision.models`.
    """
    file = file.replace("\\", "/")
    if file.startswith("<"):
        return bool(_TYPED.match(file))
    if _GENERATED.search(file):
        return False
    if (module := _library_path(file)) is None:
        return True
    dotted = module.removesuffix(".py").replace("/", ".") + "."
    return any(dotted.startswith(f"{package}.") for package in include)


def _library_path(file: str) -> str | None:
    """The file's path below the folder that it is imported from, if it is a library's."""
    if found := _INSTALLED.search(file) or _STANDARD.search(file):
        return found[1]
    if (found := _WINDOWS_STANDARD.search(file)) and _top(found[1]) in sys.stdlib_module_names:
        return found[1]
    return file if _top(file) in _LIBRARIES or _top(file) in sys.stdlib_module_names else None


def _top(module: str) -> str:
    return module.partition("/")[0].removesuffix(".py")
