"""The work that executors run. Each task is a pure function of small arguments, and rebuilds its problem from them."""

from dataclasses import dataclass
from typing import Any

from stopwise.arrays import CERTIFYING, stream
from stopwise.executor import Task
from stopwise.methods.regression.bounds.dual import Certifier, Tally
from stopwise.methods.regression.costs import TASK_SECONDS, Costs
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver.extrapolation import Resolution
from stopwise.methods.regression.driver.planner import Candidate, candidates_from
from stopwise.methods.regression.driver.rounding import float32_error
from stopwise.methods.regression.driver.setup import Setup
from stopwise.methods.regression.fit.estimator import Estimator, choose
from stopwise.methods.regression.fit.lookahead import Fitting, LookAhead
from stopwise.methods.regression.fit.perpetual.value_iteration import iterate
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.fit.spaces.protocol import Basis
from stopwise.methods.regression.theory.van_roy import van_roy
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling
from stopwise.spec.theory import VanRoyBound

_SLICE_BYTES = 1 << 26
_NEGLIGIBLE = 15
"""Residuals of so many times the half-width are averaged away by the fewest paths that an interval takes."""


@dataclass(frozen=True)
class Fit:
    """A fit, finished or in progress, and what it and richer fits cost."""

    fitting: Fitting
    estimator: Estimator
    candidates: list[Candidate]
    steps: int
    van_roy: VanRoyBound | None = None
    resolution: Resolution = Resolution()  # noqa: RUF009  # it is frozen


def set_up(deal: Deal) -> Setup:
    return Setup.of(discretised(deal, 0))


def fit(
    deal: Deal,
    level: int,
    sampling: Sampling,
    effort: int,
    fitting: Fitting | None,
    warm: dict[int, Basis],
    accuracy: float = 0.0,
    least_points: int = 0,
    seed: int | None = None,
) -> Fit:
    """The next slice of a fit, or its first. `accuracy` is the half-width that it is meant for."""
    problem, seeds = discretised(deal, level), (deal.seed if seed is None else seed, level, effort)
    steps, estimator = len(problem.steps), choose(deal, problem.resolution, effort)
    costs = Costs.of(problem, estimator)
    points = min(max(costs.training_points(effort), least_points), costs.most_points)
    if problem.perpetual:
        fitting = iterate(problem, sampling, estimator, min(points, 32), seeds, warm.get(0))
    elif steps == 1:
        fitting = Fitting(1, ())
    else:
        fitter = LookAhead(problem, sampling, estimator, points, seeds)
        visit_bytes = estimator.paths * (problem.opening.state.size * sampling.dtype().itemsize + 32)
        span = max(1, min(int(TASK_SECONDS / costs.fit_date(estimator, points)), _SLICE_BYTES // visit_bytes))
        fitting = fitter.advance(fitting or fitter.begin(negligible=(_NEGLIGIBLE * accuracy) ** 2), span, warm)
    if fitting.node > 1:
        return Fit(fitting, estimator, [], steps)
    candidates = candidates_from(problem, effort, 3)
    theory = van_roy(problem, sampling, estimator, fitting, seeds)
    resolution = Resolution.of(problem, sampling) if deal.grid_order else Resolution()
    return Fit(fitting, estimator, candidates, problem.time_steps, theory, resolution)


def measure_rounding(deal: Deal, level: int, sampling: Sampling, policy: Policy) -> float:
    return float32_error(discretised(deal, level), sampling, policy)


def in_turn(*tasks: Task) -> list[Any]:
    """Joins tasks that are too short to be handed out alone."""
    return [task() for task in tasks]


def certify(
    deal: Deal, level: int, sampling: Sampling, policy: Policy, points: int, replicates: int, number: int
) -> Tally:
    """The job's batch of replicates with this number."""
    rng = stream(deal.seed, CERTIFYING, level, number)
    return Certifier(discretised(deal, level), sampling, policy, points).run(replicates, rng)
