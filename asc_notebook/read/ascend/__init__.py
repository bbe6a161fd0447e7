"""The files that torch_npu and msprof write, a module for each."""
