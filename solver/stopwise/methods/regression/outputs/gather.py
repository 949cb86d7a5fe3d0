"""Runs the tasks for a request's `outputs`, after the price."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from stopwise.arrays import OUTPUTS, stream
from stopwise.executor import Task
from stopwise.methods.job import Job
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver.intervals import Bound
from stopwise.methods.regression.driver.primal_dual import PrimalDual, pinned_settings
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.lookahead import HEAD_START, LookAhead
from stopwise.methods.regression.outputs.advantage import Check
from stopwise.methods.regression.outputs.bumps import Difference, differences
from stopwise.methods.regression.outputs.exercise import exercise_report
from stopwise.methods.regression.outputs.greeks import (
    Revaluation,
    Valued,
    estimates,
    greeks_from,
    revaluations,
    shortfall,
)
from stopwise.methods.regression.outputs.regions import regions
from stopwise.methods.regression.sampling.paths import Sampling, Walk
from stopwise.methods.richardson import richardson
from stopwise.spec.result import ExerciseReport, Greeks

_EXERCISE_VALUES = 1 << 21
_REGION_EFFORT = 3
_REACH = 4.6
"""In standard deviations: the fit for regions starts its paths evenly over a little more than is reported."""
_MOST_BOOST = 8.0
"""One asset's Greeks that come out noisy are measured once more, on up to this many times the replicates."""
_OVERTIME = 1.5
"""Outputs may run until this many times `max_seconds`, since the price may have taken all of it."""


def gather(
    job: Job, sampling: Sampling, runs: list[PrimalDual], now: bool
) -> tuple[Greeks | None, ExerciseReport | None]:
    """`now` is whether exercising today is best. There are no runs if nothing comes after today."""
    deal = job.deal
    bases = [Revaluation.of(run, now) for run in reversed(runs)] or [Revaluation(deal, 0, sampling, now)]
    reports = _run(job, [[partial(_exercise, bases[0])]]) if "exercise" in deal.request.outputs else None
    wanted = list(differences(deal)) if "greeks" in deal.request.outputs else []
    found = _measure(job, bases, wanted, 1.0) if wanted else None
    if found and deal.model.assets <= 1:
        needs = {place: shortfall(wanted[place], bound) for place, bound in enumerate(found)}
        if noisy := [place for place, need in needs.items() if need > 1]:
            again = _measure(job, bases, [wanted[place] for place in noisy], min(2 * max(needs.values()), _MOST_BOOST))
            for place, bound in zip(noisy, again or (), strict=False):
                found[place] = bound
    return greeks_from(wanted, found, deal) if found else None, reports[0][0] if reports else None


def _run(job: Job, groups: list[list[Task]]) -> list[list[Any]] | None:
    """Each group's results, from one round; None if time runs out."""
    tasks = [task for group in groups for task in group]
    results = job.run("outputs", tasks, _OVERTIME)
    in_order = iter(results)
    return [[*islice(in_order, len(group))] for group in groups] if len(results) == len(tasks) else None


def _measure(job: Job, bases: list[Revaluation], wanted: list[Difference], boost: float) -> list[Bound] | None:
    """The differences, from `boost` times the usual replicates. There is a base for each grid, the finest first."""
    deal, order = job.deal, None if bases[0].exercise_now else job.deal.grid_order
    # A grid's bias in a vanilla's delta, gamma or theta is smaller than the noise that extrapolation would add.
    biased = [each for each in wanted if order and (order == 0.5 or each.greek in ("vega", "rho", "curve"))]
    direct = [each for each in wanted if each not in biased]
    # At first order, the two coarser grids extrapolate closely enough, for half the work.
    grids = [bases[0], *(bases[1:] if order == 1 else bases[:2])]
    groups = [revaluations(deal, *each, boost) for each in zip(grids, (direct, biased, biased), strict=False)]
    if not (results := _run(job, groups)):
        return None
    plain, extrapolated = estimates(direct, results[0]), _extrapolated(biased, results[1:], order) if order else []
    return [(extrapolated if each in biased else plain).pop(0) for each in wanted]


def _extrapolated(wanted: list[Difference], grids: list[list[Valued]], order: float) -> list[Bound]:
    fine, coarse = (estimates(wanted, results) for results in grids)
    return [richardson(rough, close, order) for close, rough in zip(fine, coarse, strict=True)]


def _exercise(run: Revaluation) -> ExerciseReport:
    problem, rng = discretised(run.deal, run.level, natural=True), stream(run.deal.seed, OUTPUTS, 2)
    deal, policy, head_start = problem.deal, run.policy, max(HEAD_START * problem.horizon, 1e-3)
    on_splines = run.fit and run.fit.fitting.fits and run.fit.estimator.space.local
    if problem.perpetual:
        head_start = deal.lifetime
    elif on_splines and deal.model.positive and not pinned_settings(deal):
        # A price needs values only where paths go, but a boundary may lie well beyond. A spline is cheap to fit again.
        head_start, estimator = 2 * problem.horizon, choose(deal, problem.resolution, _REGION_EFFORT)
        starts = problem.sampled.scatter(
            rng.uniform(-_REACH, _REACH, (deal.model.drivers, estimator.paths, 1)), head_start
        )
        sampling = replace(run.sampling, dtype=np.float64)
        fitter = LookAhead(discretised(deal, run.level), sampling, estimator, 16, (run.deal.seed, OUTPUTS))
        policy = fitter.policy(problem.with_memory(starts))
    of_regions, of_paths = (Check.of(problem, each, run.sampling) if each else None for each in (policy, run.policy))
    found = regions(problem, of_regions, Walk(problem.starts(101, float), None, rng), head_start, run.exercise_now)
    dates = problem.resolution if problem.perpetual else problem.time_steps
    paths = min(max(_EXERCISE_VALUES // max(dates * deal.model.factors, 1), 4096), 1 << 16)
    walk = Walk(problem.starts(paths, run.sampling.dtype), None, rng)
    return exercise_report(problem, of_paths, walk, run.exercise_now, found)
