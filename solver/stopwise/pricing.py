"""The library's entry points. Data goes one way: request -> deal -> valuation -> result."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from stopwise.executor import Executor, InProcess
from stopwise.methods.choice import candidates, narrowest, surface_fits
from stopwise.methods.job import Job
from stopwise.methods.protocol import Method, Size
from stopwise.outputs.report import report
from stopwise.problem.deal import Deal
from stopwise.solving.solve import first_deal, solve
from stopwise.spec import InvalidRequest, Progress, Request, Result, parse
from stopwise.spec.errors import numerical_failures


@numerical_failures()
def check(request: Request | Mapping[str, Any]) -> Size:
    """Validates a request without pricing it, and says how large it is. Raises `InvalidRequest`."""
    request = parse(Request, request)
    deal = first_deal(request) if request.solve else Deal.of(request)
    surface_fits(deal, InProcess())
    return candidates(deal)[0].size(deal)


@numerical_failures()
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
    flat = flat and "cash_flows" not in request.outputs
    return flat and contract.type == "vanilla" and contract.exercise.style != "perpetual"


def warm_up() -> None:
    """Loads and exercises the solver, so that a worker's first job is as fast as its later ones."""
    from stopwise import warming

    warming.warm_up()
