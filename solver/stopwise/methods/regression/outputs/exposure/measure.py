"""Estimates the exposure, and its errors.

The policy is fitted again with the exposure's dates among its nodes. Many paths read its values there. On fewer paths,
children give the Bellman residuals, whose sum corrects the fit's bias. Those paths are then followed again with the
children's estimates in place of the fit, and what that changes, through decisions and signs, is counted as error.
So is the change from a time grid with half the steps, where steps leave a bias.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream
from stopwise.methods.job import Job
from stopwise.methods.regression.costs import TASK_SECONDS, Costs
from stopwise.methods.regression.discrete import Problem, discretised
from stopwise.methods.regression.driver import tasks
from stopwise.methods.regression.driver.intervals import Bound
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.lookahead import Fitting
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.outputs.exposure.paths import Paths, Seen, Valuer
from stopwise.methods.regression.sampling.children import Children
from stopwise.methods.regression.sampling.paths import Sampling
from stopwise.outputs.exposure import OVERTIME, exposure_report
from stopwise.problem.observed import Observed, observed
from stopwise.spec.result import Exposure

_STREAM = 7
_POINTS, _CHECKED_POINTS, _CHILDREN = 1024, 32, 16
"""The paths of a replicate, those of a checked one, and the children of each of those."""
_LEAST, _MOST = 24, 1024
"""Replicates of each kind."""
_LEAST_SECONDS = 0.02
"""Each kind may nominally take half as long as the price did, or this long."""
_TASK_VALUES = 1 << 21
"""The most numbers in one array of a task: its paths times their factors, or times the dates."""
_MOST_PER_TASK = 16 * _POINTS


class Profile(NamedTuple):
    means: Array
    """[date, positive or negative]."""
    errors: Array
    quantiles: Array
    today: Bound
    """The decider's value of going on today, by the same fit and paths."""


@dataclass(frozen=True)
class Sample:
    """All that a task needs to draw replicates."""

    deal: Observed
    level: int
    sampling: Sampling
    policy: Policy | None
    exercised: bool

    def plain(self, replicates: int, number: int) -> tuple[Array, Array]:
        """The means [date, positive or negative, replicate], and the quantiles."""
        seen = self._seen(replicates, _POINTS, (0, number))
        return parts(seen, seen.values * seen.discounts, replicates), quantiles(self.deal, seen)

    def checked(self, replicates: int, number: int) -> tuple[Array, Array, Array]:
        """The corrections to those means, what deciding by the children would change beyond them, and today's value."""
        fitted = self._seen(replicates, _CHECKED_POINTS, (1, number), checked=True)
        improved = self._seen(replicates, _CHECKED_POINTS, (1, number), checked=True, improved=True)
        before = parts(fitted, fitted.values * fitted.discounts + fitted.own_residuals, replicates)
        after = parts(improved, improved.values * improved.discounts, replicates)
        return parts(fitted, fitted.residuals, replicates), after - before, fitted.today.reshape(replicates, -1).mean(1)

    def _seen(self, replicates: int, points: int, numbers: tuple[int, int], **more: bool) -> Seen:
        problem, walked = (discretised(self.deal, self.level, natural=each) for each in (False, True))
        for_paths, for_children = stream(self.deal.seed, OUTPUTS, _STREAM, self.level, *numbers).spawn(2)
        children = Children(
            problem, replace(self.sampling, dtype=np.float64), _CHECKED_POINTS, 1, _CHILDREN, for_children
        )
        valuer = Valuer(problem, children, self.policy, self.exercised, **more)
        return Paths(walked, valuer, walked.starts(replicates * points, np.float64), points, for_paths).follow()


def parts(seen: Seen, amounts: Array, replicates: int) -> Array:
    """Their means [date, sign, replicate] where the value is positive, and where it is negative."""
    by_sign = np.stack([amounts * (seen.values > 0), amounts * (seen.values < 0)], axis=1)
    return np.asarray(by_sign.reshape(len(amounts), 2, replicates, -1).mean(3))


def quantiles(deal: Observed, seen: Seen) -> Array:
    assert deal.request.exposure
    return np.asarray(np.quantile(seen.values, deal.request.exposure.quantile, axis=1, method="inverted_cdf"))


def exposure(job: Job, sampling: Sampling, runs: list[PrimalDual], now: bool, called: bool) -> Exposure | None:
    """`now` and `called` are whether each side stops today. None if time runs out."""
    deal, best = observed(job.deal, True), runs[-1].best if runs else None
    if not deal.times:
        return exposure_report(deal, np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0))
    stepped = bool(job.deal.grid_order or deal.model.longest_step) and not deal.unrolled
    finest, seconds = max(runs[-1].level if runs else 0, stepped), max(sum(run.seconds for run in runs), _LEAST_SECONDS)
    # A quantile shows the fit's own errors, which the price's hedge takes out, so the roughest fits will not do.
    effort, profiles = max(best.fit.candidates[0].effort if best and best.fit.candidates else 0, 2), []
    if job.out_of_time:  # a rough exposure is better than none
        finest, effort, seconds = min(finest, 1), 1, _LEAST_SECONDS
    for level in range(finest, finest - 1 - stepped, -1):
        if now or called:
            policy = None
        elif best and deal.unrolled:
            policy = job.run("outputs", [partial(_repeated, deal, level, best.policy)], OVERTIME)
        else:
            policy = _fitted(job, deal, level, sampling, effort)
        sample = Sample(deal, level, sampling, policy[0] if policy else None, now)
        if policy == [] or not (profile := _profile(job, sample, effort, seconds / (2 + stepped))):
            return None
        profiles.append(profile)
    (means, errors, found, today), coarser = profiles[0], profiles[-1].means
    # The rule falls short of the best one by less than the price's duality gap, of which late dates bear their share.
    gap = max(best.bracket.upper.value - best.bracket.lower.value, 0.0) if best else 0.0
    errors = np.hypot(errors, gap / 2 * np.abs(means) / (np.abs(means).max() or 1.0))
    errors = np.hypot(errors, (means - coarser) / (2 ** (job.deal.grid_order or 1) - 1))
    if best and not (now or called):  # value in paths too rare for these, which the price's importance sampling found
        missed = abs(today.value - best.bracket.centre) - 2 * today.std_error - best.bracket.half_width
        errors = np.hypot(errors, max(missed, 0.0))
    return exposure_report(deal, means, errors, found)


