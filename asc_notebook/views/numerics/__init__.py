"""NaN and Inf, and the errors of layers."""
