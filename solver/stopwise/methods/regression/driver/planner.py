"""Chooses the cheapest way to a narrower interval: more replicates, more children, or a better fit."""

from dataclasses import dataclass
from math import ceil, inf, sqrt

import numpy as np

from stopwise.methods.regression.bounds.dual import Tally
from stopwise.methods.regression.costs import FEWEST_POINTS, PATHS_PER_REPLICATE, Costs
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.fit.estimator import TOP_EFFORT, Estimator, choose
from stopwise.spec import InvalidRequest

LEAST_REPLICATES = 32
GAIN_PER_FIT = 0.45
"""What a refit at the next effort is expected to leave of the squared residual."""
_GAP_POWER = 0.85
"""The duality gap goes about as this power of the squared residual."""
_AIM = 0.92
"""Plans aim this far inside the target, since just missing it costs another round."""
SERIAL = 2.0
"""A fit runs on one worker while others wait, so its seconds count this many times."""
_OVERHEADS_PER_ROUND = 12
"""A plan that costs no more than this many tasks' overheads is run whole."""
_SPARE = 1.15
"""It then takes this many times the replicates forecast, since they cost less than another round."""
_GUESS_POINTS = 32
_SPLINE_NOISE, _SPLINE_MISFIT = 0.05, 4e-4
_RIDGE_NOISE, _RIDGE_MISFIT, _MOST_MISFIT = 0.8, 3e-4, 0.0017
"""Typical of a first fit, as shares of the payoff's dispersion: one child's noise, and the misfit for each feature.

A ridge fit's misfit for each feature itself grows with their number, up to a limit.
"""
_LEAST_MISFIT = 0.05
"""The misfit is a difference of two noisy sums, so it is taken to be at least this share of the residual."""
_NOISE_MARGIN = 1.1
"""Few training paths are probed, so a residual within this many times their noise may be all noise."""
_QUANTILE = 2.1
"""Student's, with some skew."""
_GAP_PER_VARIANCE = 0.3
"""Errors of size ε mislead the rule on a share ε / dispersion of the paths, each of which then loses about ε."""
_GAP_SHARE = 0.01
"""Half the duality gap, against a path's standard deviation."""


@dataclass(frozen=True)
class Candidate:
    """A fit, what it takes to make, and what certifying it costs."""

    effort: int
    fit_seconds: float
    costs: Costs


@dataclass(frozen=True)
class Plan:
    candidate: Candidate
    points: int
    replicates: int
    """In all, with those already run if the fit and the points stay."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Errors:
    """Where an interval's width comes from, with one fit and so many children."""

    points: int
    replicates: int
    """Run so far."""
    noise_share: float
    """Of the squared residuals, the part that is the children's noise. The rest is the fit's."""
    margin: float
    """The sampling half-width of one replicate."""
    half_gap: float
    misfit: float = 0.0
    """A path's squared residuals, less the children's noise."""

    @staticmethod
    def measured(points: int, tally: Tally, bracket: Bracket) -> "Errors":
        done = len(tally.bounds)
        paths = done * PATHS_PER_REPLICATE
        residual, noise = tally.probed / paths
        misfit = max(residual - noise, _LEAST_MISFIT * residual)
        noise += PATHS_PER_REPLICATE * float(np.var(tally.roots))  # today's children are noisy too
        share = noise / (noise + misfit) if noise + misfit else 1.0
        return Errors(points, done, share, bracket.sampling * sqrt(done), bracket.half_gap, misfit)

    @staticmethod
    def trained(points: int, residual: float, noise: float, dispersion: float) -> "Errors":
        """What a fit's own squared residuals, and the noise in them, foretell before any path is certified."""
        misfit = max(residual - _NOISE_MARGIN * noise, _LEAST_MISFIT * residual)
        margin = _QUANTILE * sqrt(residual / PATHS_PER_REPLICATE)
        half_gap = _GAP_PER_VARIANCE * residual / dispersion
        return Errors(points, 0, 1 - misfit / residual, margin, half_gap, misfit)

    @staticmethod
    def guessed(dispersion: float, estimator: Estimator, costs: Costs) -> "Errors":
        """What the lowest effort has typically given, in proportion to the payoff's dispersion."""
        count, fitted = len(estimator.features), costs.dates > 0
        noise = (_SPLINE_NOISE if count == 1 else _RIDGE_NOISE) * _GUESS_POINTS**-costs.convergence
        misfit = fitted * (_SPLINE_MISFIT if count == 1 else count * min(_RIDGE_MISFIT * count, _MOST_MISFIT))
        deviation = dispersion * np.hypot(noise, misfit)
        margin = _QUANTILE * deviation / sqrt(PATHS_PER_REPLICATE)
        return Errors(_GUESS_POINTS, 0, noise**2 / (noise**2 + misfit**2), margin, fitted * _GAP_SHARE * deviation)


