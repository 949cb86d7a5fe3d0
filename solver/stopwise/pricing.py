"""The library's entry points. Data goes one way: request -> problem -> policy -> replicates -> result."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from stopwise.executor import Executor, InProcess
from stopwise.methods.regression.checks import Size, check_deal
from stopwise.methods.regression.driver import tasks
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.job import Job
from stopwise.methods.regression.driver.outlook import Outlook
from stopwise.methods.regression.driver.refinement import Refinement, to_price
from stopwise.methods.regression.driver.tasks import Ticket
from stopwise.methods.regression.outputs.gather import gather
from stopwise.methods.regression.own_paths import Valuation, value_own_paths
from stopwise.methods.regression.report import Findings, report
from stopwise.problem.deal import Deal
from stopwise.spec import Progress, Request, Result, parse


def check(request: Request | Mapping[str, Any]) -> Size:
    """Validates a request without simulating, and says how large it is. Raises `InvalidRequest`."""
    return check_deal(Deal.of(parse(Request, request)))


def price(
    request: Request | Mapping[str, Any],
    executor: Executor | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Prices a request, in this process unless given an executor. Raises `InvalidRequest`.

    The result is the same, bit for bit, on any executor, unless `max_seconds` cuts it short.
    """
    began = time.monotonic()
    deal = Deal.of(parse(Request, request))
    check_deal(deal)
    job = Job(deal, executor or InProcess(), on_progress, began)
    if deal.on_own_paths:
        valuation: Valuation = job.run_one(partial(value_own_paths, deal.request))
        return report(job, valuation.outlook, valuation.price, valuation.findings)
    ticket = Ticket.of(deal.request)
    outlook: Outlook = job.run_one(partial(tasks.look, ticket))
    if outlook.today.settled is None:
        found = _simulate(job, ticket, outlook)
    else:
        job.bracket = to_price(Bracket.exactly(outlook.today.settled), deal, outlook.today)
        now = outlook.today.payoff > outlook.today.settled
        greeks, exercise = gather(job, ticket, outlook.sampling, [], now)
        found = Findings(greeks=greeks, exercise=exercise)
    assert job.bracket
    return report(job, outlook, job.bracket, found)


def _simulate(job: Job, ticket: Ticket, outlook: Outlook) -> Findings:
    refinement = Refinement.of(job, ticket, outlook)
    holding, ladders = refinement.run()
    finest, best = ladders[-1], ladders[-1].best
    assert best
    now = outlook.today.payoff >= holding.lower.value and (outlook.today.payoff > 0 or not job.deal.waiting_is_free)
    greeks, exercise = gather(job, ticket, outlook.sampling, ladders, now)
    return Findings(
        european=refinement.european,
        method=best.fit.method,
        fitting=best.fit.fitting,
        tally=best.tally,
        van_roy=best.fit.van_roy,
        fits=finest.fits_made,
        points=best.points,
        grids=tuple(ladder.best.fit.steps for ladder in ladders if ladder.best),
        greeks=greeks,
        exercise=exercise,
    )


def warm_up() -> None:
    """Loads and exercises the solver, so that a worker's first job is as fast as its later ones."""
    for spot, dates in ((100, 24), ([100, 100], 4)):
        model = {"type": "black_scholes", "spot": spot, "volatility": 0.2, "rate": 0.05}
        exercise = {"style": "bermudan", "dates": {"end": 1, "count": dates}}
        contract = {"type": "basket", "aggregate": "min", "right": "put", "strike": 100, "exercise": exercise}
        price({"model": model, "contract": contract})
