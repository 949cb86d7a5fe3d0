"""Greeks as differences of the hedged lower bound between shifted markets, on the same random numbers.

This takes any model and any contract, at a cost that grows with the number of inputs. The children integrate over each
step, which smooths barriers and digitals.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import ceil
from typing import Any

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream
from stopwise.executor import Task
from stopwise.market.clock import MOMENT
from stopwise.market.shifts import TIME
from stopwise.methods.regression.bounds.primal import lower_bound
from stopwise.methods.regression.costs import TASK_SECONDS, root_points
from stopwise.methods.regression.discrete import SUBSTEPS, Problem, discretised
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.driver.replicates import pinned_settings
from stopwise.methods.regression.driver.setup import Setup, Today
from stopwise.methods.regression.driver.tasks import Fit
from stopwise.methods.regression.fit.lookahead import LookAhead
from stopwise.methods.regression.fit.perpetual.value_iteration import iterate
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.fit.spaces.protocol import Frozen
from stopwise.methods.regression.outputs.greeks.bumps import Difference, Market, Values, differences
from stopwise.methods.regression.outputs.greeks.estimator import LEAST_REPLICATES, Fitted, GreekEstimator, Replicates
from stopwise.models.capabilities import TimeStepped
from stopwise.outputs.greeks import Sensitivity
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling
from stopwise.spec import InvalidRequest

_LONGEST_REFIT, _LONGEST_OF_MANY = 3.0, 0.05
"""The longest refit in nominal seconds, on one asset and on several, whose many bumps leave less time for each."""
_MOST_REFITTED_ASSETS = 3
"""With more assets there are too many bumps, and features that pool the assets could not tell them apart."""
_POINTS = 32
"""Second differences magnify the children's noise, so each path gets at least so many."""
_SCHEME_SHARE = 0.004
"""The least share of a Greek in doubt on a scheme's coarsest steps, since noise may hide the measured bias."""
_CERTAIN_SCALE = 0.01
"""With no noise to stand clear of, bumps of inputs other than the spots can be this much smaller."""
_FEW = 3
"""By the rule of three, an outcome that should come so many times may not come at all."""
_ROUNDING = 4 * float(np.finfo(float).eps)
"""A value's rounding, as a share of the amounts behind it. The logarithm of a spot is about that inexact."""


