"""Between a normal interval and its standard error."""

from functools import cache

from scipy.special import ndtri


@cache
def critical_value(confidence: float) -> float:
    """The standard errors in the half-width of a two-sided interval: 1.96 at 95%."""
    return float(ndtri((1 + confidence) / 2))
