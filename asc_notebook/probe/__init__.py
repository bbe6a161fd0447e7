"""Inspects live tensors. Its modules import torch, so import them only on use."""
