"""The files that torch.profiler writes."""