def _fitted(job: Job, deal: Observed, level: int, sampling: Sampling, effort: int) -> list[Policy]:
    """One, or none if time runs out."""
    fitting = None
    while found := job.run("outputs", [partial(_fit, deal, level, sampling, effort, fitting)], OVERTIME):
        if isinstance(fitting := found[0], Policy):
            return [fitting]
    return []


def _fit(deal: Observed, level: int, sampling: Sampling, effort: int, fitting: Fitting | None) -> Fitting | Policy:
    """The next slice of the fit, or the finished policy."""
    problem = discretised(deal, level)
    if len(problem.steps) <= 1:
        return Policy(choose(deal, 1, effort).features, {})
    found = tasks.fit(deal, level, sampling, effort, fitting, {})
    if found.fitting.node > 1:
        return found.fitting
    return Policy(found.estimator.features, {node: fit.continuation for node, fit in found.fitting.fits.items()})


def _repeated(deal: Observed, level: int, policy: Policy) -> Policy:
    """A perpetual contract has one fit for every decision. Between them, children value it."""
    nodes = [node for node in discretised(deal, level).dates if node]
    return replace(policy, continuations=dict.fromkeys(nodes, policy.continuations[0]))


def _costs(deal: Observed, level: int, sampling: Sampling, effort: int) -> tuple[float, float]:
    """The nominal seconds of a plain replicate, and of a checked one."""
    problem = discretised(deal, level, natural=True)
    passes = (
        len(problem.steps) * Costs.of(problem, choose(deal, max(problem.resolution, 1), effort)).child
        if problem.steps
        else 0.0
    )
    path = 3 * passes + 2e-8 * (problem.time_steps * (1 + deal.model.drivers) + len(deal.times))
    return _POINTS * path * (1 + _CHILDREN * deal.unrolled / 4), 2 * _CHECKED_POINTS * (path + 2 * _CHILDREN * passes)


def _profile(job: Job, sample: Sample, effort: int, seconds: float) -> Profile | None:
    deal = sample.deal
    if not (costs := job.run("outputs", [partial(_costs, deal, sample.level, sample.sampling, effort)], OVERTIME)):
        return None
    most_paths = min(_TASK_VALUES // max(deal.model.factors, len(deal.times)), _MOST_PER_TASK)
    work, counts = [], []
    for draw, points, cost in zip((sample.plain, sample.checked), (_POINTS, _CHECKED_POINTS), costs[0], strict=True):
        replicates = min(max(seconds / cost, _LEAST), _MOST)
        counts.append(ceil(replicates / max(min(most_paths // points, 2 * TASK_SECONDS / cost), 1)))
        work += [partial(draw, ceil(replicates / counts[-1]), number) for number in range(counts[-1])]
    if len(results := job.run("outputs", work, OVERTIME)) < len(work):
        return None
    plain, checked = results[: counts[0]], results[counts[0] :]
    means, corrections, changes = (
        np.concatenate([each[part] for each in kind], axis=2) for kind, part in ((plain, 0), (checked, 0), (checked, 1))
    )
    errors = np.sqrt(sum(_noise(each) ** 2 for each in (means, corrections, changes)) + changes.mean(2) ** 2)
    today = Bound.of(np.concatenate([each[2] for each in checked]))
    return Profile(means.mean(2) + corrections.mean(2), errors, np.mean([each[1] for each in plain], axis=0), today)


def on_own_paths(problem: Problem, policy: Policy | None, starts: Array) -> Exposure:
    """A path's one child is its own next value, so the residuals turn the fit into the cash flows themselves."""
    assert isinstance(problem.deal, Observed)
    rng, count = stream(problem.deal.seed, OUTPUTS, _STREAM), starts.shape[1]
    valuer = Valuer(problem, Children(problem, Sampling.plain(0), 1, 1, 1, rng), policy, exercised=True, checked=True)
    seen = Paths(problem, valuer, starts, 1, rng).follow()
    means = parts(seen, seen.values * seen.discounts + seen.residuals, count)
    return exposure_report(problem.deal, means.mean(2), _noise(means), quantiles(problem.deal, seen))


def _noise(replicates: Array) -> Array:
    return np.asarray(replicates.std(2, ddof=1) / sqrt(replicates.shape[2]))
