"""Checks that a chain can be fitted, hands out the work in short tasks, and writes the result's fields."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from stopwise import spec
from stopwise.arrays import Array
from stopwise.chains.chain import SPOT, Chain
from stopwise.chains.fit.expiries import Expiry, expiries_of
from stopwise.chains.fit.forwards import MOST_YIELD, Parity, curve_through, filled, flat_yield, parities
from stopwise.chains.fit.surface import SurfaceFit, calibrated, model_prices
from stopwise.executor import Executor, Task
from stopwise.market.clock import SAME_TIME
from stopwise.market.forward import AssetForward, Drop
from stopwise.market.request_times import abridged
from stopwise.methods.vanilla.deals import vanilla_of
from stopwise.models.equity import Equity
from stopwise.problem.deal import Deal
from stopwise.spec import invalid
from stopwise.spec.chains import ImpliedForward, UnmetQuote

_QUOTES_IN_A_TASK, _QUOTES_PER_EXPIRY = 1200, 200
"""An expiry costs as much as so many quotes, beside its own."""

Run = Callable[[Sequence[Task]], list[Any]]


class Fit(NamedTuple):
    chain: Chain
    """With each option at the yield of its expiry."""
    fields: dict[str, Any]
    """Of the result."""


def fit(chain: Chain, executor: Executor, deadline: float) -> Fit:
    """Raises `InvalidRequest` if the chain cannot be fitted, or not in time."""
    request, quoted = chain.request, _checked(chain)

    def run(tasks: Sequence[Task]) -> list[Any]:
        if len(results := executor.map(tasks, deadline)) < len(tasks):
            raise invalid("/solver/max_seconds", "The time ran out before the quotes were fitted")
        return results

    expiries, row = [each.possible() for each in quoted], quoted[0].rows[:1]
    deal, vanilla = chain.deal(row[0]), vanilla_of(chain.at_yields([(row, 0.0)]).deal(row[0]))
    if not vanilla or request.style == "bermudan":
        needs = "American or European options under `black_scholes`, with no `quanto` or `discount_spread`"
        raise invalid("/imply", f"This needs {needs}")
    market, american = _market(deal, expiries[-1].years), vanilla.options.american
    tasks = [partial(parities, market, vanilla.options, expiries[part]) for part in _parts(expiries)]
    estimates = filled(market, expiries, [each for part in run(tasks) for each in part])
    curve, paired = curve_through(market, expiries, estimates), any(each.pairs.size for each in estimates)
    fields, given = dict[str, Any](), request.options.expiry
    cells = given if isinstance(given, list) else [given] * len(chain.terms)
    if "surface" in request.imply or not paired:  # without pairs, only the smile's shape tells of the forward
        surface = SurfaceFit.of(curve, expiries, american, paired)
        for part in _parts(expiries):
            (surface,) = run([partial(surface.extended, expiries[part], estimates[part])])
        curve = surface.curve
    if "surface" in request.imply:
        ((model, periods),) = run([partial(calibrated, surface.model(*_in_years(deal)))])
        prices = run([partial(model_prices, model, periods, quoted[part], american) for part in _parts(quoted)])
        fields = {"model": model} | _verdicts(quoted, [each for part in prices for each in part], cells)
    fields["forwards"] = forwards = [
        _forward(market, curve, expiry, estimate, cells) for expiry, estimate in zip(expiries, estimates, strict=True)
    ]
    yields = [(expiry.rows, forward.dividend_yield) for expiry, forward in zip(quoted, forwards, strict=True)]
    warnings = [*chain.warnings, *_warnings(forwards, fields.get("unmet"))]
    return Fit(replace(chain.at_yields(yields), warnings=warnings), fields)


def _checked(chain: Chain) -> list[Expiry]:
    if not chain.request.options.quoted:
        raise invalid("/imply", "This needs quotes: give `options` a `bid` and an `ask`, or a `price`")
    expiries = expiries_of(chain)
    if not any(each.possible().bids.any() for each in expiries):
        first = f" The first row's error: {chain.errors[0]}" if 0 in chain.errors else ""
        raise invalid("/options", f"No option has a bid and an ask to fit.{first}")
    rows = np.concatenate([each.rows for each in expiries])
    for name, column in (("valuation_date", chain.days[rows]), ("spot", chain.terms[rows, SPOT])):
        if (count := len(np.unique(column))) > 1:
            detail = f"`imply` fits one market, and this column has {count:,} values: keep the rows of one"
            raise invalid(f"/options/{name}", detail)
    return expiries


def _market(deal: Deal, horizon: float) -> AssetForward:
    """At the request's own yield."""
    model = cast(Equity, deal.model)
    paid = [(time, each) for time, each in model.dividends if time <= horizon + SAME_TIME]
    drops = tuple(Drop.of(time, each) for time, each in paid)
    market = AssetForward(model.start.item(), model.rate, model.yields[0], drops)
    if any(drop.fraction == 1 for drop in drops) or market.scale(0) <= 0:
        raise invalid("/model/dividends", "These take the whole of the spot before the last expiry")
    return market


