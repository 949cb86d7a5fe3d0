"""Fits and certifies an inventory's policy, with richer fits or more paths until the tolerance is met."""

from dataclasses import replace
from functools import partial
from math import ceil, inf, sqrt
from typing import NamedTuple

import numpy as np

from stopwise.arrays import CERTIFYING, Array, stream
from stopwise.methods.job import Job
from stopwise.methods.regression.checks import check_settings
from stopwise.methods.regression.discrete import SUBSTEPS, discretised
from stopwise.methods.regression.driver import tasks
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.planner import LEAST_REPLICATES
from stopwise.methods.regression.driver.replicates import certified
from stopwise.methods.regression.driver.rounding import rounding
from stopwise.methods.regression.driver.setup import Setup
from stopwise.methods.regression.inventory.bounds import bounds
from stopwise.methods.regression.inventory.fit import Slice, fit_slice
from stopwise.methods.regression.inventory.outputs import find_greeks, schedule
from stopwise.methods.regression.inventory.plan import PATHS_PER_REPLICATE, Effort
from stopwise.methods.regression.inventory.policy import LevelFit, LevelPolicy, Valuer
from stopwise.methods.regression.outputs.greeks.measure import OVERTIME
from stopwise.methods.regression.report import limit_of
from stopwise.outputs import greeks
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.problem.levels import levels_of
from stopwise.simulation.paths import Sampling
from stopwise.spec.result import Diagnostics, ErrorBudget
from stopwise.spec.theory import Theory

_BIAS_SHARE, _FINEST_LEVEL = 0.3, 4
"""A scheme's time steps are halved while their bias takes more than this share of the tolerance."""
_GAIN, _SERIAL = 0.25, 2.0
"""What a richer fit leaves of the replicates needed; and how many times its seconds count, as other workers wait."""
_MOST_TASKS, _MOST_GROWTH = 64, 4


class _Certificate(NamedTuple):
    """To the decider."""

    bracket: Bracket
    effort: Effort
    policy: LevelPolicy
    replicates: int


def price_inventory(job: Job) -> Valuation | None:
    deal = job.deal
    if not (set_up := job.run("fitting", [partial(tasks.set_up, deal)])):
        return None
    setup: Setup = set_up[0].in_float64()
    effort: Effort | None = Effort.of(deal, 0, 0, len(discretised(deal, 0).steps))
    best, fits = None, 0
    while effort and (policy := _fit(job, setup.sampling, effort)):
        found, effort = _certify(job, setup, effort, policy)
        fits += 1
        if found and (not best or found.bracket.half_width < best.bracket.half_width):
            best = found
    return _valuation(job, setup, best, fits) if best else None


def _fit(job: Job, sampling: Sampling, effort: Effort) -> LevelPolicy | None:
    fits: dict[int, LevelFit] = {}
    piece: Slice | None = None
    while not piece or piece.node:
        if not (results := job.run("fitting", [partial(fit_slice, job.deal, sampling, effort, piece)])):
            return None
        done: Slice = results[0]
        fits |= done.policy.fits
        nearest = {node: fit for node, fit in done.policy.fits.items() if node == done.node}
        piece = done._replace(policy=replace(done.policy, fits=nearest))  # the next slice needs no more
    return replace(piece.policy, fits=fits)


def _certify(job: Job, setup: Setup, effort: Effort, policy: LevelPolicy) -> tuple[_Certificate | None, Effort | None]:
    """Adds replicates while that is the cheapest way on. Returns the next effort, if another fit is."""
    deal, samples, found, more = job.deal, np.zeros((0, 3)), None, LEAST_REPLICATES
    while True:
        count = min(2 * ceil(more / effort.replicates_per_task / 2), _MOST_TASKS)
        size = min(ceil(more / count), effort.replicates_per_task)
        certify = partial(_replicates, deal, setup.sampling, effort, policy, size)
        results = job.run("certifying", [partial(certify, len(samples) + each) for each in range(count)])
        earlier, samples = len(samples), np.concatenate([samples, *results])
        if len(samples) < LEAST_REPLICATES // 2:
            return None, None
        found = _Certificate(bracket := _bracket(deal, setup, effort, samples, earlier), effort, policy, len(samples))
        if not job.bracket or bracket.half_width < job.bracket.half_width:
            job.bracket = bracket * deal.script.sign
        tolerance = deal.tolerance(bracket.centre)
        if bracket.half_width <= tolerance or job.out_of_time or not effort.nodes:
            return found, None
        bias = min(bracket.discretisation, 2 * abs(samples[:, 2].mean()))  # and not its noise
        if bias > _BIAS_SHARE * tolerance and (finer := effort.level + 1) <= _FINEST_LEVEL:
            return found, Effort.of(deal, effort.rank, finer, len(discretised(deal, finer).steps))
        room, richer = tolerance - bracket.half_width + bracket.sampling, effort.next(deal)
        needed = 1.2 * len(samples) * (bracket.sampling / room) ** 2 if room > 0 else inf
        if richer and (room <= 0 or (needed - len(samples)) * effort.replicate_seconds > _seconds(richer, needed)):
            return found, richer
        if (room <= 0 and bracket.sampling < bracket.half_width / 4) or tolerance < _rounding(deal, setup, effort):
            return found, None
        more = ceil(min(max(needed - len(samples), len(samples) / 2), _MOST_GROWTH * len(samples)))


