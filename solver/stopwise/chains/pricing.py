"""Prices a chain: in short tasks of many options where kernels can take them, and the rest as requests of their own."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from math import exp, inf, nan
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.books.chains import chain_request
from stopwise.chains.chain import SPOT, Chain, groups
from stopwise.chains.fit.driver import Fit, fit
from stopwise.chains.rows import (
    IMPLIED,
    IMPLIED_HIGH,
    IMPLIED_LOW,
    METHOD,
    METHODS,
    MOST_VARIANCE,
    Rows,
    blank,
    implied_rows,
)
from stopwise.executor import Executor, InProcess
from stopwise.methods.vanilla.deals import vanilla_of
from stopwise.methods.vanilla.options import (
    DELTA,
    ERROR,
    EXPIRY,
    GREEKS,
    HIGH,
    LOW,
    PRICE,
    RATE,
    SIGN,
    STRIKE,
    TOLERANCE,
    VARIANCE,
    VOLATILITY,
    converged,
)
from stopwise.outputs.provenance import provenance
from stopwise.pricing import price
from stopwise.spec import InvalidRequest
from stopwise.spec.chains import ChainRequest, ChainResult
from stopwise.spec.display import named_greeks
from stopwise.spec.frames import json_column
from stopwise.version import __version__

_ROWS_IN_A_TASK = 4000
_MARKETS_IN_A_TASK = 50
"""Each new spot or date is a call of its own to the kernels."""
_USUAL_TOLERANCE = 5e-5
"""As a share of the spot. Below it, the grid's work grows as the tolerance to the power -1.5, and tasks get shorter."""
_SHARES_OF_TIME = 4
"""An option that is priced alone may take this many times its share of the time that is left."""


def price_chain(request: ChainRequest | Mapping[str, Any], executor: Executor | None = None) -> ChainResult:
    """Prices many calls and puts on one underlying, or implies their volatilities. A bad row fails alone.

    Raises `InvalidRequest` for a fault of the whole chain.
    """
    began, executor = time.monotonic(), executor or InProcess()
    chain = Chain.of(chain_request(request))
    deadline = began + chain.request.solver.max_seconds
    fitted = fit(chain, executor, deadline) if chain.request.imply else Fit(chain, {})
    chain, rows = fitted.chain, Rows(blank(len(chain.terms)), dict(chain.errors))
    _price_together(chain, rows, executor, deadline)
    short = ~_converged(chain, rows) if chain.quotes is None else np.isnan(rows.figures[:, PRICE])
    left = [row for row in np.flatnonzero(short).tolist() if row not in rows.errors]
    for done, row in enumerate(left):
        seconds = (deadline - time.monotonic()) * min(_SHARES_OF_TIME / (len(left) - done), 1)
        alone = _price_alone(chain, row, executor, time.monotonic() + seconds)
        if not alone.errors or np.isnan(rows.figures[row, PRICE]):  # a wide interval is better than none
            _merge(rows, np.array([row]), alone)
    return _result(chain, rows, fitted.fields, time.monotonic() - began).indexed(chain.request.index)


def _converged(chain: Chain, rows: Rows) -> Array:
    return converged(rows.figures, chain.terms[:, TOLERANCE], chain.sample.tolerances[1])


def _merge(rows: Rows, places: Array, part: Rows) -> None:
    rows.figures[places] = part.figures
    rows.errors.update({int(places[row]): error for row, error in part.errors.items()})


def _price_together(chain: Chain, rows: Rows, executor: Executor, deadline: float) -> None:
    solver, terms, quotes = chain.request.solver, chain.terms, chain.quotes
    if solver.method == "regression" or solver.regression_settings() or not (vanilla := vanilla_of(chain.sample)):
        return
    options = vanilla.options._replace(terms=terms)
    # Inputs that leave floating point are left to a request of their own, which says so.
    variance = np.where(np.isnan(terms[:, VOLATILITY]), options.periods[:, VARIANCE].max(), terms[:, VOLATILITY] ** 2)
    exponent = np.maximum(variance, np.abs(options.periods[:, RATE]).max()) * terms[:, EXPIRY]
    takes = (terms[:, STRIKE] > 0) & (exponent <= MOST_VARIANCE)
    takes[list(rows.errors)] = False
    size = _ROWS_IN_A_TASK / (4 if quotes is not None else 1) / (4 if options.greek_tolerance else 1)
    fineness = min(chain.sample.tolerance(options.spot / 20) / options.spot / _USUAL_TOLERANCE, 1.0)
    size *= max(fineness**0.75, 0.02) if options.flat().all() and solver.method != "grid" else fineness**1.5
    places = np.flatnonzero(takes)
    places = places[np.lexsort((terms[places, SPOT], chain.days[places]))]
    markets = np.diff([terms[places, SPOT], chain.days[places]], prepend=nan).any(axis=0)
    work = np.cumsum(1 / max(size, 4) + markets / _MARKETS_IN_A_TASK)
    parts = [places[part] for part in groups(np.floor(work))]
    tasks = [partial(_task, chain.select(part)) for part in parts]
    for part, found in zip(parts, executor.map(tasks, deadline), strict=False):
        _merge(rows, part, found)


