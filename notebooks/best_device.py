"""The device that the notebooks put their tensors on."""

import importlib
import importlib.util

import torch


def best_device() -> str:
    """An Ascend NPU, else a CUDA GPU, else the CPU: the order in which the magics choose."""
    if importlib.util.find_spec("torch_npu"):
        importlib.import_module("torch_npu")
        if torch.npu.is_available():
            return "npu"
    return "cuda" if torch.cuda.is_available() else "cpu"
