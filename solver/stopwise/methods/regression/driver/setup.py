"""What the driver needs to know of a deal before it plans anything."""

from dataclasses import dataclass, replace

import numpy as np

from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.driver.planner import LEAST_REPLICATES, Candidate, Errors, Plan, candidates_from, plan
from stopwise.methods.regression.driver.rounding import chance_of_a_flip, rounding
from stopwise.methods.regression.fit.estimator import Estimator, choose, hedged
from stopwise.methods.regression.pilot.run import Pilot, pilot_run
from stopwise.methods.regression.pilot.unseen import Unseen
from stopwise.methods.regression.time_grid import extrapolated_levels
from stopwise.models.capabilities import FiniteStates
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling

_ROUNDING_SHARE = 0.1
"""Paths start in float32 if its least allowance would take no more than this share of the tolerance."""
_FIRST_EFFORTS = 4
"""The first fit is one of this many lowest, so that a rough interval comes early."""
_AMPLIFIED = 5
"""Extrapolation multiplies each grid's error by about this."""
PROMPT_SECONDS = 0.6
"""Nominal. Within about this, there should be an interval to show."""


@dataclass(frozen=True)
class Today:
    """What is known without simulating, to the decider."""

    paid: float
    payoff: float
    """-∞ if one cannot exercise today."""
    settled: float | None
    """The value of not exercising today, where nothing comes after today."""
    ceiling: float = np.inf
    """What the decider gets if the opponent stops today."""

    @staticmethod
    def of(problem: Problem) -> "Today":
        scope, paid = problem.scope(0, problem.opening.state), _number(problem.opening.flows)
        if not _number(problem.opening.survival):
            return Today(paid, -np.inf, 0.0)
        settled = None if problem.steps else _number(problem.last_continuation(scope))
        return Today(
            paid, _number(problem.payoff(0, scope)), settled, _number(problem.ceiling(0, problem.opening.state))
        )


@dataclass(frozen=True)
class Setup:
    today: Today
    sampling: Sampling
    effort: int = 0
    points: int = 0
    replicates: int = 0
    """The first attempt: a guess at what the tolerance needs."""
    magnitude: float = 0.0
    """The size of the numbers whose rounding limits the accuracy."""
    unseen: Unseen = Unseen()  # noqa: RUF009  # it is frozen
    dispersion: float = 0.0
    """The size of what shocks add to the price."""
    accuracy: float = 0.0
    """About the half-width that one grid will need."""
    jump: float = 0.0
    """About the most that one condition can change a path's value by."""
    flips: float = 0.0
    """What it can be worth that float32 puts some paths on the wrong side of a condition."""

    @staticmethod
    def of(problem: Problem) -> "Setup":
        deal, today = problem.deal, Today.of(problem)
        if today.settled is not None or deal.on_own_paths:
            return Setup(today, Sampling.plain(deal.model.drivers))
        estimator = choose(deal, problem.resolution, 0)
        pilot = pilot_run(problem, estimator)
        # A discount factor is as inexact as its exponent is large.
        magnitude = max(deal.scale, 2 * pilot.central * (1 + abs(deal.model.rate(problem.horizon))), pilot.dispersion)
        accuracy = _accuracy(deal, max(pilot.central, pilot.dispersion * 2 / 3, today.payoff))
        first = _first_attempt(problem, estimator, pilot, accuracy)
        dtype = _precision(problem, pilot, magnitude, accuracy)
        sampling = Sampling(dtype, pilot.frame, pilot.rare_drifts, pilot.training, pilot.valuation)
        return Setup(
            today=today,
            sampling=sampling,
            effort=first.candidate.effort,
            points=first.points,
            replicates=first.replicates,
            magnitude=magnitude,
            unseen=pilot.unseen,
            dispersion=pilot.dispersion,
            accuracy=accuracy,
            jump=pilot.jump,
            flips=pilot.jump * chance_of_a_flip(problem, sampling) if pilot.jump and dtype is np.float32 else 0.0,
        )

    def in_float64(self) -> "Setup":
        return replace(self, sampling=replace(self.sampling, dtype=np.float64), flips=0.0)


def amplification(deal: Deal) -> float:
    """About how many times one grid's error the price's is."""
    return _AMPLIFIED if extrapolated_levels(deal) else 1


def grid_work(deal: Deal) -> int:
    """How many times more dates the first interval needs than the grid of level 0 has."""
    return sum(2**level for level in extrapolated_levels(deal)) or 1


def _accuracy(deal: Deal, price: float) -> float:
    return max(deal.tolerance(price) / amplification(deal), 1e-300)


def _first_attempt(problem: Problem, estimator: Estimator, pilot: Pilot, accuracy: float) -> Plan:
    # A ridge fit's own residuals show whether to go further, and the next fit starts from its directions.
    efforts = _FIRST_EFFORTS if estimator.space.convex or problem.perpetual or not estimator.hedge else 1
    candidates = candidates_from(problem, 0, efforts)
    if len(estimator.features) == 1:  # a finer spline costs next to nothing, and rare payoffs and gammas need one
        candidates = candidates[2 if len(pilot.rare_drifts) else 1 :] or candidates
    first = plan(candidates, Errors.guessed(pilot.dispersion, estimator, candidates[0].costs), accuracy)
    first = first or Plan(candidates[0], min(32, candidates[0].costs.most_points), LEAST_REPLICATES)
    return _prompt(first, candidates, grid_work(problem.deal))


def _precision(problem: Problem, pilot: Pilot, magnitude: float, accuracy: float) -> type:
    deal = problem.deal
    if isinstance(deal.model, FiniteStates):  # each state rounds alike on every visit, which no averaging removes
        return np.float64
    dates = len(problem.steps) * (8 if extrapolated_levels(deal) else 1)  # their grids have more than this one
    if pilot.unseen.corridor:  # no path enters it, so the dispersion says little of the price, or of its tolerance
        accuracy = min(accuracy, _accuracy(deal, pilot.central))
    single = rounding(np.float32, magnitude, dates) < _ROUNDING_SHARE * accuracy
    return np.float32 if single and not pilot.extreme and hedged(deal) and deal.model.drivers else np.float64


def _prompt(first: Plan, candidates: list[Candidate], grids: int) -> Plan:
    """A dear first attempt is made rougher. `grids` are the dates that an interval needs, against those of level 0."""

    def seconds(attempt: Plan) -> float:
        certifying = min(attempt.replicates, 3 * LEAST_REPLICATES) * attempt.candidate.costs.replicate(attempt.points)
        return grids * (attempt.candidate.fit_seconds + certifying)

    if seconds(first) <= PROMPT_SECONDS:
        return first
    cheaper = (each for each in reversed(candidates) if each.effort <= first.candidate.effort)
    rough = [Plan(each, min(first.points, 32), LEAST_REPLICATES) for each in cheaper]
    return next((each for each in rough if seconds(each) <= PROMPT_SECONDS / 2), rough[-1])


def _number(value: float) -> float:
    return float(np.ravel(value)[0])