def _seconds(richer: Effort, needed: float) -> float:
    """What a richer fit would take to meet the tolerance, where the one before it needs so many replicates."""
    return _SERIAL * richer.fit_seconds + max(_GAIN * needed, LEAST_REPLICATES) * richer.replicate_seconds


def _replicates(deal: Deal, sampling: Sampling, effort: Effort, policy: LevelPolicy, size: int, number: int) -> Array:
    """[replicate, 3]: the two bounds, and how far the lower one moves if a scheme's steps are twice as long."""
    problem = discretised(deal, effort.level)
    schemes = [problem.walked, *([problem.cut(SUBSTEPS // 2)] if deal.model.longest_step else [])]
    seed = deal.seed, CERTIFYING, effort.level, effort.rank, number
    runs = [
        bounds(Valuer(each, levels_of(deal), policy), sampling, size, effort.points, stream(*seed)) for each in schemes
    ]
    return np.column_stack([runs[0], runs[-1][:, 0] - runs[0][:, 0]])


def _bracket(deal: Deal, setup: Setup, effort: Effort, samples: Array, earlier: int) -> Bracket:
    exposed = _turnover(deal) / (PATHS_PER_REPLICATE * effort.points) if effort.nodes else 0.0
    bracket = certified(deal, setup, samples[:, :2], earlier, _rounding(deal, setup, effort), exposed)
    # A bias of first order in the step leaves as much as halving it took away.
    bias = float(abs(samples[:, 2].mean()) + 2 * samples[:, 2].std() / sqrt(len(samples)))
    bracket = bracket.widened(bias)
    return bracket.known_to_be_at_least(0.0) if deal.waiting_is_free else bracket


def _turnover(deal: Deal) -> float:
    """The most volume that can change hands."""
    inventory = deal.script.inventory
    assert inventory
    low, high = inventory.extent
    daily = min(max(max(-band.least, band.most) for band in inventory.bands), high - low)
    return daily * min(inventory.dates, inventory.stock[1] if inventory.counts_rights else inf)


def _rounding(deal: Deal, setup: Setup, effort: Effort) -> float:
    return 100 * rounding(np.float64, max(setup.magnitude, deal.scale) * _turnover(deal), effort.nodes)


def _valuation(job: Job, setup: Setup, best: _Certificate, fits: int) -> Valuation:
    deal, (bracket, effort, policy, replicates) = job.deal, best
    job.bracket = price = bracket * deal.script.sign
    limit, warnings, found = limit_of(job), check_settings(deal), None
    report = next(iter(job.run("outputs", [partial(schedule, deal, effort.level, policy)], OVERTIME)), None)
    if "greeks" in deal.outputs:
        found = greeks.assemble(deal, find_greeks(job, setup, effort, policy, price, report))
    if not report:
        warnings.append("max_seconds ran out before all the outputs were computed.")
    dates, full = len(deal.decisions), deal.solver.lookahead == "full"
    diagnostics = Diagnostics(
        features=policy.features.names,
        lookahead=[full * max(dates - 2 - date, 0) for date in range(dates)],
        fits=fits,
        children=effort.points,
        replicates=replicates,
        valuation_paths=replicates * PATHS_PER_REPLICATE,
        grids=[effort.nodes],
        precision="float64",
    )
    return Valuation(
        price=price,
        lower_bound=price.lower.estimate,
        upper_bound=price.upper.estimate,
        error_budget=ErrorBudget(
            sampling=price.sampling, duality_gap=price.half_gap, discretisation=price.discretisation
        ),
        european=None,
        theory=Theory(),
        diagnostics=diagnostics,
        greeks=found,
        inventory=report,
        settings={"paths": effort.paths, "hedge": True, "regress_on": "all"},
        warnings=warnings,
        limit=limit,
    )
