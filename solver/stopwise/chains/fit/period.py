"""Fits the local volatility from one expiry to the next, within the later one's bids and asks.

The unknown is the local volatility itself, as in `surface_calibration`, so whatever is found is free of arbitrage. The
cost is the quotes' `Loss` and the roughness of ln σ. The asks of later expiries are walls too, so that this period
leaves them room.

An American price also depends on when in the period the variance comes. A tilt moves it between the two halves.
"""

from collections.abc import Iterator
from copy import copy
from math import exp, log, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.fit.expiries import Expiry
from stopwise.chains.fit.forwards import PREMIUM_RISK, reaching
from stopwise.chains.fit.loss import CONVERGED, Loss
from stopwise.chains.fit.smiles import Ceilings, european, levels_of, rough_smile, smile_of
from stopwise.market.forward import AssetForward
from stopwise.market.splines import Spline
from stopwise.market.surface_calibration import SurfacePeriod, bounded, first_guess, knots_of, roughness_of
from stopwise.market.surface_dupire import ForwardEquation

HELD = 1e-9
"""The standard error of an unknown that stays where it is."""
USUAL_VOLATILITY = 0.3
"""A first guess, where neither a quote nor an earlier expiry gives one."""
_SCALE, _TILTS = -3, slice(-2, None)
"""The unknowns are ln σ at the knots, then the log of the forward's scale, and the tilt's level and slope."""
_LEVEL_ERROR, _TILT_ERROR = 3.0, 0.7
"""Standard errors before any quote is seen: of ln σ about the implied volatility, and of the tilt about 0."""
_MOST_TILT = 0.9
"""At this tilt, either half of the period keeps a tenth of its variance."""
_WALL = 20.0
"""The height of a wall, in pulls. Meeting a quote is then worth as much roughness as some twenty whole smiles have."""
_LATER, _MOST_CEILINGS = 0.5, 64
"""Where a later expiry's ask contradicts one of this expiry's quotes, the lower wall gives way."""
_DEFERENCE = 0.01
"""The weight that quotes keep when they give way: enough to shape the smile where no later ask does."""
_MARGINS = 0.3, 0.1, 0.03
"""In half-spreads. The next is tried while a quote is missed by less than one."""
_MOST_ITERATIONS, _MOST_PREMIUMS, _LONGEST_STEP = 30, 4, 1.0
"""Steps of Gauss and Newton's method; times that the premiums are found again; and any unknown's move in a step."""
_BUMPS = np.array([1e-7, 0.1, 0.1])
"""For the derivatives by the last three unknowns."""


