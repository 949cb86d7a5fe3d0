"""European options under Heston's model, by Lewis's integral (2001).

With k = ln(strike / forward), the option that is out of the money is worth √(forward x strike) times

    exp(-|k| / 2) - ∫ Re[exp(-iuk) φ(u - i/2)] / (u² + ¼) du / π,        over u > 0.

The rule is Filon's: on each of some panels that double in width, all but exp(-iuk) is interpolated by a polynomial,
which is then integrated exactly. So the weights depend on the strikes alone, and one set of nodes serves a day's expiry
as well as ten years'.
"""

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from scipy.special import log1p, spherical_jn

from stopwise.arrays import Array

_EDGES = np.append(0, 2.0 ** np.arange(-1, 18))
_CENTRES, _RADII = (_EDGES[1:] + _EDGES[:-1]) / 2, np.diff(_EDGES) / 2
_POINTS, _WEIGHTS = leggauss(16)
_ORDERS = np.arange(len(_POINTS))
NODES = (_CENTRES[:, None] + _RADII[:, None] * _POINTS).ravel()
_TO_LEGENDRE = (_ORDERS[:, None] + 0.5) * legvander(_POINTS, _ORDERS[-1]).T * _WEIGHTS
"""From a polynomial's values at a panel's points to its coefficients."""
_DIVISORS = np.pi * (NODES**2 + 0.25)
_LAST_TERMS, _SAFETY = 2, 10
"""What a polynomial leaves out is taken to be at most `_SAFETY` times its last few terms."""


def filon_weights(log_moneyness: Array) -> Array:
    """[strike, node]. Over -1 to 1, the Legendre polynomial P_n times exp(-iωx) gives 2 (-i)^n j_n(ω)."""
    k = log_moneyness[:, None]
    moments = 2 * (-1j * np.sign(k[..., None])) ** _ORDERS * spherical_jn(_ORDERS, np.abs(k * _RADII)[..., None])
    weights = (moments @ _TO_LEGENDRE) * (_RADII * np.exp(-1j * k * _CENTRES))[..., None]
    return np.asarray(weights.reshape(len(k), -1) / _DIVISORS)


def filon_error(transform: Array) -> float:
    """Of the integral at any strike, from φ at the nodes: what the polynomials miss, and what lies past the last."""
    coefficients = (transform / _DIVISORS).reshape(len(_RADII), -1) @ _TO_LEGENDRE[-_LAST_TERMS:].T
    beyond = np.abs(transform[-len(_POINTS) :]).max() / (np.pi * _EDGES[-1])
    return float(_SAFETY * 2 * _RADII @ np.abs(coefficients).sum(1) + beyond)


def characteristic(parameters: Array, times: Array) -> Array:
    """φ(u - i/2) of ln(S / forward), as [time, set, node], in the form whose logarithm has no branch cut.

    `parameters` are [set, v0 or kappa or theta or vol_of_vol or rho].
    """
    v0, kappa, theta, vol, rho = parameters.T[..., None]
    vol = np.maximum(vol, 1e-8)
    alpha, beta = NODES**2 + 0.25, kappa - rho * vol * (0.5 + 1j * NODES)
    root = np.sqrt(beta**2 + vol**2 * alpha)
    level = alpha / (root + beta)  # (root - beta) / vol², without the cancellation
    years = times[:, None, None]
    elapsed = (1 - np.exp(-root * years)) / (2 * root)
    shortfall = -(vol**2) * level * elapsed
    return np.exp(
        -v0 * alpha * elapsed / (1 + shortfall) - kappa * theta * (level * years + 2 * log1p(shortfall) / vol**2)
    )
