"""Estimates the exposure, and its errors.

The policy is fitted again with the exposure's dates among its nodes. Many paths read its values there. On fewer paths,
children give the Bellman residuals, whose sum corrects the fit's bias. Those paths are then followed again with the
children's estimates in place of the fit, and what that changes, through decisions and signs, is counted as error.
So is the change from a time grid with half the steps, where steps leave a bias.
"""

from dataclasses import replace
from functools import partial
from math import ceil, log2
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.methods.job import Job
from stopwise.methods.regression.costs import TASK_SECONDS, Costs
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver.intervals import Bound
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.outputs.exposure.quantiles import Quantiles
from stopwise.methods.regression.outputs.exposure.replicates import (
    CHECKED_POINTS,
    CHILDREN,
    POINTS,
    Probed,
    Sampler,
    probe_pairs,
    standard_errors,
)
from stopwise.methods.regression.pilot.stakes import most_at_stake
from stopwise.methods.regression.values import fit_values
from stopwise.outputs.exposure import OVERTIME, exposure_report
from stopwise.problem.deal import FINEST_DEFAULT
from stopwise.problem.observed import Observed, observed
from stopwise.simulation.paths import Sampling
from stopwise.spec.result import Exposure

_LEAST, _MOST = 24, 4096
"""Replicates of each kind."""
_LEAST_SECONDS, _CHEAP_SECONDS = 0.02, 1.0
"""Nominal seconds: the least for a first round, which otherwise takes as long as the price did, and the most for a
second, which follows if the first misses its aims."""
_MEAN_AIM, _QUANTILE_AIM = 0.002, 0.005
"""Aims for the noise, as shares of each number, or of `_SMALL` of the largest of its kind if that is more."""
_SMALL = 0.1
_FEW_JUMPS = 30
"""So many jumps include a few of any size that one in ten has."""
_SPLINE_EFFORT = 4
"""A finer spline costs little, and far out of the money a coarser one can leave a mean 30 times noisier."""
_TASK_VALUES = 1 << 21
"""The most numbers in one array of a task: its paths times their factors, or times the dates."""
_MOST_PER_TASK = 16 * POINTS


class Profile(NamedTuple):
    values: Array
    """[date, positive mean or negative mean or quantile]."""
    noise: Array
    """Standard errors from the plain replicates, and from the checked ones."""
    bias: Array
    today: Bound
    """The decider's value of going on today, by the same fit and paths."""


def exposure(job: Job, sampling: Sampling, runs: list[PrimalDual], now: bool, called: bool) -> Exposure | None:
    """`now` and `called` are whether each side stops today. None if time runs out."""
    deal, best = observed(job.deal, True), runs[-1].best if runs else None
    if not deal.times:
        return exposure_report(deal, np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0), np.zeros(0))
    stepped = bool(job.deal.grid_order or deal.model.longest_step) and not deal.unrolled
    finest, seconds = max(runs[-1].level if runs else 0, stepped), max(sum(run.seconds for run in runs), _LEAST_SECONDS)
    # A quantile shows the fit's own errors, which the price's hedge takes out, so the roughest fits will not do.
    effort, profiles = max(best.fit.candidates[0].effort if best and best.fit.candidates else 0, 2), []
    if best and best.fit.estimator.space.local:
        effort = max(effort, _SPLINE_EFFORT)
    if job.out_of_time:  # a rough exposure is better than none
        finest, effort, seconds = min(finest, 1), 1, _LEAST_SECONDS
    sampling = replace(sampling, dtype=np.float64)
    hidden = best.bracket.half_width if best and runs[-1].setup.unseen.corridor else 0.0
    for level in range(finest, finest - 1 - stepped, -1):
        if now or called:
            policy = None
        elif best and deal.unrolled:
            policy = job.run("outputs", [partial(_repeated, deal, level, best.policy)], OVERTIME)
        else:
            policy = _fitted(job, deal, level, sampling, effort)
        sample = Sampler(deal, level, sampling, policy[0] if policy else None, now, hidden)
        if policy == [] or not (profile := _refined(job, sample, effort, seconds / (1 + stepped), 1 + stepped)):
            return None
        profiles.append(profile)
    (values, noise, bias, today), coarser = profiles[0], profiles[-1].values
    # Dates move an exercise boundary by the root of the step. A price is flat in that, and who is left alive is not.
    order = 0.5 if job.deal.windows else job.deal.grid_order or 1
    errors = np.hypot.reduce([*noise, bias, (values - coarser) / (2**order - 1)])
    # The rule falls short of the best one by less than the price's duality gap, of which late dates bear their share.
    gap = max(best.bracket.upper.value - best.bracket.lower.value, 0.0) if best else 0.0
    errors = np.hypot(errors, gap / 2 * np.abs(values) / (np.abs(values[:, :2]).max() or np.inf))
    if best and not (now or called):
        errors[:, :2] = np.hypot(errors[:, :2], _missed(runs[-1], today, values)[:, None])
        errors[:, :2] = np.hypot(errors[:, :2], _in_rare_jumps(deal, values[:, :2]))
    if deal.times[0] <= SAME_TIME:  # today's value is certain, so it is every quantile
        values[0, 2], errors[0, 2] = values[0, :2].sum(), errors[0, :2].sum()
    return exposure_report(deal, values[:, :2], errors[:, :2], values[:, 2], errors[:, 2])


