"""Known amounts and floating coupons in one currency, valued on every path at a cost that their number hardly moves.

Over its forward price, the bond with τ years to run is g(τ) = exp(-B(τ)·x - B(τ)·y B(τ) / 2). That is smooth in τ, so
it is interpolated from a few Chebyshev nodes, and all the flows of a date become weights on those few bonds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.market.curves import Accrual
from stopwise.market.durations import bond_duration
from stopwise.market.swaps import Swap
from stopwise.models.hull_white import HullWhite
from stopwise.risk.netting.normals import REPLICATES
from stopwise.risk.netting.paths import JointPaths
from stopwise.spec import invalid

BOND_ERROR = 1e-8
"""The most by which an interpolated bond errs, as a share of the largest, within `_REACH` deviations of each factor."""
_REACH = 5
"""In deviations of each factor: how far out the interpolation is checked."""
_NODES = (4, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96)
"""The counts of Chebyshev nodes that are tried in turn, until one meets `BOND_ERROR`."""
_BLOCK = 1 << 21
"""Times x flows x nodes that are held at once."""


class Flows(NamedTuple):
    """A floating coupon with its notional is a bond to its `start` until then, and an amount fixed for its `end` after.

    A known amount has both on one date.
    """

    values: Array
    """Today's."""
    starts: Array
    ends: Array

    @staticmethod
    def known(value: float, time: float) -> "Flows":
        return Flows(*np.array([[value], [time], [time]]))

    @staticmethod
    def of(swap: Swap, rates: HullWhite, entered: int | None = None) -> "Flows":
        """Of the whole swap, or of that which is entered on its date of this index."""
        both, opening = (part[entered:] for part in swap.present_values(rates.rate, rates.forward_rate))
        dates, until, lends, first = swap.dates[entered:], swap.until[entered:], opening != 0, int(entered is not None)
        values = np.append((both - opening)[first:], opening[lends])
        return Flows(values, np.append(dates[first:], dates[lends]), np.append(dates[first:], until[lends]))

    def scaled(self, quantity: float, spread: Accrual) -> "Flows":
        return self._replace(values=quantity * self.values * np.exp(-spread.at(self.ends)))


class Bonds:
    """The nodes for one currency, on the times of valuation. They are spaced by B(τ) of the slowest factor."""

    def __init__(self, rates: HullWhite, times: Array, longest: float) -> None:
        self.rates, self.times, self._slowest = rates, times, float(rates.reversion.min())
        self.covariances = rates.moments.covariances(times)
        self._span = bond_duration(self._slowest, max(longest, SAME_TIME))
        between = np.linspace(0, longest, 200)
        for count in (1,) if rates.moments.vanishes else _NODES:
            nodes = chebyshev.chebpts1(count)
            self._inverse = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
            self.years = self._years((nodes + 1) / 2 * self._span)
            if self._error(between) < BOND_ERROR:
                return
        raise invalid("/market/currencies", "The rates are too volatile, over so long a life, for bonds to be valued")

    def _years(self, durations: Array) -> Array:
        """The inverse of the slowest factor's B."""
        return np.asarray(-np.log1p(-self._slowest * durations) / self._slowest if self._slowest > 1e-9 else durations)

    def durations(self, years: Array) -> Array:
        """B, as [bond, factor]."""
        return bond_duration(self.rates.reversion, years[:, None])

    def _error(self, years: Array) -> float:
        deviations = _REACH * np.sqrt(self.covariances.diagonal(0, 1, 2).max(0))
        far = np.hstack([np.diag(deviations), -np.diag(deviations), np.outer(deviations, [1, -1])])
        exact, at_nodes = (np.exp(-self.durations(each) @ far) for each in (years, self.years))
        return float((np.abs(self.weights(years) @ at_nodes - exact) / exact.max(0)).max())

    def weights(self, years: Array) -> Array:
        """[..., node]: Lagrange's, for bonds with so many years to run."""
        points = 2 * bond_duration(self._slowest, years) / self._span - 1
        return np.asarray(chebyshev.chebvander(points, len(self._inverse) - 1) @ self._inverse)

    def at_nodes(self, factors: Array) -> Array:
        """g [time, node, path], from the factors [factor, time, path]."""
        durations = self.durations(self.years)
        convexity = np.vecdot(durations @ self.covariances, durations) / 2
        exponents = np.einsum("nf,ftp->tnp", -durations, factors)
        exponents -= convexity[..., None]
        return np.exp(exponents, out=exponents)


class Running(NamedTuple):
    """The coupons that are fixed and not yet paid at one time."""

    coupons: Array
    weights: Array
    """[coupon, node]."""


