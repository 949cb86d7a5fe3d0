"""Finds the local volatility that reprices a surface, one expiry after another.

As in Andreasen and Huge (2011), the unknown is the local volatility itself, so whatever is found is free of arbitrage,
between the quotes and beyond them. From one expiry to the next, its log is a cubic spline in ln X. Gauss and Newton's
method minimises the squared errors in implied volatility, plus a penalty on the spline's roughness, which keeps it from
following the quotes' rounding. Every choice here is continuous in the inputs, so that differences between nearby
markets are smooth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import log, sqrt

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from stopwise.arrays import Array
from stopwise.market.splines import Spline
from stopwise.market.surface import Smile
from stopwise.market.surface_dupire import ForwardEquation

TOLERANCE = 5e-4
"""The largest error in implied volatility at which a quote counts as met."""
_CLOSE, _LEAST_NOISE = 3.5e-4, 2e-6
"""An error of the size of the noise costs as much as a second derivative of 1 in ln σ, over one deviation of ln X.
At first the noise is the quotes' rounding. Where an error is above `_CLOSE`, their roughness is real, and the noise is
lowered."""
_SMOOTHING = 0.1
"""Where quotes cannot be met, this share of the worst miss is taken for noise."""
_LEVELLING = 1.0
"""Beyond the quotes, the slope of ln σ dies away over this many deviations."""
_WINGS = np.array([0.6, 1.5, 3.0])
"""Knots lie at the quotes, and this many deviations beyond the outermost."""
_MOST_KNOTS, _LEAST_GAP = 32, 0.01
"""Knots are pushed at least so many deviations apart, which keeps the least squares well conditioned."""
_CORE, _REACH, _USUAL_VOLATILITY = 0.7, 10, 0.8
"""The equation's nodes are even within so many of the first expiry's deviations, and reach so many of the last one's,
taken at this volatility or at the highest quoted. Local volatility in a wing is about twice the implied."""
_LEAST_VEGA, _LEAST_PRICE = 1e-6, 1e-9
"""Per √year, and absolute, in units of the forward. Quotes fade from the fit below these, five deviations out."""
_LOG_BOUNDS = log(1e-4), log(30.0)
_MOST_ITERATIONS, _LONGEST_STEP, _SAME_JACOBIAN = 40, 1.0, 0.3
"""The last two are in ln σ: how far one iteration may go, and how far before the derivatives are taken again."""
_CONVERGED = 1e-7
"""In implied volatility."""

forward_equation = lru_cache(maxsize=256)(ForwardEquation)


@dataclass(frozen=True, eq=False)
class SurfacePeriod:
    """The local volatility of X up to a smile's expiry, from the one before."""

    smile: Smile
    log_volatility: Spline
    priced: Array
    """Which quotes are near enough to the money to have a price."""
    errors: Array
    """The model's implied volatility less each of those quotes, and 0 for the rest."""
    prices: Array
    """The forward equation's u at the expiry."""

    @property
    def met(self) -> bool:
        return bool(np.abs(self.errors).max() <= TOLERANCE)


def equation_of(smiles: Sequence[Smile]) -> ForwardEquation:
    """The nodes seldom depend on later quotes, so shifting such quotes leaves the earlier periods exactly the same."""
    deviation = max(_USUAL_VOLATILITY * sqrt(smiles[-1].time), *(smile.deviations.max() for smile in smiles))
    return forward_equation(_CORE * smiles[0].at_the_money, min(_REACH * deviation, 40.0))


@lru_cache(maxsize=2048)
def calibrated_periods(smiles: tuple[Smile, ...], through_arbitrage: bool) -> tuple[SurfacePeriod, ...]:
    """One period for each smile; unless `through_arbitrage`, only up to the first that is not met."""
    equation, periods = equation_of(smiles), list[SurfacePeriod]()
    for smile in smiles:
        periods.append(_period(equation, smile, periods[-1] if periods else None, False))
        if not periods[-1].met:
            if not through_arbitrage:
                break
            periods[-1] = _period(equation, smile, periods[-2] if periods[1:] else None, True)
    return tuple(periods)


@lru_cache(maxsize=4096)
def _period(equation: ForwardEquation, smile: Smile, before: SurfacePeriod | None, smoothed: bool) -> SurfacePeriod:
    fit = _Fit(equation, smile, before)
    if (worst := fit.run(noise := max(smile.rounding, _LEAST_NOISE))) > _CLOSE:
        worst = fit.run(noise := max(noise * (_CLOSE / worst) ** 8, _LEAST_NOISE))
    if smoothed:
        fit.run(noise + _SMOOTHING * (worst - TOLERANCE))
    return SurfacePeriod(smile, fit.splines.through(fit.values), fit.priced, fit.errors, fit.prices)


