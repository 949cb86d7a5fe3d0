"""A chain's request, checked and compiled: its options as rows of numbers, and the error of each bad one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.cells import MOST_VOLATILITY, day_of, note, numbers, read_moment, sign, time_of_day, years_between
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.methods.vanilla.options import EXPIRY, GREEKS, SIGN, STRIKE, TOLERANCE, VOLATILITY
from stopwise.problem.deal import FINEST_DEFAULT, Deal
from stopwise.spec import Request, invalid, parse
from stopwise.spec.base import MAX_AMOUNT, MAX_YEARS
from stopwise.spec.chains import ChainRequest, OptionColumns
from stopwise.spec.reading import LARGEST_USUAL
from stopwise.spec.tenors import Tenor, is_tenor

SPOT = TOLERANCE + 1
"""A column of an option's terms, after those that kernels read."""
_SHARED = ("discount_spread", "solver", "outputs", "day_count")
_SAMPLE_EXPIRY, _ANY_VOLATILITY = 1 / 365, 0.2
_LONGEST_ERROR = 300
_USUAL = LARGEST_USUAL["volatility"]


class MarketOverride(NamedTuple):
    """What some of a chain's options have in place of the request's own."""

    now: date | None
    dividend_yield: float | None = None


@dataclass(frozen=True, eq=False)
class Chain:
    request: ChainRequest
    sample: Deal
    """A short put under the chain's model and settings. Building it checks all that the options share."""
    terms: Array
    """A row for each option."""
    markets: list[MarketOverride]
    days: Array
    """Each option's place in `markets`."""
    quotes: Array | None
    spreads: Array | None
    """The bids and the asks, as two rows."""
    errors: dict[int, str]
    """By row."""
    warnings: list[str]

    @staticmethod
    def of(request: ChainRequest) -> "Chain":
        columns = _Columns(request)
        spots, (moments, days), errors = columns.spots(), columns.valuation_dates(), columns.errors
        sample = columns.sample(spots, moments, days)
        terms = np.full((columns.count, SPOT + 1), nan)
        terms[:, SIGN], terms[:, SPOT] = columns.read("right", nan, nan, sign), spots
        terms[:, STRIKE] = columns.read("strike", -MAX_AMOUNT, MAX_AMOUNT)
        terms[:, EXPIRY] = columns.expiries(moments, days)
        note(errors, terms[:, EXPIRY] < 0, "expiry: the option has expired")
        if request.options.volatility is not None:
            terms[:, VOLATILITY] = columns.read("volatility", 0, MOST_VOLATILITY)
            if request.model.type != "ornstein_uhlenbeck" and np.mean(terms[:, VOLATILITY] > _USUAL) > 0.5:
                columns.warnings[f"Most of the volatilities are above {_USUAL:.0%}: 0.2 is 20%."] = None
        terms[:, TOLERANCE] = sample.tolerances[0]
        if request.solver.tolerance is None and request.solver.relative_tolerance is None:
            scale = sample.scale if request.options.spot is None else np.abs(spots)
            terms[:, TOLERANCE] = FINEST_DEFAULT * np.maximum(np.abs(terms[:, STRIKE]), scale)
        quotes, spreads = None if request.options.price is None else columns.read("price", 0, MAX_AMOUNT), None
        if request.options.bid is not None:
            bids, asks = spreads = np.array([columns.read(side, 0, MAX_AMOUNT) for side in ("bid", "ask")])
            note(errors, bids == 0, "bid: it is zero, so the quote sets no least volatility")
            note(errors, bids > asks, "bid: it is above the ask")
            quotes = _mids(bids, asks)
        if quotes is not None:
            note(errors, quotes == 0, "price: a quote of zero implies no volatility")
            note(errors, terms[:, EXPIRY] == 0, "expiry: it is today, so give its time of day, or the years left")
        errors |= (unread := columns.unread())
        for column in (each for each in (quotes, spreads) if each is not None):
            column[..., list(unread)] = nan  # so that no fit reads them
        return Chain(
            request, sample, terms, [*map(MarketOverride, moments)], days, quotes, spreads, errors, [*columns.warnings]
        )

    def select(self, rows: Array) -> "Chain":
        """The options in `rows`, without the request's columns, so that a task carries no more than it needs."""
        used, days = np.unique(self.days[rows], return_inverse=True)
        return replace(
            self,
            request=self.request.model_copy(update={"options": _stand_in(self.request.options)}),
            terms=self.terms[rows],
            markets=[self.markets[day] for day in used],
            days=days,
            quotes=None if self.quotes is None else self.quotes[rows],
            spreads=None if self.spreads is None else self.spreads[:, rows],
            errors={},
        )

    def at_yields(self, yields: list[tuple[Array, float]]) -> "Chain":
        """With each of these sets of rows, which share a date, at a constant yield."""
        markets, days = list(self.markets), self.days.copy()
        for rows, dividend_yield in yields:
            markets.append(MarketOverride(markets[days[rows[0]]].now, dividend_yield))
            days[rows] = len(markets) - 1
        return replace(self, markets=markets, days=days)

    def deal(self, row: int) -> Deal:
        """Like `sample`, at this option's spot and date."""
        return _short_put(self.request, float(self.terms[row, SPOT]), self.markets[self.days[row]])

    def single(self, row: int, terms: Array, greeks: bool, **solver: Any) -> Request:
        """An option with these terms on this row's date as a request of its own, with changes to the solver."""
        request = self.request
        changes = {"solver": request.solver.model_copy(update=solver), "outputs": ["greeks"] * greeks}
        return _single(request.model_copy(update=changes), terms.tolist(), self.markets[self.days[row]])


