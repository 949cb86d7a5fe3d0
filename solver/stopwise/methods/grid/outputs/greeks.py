"""Greeks on a grid. Delta, gamma and theta are read off the price's own solution; each other input is shifted.

Each is extrapolated from successive grids as the price is, and its error is estimated in the same way.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.shifts import TIME, RiskFactor, Shift
from stopwise.methods.grid.backward.reading import Reading, derivatives
from stopwise.methods.grid.backward.runs import Runs
from stopwise.methods.grid.layout.costs import fits, seconds
from stopwise.methods.grid.layout.layout import Layout
from stopwise.numerics.limits import Regularity, limit
from stopwise.outputs import greeks
from stopwise.outputs.bumps import bump, way_off_the_edge
from stopwise.outputs.greeks import Sensitivity
from stopwise.spec import Estimate

_READ = "delta", "gamma", "cross_gamma", "theta"
"""The Greeks that come with the price's own run."""
_SHIFT_SECONDS = 0.2
"""Shifted markets are solved on the finest grid that nominally takes less than this."""
_SECONDS, _MOST_SECONDS = 0.04, 0.5
"""With no tolerance of their own, Greeks get a finer grid if its runs nominally take less than the first of these,
times the factor by which the Greeks miss their aims, and less than the second."""
_NARROW, _LEAST_BUMP = 1e-3, 1e-7
"""The share of the usual bump to take, and the least bump. On the same nodes, the grids' errors cancel in it."""
_WITH_INVENTORY = 0.05
"""The share for an inventory, whose value kinks wherever two levels tie at a node: a bump must span many kinks."""
_WIDE = 3.0
"""The multiple of the usual bump to take where the grids' errors do not cancel."""
_LEAST_ERROR = 1e-5
"""As a share of a Greek: the rounding of a difference over the least bump."""
_SAFETY = 2.0
"""A derivative converges less regularly than the value does."""


class _Slopes(NamedTuple):
    values: Array
    """On each grid."""
    bias: float
    """What the differences between grids cannot show."""