class _Fit:
    """One period's least squares. `values` are ln σ at the knots, and `prices` the equation's u at the expiry."""

    def __init__(self, equation: ForwardEquation, smile: Smile, before: SurfacePeriod | None) -> None:
        self.equation, self.smile = equation, smile
        self.opening = before.prices if before else np.zeros(len(equation.nodes))
        self.years = smile.time - (before.smile.time if before else 0.0)
        self.knots = knots_of(smile)
        self.splines = Spline.basis(self.knots)
        self.basis, self.roughness = self.splines(equation.nodes), roughness_of(self.splines, smile.at_the_money)
        self.reader, self.offset = equation.reader(smile.log_strikes)
        self.quoted, slopes = smile.prices(smile.deviations)
        self.priced, self._log_quoted = slopes > 10 * _LEAST_VEGA, _soft_log(self.quoted)
        # To first order, the error in the log price times this is the error in implied volatility.
        self.to_volatility = np.hypot(self.quoted, _LEAST_PRICE) * slopes / (slopes**2 + _LEAST_VEGA**2)
        self.to_volatility /= sqrt(smile.time)
        self.values, self.prices, self.errors = first_guess(self.knots, smile, before), self.opening, 0 * slopes

    def run(self, noise: float) -> float:
        """Minimises from the present values, and returns the worst error."""
        roughness, moved = noise**2 * self.roughness, np.inf
        misses = self._evaluate(self.values)
        for _ in range(_MOST_ITERATIONS):
            if moved > _SAME_JACOBIAN:
                jacobian, moved = self._jacobian(), 0.0
                factors = dgetrf(jacobian.T @ jacobian + roughness + 1e-6 * noise**2 * np.eye(len(roughness)))[:2]
            gradient = misses @ jacobian + roughness @ self.values
            step = -dgetrs(*factors, gradient)[0]
            if (gain := -step @ gradient) < _CONVERGED**2:
                break
            start, cost = self.values, misses @ misses + self.values @ roughness @ self.values
            step *= min(1, _LONGEST_STEP / np.abs(step).max())
            for share in (1, 0.3, 0.1, 0.01, 0):
                misses = self._evaluate(bounded(start + share * step))
                if (saved := cost - misses @ misses - self.values @ roughness @ self.values) > 0:
                    break
            if saved <= 0 and not moved:
                break
            moved += np.abs(step).max() if saved > gain / 2 else np.inf
        implied = self.smile.implied(np.where(self.priced, self.read, self.quoted))
        self.errors = np.where(self.priced, implied - self.smile.volatilities, 0)
        return float(np.abs(self.errors).max())

    def _evaluate(self, values: Array) -> Array:
        self.values, volatility = values, np.exp(bounded(self.basis @ values))
        self.prices, self._derivatives = self.equation.advance(self.opening, volatility, self.years)
        self.read = self.reader @ self.prices + self.offset
        return np.asarray(self.to_volatility * (_soft_log(self.read) - self._log_quoted))

    def _jacobian(self) -> Array:
        of_prices = self.reader @ self._derivatives(self.basis)
        return np.asarray(of_prices * (self.to_volatility / np.hypot(self.read, _LEAST_PRICE))[:, None])


def bounded(log_volatilities: Array) -> Array:
    return np.minimum(np.maximum(log_volatilities, _LOG_BOUNDS[0]), _LOG_BOUNDS[1])


def _soft_log(prices: Array) -> Array:
    """The log, up to a constant, but straight where a price is lost in the equation's own error."""
    return np.arcsinh(prices / _LEAST_PRICE)


def knots_of(smile: Smile) -> Array:
    inner, deviation = smile.log_strikes, smile.at_the_money
    if len(inner) > _MOST_KNOTS:
        low, high = np.arcsinh(inner[[0, -1]] / deviation)
        inner = deviation * np.sinh(np.linspace(low, high, _MOST_KNOTS))
    gaps = _LEAST_GAP * deviation * np.arange(len(inner))
    inner = np.maximum.accumulate(inner - gaps) + gaps
    return np.concatenate(
        [inner[0] - smile.deviations[0] * _WINGS[::-1], inner, inner[-1] + smile.deviations[-1] * _WINGS]
    )


def roughness_of(basis: Spline, deviation: float) -> Array:
    """The quadratic form of ∫ f''² + (f' / _LEVELLING)², with ln X measured in deviations."""
    widths, (_, slope, square, cube) = (basis.knots[1:] - basis.knots[:-1])[:, None], basis.pieces.swapaxes(0, 1)
    rise, chord = (
        6 * cube * widths,
        slope + widths * (square + widths * cube),
    )  # of f'' over each piece, and the mean f'
    terms = [(2 * square + rise / 2) * deviation**2, rise * (deviation**2 / sqrt(12)), chord * (deviation / _LEVELLING)]
    weighted = (np.sqrt(widths / deviation) * terms).reshape(-1, len(basis.knots))
    return np.asarray(weighted.T @ weighted)


def first_guess(knots: Array, smile: Smile, before: SurfacePeriod | None) -> Array:
    """The leading terms of Dupire's formula in the total variance w: σ = √(∂w/∂t) / (1 - k w' / 2w)."""
    width, inside = 0.3 * smile.at_the_money, np.clip(knots, smile.log_strikes[0], smile.log_strikes[-1])
    left, here, right = np.interp(inside + np.array([[-width], [0], [width]]), smile.log_strikes, smile.deviations)
    skew = np.clip(1 - inside * (right - left) / (2 * width * here), 0.4, 2)
    growth = 1.0
    if before:  # as at the money, against its average so far
        growth = (1 - (before.smile.at_the_money / smile.at_the_money) ** 2) / (1 - before.smile.time / smile.time)
    return np.asarray(np.log(here / skew * sqrt(max(growth, 0.1) / smile.time)))
