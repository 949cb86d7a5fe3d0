"""The main loop: narrows intervals, and refines grids, until the price's interval is narrow enough."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, Protocol

import numpy as np

from stopwise.executor import Task
from stopwise.market.clock import MOMENT
from stopwise.methods.job import Job
from stopwise.methods.regression.driver import european
from stopwise.methods.regression.driver.extrapolation import extrapolate, extrapolate_either_way
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.driver.setup import Setup, Today, amplification
from stopwise.methods.regression.driver.step_bias import StepBias
from stopwise.methods.regression.driver.tasks import in_turn
from stopwise.methods.regression.time_grid import FIRST_STEP_RATIO, extrapolated_levels
from stopwise.numerics.richardson import leverage
from stopwise.problem.deal import Deal
from stopwise.spec.base import MAX_DATES

_ROUNDING_SHARE = 0.25
"""Once float32's measured error takes more than this share of the tolerance, the run starts again in float64."""
_GRID_SHARE = 0.5
"""Once a grid's bias takes more than this share of the tolerance, a finer grid is added."""
_BOUNDS_SHARE, _BIAS_SHARE = 0.7, 0.4
"""The tolerance's shares for the bounds and for the measured bias, which are independent and add as squares."""
_ADDING_UP = 1.4
"""The errors of two grids, weighted as the extrapolation does, add up to about this many times the finest one's."""
_TIGHTENINGS = (1.0, 0.7, 0.45)
"""If every grid meets its share and the whole still misses, the shares shrink by these in turn."""
_COARSEST_SLACK = 1.5
_OWN_ERRORS = 0.6
"""About this share of the grids' half-widths can pass for a bias between them."""
_OWN_ERRORS_ON_DATES = 1.5
"""With no continuous exercise the bias is small, so the grids show no trend, and their noise counts on both sides."""
_IN_PROPORTION = 0.9
"""Leaves room for the discounting, and for the curvature of the payoff, within a grid's first step."""


class Worker(Protocol):
    def next_round(self, target: float) -> list[Task]: ...

    def absorb(self, results: list[Any]) -> None: ...


Round = list[tuple[Worker, list[Task]]]


class Refinement(ABC):
    """Holds a primal-dual run for each grid in use, the finest last."""

    def __init__(self, job: Job, setup: Setup, levels: range) -> None:
        self.job, self.deal, self.setup = job, job.deal, setup
        self.runs = [PrimalDual(self.deal, level, setup) for level in levels]
        self.european: european.Direct | None = None
        self._wants_european = self.deal.style != "perpetual" and len(self.deal.decisions) > 1

    @staticmethod
    def of(job: Job, setup: Setup) -> "Refinement":
        if levels := extrapolated_levels(job.deal):
            return _ContinuousExercise(job, setup, levels)
        return (_BiasedSteps if job.deal.model.longest_step or job.deal.grid_order else _ExactGrid)(
            job, setup, range(1)
        )

    def run(self) -> tuple[Bracket, list[PrimalDual]] | None:
        """The value of not exercising today, and the runs behind it; None if time ran out first."""
        job, wanted, found = self.job, inf, None
        while not job.out_of_time and (batches := self._next_round(wanted)):
            self._run_round(batches)
            if holding := self._combine():
                price = to_price(holding, self.deal, self.setup.today)
                # A finer grid starts out wide. If time runs out before it narrows, the earlier interval stands.
                same_grids = not found or found[1] is self.runs
                if same_grids or not job.bracket or price.half_width < job.bracket.half_width:
                    found, job.bracket = (holding, self.runs), price
                if price.half_width <= self.deal.tolerance(price.centre):
                    break
                # While the interval is wide, a price near 0 says little of what a relative tolerance will ask.
                wanted = self.deal.tolerance(max(abs(price.centre), price.half_width / 4))
                if self._needs_float64(wanted):
                    return self._run_in_float64() or found
        return found

    def _run_in_float64(self) -> tuple[Bracket, list[PrimalDual]] | None:
        again = Refinement.of(self.job, self.setup.in_float64())
        found, self.european = again.run(), again.european
        return found

    def _needs_float64(self, wanted: float) -> bool:
        allowance = max(run.rounding for run in self.runs) * amplification(self.deal)
        return self.setup.sampling.dtype is np.float32 and allowance > _ROUNDING_SHARE * wanted

    @abstractmethod
    def _next_round(self, wanted: float) -> Round:
        """Work towards this half-width; none if it is out of reach."""

    @abstractmethod
    def _combine(self) -> Bracket | None: ...

    def _run_round(self, batches: Round) -> None:
        finest, tasks = self.runs[-1], [task for _, batch in batches for task in batch]
        if with_european := bool(self._wants_european and finest.policy):  # it is too short for a task of its own
            tasks[0] = partial(in_turn, european.first_task(finest), tasks[0])
        results = self.job.run("fitting" if any(run.is_fitting for run in self.runs) else "certifying", tasks)
        if with_european and results:
            (self.european, results[0]), self._wants_european = results[0], False
        for worker, batch in batches:
            worker.absorb(results[: len(batch)])
            del results[: len(batch)]

    def _add_grid(self) -> bool:
        """Swaps the coarsest grid for one finer than any, if there can be one."""
        finest = self.runs[-1]
        if not finest.best or 2 * finest.best.fit.steps > MAX_DATES:
            return False
        setup = replace(self.setup, effort=min(finest.best.fit.candidates[0].effort, 4), points=finest.best.points)
        finer = PrimalDual(self.deal, finest.level + 1, setup)
        self.runs = [*self.runs[1:], finer]
        return True


