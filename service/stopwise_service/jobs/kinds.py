"""The kinds of job. The store, the queue and the workers know a request only through its kind's entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from pydantic import BaseModel

import stopwise
from stopwise.chains.chain import sample_deal
from stopwise.executor import Executor
from stopwise.market.request_times import clock_of, time_report
from stopwise.spec import CalibrationRequest, CalibrationResult, ChainRequest, ChainResult, Progress, Request, Result
from stopwise_service.jobs.limits import check_size, timed
from stopwise_service.settings import Limits

OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class Kind:
    request_type: type[BaseModel]
    check: Callable[[Any, Limits], None]
    """Raises `InvalidRequest` if the request is invalid or too large. It runs in a worker."""
    solve: Callable[[Any, Limits, Executor, OnProgress], BaseModel]
    """Makes the same check, by the end of its first task, and leaves all heavy work to the executor.

    Given the same results, it must ask for the same tasks.
    """


def _check_price(request: Request, limits: Limits) -> None:
    check_size(request, limits, stopwise.check(request))


def _price(request: Request, limits: Limits, executor: Executor, on_progress: OnProgress) -> Result:
    return stopwise.price(timed(request, limits), executor, on_progress, partial(check_size, request, limits))


def _check_chain(request: ChainRequest, limits: Limits) -> None:
    """All but the strike and the expiry are the same for every option, so one stands for them all."""
    sample = sample_deal(request).request
    _check_price(sample.model_copy(update={"solver": request.solver.model_copy(update={"method": "auto"})}), limits)


def _price_chain(request: ChainRequest, limits: Limits, executor: Executor, _: OnProgress) -> ChainResult:
    _check_chain(request, limits)
    return stopwise.price_chain(timed(request, limits), executor)


def _check_calibration(request: CalibrationRequest, _: Limits) -> None:
    """Whether the quotes can be met shows only in the fit, and the request's own limits keep that short."""
    time_report(request, clock_of(request))


def _calibrate(request: CalibrationRequest, _: Limits, executor: Executor, __: OnProgress) -> CalibrationResult:
    (result,) = executor.map([partial(stopwise.calibrate, request)], inf)
    return result


KINDS = {
    "calibration": Kind(CalibrationRequest, _check_calibration, _calibrate),
    "price": Kind(Request, _check_price, _price),
    "chain": Kind(ChainRequest, _check_chain, _price_chain),
}
"""The keys are stored with the jobs, and so never change."""