class PeriodFit:
    """No array is changed in place, so a shallow copy is a fit of its own."""

    def __init__(
        self,
        equation: ForwardEquation,
        curve: AssetForward,
        before: tuple[SurfacePeriod, ...],
        expiry: Expiry,
        later: Ceilings,
        american: bool,
    ) -> None:
        """`curve` has the first estimate of the forward, at a pillar of its yield."""
        self.equation, self.first_curve, self.before = equation, curve, before
        self.expiry, self.later, self.american = expiry, later, american
        last = before[-1] if before else None
        self.start = last.smile.time if last else 0.0
        self.opening = last.prices if last else np.zeros(len(equation.nodes))
        self.discount, (self.cash, scale) = exp(-curve.rate(expiry.years)), curve.parts(expiry.years)
        self.smile = rough_smile(
            curve, expiry, last.smile.at_the_money / sqrt(self.start) if last else USUAL_VOLATILITY
        )
        self.splines = Spline.basis(knots := knots_of(self.smile))
        self.basis, self.roughness = self.splines(equation.nodes), roughness_of(self.splines, self.smile.at_the_money)
        level = log(self.smile.at_the_money / sqrt(expiry.years))
        self.centre = np.append(np.full(len(knots), level), [log(scale), 0, 0])
        self.prior, self.tilted = np.eye(len(self.centre)), False
        self.widths, self.ceilings = expiry.half_spreads, later.select(later.years < 0)
        self.walls, self.margin, self.trust = 0.0, 1.0, np.ones(len(expiry.rows))
        # Until the premiums are found again, a price is offset + gain x the European one + leverage · tilts.
        self.premiums, self.offsets, self.gains = 0 * self.trust, 0 * self.trust, self.trust
        self.leverage = np.zeros((len(expiry.rows), 2))
        self._evaluate(np.append(bounded(first_guess(knots, self.smile, last)), self.centre[_SCALE:]))
        self._find_premiums()

    @property
    def forward(self) -> float:
        return self.cash + exp(self.values[_SCALE])

    @property
    def curve(self) -> AssetForward:
        return reaching(self.first_curve, self.first_curve.dividend_yield.times.index(self.expiry.years), self.forward)

    @property
    def prices(self) -> Array:
        return np.asarray(self.offsets + self.gains * self.european + self.leverage @ self.values[_TILTS])

    def misses_within(self, reach: Array | float) -> int:
        """How many quotes are missed, but by less than this."""
        outside = np.abs(self.prices - self.expiry.mids) - self.expiry.half_spreads - self.expiry.tolerances / 100
        return int(np.count_nonzero((outside > 0) & (outside < reach)))

    def periods(self) -> tuple[SurfacePeriod, ...]:
        """The period, or its two halves. Their smiles are the model's own."""
        found, curve = list[SurfacePeriod](), self.curve
        for end, values, u in self._advanced(self.values):
            smile = smile_of(self.equation, u, curve, end, self.splines.knots, self.smile)
            errors = np.zeros(len(smile.strikes))
            found.append(SurfacePeriod(smile, self.splines.through(values), errors == 0, errors, u))
        return tuple(found)

    def with_tilt(self) -> "PeriodFit":
        """A copy in which the tilt is free, and which knows what it does to the premiums."""
        tilted, columns = copy(self), []
        tilted.tilted = True
        for bump in np.diag(np.append(np.zeros(len(self.values) - 3), _BUMPS))[_TILTS]:
            tilted._evaluate(self.values + bump)
            columns.append((tilted._american() - self.gains * tilted.european - self.offsets) / bump.sum())
        tilted.leverage = np.transpose(columns)
        tilted._evaluate(self.values)
        return tilted

    def centre_on_mids(self, freedom: float) -> None:
        """With no walls. `freedom` is the standard error of the forward's first estimate, as a share of it."""
        count, tilt = len(self.roughness), _TILT_ERROR if self.tilted else HELD
        self.prior = np.diag(np.append(np.full(count, _LEVEL_ERROR * sqrt(count)), [freedom, tilt, tilt]) ** -2)
        self.prior[:count, :count] += self.roughness
        self.widths, self.walls, self.margin = self.expiry.half_spreads, 0.0, 1.0
        self._settle()
        # Where most quotes are missed, their spreads are less than their noise, which the fit should not follow.
        misses, bid = np.abs(self.prices - self.expiry.mids), self.expiry.has_bid
        if bid.any() and np.median((misses / self.widths)[bid]) > 1:
            self.widths = np.maximum(self.widths, 3 * np.median(misses[bid]))
            self._settle()

    def move_inside(self) -> None:
        for margin in _MARGINS:
            near = np.flatnonzero((gaps := self._gaps()) < 1)
            self.ceilings = self.later.select(near[np.argsort(gaps[near])[:_MOST_CEILINGS]])
            if not self._loss().excess(self._misses(), margin / 2).any():
                break
            self.walls, self.margin = _WALL, margin
            self._settle()
            if not self.misses_within(self.widths):
                break

    def blocked(self) -> int:
        """How many later quotes this fit leaves no way to meet: a call and a put for each ask that it is above."""
        return 2 * int(np.count_nonzero(self._gaps() < 0))

    def deferring(self) -> "PeriodFit":
        """A copy that gives way to the later expiries."""
        fit = copy(self)
        fit.trust = _DEFERENCE * self.trust
        fit.move_inside()
        return fit

    def give_up(self) -> None:
        """Fits once more without the quotes that are still missed, so that they leave no dent."""
        if (excess := self._loss().excess(self._misses(), 0)[: len(self.trust)]).any():
            self.trust, self.margin = self.trust * (excess == 0), _MARGINS[1]
            self._settle()

    def _gaps(self) -> Array:
        """Roughly, how many half-spreads below each later ask this fit stays."""
        later = self.later
        return (later.asks - np.interp(later.log_strikes, self.equation.nodes, self.u)) / later.half_spreads

    def _settle(self) -> None:
        """Minimises, and finds the premiums again, until they no longer move the prices."""
        for _ in range(_MOST_PREMIUMS):
            start = self.prices
            self._minimise()
            prices = self.prices
            if not self.american or np.all(np.abs(prices - start) < self.margin / 2 * self.widths):
                break
            self._find_premiums()
            if np.all(np.abs(self.prices - prices) < self.margin / 2 * self.widths):
                break

    def _minimise(self) -> None:
        """By Gauss and Newton's method."""
        loss = self._loss()

        def cost() -> float:
            offset = self.values - self.centre
            return float(loss(self._misses()) + offset @ self.prior @ offset / 2)

        least = cost()
        for _ in range(_MOST_ITERATIONS):
            start = self.values
            step, gain = loss.step(self._misses(), self._jacobian(), self.prior, start - self.centre)
            if gain < CONVERGED:
                return
            step *= min(1, _LONGEST_STEP / np.abs(step).max())
            for share in (1, 0.3, 0.1, 0.01, 0):
                values = start + share * step
                self._evaluate(np.append(bounded(values[:_SCALE]), values[_SCALE:]))
                if (saved := least - cost()) > 0:
                    break
            if not saved >= CONVERGED:
                return
            least -= saved

    def _loss(self) -> Loss:
        """For the expiry's own quotes, and then the ceilings. A mid says less where its premium is in doubt."""
        bid, none = self.expiry.has_bid, np.zeros(len(self.ceilings.asks))
        pulls = bid * self.trust / (1 + (PREMIUM_RISK * self.premiums / self.widths) ** 2)
        walls = self.walls * np.append(self.trust, none + _LATER)
        return Loss(np.append(pulls, none), walls, np.append(bid, none > 0), self.margin)

    def _misses(self) -> Array:
        own, later = (self.prices - self.expiry.mids) / self.widths, self.ceilings
        if not len(later.asks):
            return own
        return np.append(own, 1 + (self.equation.read(self.u, later.log_strikes) - later.asks) / later.half_spreads)

    def _jacobian(self) -> Array:
        """Under a tilt, the slopes in ln σ are the untilted period's, whose European prices are nearly the same."""
        scale, later, count = exp(self.values[_SCALE]), self.ceilings, len(self.widths)
        levels = levels_of(self.expiry, self.cash, scale)
        reader = self.equation.reader(np.append(np.log(levels), later.log_strikes))[0]
        units = np.append(self.discount * scale * np.sqrt(levels) * self.gains / self.widths, 1 / later.half_spreads)
        jacobian = np.zeros((len(units), len(self.values)))
        jacobian[:, :_SCALE] = units[:, None] * (reader @ self._derivatives(self.basis))
        for column in (-3, -2, -1) if self.tilted else (_SCALE,):
            bumped = self.values + _BUMPS[column] * np.eye(len(self.values))[column]
            change = self._european(self.u if column == _SCALE else self._closing(bumped), bumped) - self.european
            jacobian[:count, column] = self.gains * change / _BUMPS[column] / self.widths
        jacobian[:count, _TILTS] += self.leverage / self.widths[:, None]
        return jacobian

    def _evaluate(self, values: Array) -> None:
        volatility = np.exp(bounded(self.basis @ values[:_SCALE]))
        u, self._derivatives = self.equation.advance(self.opening, volatility, self.expiry.years - self.start)
        self.values, self.u = values, self._closing(values) if self.tilted else u
        self.european = self._european(self.u, values)

    def _european(self, u: Array, values: Array) -> Array:
        return self.discount * european(self.equation, u, self.expiry, self.cash, exp(values[_SCALE]))

    def _closing(self, values: Array) -> Array:
        """u at the expiry."""
        *_, (_, _, u) = self._advanced(values)
        return u

    def _advanced(self, values: Array) -> Iterator[tuple[float, Array, Array]]:
        """Each of the `_halves`, with u at its end."""
        u, start = self.opening, self.start
        for end, half in self._halves(values):
            u, start = self.equation.advance(u, np.exp(bounded(self.basis @ half)), end - start)[0], end
            yield end, half, u

    def _halves(self, values: Array) -> list[tuple[float, Array]]:
        """The end of each, and ln σ at its knots. Without a tilt the period is whole."""
        if not self.tilted:
            return [(self.expiry.years, values[:_SCALE])]
        level, slope = values[_TILTS]
        tilts = _MOST_TILT * np.tanh(level + slope * np.tanh(self.splines.knots / self.smile.at_the_money))
        ends = (self.start + self.expiry.years) / 2, self.expiry.years
        return [(end, values[:_SCALE] + np.log1p(side * tilts) / 2) for end, side in zip(ends, (1, -1), strict=True)]

    def _american(self) -> Array:
        from stopwise.chains.fit.premiums import premiums  # loads Numba

        periods = [(period.smile.time, period.log_volatility) for period in self.before]
        periods += [(end, self.splines.through(values)) for end, values in self._halves(self.values)]
        added = premiums(self.curve, periods, self.smile.at_the_money, self.expiry, 1)
        return np.maximum(self.european + added, self.expiry.payoffs)

    def _find_premiums(self) -> None:
        if not self.american:
            return
        expiry, prices = self.expiry, self._american()
        floors = self.discount * expiry.intrinsic(self.forward)
        # Towards the exercise boundary the time value vanishes as the distance squared, and vega as the distance.
        shares = (prices - expiry.payoffs) / np.maximum(self.european - floors, expiry.tolerances)
        self.premiums, self.gains = prices - self.european, np.sqrt(np.where(expiry.payoffs > 0, shares.clip(0, 1), 1))
        self.offsets = prices - self.gains * self.european - self.leverage @ self.values[_TILTS]
