"""Greeks, as differences of the hedged lower bound between moved markets, on the same random numbers.

The policy is nearly the best one, so keeping it in a moved market changes the price only to second order. The children
integrate over each step, which smooths barriers and digitals.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream
from stopwise.executor import Task
from stopwise.market.shifts import TIME, Shift
from stopwise.methods.regression.bounds.primal import lower_bound
from stopwise.methods.regression.costs import PATHS_PER_REPLICATE, TASK_SECONDS
from stopwise.methods.regression.discrete import Problem, discretised
from stopwise.methods.regression.driver.intervals import Bound
from stopwise.methods.regression.driver.primal_dual import PrimalDual, pinned_settings
from stopwise.methods.regression.driver.setup import Today
from stopwise.methods.regression.driver.tasks import Fit
from stopwise.methods.regression.fit.lookahead import LookAhead
from stopwise.methods.regression.fit.perpetual.value_iteration import iterate
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.fit.spaces.protocol import Frozen
from stopwise.methods.regression.outputs.bumps import Difference, flows_jump
from stopwise.methods.regression.sampling.paths import Sampling
from stopwise.methods.regression.sampling.quadrature import Frame
from stopwise.models.capabilities import (
    DiscreteTime,
)
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.result import Bucket, Greeks

_LEAST_REPLICATES = 16
_LONGEST_REFIT = 3.0
_MOST_REFITTED_ASSETS = 3
"""With more there are too many bumps, and features that pool the assets could not tell them apart."""
_LEAST_SECONDS = 0.02
_LEAST_SECONDS_ACROSS_JUMPS = 0.3
"""A barrier's or a digital's price can be cheap, while its differences rest on the few samples near the jump."""
_SHARE_OF_PRICE = 0.7
"""Greeks get this much of the work that the price took, shared among all the moved markets."""
_MOST_SHARES = 3
"""Each asset brings that much again, up to this many, since each one's part of the value is the smaller."""
_AIMS = {"delta": 0.002, "gamma": 0.012, "vega": 0.004, "rho": 0.008}
"""Standard errors to stay within, as shares of the values."""

Markets = list[tuple[Shift | None, bool]]
"""Each with whether its residuals are needed."""
Valued = dict[Shift | None, Array]
"""Each market's replicates."""


@dataclass(frozen=True)
class Revaluation:
    """Values moved markets. With no policy, today's decision settles the contract."""

    deal: Deal
    level: int
    sampling: Sampling
    exercise_now: bool
    policy: Policy | None = None
    fit: Fit | None = None
    seconds: float = 0.0
    """The nominal work that the price took on this grid."""
    points: int = 0
    paths: int = 0
    replicates: int = 2
    refit: bool = False
    """Whether the fit's weights are found again wherever a bump changes how the market moves."""

    @staticmethod
    def of(run: PrimalDual, exercise_now: bool) -> "Revaluation":
        best = run.best
        assert best
        return Revaluation(
            run.deal, run.level, run.setup.sampling, exercise_now, best.policy, best.fit, run.seconds, best.points
        )

    def __call__(self, markets: Markets) -> Valued:
        return {bump: self._replicates(bump, self.paths if whole else 0) for bump, whole in markets}

    def _replicates(self, bump: Shift | None, paths: int) -> Array:
        problem, sampling = discretised(self.deal, self.level), self.sampling
        if bump:
            deal = self.deal.shifted(bump)
            solver = deal.request.solver.model_copy(update={"lookahead": 0})  # a refit must not choose afresh
            deal = replace(deal, request=deal.request.model_copy(update={"solver": solver}))
            problem = Problem.of(deal, self.level, early=-bump.size if bump.factor == TIME else 0.0)
        if not len(sampling.rare_drifts):  # drifts that only guard the tails are not worth their time here
            sampling = replace(sampling, valuation=None)
        if (drivers := problem.deal.model.drivers) != len(sampling.frame.order):  # from no volatility to some
            sampling = replace(sampling, frame=Frame.even(drivers), rare_drifts=np.zeros((0, drivers)), valuation=None)
        today, values = Today.of(problem), np.zeros((2, self.replicates))
        if self.exercise_now or self.policy is None:
            values[0] = today.payoff if self.exercise_now else today.settled or 0.0
        else:
            fit = self.fit if self.refit and bump and not bump.factor.is_state else None
            policy = _refitted(problem, sampling, fit) if fit else self.policy
            rng = stream(self.deal.seed, OUTPUTS, 1, self.level)
            values = lower_bound(problem, sampling, policy, self.replicates, self.points, paths, rng)
        values[0] += today.paid
        return problem.deal.script.sign * values