def _task(chain: Chain) -> Rows:
    from stopwise.chains.batched import price_rows

    rows = Rows(blank(len(chain.terms)))
    for part in groups(chain.days):
        with suppress(InvalidRequest):  # as when a pillar is past by this date: the rows, priced alone, say so
            if vanilla := vanilla_of(chain.deal(part[0])):
                options, quotes = vanilla.options._replace(terms=chain.terms[part]), chain.select(part).quotes
                _merge(rows, part, price_rows(options, chain.request.solver.method, quotes))
    return rows


def _price_alone(chain: Chain, row: int, executor: Executor, deadline: float) -> Rows:
    def pricer(terms: Array, greeks: bool) -> Array:
        figures = blank(len(terms))
        for option, figure in zip(terms, figures, strict=True):
            if (seconds := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            settings: dict[str, Any] = {"max_seconds": seconds}
            if chain.quotes is not None and option[TOLERANCE] < inf:
                settings |= {"tolerance": float(option[TOLERANCE]), "relative_tolerance": None}
            result = price(chain.single(row, option, greeks, **settings), executor)
            figure[[PRICE, LOW, HIGH]] = result.price, result.interval.low, result.interval.high
            figure[METHOD], found = METHODS.index(result.solver.method), dict(named_greeks(result.greeks))
            for column, name in enumerate(GREEKS, DELTA):
                if name in found:
                    figure[[column, column + ERROR]] = found[name].value, found[name].std_error
        return figures

    terms, greeks = chain.terms[[row]], bool(chain.request.outputs)
    try:
        if chain.quotes is None:
            return Rows(pricer(terms, greeks))
        with np.errstate(all="ignore"):
            limits = _loose_limits(chain, terms[0])
            return implied_rows(pricer, terms, chain.quotes[[row]], limits, chain.sample.tolerances[1], greeks)
    except InvalidRequest as error:
        return Rows(blank(1), {0: " ".join(each.detail for each in error.errors)})
    except TimeoutError:
        return Rows(blank(1), {0: f"max_seconds, {chain.request.solver.max_seconds:g}, left no time for this option"})


def _loose_limits(chain: Chain, terms: Array) -> Array:
    """Those that hold under any model. The legs serve only for the first guess."""
    model, (sign, strike, years), spot = chain.sample.model, terms[: EXPIRY + 1], terms[SPOT]
    intrinsic = max(sign * (spot - strike), 0.0) if chain.request.style == "american" else 0.0
    cash = abs(strike) * exp(-np.clip(model.rate(years), -MOST_VARIANCE, MOST_VARIANCE))
    return np.array([[intrinsic, intrinsic, inf, abs(spot) or 1.0, cash or 1.0]])


def _result(chain: Chain, rows: Rows, fitted: dict[str, Any], seconds: float) -> ChainResult:
    request, terms, figures = chain.request, chain.terms, rows.figures
    count, failed, given = len(terms), list(rows.errors), request.options
    if chain.quotes is None:
        own = getattr(request.model, "volatility", None)
        figures[:, IMPLIED] = own if given.volatility is None and isinstance(own, float) else terms[:, VOLATILITY]
    figures[failed] = nan
    places = {"price": PRICE, "low": LOW, "high": HIGH, "volatility": IMPLIED}
    if chain.quotes is not None:
        places |= {"volatility_low": IMPLIED_LOW, "volatility_high": IMPLIED_HIGH}
    for column, name in enumerate(GREEKS if request.outputs else (), DELTA):
        places |= {name: column, f"{name}_std_error": column + ERROR}
    met = _converged(chain, rows).tolist()
    warnings = [warning for warning in chain.sample.warnings if not warning.startswith("/contract")] + chain.warnings
    if short := met.count(False) - len(failed):
        warnings.append(f"{short:,} of the intervals are wider than the tolerance: see `converged`.")
    if given.labels:
        warnings.append(f"Copied to the result, and not priced: {', '.join(given.labels)}.")
    errors: list[str | None] = [None] * count
    for row, error in rows.errors.items():
        met[row], errors[row] = None, error

    def whole(column: Any) -> list[Any]:
        return json_column(column if isinstance(column, list) else [column] * count)

    return ChainResult.model_construct(
        right=_named(("put", "call"), (terms[:, SIGN] + 1) / 2),
        strike=_listed(terms[:, STRIKE]),
        expiry=given.expiry if isinstance(given.expiry, list) and not chain.errors else whole(given.expiry),
        spot=None if given.spot is None else _listed(terms[:, SPOT]),
        valuation_date=None if given.valuation_date is None else whole(given.valuation_date),
        converged=met,
        method=_named(METHODS, figures[:, METHOD]),
        error=errors,
        labels={name: whole(column) for name, column in given.labels.items()},
        warnings=warnings,
        seconds=seconds,
        version=__version__,
        provenance=provenance(request),
        **fitted,
        **{name: _listed(figures[:, column]) for name, column in places.items()},  # type: ignore[arg-type]
    )


def _listed(column: Array) -> list[float | None]:
    cells = (column + 0.0).tolist()  # never -0.0
    for row in np.flatnonzero(np.isnan(column)).tolist():
        cells[row] = None
    return cells


def _named(names: tuple[str, ...], places: Array) -> list[Any]:
    return np.array([*names, None])[np.nan_to_num(places, nan=len(names)).astype(int)].tolist()