def groups(keys: Array) -> list[Array]:
    """The places of each distinct key, by rising key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def sample_deal(request: ChainRequest) -> Deal:
    """Raises `InvalidRequest` for a fault of the whole chain."""
    columns = _Columns(request)
    return columns.sample(columns.spots(), *columns.valuation_dates())


def largest_option(request: ChainRequest) -> Request:
    """The option with the longest life, and so the most dates. Raises `InvalidRequest` for a fault of the chain."""
    chain = Chain.of(request)
    if not len(good := np.delete(np.arange(len(chain.terms)), list(chain.errors))):
        return chain.sample.request
    terms = chain.terms[row := good[chain.terms[good, EXPIRY].argmax()]].copy()
    if chain.quotes is not None:
        terms[VOLATILITY] = _ANY_VOLATILITY
    return chain.single(row, terms, bool(request.outputs))


class _Columns:
    """Reads a request's columns, and gathers the rows' errors and the warnings."""

    def __init__(self, request: ChainRequest) -> None:
        self.request, self.count = request, request.options.count
        self.errors, self.warnings = dict[int, str](), dict[str, None]()

    def read(self, name: str, low: float, high: float, text: Callable[[str], float] | None = None) -> Array:
        values, errors = numbers(name, self._cells(name), low, high, text)
        self.errors |= {row: error for row, error in errors.items() if row not in self.errors}
        return values

    def spots(self) -> Array:
        model = self.request.model
        own = np.ravel(getattr(model, "spot", None) or [])
        if len(own) > 1:
            raise invalid("/model/spot", f"A chain is on one asset, and the model has {len(own)}")
        if self.request.options.spot is None:
            if getattr(model, "spot", None) is None:
                raise invalid("/model/spot", "This field is required unless `options` has spots")
            return np.full(self.count, own.sum())
        spots = self.read("spot", -MAX_AMOUNT, MAX_AMOUNT)
        if model.type != "ornstein_uhlenbeck":
            note(self.errors, spots <= 0, "spot: it must be above 0")
        if len(own) and np.any(np.abs(spots - own) > 0):
            self.warnings[f"The `spot` column takes the place of the model's spot, {own[0]:g}."] = None
        return spots

    def valuation_dates(self) -> tuple[list[date | None], Array]:
        """The distinct ones, and each row's place among them."""
        own, places = self.request.valuation_date, dict[date | None, int]()
        if self.request.options.valuation_date is None:
            return [own], np.zeros(self.count, int)

        def place(text: str) -> float:
            return places.setdefault(read_moment(text, "an ISO date"), len(places))

        days = self.read("valuation_date", nan, nan, place)
        if own and any(each != own and day_of(each) != own for each in places):
            self.warnings[f"The `valuation_date` column takes the place of the request's, {own.isoformat()}."] = None
        return [*places], np.nan_to_num(days, nan=-1).astype(int)

    def expiries(self, moments: list[date | None], days: Array) -> Array:
        cells, years = self._cells("expiry"), np.full(self.count, nan)
        for rows in groups(days):
            if (day := days[rows[0]]) >= 0:
                some = cells if len(rows) == self.count else [cells[row] for row in rows]
                years[rows], errors = numbers("expiry", some, -MAX_YEARS, MAX_YEARS, partial(self._years, moments[day]))
                self.errors |= {int(rows[row]): error for row, error in errors.items() if rows[row] not in self.errors}
        return np.where(np.abs(years) <= SAME_TIME, 0.0, years)

    def unread(self) -> dict[int, str]:
        cells = enumerate(self._cells("unread"))
        return {row: cell[:_LONGEST_ERROR] for row, cell in cells if cell and isinstance(cell, str)}

    def sample(self, spots: Array, moments: list[date | None], days: Array) -> Deal:
        """At the earliest date, where the most of the market's pillars and dividends lie ahead."""
        request, model = self.request, self.request.model
        own = request.options.quoted or request.options.volatility is not None
        if own and model.type not in ("black_scholes", "merton", "ornstein_uhlenbeck"):
            raise invalid("/options", f"The {model.type} model has no one volatility to set or imply for each option")
        if not own and getattr(model, "volatility", 0) is None:
            raise invalid("/model/volatility", "This field is required unless `options` has volatilities or prices")
        if (request.style == "bermudan") != (request.dates is not None):
            raise invalid("/dates", "The style `bermudan` needs `dates`, and no other takes them")
        if len(self.errors) == self.count:
            raise invalid("/options", f"No option has a spot and a date that can be read. The first: {self.errors[0]}")
        good = np.delete(np.arange(self.count), list(self.errors))
        row = good[np.argmin(np.array([each.toordinal() if each else 0 for each in moments])[days[good]])]
        return _short_put(request, float(spots[row]), MarketOverride(moments[days[row]]))

    def _cells(self, name: str) -> list[Any]:
        column = getattr(self.request.options, name)
        return column if isinstance(column, list) else [column] * self.count

    def _years(self, now: date | None, text: str) -> float:
        today = day_of(now)
        if is_tenor(text) and not today:
            return Tenor.of(text)
        expiry = (
            Tenor.of(text).after(today)
            if today and is_tenor(text)
            else read_moment(text, "years from now or an ISO date")
        )
        if isinstance(expiry, datetime) and not isinstance(now, datetime):
            self.warnings["The valuation date has no time of day, so the time left counts from its start."] = None
        if isinstance(now, datetime) and not isinstance(expiry, datetime):
            self.warnings["An expiry with no time of day is taken to be a whole number of days away."] = None
        return years_between(now, expiry, self.request.day_count)


