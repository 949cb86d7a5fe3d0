"""An inventory's levels on each date, and its Bellman operator.

With C the value of going on from each level y, the value at the level x is

    V(x) = max over the y that x can reach of  (y - x) price + C(y),

where the price is one for a rise and another for a fall. Each side is the maximum of y price + C(y) over a window that
slides along with x, so a date costs time in proportion to its levels, however wide the window and whatever C's shape.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Hashable
from functools import cache, lru_cache
from types import ModuleType
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.inventory import DateLimits, Interpolation, VolumeRange
from stopwise.market.clock import SAME_TIME
from stopwise.problem.deal import Deal
from stopwise.problem.spacing import spacing

_SLACK = 4
"""In resolutions of the stock. Finding the viable stocks, and merging a level and a move's end, may each lose one."""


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


class Levels(ABC):
    """On each date, stocks that can be reached and can still meet every limit."""

    counts: list[int]
    """Of the levels before each date, and after the last."""

    def __init__(self, deal: Deal) -> None:
        assert deal.script.inventory
        self.inventory, self.sign, self.times = deal.script.inventory, deal.script.sign, deal.decisions

    def date(self, time: float) -> int:
        """How many of the inventory's dates come before this time."""
        return bisect_left(self.times, time - SAME_TIME)

    @abstractmethod
    def stocks(self, date: int) -> Array:
        """The levels before this date."""

    @abstractmethod
    def moves(self, date: int) -> Moves: ...

    def after_moves(self, date: int, values: Array) -> Array:
        """Values [point, level] on the next date's levels, read at the stocks that this date's moves lead to."""
        return values

    def onto_levels(self, date: int, mass: Array) -> Array:
        """The transpose of `after_moves`, which carries probabilities forward."""
        return mass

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


class ExactLevels(Levels):
    """The levels of spacing.py, on which some best policy stays. Every move leads to one of the next date's."""

    def __init__(self, deal: Deal) -> None:
        super().__init__(deal)
        inventory, laid, hair = self.inventory, spacing(self.inventory), self.inventory.resolution
        stocks = self._stocks = laid.levels()
        self._drift, places = laid.drift, {limits: place for place, limits in enumerate(inventory.regimes)}
        self._regimes = np.array([places[limits] for limits in inventory.limits])
        self._windows = np.array(
            [_windows(stocks - laid.drift, _volumes(each, stocks, hair), stocks, hair) for each in places]
        )
        allowed = np.array([_within(stocks, each.stock, hair) for each in places]) | bool(laid.drift)
        final = stocks + inventory.dates * laid.drift
        end = _within(final, inventory.final, hair) & _within(final, inventory.limits[-1].stock, hair)
        start = np.abs(stocks - inventory.initial) < hair
        self._open = _kernels().open_levels(self._windows, allowed, self._regimes, start, end)
        assert self._open[0].sum() == 1
        self.counts = self._open.sum(1).tolist()
        changes = (self._open[1:] != self._open[:-1]).any(1) | bool(laid.drift)
        self._kinds: list[int] = np.cumsum(
            changes | np.roll(changes, 1) | (np.diff(self._regimes, prepend=0) != 0)
        ).tolist()
        """Dates in a row with the same levels and limits share a number, and their moves."""
        self._latest = -1, Moves(*[stocks] * 3)

    def stocks(self, date: int) -> Array:
        return self._stocks[self._open[date]] + date * self._drift

    def moves(self, date: int) -> Moves:
        kind, moves = self._latest
        if kind != self._kinds[date]:
            windows = self._windows[self._regimes[date]]
            moves = Moves(*_kernels().moves_on(self._stocks, self._drift, windows, self._open, date))
            self._latest = self._kinds[date], moves
        return moves