def _round(*targets: tuple[Worker, float]) -> Round:
    return [(worker, batch) for worker, target in targets if (batch := worker.next_round(target))]


class _ExactGrid(Refinement):
    """The contract's own dates, under a model that is simulated exactly."""

    def _next_round(self, wanted: float) -> Round:
        return _round((self.runs[0], wanted))

    def _combine(self) -> Bracket | None:
        best = self.runs[0].best
        return best.bracket if best else None


class _BiasedSteps(Refinement):
    """The contract's own dates, under a scheme with time-step bias or a barrier whose bridge errs."""

    _bias: StepBias | None = None
    _coarser = 0.0
    """The discretisation error on the grid before this one."""

    def _add_grid(self) -> bool:
        self._coarser = self._bias.bracket.discretisation if self._bias and self._bias.bracket else 0.0
        return super()._add_grid()

    def _next_round(self, wanted: float) -> Round:
        run = self.runs[0]
        if not run.best:
            return _round((run, inf))
        if not self._bias or self._bias.policy is not run.best.policy:
            self._bias = StepBias(run, run.best, self._coarser)
        if self._bias.least > _GRID_SHARE * wanted and self._add_grid():
            return _round((self.runs[0], inf))
        if not self._bias.bracket:
            return _round((self._bias, inf))
        # The bias belongs to a policy, so it is measured closely only once the policy is good enough to keep.
        room = max(_BOUNDS_SHARE * wanted, wanted - 2 * self._bias.bracket.half_width)
        if batches := _round((run, room)) or _round((self._bias, _BIAS_SHARE * wanted)):
            return batches
        left = wanted - self._bias.bracket.discretisation
        if left < _GRID_SHARE * wanted and self._add_grid():
            return _round((self.runs[0], inf))
        return _round((run, 0.75 * left), (self._bias, 0.5 * left)) if left > 0 else []

    def _combine(self) -> Bracket | None:
        best, bias = self.runs[0].best, self._bias
        return best.bracket + bias.bracket if best and bias and bias.bracket and bias.policy is best.policy else None