def _refitted(problem: Problem, sampling: Sampling, fit: Fit) -> Policy:
    """New weights on the same functions and paths. They take up the bump's effect, which would otherwise be noise."""
    estimator, (candidate, *_) = replace(fit.estimator, space=Frozen(fit.estimator.space)), fit.candidates
    bases = {node: each.basis for node, each in fit.fitting.fits.items()}
    points = candidate.costs.training_points(candidate.effort)
    seed = (problem.deal.request.solver.seed, 0, candidate.effort)
    if problem.perpetual:
        fitting = iterate(problem, sampling, estimator, points, seed, bases[0])
        return Policy(estimator.features, {0: fitting.fits[0].continuation})
    return LookAhead(problem, sampling, estimator, points, seed).policy(warm=bases)


def revaluations(deal: Deal, base: Revaluation, wanted: list[Difference], boost: float) -> list[Task]:
    """Tasks that value all the moved markets, for about `boost` times the work that the price took."""
    if not wanted:
        return []
    whole = {bump: True for difference in wanted for bump in difference.residuals}
    first_step_only = {bump: False for difference in wanted for bump in difference.first_step if bump not in whole}
    markets, each = [*whole.items(), *first_step_only.items()], 0.002
    if (fit := base.fit) and not base.exercise_now:
        least = _LEAST_SECONDS_ACROSS_JUMPS if flows_jump(deal) else _LEAST_SECONDS
        seconds = max(_SHARE_OF_PRICE * base.seconds, least) * min(deal.model.assets or 1, _MOST_SHARES)
        costs, budget = fit.candidates[0].costs, seconds / len(whole)
        # Second differences magnify the children's noise, so few paths get many children, while the budget allows.
        points = min(max(base.points, 32), costs.most_points)
        while points > 32 and _LEAST_REPLICATES * costs.replicate(points, 4) > budget:
            points //= 2
        paths, fewest = PATHS_PER_REPLICATE, 4 if deal.model.assets > 1 else 16
        while paths > fewest and 2 * _LEAST_REPLICATES * costs.replicate(points, paths) > budget:
            paths //= 2
        replicates = int(boost * max(budget / costs.replicate(points, paths), _LEAST_REPLICATES))
        base = replace(base, points=points, paths=paths, replicates=replicates)
        each = costs.overhead + replicates * costs.replicate(points, paths)
        fitting, simple = (
            fit.candidates[0].fit_seconds,
            deal.model.assets <= _MOST_REFITTED_ASSETS and deal.model.drivers,
        )
        if simple and fit.fitting.fits and not pinned_settings(deal) and fitting < _LONGEST_REFIT:
            base, each = replace(base, refit=True), each + fitting
    size = max(1, min(int(TASK_SECONDS / each), ceil(len(markets) / (2 if each < 0.02 else 4))))
    tasks = ceil(len(markets) / size)
    return [partial(base, markets[start::tasks]) for start in range(tasks)]


def estimates(wanted: list[Difference], results: list[Valued]) -> list[Bound]:
    values, found = {bump: replicates for result in results for bump, replicates in result.items()}, []
    for difference in wanted:
        parts = enumerate((difference.first_step, difference.residuals))
        terms = [weight * values[bump][part] for part, weights in parts for bump, weight in weights.items()]
        found.append(Bound.of(np.sum(terms, axis=0)))
    return found


def shortfall(difference: Difference, bound: Bound) -> float:
    """How many times the replicates this Greek needs; 0 if it cannot be told from zero, or has no aim."""
    aim = _AIMS.get(difference.greek)
    return (bound.std_error / (aim * bound.value)) ** 2 if aim and abs(bound.value) > bound.std_error else 0.0


def greeks_from(wanted: list[Difference], bounds: list[Bound], deal: Deal) -> Greeks:
    found: dict[str, list[Estimate]] = defaultdict(list)
    for difference, bound in zip(wanted, bounds, strict=True):
        found[difference.greek].append(bound.estimate)
    # Seen from one decision date, a perpetual contract is the same as from the next.
    timeless = None if isinstance(deal.model, DiscreteTime) else Estimate(value=0.0, std_error=0.0)
    return Greeks(
        delta=found["delta"],
        gamma=found["gamma"],
        vega=found["vega"],
        rho=found["rho"][0],
        theta=found["theta"][0] if found["theta"] else timeless,
        curve=[Bucket(**dict(each)) for each in found["curve"]],
    )
