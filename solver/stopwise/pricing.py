"""The library's entry points. Data goes one way: request -> deal -> valuation -> result."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import stopwise
from stopwise.executor import Executor, InProcess
from stopwise.methods.choice import candidates, narrowest, surface_fits
from stopwise.methods.job import Job
from stopwise.methods.protocol import Method, Size
from stopwise.outputs.report import report
from stopwise.problem.deal import Deal
from stopwise.solving.solve import first_deal, solve
from stopwise.spec import InvalidRequest, Progress, Request, Result, parse


def check(request: Request | Mapping[str, Any]) -> Size:
    """Validates a request without pricing it, and says how large it is. Raises `InvalidRequest`."""
    request = parse(Request, request)
    deal = first_deal(request) if request.solve else Deal.of(request)
    surface_fits(deal, InProcess())
    return candidates(deal)[0].size(deal)


def price(
    request: Request | Mapping[str, Any],
    executor: Executor | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    on_size: Callable[[Size], None] | None = None,
) -> Result:
    """Prices a request, in this process unless given an executor. Raises `InvalidRequest`.

    The result is the same, bit for bit, on any executor, unless `max_seconds` cuts it short.
    `on_size` is given what `check` returns before any work starts, and may raise to refuse the job.
    """
    began = time.monotonic()
    request = parse(Request, request)
    if request.solve:
        return solve(request, executor or InProcess(), on_progress, on_size, began)
    deal = Deal.of(request)
    if on_size:
        on_size(candidates(deal)[0].size(deal))
    job = Job(deal, executor or InProcess(), on_progress, began)
    method, valuation = narrowest(job)
    return report(deal, method, valuation, job.seconds)


def price_plain(
    requests: Sequence[Request], on_size: Callable[[Request, Size], None] | None = None
) -> list[Result | None]:
    """Prices in this process the calls and puts that one kernel settles, to the same bits as `price` gives.

    Taking them through each step together is a third faster. The rest, and any with a fault, come back as None.
    """
    began, deals = time.monotonic(), dict[int, Deal]()
    by_method: dict[Method, list[int]] = defaultdict(list)
    for place, request in enumerate(requests):
        if _may_be_plain(request):
            with suppress(InvalidRequest):
                deals[place] = Deal.of(request)
    for place, deal in deals.items():
        with suppress(InvalidRequest):
            method = candidates(deal)[0]
            if on_size:
                on_size(deal.request, method.size(deal))
            by_method[method].append(place)
    found = [
        (place, method, valuation)
        for method, places in by_method.items()
        for place, valuation in zip(places, method.price_many([deals[each] for each in places]), strict=True)
        if valuation and valuation.price.half_width <= deals[place].tolerance(valuation.price.centre)
    ]
    seconds, results = (time.monotonic() - began) / max(len(found), 1), list[Result | None]([None] * len(requests))
    for place, method, valuation in found:
        with suppress(InvalidRequest):
            results[place] = report(deals[place], method.name, valuation, seconds)
    return results


def _may_be_plain(request: Request) -> bool:
    """Asked before the deal is built, which the others would then pay for twice."""
    contract, flat = request.contract, request.model.type == "black_scholes" and not request.solve
    return flat and contract.type == "vanilla" and contract.exercise.style in ("american", "european")


def warm_up() -> None:
    """Loads and exercises the solver, so that a worker's first job is as fast as its later ones."""
    for spot, dates in ((100, 24), ([100, 100], 4)):
        model = {"type": "black_scholes", "spot": spot, "volatility": 0.2, "rate": 0.05}
        exercise = {"style": "bermudan", "dates": {"end": 1, "count": dates}}
        contract = {"type": "basket", "aggregate": "min", "right": "put", "strike": 100, "exercise": exercise}
        price({"model": model, "contract": contract, "solver": {"method": "regression"}})
    unlike = model | {"spot": [100, 100, 100], "volatility": [0.2, 0.25, 0.3]}
    summed = {"type": "script", "payoff": "max(mean(S) - min(S) - 10, 0)", "exercise": exercise}
    for hedge in (True, False):  # in float32 and in float64
        for market, terms in ((unlike, contract), (model | {"spot": [100] * 4}, summed)):
            price({"model": market, "contract": terms, "solver": {"hedge": hedge, "tolerance": 1}})
    watch = {"at": {"end": 1, "count": 12}, "stop_if": "min(S) < 70"}
    watched = {"type": "script", "payoff": "100", "events": [watch], "exercise": {"style": "european", "expiry": 1}}
    price({"model": unlike, "contract": watched, "solver": {"tolerance": 5}})
    surface = {"times": [1], "strikes": [90, 110], "values": [[0.22, 0.18]]}
    skewed = {"type": "local_volatility", "spot": [100, 100], "volatility": surface, "rate": 0.05}
    price({"model": skewed, "contract": contract, "solver": {"method": "regression", "tolerance": 1}})
    price({"model": skewed | {"spot": 100}, "contract": contract})
    rates = {"type": "hull_white", "rate": 0.03, "mean_reversion": 0.1, "volatility": 0.01}
    jumps = {"type": "merton", "jump_intensity": 1, "jump_mean": 0, "jump_volatility": 0.1}
    for changes in ({}, jumps):
        price({"model": model | changes | {"spot": 100}, "contract": contract})
    heston = {"type": "heston", "spot": 100, "v0": 0.04, "kappa": 1, "theta": 0.04, "vol_of_vol": 0.3, "rho": -0.5}
    price({"model": heston | {"rate": 0.05}, "contract": contract, "solver": {"tolerance": 1}})
    price({"model": rates, "contract": {"type": "script", "payoff": "discount(2)", "exercise": exercise}})
    model = {"type": "black_scholes", "spot": 100, "volatility": 0.2, "rate": 0.05}
    put = {"type": "vanilla", "right": "put", "strike": 100, "exercise": {"style": "american", "expiry": 1}}
    price(
        {"model": model, "contract": put, "outputs": ["greeks", "exercise", "exposure"], "exposure": {"dates": [0.5]}}
    )
    paying = model | {"dividends": [{"time": 0.5, "amount": 1}]}
    options = {"right": "put", "strike": 100, "expiry": 1, "price": 8}
    stopwise.price_chain({"model": paying, "options": options, "outputs": ["greeks"]})
    digital = {"type": "script", "payoff": "S < 90", "exercise": put["exercise"]}
    price({"model": paying, "contract": digital, "outputs": ["greeks", "exercise"], "solver": {"method": "grid"}})
    called = {"coupon_rate": 0, "schedule": [0, 1], "calls": [{"start": 0, "end": 1, "price": 1.2}]}
    price({"model": model, "contract": {"type": "convertible_bond", "conversion_ratio": 1, **called}})
    correlated = model | {"spot": [100, 100], "correlation": 0.5}
    price({"model": correlated, "contract": digital | {"payoff": "min(S) < 90"}, "solver": {"tolerance": 1}})
    price({"model": correlated, "contract": contract | {"exercise": put["exercise"]}})
    seasonal = {"type": "forward_curve", "forwards": {"times": [0], "values": [30]}, "reversion": 5, "volatility": 0.5}
    store = {"type": "storage", "dates": {"end": 1, "count": 4}, "capacity": 2, "final": 0}
    stored = {"model": seasonal | {"rate": 0.05}, "contract": store | {"injection": 1, "withdrawal": 1}}
    for method in ("grid", "regression"):
        price(stored | {"solver": {"method": method, "relative_tolerance": 0.01}})