def _mids(bids: Array, asks: Array) -> Array:
    """12.4, and not 12.399999999999999, where rounding to the usual decimals changes no more than the last bits."""
    mids = (bids + asks) / 2
    return np.where(np.isclose(mids.round(10), mids, rtol=1e-15, atol=0), mids.round(10), mids)


def _stand_in(options: OptionColumns) -> OptionColumns:
    """The options' columns, each with one value."""
    return options.model_copy(update={name: 0.0 for name, column in options if column is not None} | {"labels": {}})


def _short_put(request: ChainRequest, spot: float, market: MarketOverride) -> Deal:
    own = request.options.quoted or request.options.volatility is not None
    return Deal.of(
        _single(request, [-1.0, abs(spot), _SAMPLE_EXPIRY, _ANY_VOLATILITY if own else nan, nan, spot], market)
    )


def _single(request: ChainRequest, terms: list[float], market: MarketOverride) -> Request:
    clock = Clock(day_of(market.now), request.day_count)
    model = {name: value for name, value in request.model if name in {"type", *request.model.model_fields_set}}
    if request.options.spot is not None:
        model["spot"] = terms[SPOT]
    if market.dividend_yield is not None:
        model["dividend_yield"] = market.dividend_yield
    if not isnan(terms[VOLATILITY]):
        model["volatility"] = terms[VOLATILITY]
    if (elapsed := time_of_day(market.now, request.day_count)) and "dividends" in model:
        # A share goes ex-dividend as its day starts, and so before any expiry on that day.
        model["dividends"] = [
            each.model_copy(update={"time": clock.time(each.time, "/model/dividends") - elapsed})
            if isinstance(each.time, date)
            else each
            for each in model["dividends"]
        ]
    exercise: dict[str, Any] = {"expiry": terms[EXPIRY]}
    if request.dates is not None:
        earlier = [time for time in clock.upcoming(request.dates, "/dates") if time < terms[EXPIRY] - SAME_TIME]
        exercise = {"dates": [*earlier, terms[EXPIRY]]}
    right = "call" if terms[SIGN] > 0 else "put"
    contract = {
        "type": "vanilla",
        "right": right,
        "strike": terms[STRIKE],
        "exercise": exercise | {"style": request.style},
    }
    shared = {name: getattr(request, name) for name in _SHARED} | {"valuation_date": clock.today}
    return parse(
        Request,
        {"model": model, "contract": contract, "greeks": {"only": GREEKS} if request.outputs else None} | shared,
    )