@dataclass(frozen=True, eq=False)
class FlowLadder:
    """The flows of several trades. Values are in their currency, times the discount factor of today's curve."""

    currency: str
    bonds: Bonds
    trades: list[Flows]

    @cached_property
    def _flows(self) -> tuple[Flows, Array]:
        """All of them, and the trade of each."""
        owners = np.repeat(np.arange(len(self.trades)), [len(each.values) for each in self.trades])
        return Flows(*map(np.concatenate, zip(*self.trades, strict=True))), owners

    @cached_property
    def _unfixed(self) -> Array:
        """[trade, time, node]: the weights of the known amounts, and of the coupons that are still to be fixed."""
        (flows, owners), times = self._flows, self.bonds.times
        weights = np.zeros((len(self.trades), len(times), len(self.bonds.years)))
        size = max(_BLOCK // weights[0].size, 1)
        for block in (slice(first, first + size) for first in range(0, len(owners), size)):
            years = flows.starts[block, None] - times
            terms = (
                self.bonds.weights(np.maximum(years, 0)) * (flows.values[block, None] * (years > SAME_TIME))[..., None]
            )
            trades, firsts = np.unique(owners[block], return_index=True)
            weights[trades] += np.add.reduceat(terms, firsts)
        return weights

    @cached_property
    def _total(self) -> Array:
        return np.asarray(self._unfixed.sum(0))

    @cached_property
    def _fixings(self) -> tuple[Array, list[Running]]:
        """Which flows are coupons under way at any of the times; and at each time, which of those."""
        flows, times = self._flows[0], self.bonds.times[:, None] + SAME_TIME
        under_way = (flows.starts <= times) & (times < flows.ends)
        used = np.flatnonzero(under_way.any(0))
        dates, coupons = np.nonzero(under_way[:, used])
        chosen, splits = used[coupons], dates.searchsorted(np.arange(1, len(times)))
        weights = self.bonds.weights(flows.ends[chosen] - self.bonds.times[dates]) * flows.values[chosen, None]
        return used, list(map(Running, np.split(coupons, splits), np.split(weights, splits)))

    @property
    def fixing_times(self) -> Array:
        return np.maximum(self._flows[0].starts[self._fixings[0]], 0)

    @cached_property
    def _growth(self) -> tuple[Array, Array]:
        """B [coupon, factor] and B·y B / 2, of the bond over each coupon's period as it starts."""
        durations = self.bonds.durations(self._flows[0].ends[self._fixings[0]] - self.fixing_times)
        covariances = self.bonds.rates.moments.covariances(self.fixing_times)
        return durations, np.einsum("cf,cfg,cg->c", durations, covariances, durations) / 2

    def fixings(self, paths: JointPaths) -> Array:
        """[coupon, path]: 1 / g, which is what each has grown to over what today's curve expects."""
        if self.bonds.rates.moments.vanishes:
            return np.ones((len(self.fixing_times), paths.count))
        durations, convexity = self._growth
        exponents = np.einsum("cf,fcp->cp", durations, paths.rates(self.currency, self.fixing_times))
        exponents += convexity[:, None]
        return np.exp(exponents, out=exponents)

    def values(self, bonds: Array, fixings: Array) -> Array:
        """[time, path], of all the trades together, from `Bonds.at_nodes` and `fixings`."""
        values = (self._total[:, None] @ bonds)[:, 0]
        for date, (coupons, weights) in self._under_way():
            values[date] += np.einsum("np,np->p", weights.T @ fixings[coupons], bonds[date])
        return np.asarray(values)

    def sums(self, bonds: Array, fixings: Array, weights: Array) -> Array:
        """[trade, replicate]: each one's values times the `weights` [time, path], summed over times and points."""
        weighted = (bonds * weights[:, None]).reshape(*bonds.shape[:2], REPLICATES, -1)
        sums = self._unfixed.reshape(len(self.trades), -1) @ weighted.sum(3).reshape(-1, REPLICATES)
        by_coupon = np.zeros((len(fixings), REPLICATES))
        for date, (coupons, shares) in self._under_way():
            fixed = fixings[coupons].reshape(len(coupons), REPLICATES, -1).swapaxes(0, 1)
            by_coupon[coupons] += np.vecdot(fixed @ weighted[date].transpose(1, 2, 0), shares).T
        np.add.at(sums, self._flows[1][self._fixings[0]], by_coupon)
        return np.asarray(sums)

    def _under_way(self) -> Iterator[tuple[int, Running]]:
        return ((date, running) for date, running in enumerate(self._fixings[1]) if len(running.coupons))
