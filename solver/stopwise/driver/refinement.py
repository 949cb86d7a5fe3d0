"""The main loop: narrows each grid's interval, and adds finer grids, until the price's interval is narrow enough."""

from dataclasses import replace
from functools import partial

from stopwise.driver import tasks
from stopwise.driver.extrapolation import extrapolate, leverage
from stopwise.driver.intervals import Bracket, tolerance
from stopwise.driver.job import Job
from stopwise.driver.ladder import Ladder
from stopwise.driver.outlook import Outlook, Today
from stopwise.deal import Deal
from stopwise.driver.tasks import Ticket
from stopwise.executor import Task
from stopwise.spec import Estimate
from stopwise.spec.base import MAX_DATES

_GRID_SHARE = 0.45
"""Once the grids' bias takes more than this share of the tolerance, a finer grid is added."""


class Refinement:
    def __init__(self, job: Job, ticket: Ticket, outlook: Outlook) -> None:
        self.job, self.deal, self.outlook = job, job.deal, outlook
        first = int(self.deal.style == "american" and bool(self.deal.grid_order))
        levels = range(first, first + 3) if self.deal.grid_order else range(1)
        self.ladders = [Ladder(self.deal, replace(ticket, level=level), outlook) for level in levels]
        self.used: list[Ladder] = []
        """The ladders behind the interval in hand."""
        self.holding: Bracket | None = None
        """For the value of not exercising today."""
        self.european: Estimate | None = None
        self._wants_european = self.deal.style != "perpetual" and len(self.deal.decisions) > 1

    def run(self) -> tuple[Bracket, list[Ladder]]:
        """The value of not exercising today, and the ladders behind it."""
        while not self.converged and not self.job.out_of_time and (batches := self._next_round()):
            extra = self._european_task()
            stage = "fitting" if any(ladder.is_fitting for ladder in self.ladders) else "certifying"
            results = self.job.run(stage, [*extra, *(task for _, batch in batches for task in batch)])  # type: ignore[arg-type]
            if extra and results:
                self.european = results.pop(0)
            for ladder, batch in batches:
                ladder.absorb(results[: len(batch)])
                del results[: len(batch)]
            self._combine()
        if not self.holding:
            raise self.job.too_little_time()
        return self.holding, self.used

    @property
    def converged(self) -> bool:
        bracket = self.job.bracket
        return bracket is not None and bracket.half_width <= tolerance(self.deal, bracket.centre)

    def _next_round(self) -> list[tuple[Ladder, list[Task]]]:
        """Each ladder's tasks, the finest grid's first, as they take longest."""
        if not self.job.bracket or not self.holding:
            return self._batches([float("inf")] * len(self.ladders))
        wanted, order = tolerance(self.deal, self.job.bracket.centre), self.deal.grid_order
        if not order:
            return self._batches([wanted])
        # What is left of the tolerance is shared by the two finest grids; the coarsest only checks them.
        each = wanted * (1 - _GRID_SHARE) / (1 + 2 * leverage(order))
        settled = self.used == self.ladders
        if settled and self.holding.discretisation - self._noise_in_bias(order) > _GRID_SHARE * wanted:
            self._add_grid()
        for tightening in (1.2, 0.9, 0.6):
            if batches := self._batches([1.5 * tightening * each, tightening * each, tightening * each]):
                return batches
        return (
            self._batches([each] * 3) if self.holding.discretisation > _GRID_SHARE * wanted and self._add_grid() else []
        )

    def _noise_in_bias(self, order: float) -> float:
        """How much of the bias seen on three grids could be their own errors."""
        return (
            leverage(order + 0.5)
            * leverage(order)
            * sum(ladder.best.bracket.half_width for ladder in self.ladders if ladder.best)
        )

    def _batches(self, targets: list[float]) -> list[tuple[Ladder, list[Task]]]:
        rounds = [(ladder, ladder.next_round(target)) for ladder, target in zip(self.ladders, targets, strict=True)]
        return [(ladder, batch) for ladder, batch in reversed(rounds) if batch]

    def _add_grid(self) -> bool:
        finest = self.ladders[-1]
        if not finest.best or 2 * finest.best.fit.steps > MAX_DATES:
            return False
        outlook = replace(self.outlook, effort=finest.best.fit.options[0].effort)
        self.ladders = [
            *self.ladders[1:],
            Ladder(self.deal, replace(finest.ticket, level=finest.ticket.level + 1), outlook),
        ]
        return True

    def _european_task(self) -> list[Task]:
        finest = self.ladders[-1]
        if not self._wants_european or not finest.policy:
            return []
        self._wants_european = False
        return [partial(tasks.european, finest.ticket, self.outlook.sampling, finest.policy)]

    def _combine(self) -> None:
        found = [ladder.best for ladder in self.ladders if ladder.best]
        if len(found) < len(self.ladders):
            return
        holding = found[-1].bracket
        if order := self.deal.grid_order:
            holding = extrapolate(found[0].bracket, found[1].bracket, holding, order, found[-1].fit.between_dates)
        self.used, self.holding, self.job.bracket = (
            self.ladders,
            holding,
            to_price(holding, self.deal, self.outlook.today),
        )


def to_price(holding: Bracket, deal: Deal, today: Today) -> Bracket:
    """From the decider's value of not exercising today to the holder's price.

    Today's decision is taken after any extrapolation: on coarse grids it can hide how the value converges.
    """
    free = deal.waiting_is_free and deal.request.model.type != "paths"
    best = holding.at_least(max(today.payoff, 0.0 if free else -float("inf")))
    return (best + Bracket.exactly(today.paid)) * deal.script.sign
