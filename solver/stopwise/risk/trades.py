"""One trade's solves: in today's market, and as it was struck in moved ones.

Solves are remembered, so work on a trade can stop after any of them and be run again, to the same bits, elsewhere.
"""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf, isfinite
from typing import Any

from stopwise.contracts.live import has_a_past
from stopwise.executor import Executor, InProcess, Task
from stopwise.market.market import Market
from stopwise.methods.choice import METHODS, candidates, narrowest
from stopwise.methods.job import Job
from stopwise.methods.protocol import Size
from stopwise.methods.vanilla.deals import Vanilla, vanilla_of
from stopwise.methods.vanilla.options import HIGH, PRICE, TOLERANCE, Options, periods_of
from stopwise.models import model_of
from stopwise.numerics.normal import critical_value
from stopwise.outputs.report import interval_of, report
from stopwise.problem.deal import Deal
from stopwise.risk.sharing import Figure
from stopwise.risk.underlyings import Underlying
from stopwise.spec import Interval, InvalidRequest, Request, Result, Solver
from stopwise.spec.errors import numerical_failures
from stopwise.spec.portfolios import Trade
from stopwise.spec.solver import INTERVAL_KINDS

TODAY = "today"
Solved = dict[Hashable, Result | Figure | InvalidRequest]


def request_of(trade: Trade, market: Market, solver: Solver, **more: Any) -> Request:
    """The request that prices the trade alone. Raises `InvalidRequest`, with pointers from the trade."""
    aged = market.fixings and has_a_past(trade.contract, market.clock)
    return Request.model_construct(
        model=market.inputs(trade.on, market.currency_of(trade)),
        contract=trade.contract,
        discount_spread=trade.discount_spread,
        fixings=trade.fixings or (market.closes(trade.on) if aged else None),
        solver=trade.solver or solver,
        valuation_date=market.clock.today,
        day_count=market.clock.day_count,
        **more,
    )


def standard_error(interval: Interval) -> float:
    """Two standard errors span a bound or a grid's estimate, as they about do a 95% confidence interval."""
    return interval.half_width / (critical_value(interval.confidence) if interval.kind == "confidence" else 2)


@dataclass
class TradeSolves:
    """A trade, and how far its solves have got."""

    place: int
    trade: Trade
    solved: Solved = field(default_factory=dict)
    seconds: float = 0.0
    """Spent on its solves in moved markets."""
    slow: bool = False
    """Whether a solve took too long for one task, so that the rest are handed out as requests are."""
    wanted: tuple[Hashable, Deal] | None = None
    """The next solve to hand out, with its key."""

    def continued(self) -> "TradeSolves":
        """A copy, since a task may be run twice."""
        return replace(self, solved=dict(self.solved), wanted=None)

    def handed_out(self, executor: Executor) -> "TradeSolves":
        """A copy with the `wanted` solve, if any, made in tasks of its own."""
        work = self.continued()
        if self.wanted:
            work.solve(*self.wanted, executor)
        return work

    def solve(self, key: Hashable, deal: Deal, executor: Executor) -> None:
        job = Job(deal, executor, None, time.monotonic())
        try:
            with numerical_failures():
                method, found = narrowest(job)
                error = standard_error(interval_of(deal, found.price, INTERVAL_KINDS[method]))
                if not isfinite(found.price.centre + error):
                    raise ArithmeticError("a value left floating point")
                figure = float(found.price.centre), float(error)
                self.solved[key] = report(deal, method, found, job.seconds) if key == TODAY else figure
        except InvalidRequest as fault:
            self.solved[key] = fault
        self.seconds += 0.0 if key == TODAY else job.seconds


class Unfinished(BaseException):
    """The task's time is up. Running out is no fault, so `except Exception` must not catch this."""


class _Impatient(InProcess):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.gives_up = time.monotonic() + seconds

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        return super().map([partial(self._in_time, task) for task in tasks], deadline)

    def _in_time(self, task: Task) -> Any:
        if time.monotonic() > self.extended(self.gives_up):
            raise Unfinished
        return task()