def _missed(run: PrimalDual, today: Bound, values: Array) -> Array:
    """By date, the value that may lie where none of these paths went.

    They may clearly miss some of the price. And a corridor that none enters, or a date that none lives to see, may yet
    have the chance of one path.
    """
    assert run.best
    price, paths = run.best.bracket, _LEAST * POINTS
    of_the_price = abs(today.value - price.centre) - 2 * today.std_error - price.half_width
    unreached = ~values[:, :2].any(1) & bool(run.deal.model.drivers or run.deal.script.exit)
    one_path = min(run.setup.magnitude / paths, abs(price.centre) + price.half_width)
    return np.maximum(unreached * one_path, max(of_the_price, run.setup.unseen.corridor / paths))


def _in_rare_jumps(deal: Observed, means: Array) -> Array:
    """[date, sign]: what the jumps so far could be worth, while too few paths have one for their spread to show it.

    That is no more than their chance times the stake, nor than their share of a value that lies wholly in jumps.
    """
    jumps, times = getattr(deal.model, "jumps", None), np.array(deal.times)[:, None]
    chances = times * (jumps.intensity if jumps else 0.0)
    if not (few := (chances > 0) & (chances * _LEAST * POINTS < _FEW_JUMPS)).any():
        return 0 * means
    to_come = np.maximum(deal.lifetime - times, SAME_TIME)
    in_jumps = np.fmin(chances * most_at_stake(discretised(deal, 0)), np.abs(means) * times / to_come)
    return np.where(few, in_jumps, 0.0)


def _fitted(job: Job, deal: Observed, level: int, sampling: Sampling, effort: int) -> list[Policy]:
    """One, or none if time runs out."""
    fitting = None
    while found := job.run(
        "outputs", [partial(fit_values, deal, level, sampling, effort, fitting, deal.seed)], OVERTIME
    ):
        if isinstance(fitting := found[0], Policy):
            return [fitting]
    return []


def _repeated(deal: Observed, level: int, policy: Policy) -> Policy:
    """A perpetual contract has one fit for every decision. Between them, children value it."""
    nodes = [node for node in discretised(deal, level).dates if node]
    return replace(policy, continuations=dict.fromkeys(nodes, policy.continuations[0]))


def _costs(deal: Observed, level: int, drifts: bool, effort: int) -> tuple[float, float]:
    """The nominal seconds of a plain replicate with its probes, and of a checked one."""
    problem = discretised(deal, level, natural=True)
    passes = (
        len(problem.steps) * Costs.of(problem, choose(deal, max(problem.resolution, 1), effort)).child
        if problem.steps
        else 0.0
    )
    path = 3 * passes + 2e-8 * (problem.time_steps * (1 + deal.model.drivers) + len(deal.times))
    checked, probes = path + 2 * CHILDREN * passes, probe_pairs(deal, POINTS) * len(deal.times)
    return POINTS * path * (1 + drifts) * (
        1 + CHILDREN * deal.unrolled / 4
    ) + probes * checked, 2 * CHECKED_POINTS * checked


