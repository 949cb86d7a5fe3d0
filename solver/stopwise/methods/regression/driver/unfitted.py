"""Prices a contract that leaves nothing to decide before its end by whole paths alone, where that beats a fit.

A fit serves such a contract only as a control variate. Over many time steps it is dear, and for a note, whose tolerance
is wide beside its noise, the paths are done before it would be. Paired paths measure the bias of the time steps.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from math import ceil, hypot, inf, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.executor import Task
from stopwise.methods.job import Job
from stopwise.methods.regression.bounds import whole_paths
from stopwise.methods.regression.bounds.whole_paths import HALVINGS, MOST_NORMALS
from stopwise.methods.regression.costs import path_seconds, task_count
from stopwise.methods.regression.discrete import SUBSTEPS, discretised
from stopwise.methods.regression.driver.intervals import Bound, Bracket
from stopwise.methods.regression.driver.planner import LEAST_REPLICATES, SERIAL, candidates_from
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.driver.refinement import to_price
from stopwise.methods.regression.driver.replicates import certified, pinned_settings
from stopwise.methods.regression.driver.rounding import float32_error, rounding
from stopwise.methods.regression.driver.setup import PROMPT_SECONDS, Setup, grid_work
from stopwise.methods.regression.driver.step_bias import reads_a_variance
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.policy import UNFITTED
from stopwise.numerics.normal import critical_value
from stopwise.problem.deal import Deal
from stopwise.spec.base import MAX_DATES

_POINTS, _PAIRED_POINTS = (1024, 512, 256), 64
"""In a replicate. The fewest make the 8,192 samples that the search for rare payoffs counts on."""
_IN_SIGHT = 2.5
"""In deviations. Those samples meet a payoff that lies no further out fifty times or more."""
_REMAINDER = 1 / 3
"""What steps a quarter as long leave of a bias, against what they remove, at first order. As much again is in doubt."""
_GRID_SHARE, _ROUNDING_SHARE = 0.4, 0.25
"""Once that doubt takes this share of the tolerance, the steps are halved. Once rounding does, paths are in float64."""
_AIM, _STEP, _MOST_GROWTH = 0.95, 0.2, 8
_EFFORTS, _CHILDREN, _TRIAL_SHARE = 4, 64, 1 / 8
"""Paths may take as long as the last of so many fits, with so many children. A first round may take this share."""


def without_a_fit(job: Job, setup: Setup) -> tuple[Bracket, list[PrimalDual]] | None:
    """As `Refinement.run`. If a fit should be the faster, this stops at a rough interval, or has none."""
    deal, found = job.deal, None
    grid = _Grid.of(deal, HALVINGS if deal.grid_order else 0, setup, _patience(deal)) if _suits(deal, setup) else None
    while grid and grid.sample(job):
        holding = grid.holding()
        price = to_price(holding, deal, setup.today)
        if not (found and job.bracket and job.bracket.half_width < price.half_width):
            found, job.bracket = (holding, [grid.as_a_run(holding)]), price
        if price.half_width <= deal.tolerance(price.centre):
            break
        grid = grid.planned(holding, deal.tolerance(max(abs(price.centre), price.half_width / 4)))
    return found


def _suits(deal: Deal, setup: Setup) -> bool:
    """On one feature a spline is all but exact. Where steps are exact, a fit's children share them and cost little."""
    if len(deal.decisions) > 1 or deal.style == "perpetual" or pinned_settings(deal) or reads_a_variance(deal):
        return False
    stepped = deal.model.drivers and (deal.model.longest_step or deal.grid_order)
    in_sight = np.linalg.norm(setup.sampling.rare_drifts, axis=1).max(initial=0) <= _IN_SIGHT and setup.dispersion
    if not (stepped and in_sight and len(choose(deal, 1, 0).features) > 1):
        return False
    problem = discretised(deal, 0, european=True)
    return len(problem.steps) == 1 and not len(problem.sampled.bursts(problem.horizon))


def _patience(deal: Deal) -> float:
    """The nominal seconds of a middling fit and its first interval, on each grid that it would need."""
    fit = candidates_from(discretised(deal, 0), 0, _EFFORTS)[-1]
    return grid_work(deal) * (SERIAL * fit.fit_seconds + LEAST_REPLICATES * fit.costs.replicate(_CHILDREN))


@dataclass
class _Sample:
    """Replicates of the value, or of what shorter steps add to it."""

    points: int
    seconds: float
    """Nominal, of one replicate."""
    planned: int = LEAST_REPLICATES
    values: Array = field(default_factory=lambda: np.zeros(0))
    earlier: int = 0
    """How many come from earlier rounds."""
    range: float = 0.0
    """The widest among one replicate's paths."""


