"""A chain's request, checked and compiled: its options as rows of numbers, and the error of each bad one."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from math import isnan, nan
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.methods.vanilla.options import EXPIRY, GREEKS, SIGN, STRIKE, TOLERANCE, VOLATILITY
from stopwise.problem.deal import FINEST_DEFAULT, Deal
from stopwise.spec import InvalidRequest, Request, invalid, parse
from stopwise.spec.base import MAX_AMOUNT, MAX_YEARS
from stopwise.spec.chains import ChainRequest

MOST_VOLATILITY = 10.0
_SIGNS = {"call": 1.0, "calls": 1.0, "c": 1.0, "put": -1.0, "puts": -1.0, "p": -1.0}
_SHARED = ("discount_spread", "solver", "outputs", "valuation_date", "day_count")
_SAMPLE_EXPIRY = 1 / 365


@dataclass(frozen=True, eq=False)
class Chain:
    request: ChainRequest
    sample: Deal
    """A short put under the chain's model and settings. Building it checks all that the options share."""
    terms: Array
    """A row for each option, as kernels read it."""
    quotes: Array | None
    errors: dict[int, str]
    """By row."""

    @staticmethod
    def of(request: ChainRequest) -> "Chain":
        sample, columns, errors = sample_deal(request), request.options, dict[int, str]()
        count, clock = columns.count, sample.clock

        def read(name: str, low: float, high: float, text: Callable[[str], float] | None = None) -> Array:
            return _numbers(name, getattr(columns, name), count, low, high, text, errors)

        terms = np.full((count, TOLERANCE + 1), nan)
        terms[:, SIGN] = read("right", nan, nan, _sign)
        terms[:, STRIKE] = read("strike", -MAX_AMOUNT, MAX_AMOUNT)
        terms[:, EXPIRY] = read("expiry", -MAX_YEARS, MAX_YEARS, lambda text: _years(text, clock))
        terms[np.abs(terms[:, EXPIRY]) <= SAME_TIME, EXPIRY] = 0.0
        note(errors, terms[:, EXPIRY] < 0, "expiry: the option has expired")
        if columns.volatility is not None:
            terms[:, VOLATILITY] = read("volatility", 0, MOST_VOLATILITY)
        terms[:, TOLERANCE] = sample.tolerances[0]
        if request.solver.tolerance is None and request.solver.relative_tolerance is None:
            terms[:, TOLERANCE] = FINEST_DEFAULT * np.maximum(np.abs(terms[:, STRIKE]), sample.scale)
        quotes = None if columns.price is None else read("price", 0, MAX_AMOUNT)
        if columns.bid is not None:
            bids, asks = read("bid", 0, MAX_AMOUNT), read("ask", 0, MAX_AMOUNT)
            note(errors, bids == 0, "bid: it is zero, so the quote sets no least volatility")
            note(errors, bids > asks, "bid: it is above the ask")
            quotes = (bids + asks) / 2
        if quotes is not None:
            note(errors, quotes == 0, "price: a quote of zero implies no volatility")
            note(errors, terms[:, EXPIRY] == 0, "expiry: it is today, so give the time left in years")
        return Chain(request, sample, terms, quotes, errors)

    def single(self, terms: Array, greeks: bool, **solver: Any) -> Request:
        """One option as a request of its own, with these changes to the solver's settings."""
        request = self.request
        changes = {"solver": request.solver.model_copy(update=solver), "outputs": ["greeks"] * greeks}
        return _single(request.model_copy(update=changes), terms.tolist(), self.sample.clock)


def sample_deal(request: ChainRequest) -> Deal:
    """Raises `InvalidRequest` for a fault of the whole chain."""
    model, own = request.model, request.options.quoted or request.options.volatility is not None
    if isinstance(spots := getattr(model, "spot", 1.0), list) and len(spots) > 1:
        raise invalid("/model/spot", f"A chain is on one asset, and the model has {len(spots)}")
    if own and model.type not in ("black_scholes", "merton", "ornstein_uhlenbeck"):
        raise invalid("/options", f"The {model.type} model has no one volatility to set or imply for each option")
    if not own and getattr(model, "volatility", 0) is None:
        raise invalid("/model/volatility", "This field is required unless `options` has volatilities or prices")
    if (request.style == "bermudan") != (request.dates is not None):
        raise invalid("/dates", "The style `bermudan` needs `dates`, and no other takes them")
    clock = Clock(request.valuation_date, request.day_count)
    return Deal.of(_single(request, [-1.0, float(np.abs(spots).min()), _SAMPLE_EXPIRY, 0.2 if own else nan], clock))


def _single(request: ChainRequest, terms: list[float], clock: Clock) -> Request:
    model = {name: value for name, value in request.model if name in {"type", *request.model.model_fields_set}}
    if not isnan(terms[VOLATILITY]):
        model["volatility"] = terms[VOLATILITY]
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
    shared = {name: getattr(request, name) for name in _SHARED}
    return parse(
        Request,
        {"model": model, "contract": contract, "greeks": {"only": GREEKS} if request.outputs else None} | shared,
    )


def note(errors: dict[int, str], faulty: Array, message: str) -> None:
    """A row keeps its first error."""
    for row in np.flatnonzero(faulty).tolist():
        errors.setdefault(row, message)


def _numbers(
    name: str,
    column: Any,
    count: int,
    low: float,
    high: float,
    text: Callable[[str], float] | None,
    errors: dict[int, str],
) -> Array:
    """A column as floats, with NaN for each bad cell. Each distinct cell that is no good number is read once."""
    cells = column if isinstance(column, list) else [column] * count
    if set(map(type, cells)) == {float}:
        numbers = np.array(cells)
        if np.all((low <= numbers) & (numbers <= high)):
            return numbers
    values, faults = dict.fromkeys(cells, nan), {}
    for cell in values:
        try:
            values[cell] = _number(cell, low, high, text)
        except InvalidRequest as error:
            if error.errors[0].pointer == "/valuation_date":
                raise
            faults[cell] = f"{name}: {error.errors[0].detail}"
        except ValueError as error:
            faults[cell] = f"{name}: {error}"
    for row, cell in enumerate(cells if faults else ()):
        if cell in faults:
            errors.setdefault(row, faults[cell])
    return np.array([*map(values.__getitem__, cells)], float)


def _number(cell: Any, low: float, high: float, text: Callable[[str], float] | None) -> float:
    if cell is None or cell == "" or (isinstance(cell, float) and not np.isfinite(cell)):
        raise ValueError("it is missing")
    if text and (isinstance(cell, str) or isnan(low)):
        return text(str(cell))
    if isinstance(cell, str):
        raise ValueError(f"{cell[:60]!r} is not a number")
    if not low <= cell <= high:
        hint = ": 0.2 is 20%" * (high == MOST_VOLATILITY)
        raise ValueError(f"{str(cell)[:60]} is not between {low:g} and {high:g}{hint}")
    return cell


def _sign(text: str) -> float:
    if sign := _SIGNS.get(text.strip().casefold()):
        return sign
    raise ValueError(f"{text[:60]!r} is not `call`, `put`, `C` or `P`")


def _years(text: str, clock: Clock) -> float:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not years from now or an ISO date, such as 2027-06-18") from None
    return clock.time(day, "/options/expiry")
