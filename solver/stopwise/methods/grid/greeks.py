"""Greeks on a grid. Delta, gamma and theta are read off the price's own solution; each other input is shifted once.

Each is extrapolated from successive grids as the price is, and its error is estimated in the same way.
"""

from collections.abc import Iterator

import numpy as np

from stopwise.arrays import Array
from stopwise.market.shifts import RiskFactor, Shift
from stopwise.methods.grid.convergence import Regularity, limit
from stopwise.methods.grid.costs import fits, seconds
from stopwise.methods.grid.layout import Layout
from stopwise.methods.grid.reading import Reading, derivatives
from stopwise.methods.grid.runs import EARLIER, Runs, Variant
from stopwise.outputs import greeks
from stopwise.outputs.greeks import Sensitivity
from stopwise.spec import Estimate

_READ = "delta", "gamma", "cross_gamma", "theta"
"""Those that come with the price's own run."""
_SHIFT_SECONDS = 0.2
_SECONDS, _MOST_SECONDS = 0.01, 0.05
"""With no tolerance of their own, Greeks get a finer grid if a run nominally takes less than the first of these, times
the factor by which they miss their aims, and less than the second."""
_BUMP, _LEAST_BUMP = 1e-5, 1e-7
"""A grid's value is smooth in the inputs, so a one-sided difference this small has next to no bias."""
_SAFETY = 2.0
"""A derivative converges less regularly than the value does."""


class GridGreeks:
    """`exercised` is whether exercising today is best, and `called` whether an opponent alone stops today."""

    def __init__(self, runs: Runs, layout: Layout, exercised: bool, called: bool) -> None:
        self.runs, self.layout, self.deal, self.exercised = runs, layout, layout.deal, exercised
        self.called, self._calibrated = called, layout.frame.model.looks_ahead
        self._found: dict[tuple[range, RiskFactor], Array] = {}

    def refined(self, level: int, known: dict[Sensitivity, Estimate]) -> Iterator[dict[Sensitivity, Estimate]]:
        """On the grids up to this level, and then on finer ones while they miss their aims. Some may be `known`."""
        wanted, aims, asked = greeks.wanted(self.deal), greeks.aims(self.deal), greeks.tolerance(self.deal)
        # A curve or a surface can have hundreds of buckets, which get the coarsest grids that give an error.
        buckets = (each for each in wanted if each.factor.node and each not in known)
        found = known | {each: self._greek(each, self.layout.least_grids - 1) for each in buckets}
        while True:
            shifted = level if asked or self.layout.regularity is not Regularity.CLOSE else self._cheap(level)
            found |= {
                each: self._greek(each, level if each.name in _READ else shifted)
                for each in wanted
                if each.name in aims or not each.factor.node
            }
            yield found
            # Beside an exercise boundary the errors are less sure, so they count as twice their aims.
            shortfall = max([2.0 * bool(self.runs(level).cell), *greeks.shortfalls(found, aims, self.deal).values()])
            level += 1
            cheap = seconds(self.layout, level) < min(_SECONDS * shortfall, _MOST_SECONDS)
            if not (shortfall > 1 and fits(self.layout, level) and (asked or cheap)):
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
            if not spots and model.started_earlier(EARLIER) is not model:  # it is fitted afresh as time passes
                values -= self._changes(levels, "earlier") / EARLIER
        else:
            values = self._slopes(levels, wanted.factor)
        found = limit(values, self.layout.regularity)
        error = _SAFETY * found.error + _BUMP * abs(found.value) + self._doubt(wanted, spots, self.runs(level))
        return Estimate(value=self.deal.script.sign * float(found.value) + 0.0, std_error=float(error))

    def _slopes(self, levels: range, factor: RiskFactor) -> Array:
        """A whole curve's are the sum of its buckets', which saves a shift where those are known."""
        buckets = [each for each in factor.buckets() if not self._is_unread(each)] if factor.curve else []
        # A calibration leaves its own noise in each.
        if buckets and not self._calibrated and all((levels, each) in self._found for each in buckets):
            return np.sum([self._found[levels, each] for each in buckets], axis=0)
        shift = Shift(factor, _bump(factor))
        self._found[levels, factor] = self._changes(levels, shift) / shift.size
        return self._found[levels, factor]

    def _is_unread(self, factor: RiskFactor) -> bool:
        """Whether it moves a curve only after the last date, which no formula and no calibration looks beyond."""
        deal = self.deal
        if factor.since is None or self.layout.reads_model or self._calibrated or deal.style == "perpetual":
            return False
        return deal.clock.time(factor.since, "/model") > deal.lifetime

    def _branch(self, reading: Reading) -> list[float]:
        ending = reading.exercising if self.exercised else reading.called if self.called else None
        return (reading.holding if ending is None else ending).tolist()

    def _changes(self, levels: range, variant: Variant) -> Array:
        return np.array(
            [self._branch(self.runs(each, variant))[0] - self._branch(self.runs(each))[0] for each in levels]
        )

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


def _bump(factor: RiskFactor) -> float:
    size = max(_BUMP * abs(factor.level), _LEAST_BUMP)
    return -size if factor.greek == "correlation" and factor.level > 0 else size