@dataclass(frozen=True)
class Differences(GreekEstimator):
    fitted: Fitted
    fit: Fit | None
    """If given, its weights are found again wherever a shift changes how the market moves."""
    points: int
    setup: Setup
    scales: Mapping[str, float] = field(default_factory=dict)
    """By name, of the usual bumps."""
    substeps: int = 0
    """If given, each time step is taken in so many parts, from normals that do not depend on how many."""

    pays_by_greek = True

    @staticmethod
    def of(run: PrimalDual) -> "Differences":
        """In float64, since a difference divides rounding by its bump."""
        assert run.best
        fitted, fit, model = Fitted.of(run).in_float64(), run.best.fit, run.deal.model
        simple = model.assets <= _MOST_REFITTED_ASSETS and model.drivers and not pinned_settings(fitted.deal)
        longest = _LONGEST_REFIT if model.assets <= 1 else _LONGEST_OF_MANY
        refit = simple and fit.fitting.fits and fit.candidates[0].fit_seconds < longest
        points = max(run.best.points, _POINTS) if model.assets <= 1 else _POINTS
        return Differences(fitted, fit if refit else None, min(points, fitted.costs.most_points), run.setup)

    def least_seconds(self, wanted: list[Sensitivity]) -> float:
        markets = markets_of(self._differences(wanted))
        return sum(self._seconds(market, whole, LEAST_REPLICATES) for market, whole in markets.items())

    def tasks(self, wanted: list[Sensitivity], seconds: float, number: int) -> list[Task]:
        markets, costs = markets_of(self._differences(wanted)), self.fitted.costs
        each = sum(costs.replicate(self.points, self._paths * whole) for whole in markets.values())
        spare = max(seconds - self.least_seconds(wanted), 0)
        value = partial(self._value, LEAST_REPLICATES + int(spare / each), number)
        listed, count = [*markets.items()], min(2 * ceil(seconds / TASK_SECONDS / 2), len(markets))
        return [partial(_values, value, listed[start::count]) for start in range(count)]

    def samples(self, wanted: list[Sensitivity], results: list[Any]) -> list[Replicates]:
        deal, values = self.fitted.deal, {market: each for part in results for market, each in part.items()}
        # Exercise grids are extrapolated, and that takes a scheme's bias with it.
        doubt = _SCHEME_SHARE / 2**self.fitted.level if deal.model.longest_step and not deal.grid_order else 0.0
        samples = max(root_points(self.points), self._paths * self.points * (self.fitted.costs.dates > 0))
        chosen = self._differences(wanted)
        found = sample_of(chosen, values, self.setup.magnitude, self.fitted.jump / samples)
        kinks = [self._kink(each, row, samples) for each, row in zip(chosen, found.values, strict=True)]
        return [found._replace(doubts=doubt, grains=np.maximum(found.grains, kinks))]

    def _kink(self, difference: Difference, replicates: Array, samples: int) -> float:
        """What one sample whose bumps straddle a kink adds to a replicate of a second derivative, if few can have.

        No other sample shows that kink. Few do if the bump is tiny, or if the kink lies in a tail and the Greek is.
        """
        deal, (shift, *second) = self.fitted.deal, difference.shifts
        if not second or not (deviation := float(deal.model.deviations(deal.lifetime)[shift.factor.index or 0])):
            return 0.0
        slope = self.setup.dispersion / deviation
        grain = difference.amplified(slope * abs(shift.size)) / samples
        return grain if min(abs(replicates.mean()), slope / deviation) * len(replicates) < _FEW * grain else 0.0

    def narrowed(self, names: list[str], factor: float) -> "Differences":
        return replace(self, scales=narrower(self.scales, names, factor))

    def _differences(self, wanted: list[Sensitivity]) -> list[Difference]:
        """Substeps are compared at one bump, whose own bias cancels."""
        usual = differences(self.fitted.deal, wanted, self.scales)
        return [replace(each, probed=not self.substeps, one_rule=not self.fit) for each in usual]

    @cached_property
    def _paths(self) -> int:
        return 16 if self.fitted.deal.model.assets <= 1 else 4

    def _refits(self, market: Market) -> Fit | None:
        return self.fit if any(not shift.factor.is_state for shift in market) else None

    def _seconds(self, market: Market, whole: bool, replicates: int) -> float:
        costs, fit = self.fitted.costs, self._refits(market)
        sampling = costs.overhead + replicates * costs.replicate(self.points, self._paths * whole)
        return sampling + (fit.candidates[0].fit_seconds if fit else 0.0)

    def _value(self, replicates: int, number: int, market: Market, whole: bool) -> Array:
        fitted = self.fitted
        if not (problem := problem_in(fitted.deal, fitted.level, market, substeps=self.substeps)):
            return np.full((2, replicates), np.nan)
        sampling, drivers = fitted.sampling, problem.deal.model.drivers
        if drivers != len(sampling.frame.order):  # from no volatility to some
            sampling = replace(Sampling.plain(drivers), dtype=sampling.dtype)
        elif not len(sampling.rare_drifts):  # drifts that only guard the tails are not worth their time here
            sampling = replace(sampling, valuation=None)
        fit, rng = self._refits(market), stream(fitted.deal.seed, OUTPUTS, 1, fitted.level, number)
        policy = _refitted(problem, sampling, fit) if fit else fitted.policy
        values = lower_bound(problem, sampling, policy, replicates, self.points, self._paths * whole, rng)
        values[0] += Today.of(problem).paid
        return problem.deal.script.sign * values


