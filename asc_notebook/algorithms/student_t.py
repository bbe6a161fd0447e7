"""Student's t distribution, for any positive degrees of freedom, whole or not."""

import math

# The continued fraction has settled long before this, whatever the degrees of freedom.
_DEPTH = 60


def two_tails(t: float, freedom: float) -> float:
    """The probability of a value that is further from zero than `t`."""
    a, b = freedom / 2, 0.5
    x, y = freedom / (freedom + t * t), t * t / (freedom + t * t)
    # The fraction converges quickly only for small x, and I_x(a, b) = 1 - I_y(b, a).
    return _beta(a, b, x, y) if x < (a + 1) / (a + b + 2) else 1 - _beta(b, a, y, x)


def critical_value(confidence: float, freedom: float) -> float:
    """The t for which the interval from -t to t has this probability."""
    # Bisecting the angle whose tangent is t needs no guess at an upper bound.
    low, high = 0.0, math.pi / 2
    while high - low > 1e-11:
        middle = (low + high) / 2
        is_too_small = two_tails(math.tan(middle), freedom) > 1 - confidence
        low, high = (middle, high) if is_too_small else (low, middle)
    return math.tan(high)


def _beta(a: float, b: float, x: float, y: float) -> float:
    """The regularized incomplete beta function I_x(a, b) by its continued fraction. y is 1 - x."""
    fraction = 1.0
    for m in range(_DEPTH, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    return (
        x**a * y**b * math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)) / a / fraction
    )