def _refined(job: Job, sample: Sampler, effort: int, seconds: float, grids: int) -> Profile | None:
    """A second round replaces the first, so that its size does not depend on its own noise."""
    if not (found := job.run("outputs", [partial(_costs, sample.deal, sample.level, sample.drifts, effort)], OVERTIME)):
        return None
    costs = np.array(found[0])
    counts = np.clip(seconds / 2 / costs, _LEAST, _MOST)
    if not (first := _profile(job, sample, costs, counts, 0)):
        return None
    sizes, aims = np.abs(first.values), np.array([_MEAN_AIM, _MEAN_AIM, _QUANTILE_AIM])
    largest = np.array([*[sizes[:, :2].max()] * 2, sizes[:, 2].max()])
    wanted = np.maximum(aims * np.maximum(sizes, _SMALL * largest), FINEST_DEFAULT * sample.deal.scale)
    shortfalls = np.max(first.noise / np.maximum(wanted, first.bias / 2), axis=(1, 2))
    needed = counts * 2 * np.minimum(shortfalls, _MOST) ** 2  # each kind may have half of the variance
    more = np.clip(needed * min(_CHEAP_SECONDS / grids / (needed @ costs or 1), 1), counts, _MOST)
    if job.out_of_time or not np.any((shortfalls > 1) & (more > 2 * counts)):
        return first
    return _profile(job, sample, costs, more, 1) or first


def _profile(job: Job, sample: Sampler, costs: Array, counts: Array, number: int) -> Profile | None:
    """From about so many plain and checked replicates, which cost so much each."""
    deal, (plain, checked) = sample.deal, counts
    most_paths = min(_TASK_VALUES // max(deal.model.factors, len(deal.times)), _MOST_PER_TASK)
    # A larger lattice gains more than as many more small ones would.
    multiple = 1 << int(log2(max(min(plain / _LEAST, most_paths / POINTS), 1)))

    def replicates(draw: Any, points: int, total: float, cost: float) -> list[Array] | None:
        """Each part of the draws, with the replicates along its second axis."""
        count = ceil(total / max(min(most_paths // points, 2 * TASK_SECONDS / cost), 1))
        work = [partial(draw, ceil(total / count), (number, task)) for task in range(count)]
        results = job.run("outputs", work, OVERTIME)
        return [np.concatenate(part, axis=1) for part in zip(*results, strict=True)] if len(results) == count else None

    points = multiple * POINTS
    if not (drawn := replicates(partial(sample.plain, points), points, plain / multiple, multiple * costs[0])):
        return None
    means, windows, pairs = drawn
    quantiles = Quantiles(sample.ranks(points), windows)
    shifts = pairs.mean((2, 3))
    corrected = quantiles.values + shifts.mean(1)
    probed = Probed(quantiles.values, corrected, np.abs(shifts.mean(1)) + 3 * pairs.std((1, 2, 3)))
    if not (drawn := replicates(partial(sample.checked, probed), CHECKED_POINTS, checked, costs[1])):
        return None
    corrections, changes, crossings, today = drawn

    centred = pairs - shifts.mean(1)[:, None, None, None]
    # A pair shares the fit's error, and no noise. Where that error varies among the probes, their mean may not be q's.
    scatter = np.sqrt(np.maximum(centred.prod(3).mean((1, 2)), 0)) / 2
    possible = sample.within_sign(quantiles.values, corrected)
    values = np.column_stack([means.mean(1) + corrections.mean(1), possible])
    of_plain = standard_errors(means), np.hypot(quantiles.errors(quantiles.share_error), standard_errors(shifts))
    of_checked = np.hypot(*map(standard_errors, (corrections, changes))), quantiles.errors(standard_errors(crossings))
    noise = np.array([np.column_stack(of_plain), np.column_stack(of_checked)])
    # An outcome that all of the probes' children miss may still have the chance of one of them.
    unseen = (quantiles.values != 0) * np.abs(values[:, :2]).sum(1) / (CHILDREN * pairs[0].size)
    of_quantiles = np.hypot.reduce([quantiles.errors(crossings.mean(1)), scatter, corrected - possible, unseen])
    bias = np.column_stack([np.abs(changes.mean(1)), of_quantiles])
    return Profile(values, noise, bias, Bound.of(today[0]))
