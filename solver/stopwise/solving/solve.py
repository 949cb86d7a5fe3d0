"""Runs a search on an executor, and reports the result at its solution."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from stopwise.executor import Executor, OutOfTime, Task
from stopwise.methods.choice import candidates, surface_fits
from stopwise.methods.protocol import Size
from stopwise.outputs.provenance import provenance
from stopwise.outputs.report import report
from stopwise.problem.deal import Deal
from stopwise.solving.search import Search
from stopwise.solving.trials import ErrorsAsValues, Known, TrialPrices
from stopwise.solving.unknown import Unknown
from stopwise.spec import Progress, Request, Result, Solution, invalid

_SMALL_SECONDS = 0.1
"""Without sampling, one task carries the search for so long, since a trip to a worker can cost more than a price."""


def first_deal(request: Request) -> Deal:
    """The request at its first guess. Raises `InvalidRequest`."""
    unknown = Unknown.of(request)
    return Deal.of(unknown.at(unknown.guess))


def solve(
    request: Request,
    executor: Executor,
    on_progress: Callable[[Progress], None] | None,
    on_size: Callable[[Size], None] | None,
    began: float,
) -> Result:
    assert request.solve
    unknown, target = Unknown.of(request), request.solve.price
    deal = Deal.of(unknown.at(unknown.guess))
    if not (tolerance := deal.tolerance(target)):
        raise invalid("/solver/relative_tolerance", "This says nothing at a price of 0: give a `tolerance`")
    method = candidates(deal)[0]
    if on_size:
        on_size(method.size(deal))
    surface_fits(deal, executor)  # arbitrage is the request's fault, and not one trial's
    trials = TrialPrices(unknown, target, tolerance, executor, began, {}, on_progress, on_size)
    if method.name != "regression":
        if on_progress:
            on_progress(Progress(stage="fitting", trial=unknown.guess, seconds=trials.seconds))
        task = partial(_in_one_task, unknown, target, trials.tolerance)
        for outcome in ErrorsAsValues(executor).map([task], began + request.solver.max_seconds):
            if isinstance(outcome, Result):
                return outcome.model_copy(update={"seconds": trials.seconds})
            trials.known = outcome
    return _result(trials)


def _in_one_task(unknown: Unknown, target: float, tolerance: float) -> Result | Known:
    """The result, or if it takes too long, the trials so far."""
    trials = TrialPrices(unknown, target, tolerance, _Briefly(), time.monotonic())
    try:
        return _result(trials)
    except _NotSmall:
        return trials.known


def _result(trials: TrialPrices) -> Result:
    root = Search(trials).root()
    value, method, valuation = root.trial.value, root.trial.method, root.trial.valuation
    deal, warnings, finished = trials.deal(value, outputs=True), root.warnings, root.finished
    if deal.request.outputs:
        with suppress(OutOfTime):
            method, valuation = trials.valuation(deal, value, time_share=1.0)
        if valuation is root.trial.valuation:
            warnings, finished = (*warnings, "max_seconds ran out before the outputs were found."), False
    if not root.finished:
        valuation = replace(valuation, limit="max_seconds ran out")
    result = report(deal, method, valuation, trials.seconds)
    solution = Solution(value=value, low=root.low, high=root.high, trials=len(trials.known))
    changes = {"converged": result.converged and finished, "warnings": [*result.warnings, *warnings]}
    return result.model_copy(update={"solution": solution, "provenance": provenance(trials.unknown.request), **changes})


class _NotSmall(Exception):
    pass


class _Briefly:
    """An `Executor` inside a task."""

    def __init__(self) -> None:
        self._until = time.monotonic() + _SMALL_SECONDS

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        results = []
        for task in tasks:
            if time.monotonic() > min(self._until, deadline):
                raise _NotSmall
            results.append(task())
        return results