class Revaluation:
    """Prices one trade in any move of its market. Raises `Unfinished` once the task should end."""

    def __init__(
        self, work: TradeSolves, underlying: Underlying, request: Request, until: float, longest: float = inf
    ) -> None:
        """A solve that takes over `longest` seconds is given up, and left in `work.wanted`."""
        self.work, self.underlying, self.deal = work, underlying, Deal.of(request)
        self._until, self._longest, self._known = until, longest, len(work.solved)

    def today(self, admit: Callable[[Size], None] | None) -> Result:
        if admit and not self.work.solved:
            admit(candidates(self.deal)[0].size(self.deal))
        self.result: Result = self._solved(TODAY, lambda: self.deal)
        self.figure: Figure = self.result.price, standard_error(self.result.interval)
        self.tolerance = self.deal.tolerance(self.result.price)
        return self.result

    def error_allowed(self, value: float) -> float:
        """The standard error of a solve that just meets the tolerance, at this value."""
        return self.deal.tolerance(value) / min(critical_value(self.deal.solver.confidence), 2)

    @cached_property
    def _vanilla(self) -> Vanilla | None:
        """The trade as a plain call or put, which a kernel prices with no script. Greeks by pillar hide such a one."""
        return None if self.result.solver.method == "regression" else vanilla_of(self.deal) or vanilla_of(self._bare)

    @cached_property
    def refines_cheaply(self) -> bool:
        """On one axis, a grid's error falls about as fast as its time grows."""
        one_axis = self.deal.model.factors == 1 and not self.deal.script.opening and not self.deal.script.inventory
        return one_axis and self.result.interval.kind != "confidence"

    def value(self, key: Hashable, inputs: Callable[[], Any], share: float = 1.0) -> Figure:
        """To a share of the tolerance, where that is cheap. Trades on one underlying give one key to one market."""
        share = share if self.refines_cheaply else 1.0
        if self._vanilla and (found := self._by_kernel(self._vanilla, key, inputs, share)):
            return found
        figure: Figure = self._solved(key, lambda: self._moved(self.underlying.kept(key, inputs), share))
        return figure

    @cached_property
    def _bare(self) -> Deal:
        request = self.deal.request
        return Deal.of(request.model_copy(update={"outputs": [], "greeks": None})) if request.outputs else self.deal

    def _moved(self, inputs: Any, share: float) -> Deal:
        deal = Deal.of(self._bare.request, inputs)
        if share == 1:
            return deal
        absolute, relative = (share * each or None for each in deal.tolerances)
        finer = deal.with_solver(tolerance=absolute, relative_tolerance=relative)
        # A grid that cannot reach the finer tolerance must not hand over to a simulation, which could far less.
        return finer.with_solver(method="grid") if self.result.solver.method == "grid" else finer

    def _solved(self, key: Hashable, deal: Callable[[], Deal]) -> Any:
        work = self.work
        if key not in work.solved:
            if time.monotonic() > self._until and len(work.solved) > self._known:
                raise Unfinished
            wanted = key, deal()
            try:
                work.solve(*wanted, _Impatient(-inf if work.slow else self._longest))
            except Unfinished:
                work.slow, work.wanted = True, wanted
                raise
        if isinstance(found := work.solved[key], InvalidRequest):
            raise found
        return found

    def _by_kernel(self, vanilla: Vanilla, key: Hashable, inputs: Callable[[], Any], share: float) -> Figure | None:
        """None if the kernel does not take this market, or does not reach the tolerance in it."""
        method = METHODS[self.result.solver.method]
        (_, _, terms, relative, american, _, dates), quantity = vanilla
        terms = terms.copy()
        terms[0, TOLERANCE] *= share
        market = self.underlying.kept((key, "periods"), partial(self._periods, inputs))
        if not method.takes(options := Options(*market, terms, share * relative, american, 0.0, dates)):
            return None
        price, low, high = method.price_options(options)[0, PRICE : HIGH + 1].tolist()
        half_width = quantity * (high - low) / 2
        return (quantity * price, half_width / 2) if half_width <= self.deal.tolerance(quantity * price) else None

    def _periods(self, inputs: Callable[[], Any]) -> tuple[float, Any]:
        model: Any = model_of(self.deal.request, inputs(), self.deal.clock)
        return model.start.item(), periods_of(model)