class _ContinuousExercise(Refinement):
    """Three Bermudan grids, extrapolated to American exercise. Any time-step bias shrinks with them."""

    def _next_round(self, wanted: float) -> Round:
        holding, lever = self._combine(), leverage(self.deal.grid_order or 1)
        # The two finest grids share what the bias leaves of the tolerance. The coarsest only checks them.
        taken = min(holding.discretisation, _GRID_SHARE * wanted) if holding else 0.0
        each = (wanted - taken) / (_ADDING_UP * (1 + lever)) if holding else inf
        if holding and holding.discretisation - lever * self._errors() > _GRID_SHARE * wanted:
            self._add_grid()
        for run in self.runs:
            run.beside_a_fit = any(other.is_fitting for other in self.runs)
        for tightening in _TIGHTENINGS:
            targets = [tightening * each * share for share in (1.0, 1.0, _COARSEST_SLACK)]
            if batches := _round(*zip(reversed(self.runs), targets, strict=True)):
                return batches
        # Narrower intervals on these grids would not help, or cannot be had.
        return _round((self.runs[-1], inf)) if self._errors() < wanted and self._add_grid() else []

    def _errors(self) -> float:
        """How much of the bias seen on three grids could be their own errors."""
        share = _OWN_ERRORS if self.deal.windows else _OWN_ERRORS_ON_DATES
        return share * sum(run.best.bracket.half_width for run in self.runs if run.best)

    def _combine(self) -> Bracket | None:
        coarse, middle, fine = (run.best for run in self.runs)
        if not (coarse and middle and fine and self.deal.grid_order):
            return None
        brackets = coarse.bracket, middle.bracket, fine.bracket
        # More dates only help a lone decider. An opponent's, an exit's pay and a barrier can err either way.
        towards = extrapolate_either_way if self.deal.is_game or self.deal.errs_between_dates else extrapolate
        return towards(brackets, (middle.fit.resolution, fine.fit.resolution), self.deal.grid_order)


def exercises_today(holding: Bracket, runs: list[PrimalDual], deal: Deal, today: Today) -> bool:
    """Whether exercising today is best. A tie is not."""
    if today.payoff >= today.ceiling:  # the opponent would stop, or else going on is worth less
        return True
    if not deal.may_exercise(0, 3 * MOMENT):
        return bool(deal.decision.exercises(today.payoff, holding.centre)) and today.payoff > holding.centre
    # Inside the exercise region, waiting for a grid's first date costs in proportion to the wait, so the American
    # limit is a tie. Just outside it, waiting may still cost on these grids, but that cost falls away faster.
    middle, fine = (run.best.bracket for run in runs[-2:] if run.best)
    in_proportion = (today.payoff - middle.high) / FIRST_STEP_RATIO
    gains = bool(deal.decision.exercises(today.payoff, fine.centre)) and today.payoff > fine.centre
    return gains and today.payoff - fine.low >= _IN_PROPORTION * in_proportion


def is_called_today(holding: Bracket, runs: list[PrimalDual], deal: Deal, today: Today) -> bool:
    """Whether the opponent's stopping today is best."""
    if not deal.may_exercise(0, 3 * MOMENT):
        return today.ceiling < holding.centre
    middle, fine = (run.best.bracket for run in runs[-2:] if run.best)
    in_proportion = (middle.low - today.ceiling) / FIRST_STEP_RATIO
    return today.ceiling < fine.centre and fine.high - today.ceiling >= _IN_PROPORTION * in_proportion


def to_price(holding: Bracket, deal: Deal, today: Today) -> Bracket:
    """From the decider's value of not exercising today to the holder's price.

    Today's decision is taken after any extrapolation: on coarse grids it can hide how the value converges.
    """
    if deal.waiting_is_free and not deal.on_own_paths:
        holding = holding.known_to_be_at_least(0.0)
    if today.ceiling < inf:
        holding = (holding * -1).or_else(-today.ceiling) * -1
    best = holding.or_else(today.payoff)
    return (best + Bracket.exactly(today.paid)) * deal.script.sign