def of_ending_today(deal: Deal, wanted: list[Sensitivity], going_on: float | None) -> Replicates:
    """The Greeks of a contract that ends today. `going_on` is -∞ if exercised, ∞ if called, None if nothing follows."""
    today = Today.of(discretised(deal, 0))
    held = today.settled or 0.0 if going_on is None else going_on
    choice = "payoff" if today.payoff > min(held, today.ceiling) else "ceiling" if today.ceiling < held else "settled"

    def value(market: Market, whole: bool) -> Array:
        if not (problem := problem_in(deal, 0, market, today_alone=True)):
            return np.full((2, 1), np.nan)
        shifted = Today.of(problem)
        return np.array([[deal.script.sign * (shifted.paid + (getattr(shifted, choice) or 0.0))], [0]])

    scales: dict[str, float] = {each.name: _CERTAIN_SCALE for each in wanted if each.factor.greek != "delta"}
    chosen = differences(deal, wanted, scales, today_alone=True)
    return sample_of(chosen, _values(value, [*markets_of(chosen).items()]), deal.scale)


def narrower(scales: Mapping[str, float], names: list[str], factor: float) -> dict[str, float]:
    return {**scales, **{name: scales.get(name, 1.0) / factor for name in names}}


def markets_of(chosen: list[Difference]) -> dict[Market, bool]:
    """Each with whether its residuals are needed."""
    return dict(sorted((pair for each in chosen for pair in each.markets()), key=lambda pair: pair[1]))


def _values(value: Callable[[Market, bool], Array], markets: list[tuple[Market, bool]]) -> Values:
    return {market: value(market, whole) for market, whole in markets}


def sample_of(chosen: list[Difference], values: Values, magnitude: float, grain: float = 0.0) -> Replicates:
    """`magnitude` is that of the amounts behind a value, and `grain` what one sample's jump can add to it."""
    with np.errstate(all="ignore"):
        greeks, biases = map(np.array, zip(*(each.replicates(values) for each in chosen), strict=True))
        errors = _ROUNDING * magnitude, grain
        roundings, grains = np.nan_to_num([[each.amplified(error) for each in chosen] for error in errors])
    return Replicates([each.greek for each in chosen], greeks, biases, roundings=roundings, grains=grains)


def problem_in(deal: Deal, level: int, market: Market, today_alone: bool = False, substeps: int = 0) -> Problem | None:
    """None if the shifts leave no valid market."""
    if not market and not substeps:
        return discretised(deal, level)
    unshifted = deal
    try:
        deal = deal.shifted(*market)
    except InvalidRequest:
        return None
    deal = deal.with_solver(lookahead=0)  # a refit must not choose afresh
    if substeps and isinstance(deal.model, TimeStepped):
        deal = replace(deal, model=deal.model.cut_finer(substeps, SUBSTEPS))
    early = -sum(shift.size for shift in market if shift.factor == TIME)
    problem = Problem.of(deal, level, early=early, like=unshifted)
    if today_alone and early and deal.may_exercise(0, 3 * MOMENT):  # one would have exercised that much sooner
        return replace(problem, nodes=(replace(problem.nodes[0], nudge=-early), *problem.nodes[1:]))
    return problem


def _refitted(problem: Problem, sampling: Sampling, fit: Fit) -> Policy:
    """New weights on the same functions and paths. They take up the shift's effect, which would otherwise be noise."""
    estimator, (candidate, *_) = replace(fit.estimator, space=Frozen(fit.estimator.space)), fit.candidates
    bases = {node: each.basis for node, each in fit.fitting.fits.items()}
    points = candidate.costs.training_points(candidate.effort)
    seed = (problem.deal.seed, 0, candidate.effort)
    if problem.perpetual:
        fitting = iterate(problem, sampling, estimator, points, seed, bases[0])
        return Policy(estimator.features, {0: fitting.fits[0].continuation})
    return LookAhead(problem, sampling, estimator, points, seed).policy(warm=bases)