def _in_years(deal: Deal) -> tuple[float | spec.Curve, list[spec.Dividend]]:
    """The rate and the dividends, so that a request needs no valuation date for them."""
    rate = deal.request.model.rate
    if not isinstance(rate, float):
        times = deal.model.rate.times[1:]
        rate = spec.Curve(times=list(times), values=[deal.model.rate(time) / time for time in times])
    return rate, [each.model_copy(update={"time": time}) for time, each in cast(Equity, deal.model).dividends]


def _parts(expiries: list[Expiry]) -> Iterator[slice]:
    start, work = 0, 0
    for end, expiry in enumerate(expiries, 1):
        if (work := work + len(expiry.rows) + _QUOTES_PER_EXPIRY) >= _QUOTES_IN_A_TASK or end == len(expiries):
            yield slice(start, end)
            start, work = end, 0


def _forward(
    market: AssetForward, curve: AssetForward, expiry: Expiry, parity: Parity, cells: list[Any]
) -> ImpliedForward:
    return ImpliedForward(
        expiry=cells[expiry.rows[0]],
        years=expiry.years,
        forward=curve(expiry.years),
        dividend_yield=flat_yield(market, expiry.years, curve(expiry.years)),
        pairs=parity.pairs.shape[1],
    )


def _verdicts(expiries: list[Expiry], prices: list[Array], cells: list[Any]) -> dict[str, Any]:
    """The result's `model_price`, `met` and `unmet`."""
    model_price, met, unmet = list[float | None]([None] * len(cells)), list[bool | None]([None] * len(cells)), []
    for expiry, some in zip(expiries, prices, strict=True):
        columns = expiry.rows, expiry.signs, expiry.strikes, expiry.bids, expiry.asks, expiry.tolerances, some
        for row, sign, strike, bid, ask, tolerance, price in zip(*(each.tolist() for each in columns), strict=True):
            model_price[row], met[row] = price, bid - tolerance <= price <= ask + tolerance
            if not met[row]:
                terms = {"right": "call" if sign > 0 else "put", "strike": strike, "expiry": cells[row]}
                unmet.append(UnmetQuote(row=row, **terms, bid=bid, ask=ask, model_price=price))
    return {"model_price": model_price, "met": met, "unmet": sorted(unmet, key=lambda quote: quote.row)}


def _warnings(forwards: list[ImpliedForward], unmet: list[UnmetQuote] | None) -> Iterator[str]:
    if lone := [each.expiry for each in forwards if not each.pairs]:
        yield f"These expiries have no call and put at one strike, so their forwards are less sure: {abridged(lone)}."
    if capped := [each.expiry for each in forwards if abs(each.dividend_yield) > 0.999 * MOST_YIELD]:
        yield f"No yield within ±{MOST_YIELD:.0%} reaches these forwards, so check the spot: {abridged(capped)}."
    if unmet:
        yield f"The model misses {len(unmet):,} of the quotes: see `unmet`."
