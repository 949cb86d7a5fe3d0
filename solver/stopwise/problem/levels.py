"""An inventory's levels on each date, and its Bellman operator.

With C the value of going on from each level y, the value at the level x is

    V(x) = max over the y that x can reach of  (y - x) price + C(y),

where the price is one for a rise and another for a fall. Each side is the maximum of y price + C(y) over a window that
slides along with x, so a date costs time in proportion to its levels, however wide the window and whatever C's shape.
"""

from bisect import bisect_left
from functools import cache, lru_cache
from types import ModuleType
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.market.clock import SAME_TIME
from stopwise.problem.deal import Deal
from stopwise.problem.spacing import spacing


class Moves(NamedTuple):
    """One date's levels. From `before[j]` one may go to `after[k]`, for k from `windows[0, j]` up to `windows[2, j]`.

    Those from `windows[1, j]` on are no fall.
    """

    before: Array
    after: Array
    windows: Array


class Prices(NamedTuple):
    """What one date pays the decider at some points. Each is [point, 1] or one number."""

    rise: Value
    fall: Value
    """Each times the change in the stock, which for a fall is negative."""
    penalties: tuple[Value, ...] = ()
    """On the last date: for each unit beyond each of the inventory's penalties."""

    def at(self, points: slice) -> "Prices":
        rise, fall, *rest = (
            each[points] if np.ndim(each) else each for each in (self.rise, self.fall, *self.penalties)
        )
        return Prices(rise, fall, tuple(rest))


class Choice(NamedTuple):
    """Each is [point, level before the date]."""

    values: Array
    levels: Array
    """The best level after it."""


class Levels:
    """On each date, those of the inventory's levels that can be reached and can still meet every limit."""

    def __init__(self, deal: Deal) -> None:
        assert deal.script.inventory
        self.inventory, self.sign, self.times = deal.script.inventory, deal.script.sign, deal.decisions
        inventory, laid, hair = self.inventory, spacing(self.inventory), self.inventory.resolution
        self._stocks, self._drift = laid.levels(), laid.drift
        edges, least, most = np.array(inventory.bands).T
        below, above = (np.searchsorted(edges, self._stocks + side * hair) - 1 for side in (-1, 1))
        least, most = np.minimum(least[below], least[above]), np.maximum(most[below], most[above])
        ends = np.array([least - hair, 0 * least - hair, most + hair]) - laid.drift
        self._windows = np.searchsorted(self._stocks, self._stocks + ends)
        self._windows[1] = self._windows[1].clip(self._windows[0], self._windows[2])
        final = self._stocks + inventory.dates * laid.drift
        lowest, highest = max(inventory.final[0], inventory.stock[0]), min(inventory.final[1], inventory.stock[1])
        allowed = (self._stocks > inventory.stock[0] - hair) & (self._stocks < inventory.stock[1] + hair)
        start, end = np.abs(self._stocks - inventory.initial) < hair, (final > lowest - hair) & (final < highest + hair)
        self._open = _kernels().open_levels(self._windows, allowed | bool(laid.drift), start, end, inventory.dates)
        assert self._open[0].sum() == 1
        self.counts: list[int] = self._open.sum(1).tolist()
        """Of the levels before each date, and after the last."""
        changes = (self._open[1:] != self._open[:-1]).any(1) | bool(laid.drift)
        self._kinds: list[int] = np.cumsum(changes | np.roll(changes, 1)).tolist()
        """Dates in a row with the same levels share a number, and their moves."""
        self._latest = -1, Moves(*[self._stocks] * 3)

    def date(self, time: float) -> int:
        """How many of the inventory's dates come before this time."""
        return bisect_left(self.times, time - SAME_TIME)

    def stocks(self, date: int) -> Array:
        """The levels before this date."""
        return self._stocks[self._open[date]] + date * self._drift

    def moves(self, date: int) -> Moves:
        kind, moves = self._latest
        if kind != self._kinds[date]:
            moves = Moves(*_kernels().moves_on(self._stocks, self._drift, self._windows, self._open, date))
            self._latest = self._kinds[date], moves
        return moves

    def prices(self, scope: Scope, payoff: Value, alive: Value = 1.0) -> Prices:
        """`payoff` is the script's, to the decider."""
        sale, last = self.inventory.withdrawal_payoff, scope.time > self.times[-1] - SAME_TIME
        penalties = (-self.sign * scope.checked(each.price, alive) for each in self.inventory.penalties if last)
        return Prices(payoff, -self.sign * scope.checked(sale, alive) if sale else payoff, tuple(penalties))

    def paid(self, prices: Prices, before: Value, after: Array) -> Array:
        """For going between these stocks."""
        return np.where(after > before, prices.rise, prices.fall) * (after - before) + self.penalty(prices, after)

    def going_on(self, moves: Moves, prices: Prices, continuation: Array) -> Array:
        """The value [point, level] of each level after the date, with any penalty. The last right leaves nothing."""
        if prices.penalties:
            return continuation + self.penalty(prices, moves.after)
        if self.ends(moves):
            continuation = continuation.copy()
            continuation[:, -1] = 0
        return continuation

    def mean_of_best(self, moves: Moves, prices: Prices, design: Array, coefficients: Array, weights: Array) -> Array:
        """As `going_on` and `choose`, on `design`ᵀ `coefficients`, and then summed with `weights` [child, parent]."""
        points = weights.size
        if prices.penalties:  # each is one more function
            excesses = [np.maximum(each.side * (moves.after - each.stock), 0) for each in self.inventory.penalties]
            design = np.vstack([design, *(by_point(price, points) for price in prices.penalties)])
            coefficients = np.vstack([coefficients, *excesses])
        else:
            coefficients = self.going_on(moves, prices, coefficients)
        rows = np.array([by_point(prices.rise, points), by_point(prices.fall, points), weights.ravel()])
        design, by_level = np.ascontiguousarray(design, float), coefficients.T.copy()
        return np.asarray(_kernels().mean_of_best(*moves, rows, design, by_level, weights.shape[1]).T)

    def ends(self, moves: Moves) -> bool:
        """Whether the highest level after the date ends the contract."""
        return self.inventory.counts_rights and moves.after[-1] > self.inventory.stock[1] - 0.5

    def penalty(self, prices: Prices, stocks: Array) -> Value:
        terms = zip(self.inventory.penalties, prices.penalties, strict=False)
        return sum(price * np.maximum(each.side * (stocks - each.stock), 0) for each, price in terms)


@cache
def _kernels() -> ModuleType:
    """They load Numba, which the process that hands out tasks does without."""
    from stopwise.problem import level_kernels

    return level_kernels


@lru_cache(maxsize=4)
def levels_of(deal: Deal) -> Levels:
    return Levels(deal)


def by_point(price: Value, points: int) -> Array:
    return np.array(price).ravel() if getattr(price, "shape", ())[:1] == (points,) else np.full(points, price, float)


def choose(moves: Moves, prices: Prices, going_on: Array) -> Choice:
    """The Bellman operator. Of equal choices it takes the least rise."""
    points = len(going_on)
    return Choice(
        *_kernels().best_levels(*moves, by_point(prices.rise, points), by_point(prices.fall, points), going_on)
    )
