"""Prices a chain: in short tasks of many options where kernels can take them, and the rest as requests of their own."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from math import nan
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.books.chains import chain_request
from stopwise.chains.alone import Timer, price_alone
from stopwise.chains.chain import SPOT, Chain, groups
from stopwise.chains.expiries import price_by_expiry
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
from stopwise.problem.deal import Deal
from stopwise.spec import InvalidRequest
from stopwise.spec.chains import ChainRequest, ChainResult
from stopwise.spec.frames import json_column
from stopwise.version import __version__

_ROWS_IN_A_TASK = 4000
_MARKETS_IN_A_TASK = 50
"""Each new spot or date is a call of its own to the kernels."""
_USUAL_TOLERANCE = 5e-5
"""As a share of the spot. Below it, the grid's work grows as the tolerance to the power -1.5, and tasks get shorter."""


def price_chain(request: ChainRequest | Mapping[str, Any], executor: Executor | None = None) -> ChainResult:
    """Prices many calls and puts on one underlying, or implies their volatilities. A bad row fails alone.

    Raises `InvalidRequest` for a fault of the whole chain.
    """
    began, executor = time.monotonic(), executor or InProcess()
    timer, chain = Timer(executor), Chain.of(chain_request(request))
    deadline = began + chain.request.solver.max_seconds
    fitted = fit(chain, executor, deadline) if chain.request.imply else Fit(chain, {})
    chain, rows = fitted.chain, Rows(blank(len(chain.terms)), dict(chain.errors))
    _price_together(chain, rows, executor, deadline)
    price_by_expiry(chain, rows, np.array(_left(chain, rows), int), executor, deadline)
    price_alone(chain, rows, _left(chain, rows), timer, deadline)
    return _result(chain, rows, fitted.fields, time.monotonic() - began).indexed(chain.request.index)


def _left(chain: Chain, rows: Rows) -> list[int]:
    short = ~_converged(chain, rows) if chain.quotes is None else np.isnan(rows.figures[:, PRICE])
    return [row for row in np.flatnonzero(short).tolist() if row not in rows.errors]


def _converged(chain: Chain, rows: Rows) -> Array:
    return converged(rows.figures, chain.terms[:, TOLERANCE], chain.sample.tolerances[1])


def _price_together(chain: Chain, rows: Rows, executor: Executor, deadline: float) -> None:
    solver, terms, quotes = chain.request.solver, chain.terms, chain.quotes
    if solver.method == "regression" or solver.regression_settings() or not (vanilla := vanilla_of(chain.sample)):
        return
    if quotes is not None and chain.request.style == "bermudan":  # the kernels know no limits to its price
        return
    options = vanilla.options._replace(terms=terms)
    # Inputs that leave floating point are left to a request of their own, which says so.
    variance = np.where(np.isnan(terms[:, VOLATILITY]), options.periods[:, VARIANCE].max(), terms[:, VOLATILITY] ** 2)
    exponent = np.maximum(variance, np.abs(options.periods[:, RATE]).max()) * terms[:, EXPIRY]
    takes = (terms[:, STRIKE] > 0) & (exponent <= MOST_VARIANCE)
    takes[list(rows.errors)] = False
    size = _ROWS_IN_A_TASK / (4 if quotes is not None else 1) / (4 if options.greek_tolerance else 1)
    size /= 1 + len(_exercise_dates(chain, chain.sample))
    fineness = min(chain.sample.tolerance(options.spot / 20) / options.spot / _USUAL_TOLERANCE, 1.0)
    size *= max(fineness**0.75, 0.02) if options.flat().all() and solver.method != "grid" else fineness**1.5
    places = np.flatnonzero(takes)
    places = places[np.lexsort((terms[places, SPOT], chain.days[places]))]
    markets = np.diff([terms[places, SPOT], chain.days[places]], prepend=nan).any(axis=0)
    work = np.cumsum(1 / max(size, 4) + markets / _MARKETS_IN_A_TASK)
    parts = [places[part] for part in groups(np.floor(work))]
    tasks = [partial(_task, chain.select(part)) for part in parts]
    for part, found in zip(parts, executor.map(tasks, deadline), strict=False):
        rows.merge(part, found)


def _task(chain: Chain) -> Rows:
    from stopwise.chains.batched import price_rows

    rows = Rows(blank(len(chain.terms)))
    for part in groups(chain.days):
        with suppress(InvalidRequest):  # as when a pillar is past by this date: the rows, priced alone, say so
            if vanilla := vanilla_of(deal := chain.deal(part[0])):
                options = vanilla.options._replace(terms=chain.terms[part], dates=_exercise_dates(chain, deal))
                rows.merge(part, price_rows(options, chain.request.solver.method, chain.select(part).quotes))
    return rows


def _exercise_dates(chain: Chain, deal: Deal) -> Array:
    """Those that a Bermudan chain's options share, from the deal's day on."""
    return np.array(deal.clock.upcoming(chain.request.dates, "/dates") if chain.request.dates else [])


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
    if request.outputs and (bare := np.count_nonzero(np.isnan(figures[:, DELTA])) - len(failed)):
        warnings.append(f"{bare:,} of the options have a price and no Greeks: allow more `max_seconds`.")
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
