"""Rules about the kernels and collectives that run on the device."""