class InterpolatedLevels(Levels):
    """Even cells of stock, between whose ends a value is linear.

    The best move then leads to a level, or is the least or the most that the date allows. The ends of the viable stocks
    are levels, so no value is read across a stock that cannot meet a limit. So are ratchets, and penalties' stocks.
    """

    def __init__(self, deal: Deal, cells: int) -> None:
        super().__init__(deal)
        inventory, self._hair = self.inventory, self.inventory.resolution
        own = [penalty.stock for penalty in inventory.penalties] + [band.stock for band in inventory.bands]
        self._all = np.unique([*np.linspace(*inventory.extent, cells + 1), *own])
        self.counts = [len(self.stocks(date)) for date in range(inventory.dates + 1)]
        self._latest: tuple[Hashable, Moves, Array, Array] | None = None

    def stocks(self, date: int) -> Array:
        spans = self.inventory.viable[date]
        return self._apart(np.append(self._viable(date, self._all), spans))

    def moves(self, date: int) -> Moves:
        return self._date(date)[1]

    def after_moves(self, date: int, values: Array) -> Array:
        return np.asarray(_kernels().interpolated(np.ascontiguousarray(values), *self._date(date)[2:]))

    def onto_levels(self, date: int, mass: Array) -> Array:
        return np.asarray(_kernels().shared_out(mass, *self._date(date)[2:], self.counts[date + 1]))

    def _date(self, date: int) -> tuple[Hashable, Moves, Array, Array]:
        """What the moves depend on, the moves, and where each stock after them lies among the next date's levels."""
        limits, viable, hair = self.inventory.limits[date], self.inventory.viable, self._hair
        key = limits, tuple(viable[date]), tuple(viable[date + 1])
        if not (latest := self._latest) or latest[0] != key:
            before, later = self.stocks(date), self.stocks(date + 1)
            volumes = _volumes(limits, before, hair)
            after = self._apart(np.append(later, self._viable(date + 1, (before + volumes).ravel())))
            shares, below = np.modf(np.interp(after, later, np.arange(len(later))))
            moves = Moves(before, after, _windows(before, volumes, after, _SLACK * hair))
            latest = self._latest = key, moves, below.astype(np.int64), shares
        return latest

    def _viable(self, date: int, stocks: Array) -> Array:
        return stocks[np.searchsorted(np.ravel(self.inventory.viable[date]), stocks) % 2 == 1]

    def _apart(self, stocks: Array) -> Array:
        """In order, with one for those that differ only by rounding."""
        stocks = np.sort(stocks)
        return stocks[np.diff(stocks, prepend=-np.inf) > self._hair]


def _volumes(limits: DateLimits, stocks: Array, hair: float) -> Array:
    """As rows for each stock: the least volume, 0, and the most. On an edge, the wider limit of its two sides."""
    edges, least, most, least_slope, most_slope = np.array(limits.bands).T
    bands = np.searchsorted(edges, [stocks - hair, stocks + hair]) - 1
    above = np.where(bands > 0, stocks - edges[bands], 0)
    least, most = least[bands] + least_slope[bands] * above, most[bands] + most_slope[bands] * above
    return np.array([least.min(0), np.zeros(len(stocks)), most.max(0)])


def _windows(before: Array, volumes: Array, after: Array, hair: float) -> Array:
    """As in `Moves`."""
    windows = np.searchsorted(after, before + volumes + [[-hair], [-hair], [hair]])
    windows[1] = windows[1].clip(windows[0], windows[2])
    return windows


def _within(stocks: Array, span: VolumeRange, hair: float) -> Array:
    return (stocks > span[0] - hair) & (stocks < span[1] + hair)


@cache
def _kernels() -> ModuleType:
    """The kernels load Numba, which the process that hands out tasks does without."""
    from stopwise.problem import level_kernels

    return level_kernels


@lru_cache(maxsize=4)
def levels_of(deal: Deal) -> Levels:
    return (
        InterpolatedLevels(deal, deal.rounding.cells) if isinstance(deal.rounding, Interpolation) else ExactLevels(deal)
    )


def by_point(price: Value, points: int) -> Array:
    return np.array(price).ravel() if getattr(price, "shape", ())[:1] == (points,) else np.full(points, price, float)


def choose(moves: Moves, prices: Prices, going_on: Array) -> Choice:
    """The Bellman operator. Of equal choices it takes the least rise."""
    points = len(going_on)
    return Choice(
        *_kernels().best_levels(*moves, by_point(prices.rise, points), by_point(prices.fall, points), going_on)
    )
