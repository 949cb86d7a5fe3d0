"""Prices together the options of one expiry that no kernel takes: by one integral, or on a few grids.

Where the law of returns does not depend on the spot, V(S, K) = K / K₀ V(S K₀ / K, K₀). So a grid that is solved for one
strike holds the others too, at other spots.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import ceil, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.chain import SPOT, Chain, groups
from stopwise.chains.rows import METHOD, METHODS, Rows, blank
from stopwise.executor import Executor
from stopwise.market.clock import SAME_TIME
from stopwise.methods.analytic.heston import Integral, has_integral
from stopwise.methods.choice import candidates
from stopwise.methods.vanilla.deals import vanilla_of
from stopwise.methods.vanilla.options import (
    DELTA,
    ERROR,
    EXPIRY,
    GREEKS,
    HIGH,
    PRICE,
    SIGN,
    STRIKE,
    TOLERANCE,
    converged,
)
from stopwise.models.capabilities import Calibrated
from stopwise.models.equity import Equity
from stopwise.problem.deal import Deal
from stopwise.spec import InvalidRequest

_SPAN = 3.0
"""In deviations: the moneyness that one grid serves. Its nodes thin out away from the middle."""
_ROWS_IN_A_TASK = 200
_POWERS = {"delta": 0, "gamma": -1}
"""Of K / K₀, by which a Greek scales; 1 for the others."""


def price_by_expiry(chain: Chain, rows: Rows, left: Array, executor: Executor, deadline: float) -> None:
    """Fills in those of these rows that meet their tolerance so."""
    model, terms = chain.sample.model, chain.terms
    if chain.quotes is not None or chain.request.options.volatility is not None:
        return
    if not isinstance(model, Equity) or isinstance(model, Calibrated) or vanilla_of(chain.sample):
        return
    left = left[(terms[left, STRIKE] > 0) & (terms[left, EXPIRY] > 0)]
    by_integral = _has_integral(chain.sample)
    parts = [
        part
        for day in groups(chain.days[left])
        for expiry in groups(terms[left[day], EXPIRY])
        for alike in ([left[day[expiry]]] if by_integral else _on_one_grid(chain, left[day[expiry]]))
        for part in np.array_split(alike, ceil(len(alike) / _ROWS_IN_A_TASK))
    ]
    parts.sort(key=min)
    tasks = [partial(_task, chain.select(part)) for part in parts]
    for part, figures in zip(parts, executor.map(tasks, deadline), strict=False):
        done = converged(figures, terms[part, TOLERANCE], chain.sample.tolerances[1])
        done &= np.isfinite(figures[:, DELTA : DELTA + 2 * ERROR]).all(1) | (not chain.request.outputs)
        rows.figures[part[done]] = figures[done]


def _has_integral(deal: Deal) -> bool:
    return deal.style == "european" and has_integral(deal) and candidates(deal)[0].name == "analytic"


def _on_one_grid(chain: Chain, rows: Array) -> Iterator[Array]:
    """Sets of two or more of these rows of one expiry, each with one right and in order of moneyness."""
    years = chain.terms[rows[0], EXPIRY]
    span = _SPAN * sqrt(chain.sample.model.log_moments(years)[1].item() * years)
    for alike in (rows[each] for each in groups(chain.terms[rows, SIGN])):
        moneyness = np.log(chain.terms[alike, SPOT] / chain.terms[alike, STRIKE])
        alike, moneyness = alike[np.argsort(moneyness)], np.sort(moneyness)
        while len(alike):
            count = moneyness.searchsorted(moneyness[0] + span, "right")
            yield from [alike[:count]] if count > 1 else []
            alike, moneyness = alike[count:], moneyness[count:]


def _task(chain: Chain) -> Array:
    figures, terms = blank(len(chain.terms)), chain.terms
    with suppress(InvalidRequest), np.errstate(all="ignore"):  # the rows, priced alone, say what is wrong
        middle = terms[len(terms) // 2]
        deal = Deal.of(chain.single(0, middle, bool(chain.request.outputs)))
        if _has_integral(deal):
            _by_integral(deal, terms, figures)
        elif candidates(deal)[0].name == "grid" and _scales_with_the_spot(deal):
            _on_grids(deal, terms, terms[:, STRIKE] / middle[STRIKE], figures)
    return figures


def _scales_with_the_spot(deal: Deal) -> bool:
    paid = (time for time in deal.dividend_times if time <= deal.horizon + SAME_TIME)
    return not any(amount for time in paid for _, _, amount in deal.model.dividends_on(time))


def _by_integral(deal: Deal, terms: Array, figures: Array) -> None:
    integral = Integral(deal)
    (prices, errors), *greeks = integral(deal.horizon, terms[:, SPOT], terms[:, SIGN], terms[:, STRIKE])
    figures[:, PRICE : HIGH + 1] = np.array([prices, np.maximum(prices - errors, 0), prices + errors]).T
    figures[:, METHOD] = METHODS.index("analytic")
    for each, found in zip(integral.greeks, greeks, strict=True):
        figures[:, _columns(each.name)] = found.T


def _on_grids(deal: Deal, terms: Array, scales: Array, figures: Array) -> None:
    from stopwise.methods.grid.spots import at_spots  # loads Numba

    finest, relative = float((terms[:, TOLERANCE] / scales).min()), deal.tolerances[1]
    deal = deal.with_solver(method="grid", tolerance=finest or None, relative_tolerance=relative or None)
    multiples = terms[:, SPOT] / scales / deal.model.start[0]
    figures[:, METHOD] = METHODS.index("grid")
    for row, scale, (price, greeks) in zip(figures, scales, at_spots(deal, multiples.tolist()), strict=True):
        if price:
            row[PRICE : HIGH + 1] = scale * np.array([price.centre, price.low, price.high])
        for each, found in greeks.items():
            row[_columns(each.name)] = scale ** _POWERS.get(each.name, 1) * np.array([found.value, found.std_error])


def _columns(greek: str) -> list[int]:
    """Of its value and its error."""
    return [column := DELTA + GREEKS.index(greek), column + ERROR]
