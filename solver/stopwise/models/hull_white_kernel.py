"""The means of Hull-White's factors, compiled. See `hull_white_moments` for the notation."""

from math import expm1

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_NODES, _WEIGHTS = (1 + _NODES) / 2, _WEIGHTS / 2
_EXACT = 4.0
"""Over so many of an exponential's lifetimes, that rule is exact to rounding."""


@inlined
def _durations(reversion: Array, years: float, into: Array) -> None:
    for i, speed in enumerate(reversion):
        into[i] = -expm1(-speed * years) / speed if speed * years else years


@kernel
def means(reversion: Array, starts: Array, speeds: Array, covariances: Array, times: Array) -> Array:
    """[time, factor]: E x; and in one more column, its sum integrated. The other arrays are by stretch.

    A stretch adds Σ_j Σ_ij ∫ exp(-a_i u) B_j(u) du to E x_i, and ½ ∫ B · Σ B to the integral. Their closed forms cancel
    as a reversion nears 0, so they are taken by Gauss's rule, on pieces that shrink towards u = 0.
    """
    count, stretches = len(reversion), len(starts)
    found, b, fastest = np.zeros((stretches + len(times), count + 1)), np.empty(count), reversion.max()
    for row in range(1, len(found)):  # first where each stretch opens, and then at the times
        time, stretch = starts[row] if row < stretches else times[row - stretches], min(row, stretches) - 1
        while stretch and time < starts[stretch]:
            stretch -= 1
        years = time - starts[stretch]
        _durations(reversion, years, b)
        found[row, count] = found[stretch, count]
        for i in range(count):
            drift = 0.0
            for j in range(count):
                drift += covariances[stretch, i, j] * b[j]
            found[row, i] = (1 - reversion[i] * b[i]) * (found[stretch, i] + drift)
            found[row, count] += b[i] * (found[stretch, i] + drift / 2)
        while years:
            nearer = years / 4 if fastest * years > _EXACT else 0.0
            for point in range(len(_NODES)):
                _durations(reversion, nearer + (years - nearer) * _NODES[point], b)
                for i in range(count):
                    for j in range(count):
                        term = speeds[stretch, i, j] * b[j] * (years - nearer) * _WEIGHTS[point]
                        found[row, i] += (1 - reversion[i] * b[i]) * term
                        found[row, count] += b[i] * term / 2
            years = nearer
    return found[stretches:]
