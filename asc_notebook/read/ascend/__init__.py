"""The text files that torch_npu and msprof write."""