def candidates_from(problem: Problem, effort: int, count: int) -> list[Candidate]:
    """The fit at this effort, and the next ones that differ from it."""
    candidates, known = list[Candidate](), None
    for higher in range(effort, TOP_EFFORT + 1):
        try:
            estimator = choose(problem.deal, problem.resolution, higher)
        except InvalidRequest:  # too large to fit
            break
        if (estimator.space, estimator.paths) != known:
            known, costs = (estimator.space, estimator.paths), Costs.of(problem, estimator)
            dates = (10 if estimator.space.convex else 80) if problem.perpetual else costs.dates
            candidates.append(
                Candidate(higher, dates * costs.fit_date(estimator, costs.training_points(higher)), costs)
            )
        if len(candidates) == count or not candidates[0].costs.dates:
            break
    return candidates


def plan(candidates: list[Candidate], errors: Errors, target: float, gain: float = GAIN_PER_FIT) -> Plan | None:
    """The cheapest plan expected to meet the target, or else the boldest that helps; None if nothing would.

    The first candidate is the fit that `errors` speaks of, and each next one is expected to leave `gain` of its misfit.
    """
    points, share, costs = errors.points, errors.noise_share, candidates[0].costs

    def forecast(refits: int, tried: int) -> Plan:
        """With `refits` more efforts and `tried` children, the variance falls to `left` of what it is."""
        noise_left = share * (points / tried) ** (2 * costs.convergence)
        left = noise_left + (1 - share) * gain**refits
        room = _AIM * target - errors.half_gap * left**_GAP_POWER  # what the duality gap leaves for sampling
        candidate = candidates[refits]
        if room <= 0:
            return Plan(candidate, tried, LEAST_REPLICATES, inf)
        kept = errors.replicates if (refits, tried) == (0, points) else 0
        needed = max(ceil(left * min(errors.margin / room, 1e8) ** 2), LEAST_REPLICATES, kept + kept // 4)
        fitting = candidate.fit_seconds if refits or not (errors.replicates or errors.misfit) else 0.0
        return Plan(candidate, tried, needed, SERIAL * fitting + (needed - kept) * candidate.costs.replicate(tried))

    choices = sorted(
        {min(max(int(points * factor), FEWEST_POINTS), costs.most_points) for factor in (0.25, 0.5, 1, 2, 4, 8, 16)}
    )
    plans = [forecast(refits, tried) for refits in range(len(candidates)) for tried in choices]
    if (best := min(plans, key=lambda each: each.seconds)).seconds < inf:
        return best
    if share > 0.5 and points < costs.most_points:
        return Plan(candidates[0], min(4 * points, costs.most_points), LEAST_REPLICATES)
    return Plan(candidates[-1], min(points, costs.most_points), LEAST_REPLICATES) if len(candidates) > 1 else None


def first_part(forecast: Plan, current: Candidate, seconds: float) -> Plan:
    """A forecast from training can be out by a factor of two, so a long plan starts with a part that tests it.

    That part certifies the current fit, within about so many seconds.
    """
    costs, points = current.costs, forecast.points
    seconds = seconds if forecast.candidate is current else seconds / 4  # it will be dropped
    while points > FEWEST_POINTS and LEAST_REPLICATES * costs.replicate(points) > seconds:
        points //= 2
    if forecast.candidate is not current or points < forecast.points:
        return Plan(current, points, LEAST_REPLICATES)
    worth_a_round = _OVERHEADS_PER_ROUND * costs.overhead / costs.replicate(points)
    part = min(
        max(forecast.replicates / 3, worth_a_round), _SPARE * forecast.replicates, seconds / costs.replicate(points)
    )
    return Plan(current, points, max(round(part), LEAST_REPLICATES))