@dataclass
class _Grid:
    deal: Deal
    level: int
    setup: Setup
    patience: float
    samples: tuple[_Sample, _Sample]
    """Of the value, and of the change."""
    rounding: float | None = None
    tasks_made: int = 0

    @staticmethod
    def of(deal: Deal, level: int, setup: Setup, patience: float) -> "_Grid | None":
        """None if the first round would be too large."""
        (problem,) = whole_paths.problems(deal, level, False)
        seconds, held = path_seconds(problem), whole_paths.normals_held(problem)
        most = min(_TRIAL_SHARE * patience / (LEAST_REPLICATES * seconds), MOST_NORMALS / held)
        if not (sizes := [each for each in _POINTS if each <= most]) or problem.time_steps > MAX_DATES:
            return None
        points = next((each for each in sizes if LEAST_REPLICATES * each * seconds < PROMPT_SECONDS), sizes[-1])
        paired = _PAIRED_POINTS * seconds * (1 + 1 / SUBSTEPS if deal.grid_order else 2 * SUBSTEPS)
        return _Grid(deal, level, setup, patience, (_Sample(points, points * seconds), _Sample(_PAIRED_POINTS, paired)))

    def sample(self, job: Job) -> bool:
        """Runs what is planned. Says if that gave anything new to make an interval from."""
        batches = [self._tasks(each, bool(place)) for place, each in enumerate(self.samples)]
        first: list[Task] = [partial(_rounding, self.deal, self.level, self.setup)] * (self.rounding is None)
        results = job.run("certifying", [*first, *(task for batch in reversed(batches) for task in batch)])
        in_order = iter(results)
        self.rounding = next(in_order, None) if first else self.rounding
        for each, batch in zip(reversed(self.samples), reversed(batches), strict=True):
            each.earlier = len(each.values)
            for means, ranges in islice(in_order, len(batch)):
                each.values, each.range = np.append(each.values, means), max(each.range, ranges.max())
        return bool(results) and all(len(each.values) >= 4 for each in self.samples)

    def holding(self) -> Bracket:
        change = self._change
        # A grid's paths take the shorter steps of their pair, and a scheme's take the longer.
        added = Bracket(change, change) * (_REMAINDER + (not self.deal.grid_order))
        return self._value + added.widened(_REMAINDER * abs(change.value))

    def planned(self, holding: Bracket, wanted: float) -> "_Grid | None":
        """This grid or a finer one, with the next round's work. None if a fit should be the faster."""
        if self._allowance > _ROUNDING_SHARE * wanted:
            single = self.setup.sampling.dtype is np.float32
            return _Grid.of(self.deal, self.level, self.setup.in_float64(), self.patience) if single else None
        if self._doubt(inf) > _GRID_SHARE * wanted:
            return _Grid.of(self.deal, self.level + 1, self.setup, self.patience)
        if (growths := self._growths(holding, _AIM * wanted)) is None:
            return None
        for each, growth in zip(self.samples, np.minimum(growths, _MOST_GROWTH), strict=True):
            each.planned = ceil(len(each.values) * growth)
        return self

    def as_a_run(self, holding: Bracket) -> PrimalDual:
        """For the report and the outputs."""
        value, bracket = self.samples[0], self._value
        run = PrimalDual(self.deal, self.level, self.setup)
        run.adopt(bracket, value.values, value.points, float(self._seconds.sum()), self._allowance)
        return run

    @property
    def _seconds(self) -> Array:
        return np.array([each.seconds * len(each.values) for each in self.samples])

    @property
    def _allowance(self) -> float:
        return self.rounding or 0.0

    @property
    def _jump(self) -> float:
        """About the most that a condition changes a path's value by. These paths show more than the pilot's did."""
        return min(self.setup.jump, self.samples[0].range)

    @property
    def _value(self) -> Bracket:
        each, setup = self.samples[0], replace(self.setup, jump=self._jump)
        bounds = np.column_stack([each.values, each.values])
        return certified(self.deal, setup, bounds, each.earlier, self._allowance, 1 / each.points)

    @property
    def _change(self) -> Bound:
        """Few pairs part at a jump, and perhaps none, so the error is at least that of placing one of them."""
        each = self.samples[1]
        return Bound.of(
            each.values, self.deal.solver.confidence, self._jump / each.points / sqrt(12 * len(each.values))
        )

    def _doubt(self, growth: float) -> float:
        """What the bias may leave in doubt, once its sample is so many times larger."""
        change = self._change
        return _REMAINDER * (max(abs(change.value) - change.std_error, 0) + change.std_error / sqrt(growth))

    def _growths(self, holding: Bracket, target: float) -> Array | None:
        """By how many times to enlarge each sample, to reach this half-width at the least cost. None if too dear."""
        value, growths, seconds = self._value, np.ones(2), self._seconds
        own = value.sampling - self._allowance
        noise = min(critical_value(self.deal.solver.confidence) * value.lower.std_error, own)
        of_change = sqrt(max(holding.sampling**2 - value.sampling**2, 0))

        def forecast(by: Array) -> float:
            """What is kept for skew and for unseen outcomes falls faster than the noise."""
            of_value = noise / sqrt(by[0]) + (own - noise) / by[0] + self._allowance
            return hypot(of_value, of_change / sqrt(by[1])) + self._doubt(by[1])

        while growths.max() == 1 or forecast(growths) > target:
            tried = growths * (1 + _STEP * np.eye(2))
            growths = max(tried, key=lambda by: (forecast(growths) - forecast(by)) / (seconds @ (by - growths)))
            if seconds @ (growths - 1) > self.patience:
                return None
        return growths

    def _tasks(self, sample: _Sample, paired: bool) -> list[Task]:
        more = sample.planned - len(sample.values)
        count = min(task_count(more * sample.seconds, 0.0), more)
        self.tasks_made += count
        draw = partial(whole_paths.replicates, self.deal, self.level, paired, self.setup.sampling.dtype, sample.points)
        return [partial(draw, ceil(more / count), self.tasks_made - index) for index in range(count)]


def _rounding(deal: Deal, level: int, setup: Setup) -> float:
    (problem,), dtype = whole_paths.problems(deal, level, False), setup.sampling.dtype
    measured = float32_error(problem, setup.sampling, UNFITTED) if dtype is np.float32 else 0.0
    return max(rounding(dtype, setup.magnitude, problem.time_steps), measured, setup.flips)
