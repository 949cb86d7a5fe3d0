"""Narrows the interval on one grid, a round of tasks at a time."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil, inf, sqrt
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.executor import Task
from stopwise.methods.regression.bounds.dual import Tally
from stopwise.methods.regression.costs import (
    MOST_TASKS,
    PATHS_PER_REPLICATE,
    TASK_SECONDS,
    Costs,
    root_points,
    task_count,
)
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver import tasks
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.planner import (
    GAIN_PER_FIT,
    LEAST_REPLICATES,
    Errors,
    Plan,
    candidates_from,
    first_part,
    plan,
)
from stopwise.methods.regression.driver.replicates import certified, pinned_settings
from stopwise.methods.regression.driver.rounding import rounding
from stopwise.methods.regression.driver.setup import PROMPT_SECONDS, Setup
from stopwise.methods.regression.driver.tasks import Fit
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.lookahead import DateFit, Fitting
from stopwise.methods.regression.fit.policy import UNFITTED, Policy
from stopwise.problem.deal import Deal
from stopwise.simulation.quadrature import largest_weight

_FIRST_ROUND_SECONDS = 1.0
"""No round is longer than this, or than half of the work before it, so that progress shows."""
_WORTH_REFITTING = 0.85
"""With settings pinned, refits stop once one leaves more than this share of the squared residual."""
_WORST_GAIN = 1.5
"""A refit that came out worse than this was unlucky, and says no more about the next."""
_ABOVE_ROUNDING = 1.2
"""A target any nearer to the allowance for rounding leaves no room for sampling."""


@dataclass(frozen=True)
class Certificate:
    """An interval for the value of not exercising today, and what it rests on."""

    bracket: Bracket
    fit: Fit
    policy: Policy
    points: int
    tally: Tally


class PrimalDual:
    """Fits and certifies a policy on the time grid of one level.

    Call `next_round`, run its tasks, hand their results to `absorb`, and repeat.
    """

    def __init__(self, deal: Deal, level: int, setup: Setup) -> None:
        self.deal, self.level, self.setup = deal, level, setup
        self.best: Certificate | None = None
        self.policy: Policy | None = None
        self.fits_made = self.tasks_made = 0
        self.seconds = 0.0
        """Nominal seconds of work so far."""
        self.beside_a_fit = False
        """Whether another grid is being fitted. Each of its slices waits for the round, so rounds stay short."""
        self._effort: int | None = setup.effort
        """The effort of the fit in progress, if any."""
        self._fitting: Fitting | None = None
        self._dates: dict[int, DateFit] = {}
        self._fit: Fit | None = None
        self._latest: Certificate | None = None
        self._plan: Plan | None = None
        self._untested = False
        """Whether the fit is new, so that only its own residuals can tell what certifying it will take."""
        self._misfits: dict[int, float] = {}
        self._float32_error = None if setup.sampling.dtype is np.float32 else 0.0
        """None until it is measured, beside the first certifying task."""

    @property
    def is_fitting(self) -> bool:
        return self._effort is not None

    @property
    def costs(self) -> Costs:
        assert self._fit
        return self._fit.candidates[0].costs

    @property
    def rounding(self) -> float:
        """What the interval allows for rounding, on each side."""
        least = rounding(self.setup.sampling.dtype, self.setup.magnitude, self.costs.dates if self._fit else 0)
        return max(least, self._float32_error or 0.0, self.setup.flips)

    def next_round(self, target: float) -> list[Task]:
        """Tasks that work towards this half-width. None are left once it is met, or out of reach."""
        if not self.is_fitting and self._latest:
            if self.best and self.best.bracket.half_width <= target:
                return []
            self._replan(self._latest, target)
        elif self._untested:
            self._plan_from_training(target if target < inf else self.setup.accuracy)
        if self._effort is not None:
            warm = {node: fit.basis for node, fit in self._fit.fitting.fits.items()} if self._fit else {}
            fit = partial(tasks.fit, self.deal, self.level, self.setup.sampling, accuracy=self.setup.accuracy)
            return [partial(fit, self._effort, self._fitting, warm)]
        batch = self._certifying(self._plan) if self._plan else []
        if batch and self.policy and self._float32_error is None:
            measure = partial(tasks.measure_rounding, self.deal, self.level, self.setup.sampling, self.policy)
            batch[0] = partial(tasks.in_turn, measure, batch[0])
        return batch

    def absorb(self, results: list[Any]) -> None:
        if results and self.is_fitting:
            self._absorb_slice(results[0])
        elif results:
            if self._float32_error is None:
                self._float32_error, results[0] = results[0]
            self._absorb_tallies(results)

    def adopt(self, bracket: Bracket, values: Array, points: int, seconds: float, rounding: float) -> None:
        """Takes on an interval from these replicates of whole paths. They needed no fit, so the policy has none."""
        problem = discretised(self.deal, self.level)
        estimator, candidates = choose(self.deal, problem.resolution, 0), candidates_from(problem, 0, 1)
        self._fit, self.policy = Fit(Fitting(1, ()), estimator, candidates, problem.time_steps), UNFITTED
        tally = Tally(np.column_stack([values, values]), values, values, np.zeros(0), np.zeros(2))
        self.best = Certificate(bracket, self._fit, self.policy, points, tally)
        self.seconds, self._float32_error = seconds, rounding

    def _plan_from_training(self, target: float) -> None:
        assert self._fit
        (current, *_), sampling, self._untested = self._fit.candidates, self.setup.sampling, False
        residual, noise = (sum(fit.as_sampled[part] for fit in self._fit.fitting.fits.values()) for part in (0, 1))
        # Training paths that drift otherwise than the certifying ones say little of them.
        if sampling.training is not sampling.valuation or not (noise and 0 < residual < inf and self.setup.dispersion):
            return
        errors = Errors.trained(self.costs.training_points(current.effort), residual, noise, self.setup.dispersion)
        # Only a first fit may be dropped untested, since training cannot tell a poor fit from one at its best.
        candidates = self._fit.candidates if self.fits_made == 1 else [current]
        if not (best := plan(candidates, errors, target)):
            return
        patience = _FIRST_ROUND_SECONDS if self.best else PROMPT_SECONDS / (6 if self.deal.grid_order else 2)
        quick = best.candidate.fit_seconds < patience and not pinned_settings(self.deal)
        if quick and best.candidate is not current:
            self._plan, self._effort = best, best.candidate.effort
        else:
            self._plan = first_part(best, current, patience)

    def _replan(self, latest: Certificate, target: float) -> None:
        errors, effort = Errors.measured(latest.points, latest.tally, latest.bracket), latest.fit.candidates[0].effort
        self._misfits[effort] = errors.misfit
        gain, candidates = self._gain(), latest.fit.candidates
        if gain > _WORTH_REFITTING and pinned_settings(self.deal):
            best = self.best or latest
            if self._misfits[best.fit.candidates[0].effort] < errors.misfit:
                # The richer fit came out worse, as polynomials of high degree can. Go on with the better one.
                self._latest, self._fit, self.policy = best, best.fit, best.policy
                self._replan(best, target)
                return
            candidates = candidates[:1]
        attainable = target > _ABOVE_ROUNDING * self.rounding
        expected_gain = sqrt(gain * GAIN_PER_FIT)  # halfway between this deal's last gain and the usual one
        self._plan = plan(candidates, errors, target, expected_gain) if attainable else None
        if self._plan and self._plan.candidate is not candidates[0]:
            self._effort, self._latest = self._plan.candidate.effort, None
        elif self._plan and self._plan.points != latest.points:
            self._latest = None

    def _gain(self) -> float:
        """What the last refit left of the misfit, for each level of effort."""
        if len(self._misfits) < 2:
            return GAIN_PER_FIT
        (lower, before), (higher, after) = list(self._misfits.items())[-2:]
        per_effort = (after / (before or 1)) ** (1 / (higher - lower))
        return min(max(per_effort, GAIN_PER_FIT), _WORST_GAIN)

    def _certifying(self, plan: Plan) -> list[Task]:
        assert self.policy
        costs, done = plan.candidate.costs, len(self._latest.tally.bounds) if self._latest else 0
        per_replicate = costs.replicate(plan.points)
        longest = min(max(_FIRST_ROUND_SECONDS, self.seconds / 2), MOST_TASKS * TASK_SECONDS)
        longest = TASK_SECONDS if self.beside_a_fit and done else longest
        replicates = min(plan.replicates - done, max(int(longest / per_replicate), LEAST_REPLICATES // 2))
        count = min(task_count(replicates * per_replicate, costs.overhead), replicates)
        self.seconds += replicates * per_replicate
        self.tasks_made += count
        certify = partial(tasks.certify, self.deal, self.level, self.setup.sampling, self.policy, plan.points)
        return [partial(certify, ceil(replicates / count), self.tasks_made - index) for index in range(count)]

    def _absorb_slice(self, piece: Fit) -> None:
        self._dates |= piece.fitting.fits
        if piece.fitting.node > 1:  # the next slice needs only the nearest fit
            nearest = sorted(self._dates)[:1]
            self._fitting = replace(piece.fitting, fits={node: self._dates[node] for node in nearest})
            return
        dates, self._dates, self._fitting, self._effort = self._dates, {}, None, None
        residual = sqrt(sum(fit.residual_variance for fit in dates.values()))
        self.policy = Policy(
            piece.estimator.features, {node: fit.continuation for node, fit in dates.items()}, residual
        )
        self._fit, self.fits_made = replace(piece, fitting=replace(piece.fitting, fits=dates)), self.fits_made + 1
        candidate = piece.candidates[0]
        self.seconds += candidate.fit_seconds
        # A forecast for a fit not yet measured is not worth many replicates.
        wanted = self._plan or self.setup
        points = min(wanted.points, candidate.costs.most_points)
        self._plan = Plan(candidate, points, min(wanted.replicates, 3 * LEAST_REPLICATES))
        self._untested = True

    def _absorb_tallies(self, tallies: list[Tally]) -> None:
        assert self._fit
        assert self._plan
        assert self.policy
        earlier = self._latest.tally if self._latest else None
        tally = reduce(Tally.__add__, [earlier, *tallies] if earlier else tallies)
        if len(tally.bounds) < 4:  # time ran out
            return
        points = self._plan.points
        samples = max(root_points(points), PATHS_PER_REPLICATE * points * (self._fit.steps > 1))
        exposed = largest_weight(self.setup.sampling.frame.shares, root_points(points)) / samples
        known = len(earlier.bounds) if earlier else 0
        bracket = certified(self.deal, self.setup, tally.bounds, known, self.rounding, exposed)
        previous, self._latest = self._latest, Certificate(bracket, self._fit, self.policy, self._plan.points, tally)
        if self.best is previous or not self.best or bracket.supersedes(self.best.bracket):
            self.best = self._latest
