"""The kinds of job. The store, the queue and the workers know a request only through its kind's entry here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel

import stopwise
from stopwise.chains.chain import largest_option, sample_deal
from stopwise.executor import Executor
from stopwise.methods.protocol import Size
from stopwise.risk.portfolio import check_portfolio
from stopwise.spec import CalibrationRequest, ChainRequest, InvalidRequest, PortfolioRequest, Progress, Request
from stopwise.spec.errors import numerical_failures
from stopwise_service.jobs.limits import AnyRequest, check_request, check_size, pointers_to_blame, timed
from stopwise_service.jobs.sizes import schedules
from stopwise_service.settings import Limits

OnProgress = Callable[[Progress], None]
OnTrades = Callable[[Sequence[BaseModel]], None]


class Hooks(NamedTuple):
    """What a solver is given to call."""

    executor: Executor
    on_progress: OnProgress
    on_size: Callable[[Size], None]
    """Raises `InvalidRequest` past a limit. It can be pickled."""
    on_trades: OnTrades


@dataclass(frozen=True)
class Kind:
    """A kind of job says how large a request is and how to solve it. All kinds are held to the same limits here."""

    request_type: type[AnyRequest]
    size: Callable[[Any], Size]
    """Raises `InvalidRequest` if the request is invalid. It runs in a worker."""
    solver: Callable[[Any, Hooks], BaseModel]
    """Leaves all heavy work to the executor, in short tasks. Given the same results, it must ask for the same tasks."""
    sizes_itself: bool = False
    """Whether the solver reports the size before its first task, which saves building the request twice."""

    @numerical_failures()
    def check(self, request: AnyRequest, limits: Limits) -> None:
        """Raises `InvalidRequest` if the request is invalid or too large."""
        check_request(request, limits)
        check_size(limits, self.size(request), **pointers_to_blame(request))

    @numerical_failures()
    def solve(
        self, request: AnyRequest, limits: Limits, executor: Executor, on_progress: OnProgress, on_trades: OnTrades
    ) -> BaseModel:
        """Raises `InvalidRequest`. The request has passed `check`, unless this kind sizes itself."""
        if self.sizes_itself:
            check_request(request, limits)
        on_size = partial(check_size, limits, **pointers_to_blame(request))
        return self.solver(timed(request, limits), Hooks(executor, on_progress, on_size, on_trades))


def _chain_size(request: ChainRequest) -> Size:
    """The size of the option with the most dates. An option that has a fault fails alone, and its dates still count."""
    largest = largest_option(request)
    try:
        return stopwise.check(largest)
    except InvalidRequest:
        sample = sample_deal(request).request
        size = stopwise.check(sample.model_copy(update={"solver": sample.solver.model_copy(update={"method": "auto"})}))
        return replace(size, dates=max(size.dates, _most_dates(largest)))


def _calibration_size(request: CalibrationRequest) -> Size:
    """A calibration's memory is bounded by the limits on its quotes and their schedules."""
    return Size(assets=1, dates=_most_dates(request), paths=0, memory_bytes=0)


def _portfolio_size(request: PortfolioRequest) -> Size:
    """Each trade is sized as it is priced, and fails alone."""
    check_portfolio(request)
    return Size(assets=0, dates=0, paths=0, memory_bytes=0)


def _most_dates(request: Request | CalibrationRequest) -> int:
    return max((count for _, count in schedules(request)), default=0)


KINDS = {
    "price": Kind(Request, stopwise.check, lambda request, hooks: stopwise.price(request, *hooks[:3]), True),
    "chain": Kind(ChainRequest, _chain_size, lambda request, hooks: stopwise.price_chain(request, hooks.executor)),
    "calibration": Kind(
        CalibrationRequest, _calibration_size, lambda request, hooks: stopwise.calibrate(request, hooks.executor)
    ),
    "portfolio": Kind(
        PortfolioRequest, _portfolio_size, lambda request, hooks: stopwise.price_portfolio(request, *hooks)
    ),
}
"""The keys are stored with the jobs, and so never change."""
