"""The value of the contract with only its last exercise date, about as accurate as the price.

There are two independent estimates. The certifying paths give one at no cost, hedged by the price's own martingale,
whose noise is that of the early-exercise premium. Lattice points over the whole life give the other, which is the
better where the life has few dimensions. They are weighted by their precisions.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil, hypot, inf, log2

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream
from stopwise.executor import Task
from stopwise.methods.job import Job
from stopwise.methods.regression.bounds.primal import lower_bound
from stopwise.methods.regression.costs import PATHS_PER_REPLICATE, Costs, root_points, task_count
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver.intervals import Bound, Bracket
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.policy import Policy
from stopwise.numerics.normal import critical_value
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling
from stopwise.spec import Estimate

_REPLICATES = 32
_MOST_WORK, _ROUND_SECONDS = 0.1, 0.003
"""More lattice points may take this share of the work that the price took, less what any round of tasks costs."""
_WORTHWHILE = 0.75
"""More lattice points are drawn only if they should leave at most this share of the standard error."""
_MOST_DIMENSIONS = 256
"""In more dimensions, a lattice is no better than plain paths, and far behind the hedged estimate for its cost."""
_SHORT_STEPS_LEVEL = 4
"""An exit's pay and a barrier are taken on the time grid of this level, whatever the price needs."""
_FINER_LEVELS = 2
"""Under a scheme with time-step bias, steps are as short as the substeps that the price is measured on."""


@dataclass(frozen=True)
class Direct:
    """Replicates from lattice points."""

    values: Array
    points: int
    costs: Costs


def direct(
    deal: Deal, level: int, sampling: Sampling, policy: Policy, points: int, replicates: int, number: int
) -> Direct | None:
    """Of not exercising today; with no `points`, from few. Flows after the last date use the policy's fit."""
    finer = _FINER_LEVELS if deal.model.longest_step and not deal.grid_order else 0
    own_steps = deal.errs_between_dates and not deal.model.longest_step
    problem = discretised(deal, _SHORT_STEPS_LEVEL if own_steps else level + finer, european=True)
    costs = Costs.of(problem, choose(deal, problem.resolution, 0))
    if costs.dimension > _MOST_DIMENSIONS and not deal.is_game:  # a game has no other estimate
        return None
    points = points or (128 if costs.dimension <= 8 else 32 if costs.dimension <= 32 else 8)
    rule, rng = policy.on_last_date(discretised(deal, level), problem), stream(deal.seed, OUTPUTS, 0, number)
    parts = lower_bound(problem, sampling, rule, replicates, points, PATHS_PER_REPLICATE, rng)
    return Direct(parts.sum(0), points, costs)


def first_task(run: PrimalDual) -> Task:
    """A small sample, which can run beside the price."""
    assert run.policy
    return partial(direct, run.deal, run.level, run.setup.sampling, run.policy, 0, _REPLICATES, 0)


def european(
    job: Job, runs: list[PrimalDual], holding: Bracket, first: Direct | None, half_width: float
) -> Estimate | None:
    """Of not exercising today. `holding` is the same with all dates, and `half_width` the accuracy to aim at."""
    finest = runs[-1].best
    assert finest
    biased = job.deal.model.longest_step or job.deal.errs_between_dates

    def estimate(replicates: Array, samples: int) -> Bound:
        """Too few samples meet a corridor to show their spread, so one more of them might have."""
        found = Bound.of(replicates)
        return Bound(found.value, hypot(found.std_error, runs[-1].setup.unseen.corridor / (samples * len(replicates))))

    tallies = [run.best.tally for run in (runs[-1:] if biased else runs) if run.best]
    hedged = _pooled([estimate(tally.european, PATHS_PER_REPLICATE) for tally in tallies])
    if biased and len(runs) == 1:
        # The time-step bias was measured for the price. Without early exercise it is only about the same.
        bias = holding.centre - finest.bracket.centre
        hedged = Bound(hedged.value + bias, hypot(hedged.std_error, bias / 2))
    found = _pooled([hedged, estimate(first.values, root_points(first.points))]) if first else hedged
    forestalls = job.deal.windows and any(each.stops for each in job.deal.script.barriers)
    if job.deal.is_game or forestalls:  # certifying paths end where the opponent stops, or by exercise at a knock-out
        if not first:
            return None
        found = estimate(first.values, root_points(first.points))
    wanted = half_width / critical_value(job.deal.solver.confidence)
    if first and found.std_error > wanted and (more := job.run("certifying", _more_tasks(runs, first, found, wanted))):
        values = np.concatenate([each.values for each in more if each] or [np.zeros(0)])
        found = (
            _pooled([found, estimate(values, root_points(first.points))]) if len(values) >= _REPLICATES / 2 else found
        )
    # More dates can only be worth more to the one who decides. What is cut off for that is the price's own noise.
    value = min(found.value, inf if job.deal.is_game else holding.centre)
    return Estimate(value=value + 0.0, std_error=hypot(found.std_error, found.value - value, runs[-1].rounding))


def _more_tasks(runs: list[PrimalDual], first: Direct, found: Bound, wanted: float) -> list[Task]:
    """As many points as should reach the wanted standard error, or as can be afforded."""
    run, costs = runs[-1], first.costs
    assert run.best
    variance = float(first.values.var(ddof=1)) * first.points  # of a replicate with one point, were they independent
    affordable = max(_MOST_WORK * sum(each.seconds for each in runs) - _ROUND_SECONDS, 0) / costs.replicate(
        first.points
    )
    needed = variance * (wanted**-2 - found.std_error**-2) if wanted else inf
    total = min(needed, affordable * first.points)
    if not variance or (total < needed and total / variance < found.std_error**-2 * (_WORTHWHILE**-2 - 1)):
        return []
    points = min(1 << int(log2(max(total / _REPLICATES, first.points))), costs.most_points)
    replicates = max(ceil(total / points), _REPLICATES)
    count = min(task_count(replicates * costs.replicate(points), costs.overhead), replicates)
    task = partial(direct, run.deal, run.level, run.setup.sampling, run.best.policy, points, ceil(replicates / count))
    return [partial(task, 1 + number) for number in range(count)]


def _pooled(estimates: list[Bound]) -> Bound:
    """The mean, weighted by precision. Beside a sample that varies, one that does not may just have missed a payoff.

    So may one that lies over three of its errors from the mean. Since any may be the right one, the error reaches it.
    """
    if not (varying := [each for each in estimates if each.std_error]):
        return estimates[0]
    least = min(each.std_error for each in varying)
    weights = np.array([(least / each.std_error) ** 2 for each in varying])
    mean = float(weights @ [each.value for each in varying] / weights.sum())
    apart = max(abs(each.value - mean) - 3 * each.std_error for each in varying)
    return Bound(mean, max(least / float(np.sqrt(weights.sum())), apart / 2))
