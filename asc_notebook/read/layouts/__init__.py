"""Which files make up a capture, for each way that profilers arrange them."""