class GridGreeks:
    """`exercised` is whether exercising today is best, and `called` whether an opponent alone stops today."""

    def __init__(self, runs: Runs, layout: Layout, exercised: bool, called: bool) -> None:
        self.runs, self.layout, self.deal, self.exercised = runs, layout, layout.deal, exercised
        self.called, self._calibrated = called, layout.frame.model.looks_ahead
        self._found: dict[tuple[range, RiskFactor], _Slopes] = {}

    def refined(self, level: int, known: dict[Sensitivity, Estimate]) -> Iterator[dict[Sensitivity, Estimate]]:
        """On the grids up to this level, and then on finer ones while they miss their aims. Some may be `known`."""
        wanted, aims, asked = greeks.wanted(self.deal), greeks.aims(self.deal), greeks.tolerance(self.deal)
        least, close = self.layout.least_grids - 1, self.layout.regularity is Regularity.CLOSE and not asked
        # A curve or a surface can have hundreds of buckets, which start on the coarsest grids that give an error.
        found = known | {each: self._greek(each, least) for each in wanted if each.factor.node and each not in known}
        missed = [each for each in wanted if not each.factor.node or (asked and each.name in aims)]
        while True:
            shifted = self._cheap(level) if close else level
            found |= {each: self._greek(each, level if each.name in _READ else shifted) for each in missed}
            yield found
            shortfalls = greeks.shortfalls(found, aims, self.deal)
            # Beside an exercise boundary the errors are less sure, so they count as twice their aims.
            doubt = 2.0 * bool(self.runs(level).cell)
            missed = [each for each in wanted if max(shortfalls.get(each.name, 0), doubt * (not each.factor.node)) > 1]
            level, runs = level + 1, 1 + sum(each.name not in _READ for each in missed)
            allowed = min(_SECONDS * max(doubt, *shortfalls.values()), _MOST_SECONDS)
            if not (missed and fits(self.layout, level) and (asked or runs * seconds(self.layout, level) < allowed)):
                return

    def _cheap(self, level: int) -> int:
        """Where grids lie close they are dear, so the shifts stay on coarser ones than the price."""
        least = self.layout.least_grids - 1
        return max([least, *(each for each in range(level + 1) if seconds(self.layout, each) < _SHIFT_SECONDS)])

    def _greek(self, wanted: Sensitivity, level: int) -> Estimate:
        if self._is_unread(wanted.factor):
            return greeks.ZERO
        model, levels = self.deal.model, range(max(level - 3, 0), level + 1)
        factors = filter(None, (wanted.factor, wanted.other))
        spots = tuple(factor.index or 0 for factor in factors if factor.greek == "delta")
        if spots or wanted.name == "theta":
            place = 1 + derivatives(model.assets).index(spots)
            values = np.array([self._branch(self.runs(each))[place] for each in levels])
            hidden = self.runs(level).rounding[place]
            if not spots and model.started_earlier(_LEAST_BUMP) is not model:  # it is fitted afresh as time passes
                refitting, bias = self._slopes(levels, TIME)
                values, hidden = values - refitting, hidden + bias
        else:
            values, hidden = self._slopes(levels, wanted.factor)
        found = limit(values, self.layout.regularity)
        error = _SAFETY * (found.error + hidden) + _LEAST_ERROR * abs(found.value)
        error += self._doubt(wanted, spots, self.runs(level))
        return Estimate(value=self.deal.script.sign * float(found.value) + 0.0, std_error=float(error))

    def _slopes(self, levels: range, factor: RiskFactor) -> _Slopes:
        """A whole curve's are the sum of its buckets', which saves a shift where those are known."""
        buckets = [each for each in factor.buckets() if not self._is_unread(each)] if factor.curve else []
        # A calibration leaves its own noise in each.
        if buckets and not self._calibrated and all((levels, each) in self._found for each in buckets):
            values, biases = zip(*(self._found[levels, each] for each in buckets), strict=True)
            return _Slopes(np.sum(values, axis=0), sum(biases))
        self._found[levels, factor] = (self._wide if self.layout.moves_jumps else self._narrow)(levels, factor)
        return self._found[levels, factor]

    def _narrow(self, levels: range, factor: RiskFactor) -> _Slopes:
        """A one-sided difference errs in proportion to its bump, so another bump shows that bias.

        A rate's goes the other way, which also shows a bend within the bump, as where exercise starts at a rate of 0.
        """
        finer = min((greeks.tolerance(self.deal) or 1) / greeks.DEFAULT_TOLERANCE, 1)
        shift = self._shift(factor, _WITH_INVENTORY * finer if self.deal.script.inventory else _NARROW)
        other = -1 if factor.greek in ("rho", "curve") else 2
        (once,), (again,) = (self._quotients(range(1), shift * multiple) for multiple in (1, other))
        return _Slopes(self._quotients(levels, shift), abs((again - once) / (other - 1)))

    def _wide(self, levels: range, factor: RiskFactor) -> _Slopes:
        """Between dates a jump is seen at the nodes alone, and a small bump moves it past none of them. So these are
        differences of whole prices, with those prices' errors."""
        shift = self._shift(factor, _WIDE)
        once, twice = (self._quotients(levels, shift * multiple) for multiple in (1, 2))
        price = limit(self._values(levels), self.layout.regularity)
        return _Slopes(2 * once - twice, abs(twice[-1] - once[-1]) + float(price.error) / abs(shift.size))

    def _shift(self, factor: RiskFactor, share: float) -> Shift:
        """Upward, but for a correlation, which moves off the edge that it is on, or else towards 0."""
        way = way_off_the_edge(self.deal, factor) or (-1 if factor.pair and factor.level > 0 else 1)
        return Shift(factor, way * max(share * bump(self.deal, factor), _LEAST_BUMP))

    def _is_unread(self, factor: RiskFactor) -> bool:
        """Whether it moves a curve only after the last date, which no formula and no calibration looks beyond."""
        deal = self.deal
        if factor.since is None or self.layout.reads_model or self._calibrated or deal.style == "perpetual":
            return False
        return deal.clock.time(factor.since, "/model") > deal.lifetime

    def _branch(self, reading: Reading) -> list[float]:
        ending = reading.exercising if self.exercised else reading.called if self.called else None
        return (reading.holding if ending is None else ending).tolist()

    def _values(self, levels: range, shift: Shift | None = None) -> Array:
        return np.array([self._branch(self.runs(each, shift))[0] for each in levels])

    def _quotients(self, levels: range, shift: Shift) -> Array:
        return (self._values(levels, shift) - self._values(levels)) / shift.size

    def _doubt(self, wanted: Sensitivity, spots: tuple[int, ...], reading: Reading) -> float:
        """At a distance d from a boundary the value exceeds the payoff by ½ Γ d², and d is known only to a cell."""
        if not reading.cell:
            return 0.0
        excess = 10 * reading.doubt  # about Γ times a squared cell
        if spots:
            cells = reading.cell * self.deal.model.deviations(self.layout.frame.years)[list(spots)]
            return float(excess / cells.prod())
        # A boundary moves by about a deviation over the contract's life, or when an input doubles.
        natural = self.deal.lifetime if wanted.name == "theta" else max(abs(wanted.factor.level), 1e-3)
        return excess / reading.cell / natural
