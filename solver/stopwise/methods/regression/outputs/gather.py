"""Runs the tasks for a request's `outputs`, after the price."""

from dataclasses import replace
from functools import partial

import numpy as np

from stopwise.arrays import OUTPUTS, stream
from stopwise.methods.job import Job
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.driver.replicates import pinned_settings
from stopwise.methods.regression.driver.setup import Setup
from stopwise.methods.regression.driver.tasks import Fit
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.lookahead import HEAD_START, LookAhead
from stopwise.methods.regression.fit.policy import UNFITTED, Policy
from stopwise.methods.regression.outputs.advantage import Check
from stopwise.methods.regression.outputs.exercise import exercise_report
from stopwise.methods.regression.outputs.exposure.measure import exposure
from stopwise.methods.regression.outputs.greeks.measure import OVERTIME, measure
from stopwise.methods.regression.outputs.regions import regions
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling, Walk
from stopwise.spec.result import ExerciseReport, Exposure, Greeks

_EXERCISE_VALUES = 1 << 21
_REGION_EFFORT = 3
_REACH = 4.6
"""In standard deviations: the fit for regions starts its paths evenly over a little more than is reported."""


def gather(
    job: Job, setup: Setup, runs: list[PrimalDual], holding: Bracket | None, now: bool, called: bool
) -> tuple[Greeks | None, ExerciseReport | None, Exposure | None]:
    """`now` is whether exercising today is best, and `called` whether the opponent stops today.

    There are no runs, and no `holding`, if nothing comes after today.
    """
    outputs, reports = job.deal.outputs, []
    if "exercise" in outputs:
        level, best = (runs[-1].level, runs[-1].best) if runs else (0, None)
        policy, fit = (best.policy, best.fit) if best else (None, None)
        reports = job.run(
            "outputs", [partial(_exercise, job.deal, level, setup.sampling, policy, fit, now, called)], OVERTIME
        )
    greeks = measure(job, setup.today, runs, holding, now or called) if "greeks" in outputs else None
    exposed = exposure(job, setup.sampling, runs, now, called) if "exposure" in outputs else None
    return greeks, reports[0] if reports else None, exposed


def _exercise(
    deal: Deal, level: int, sampling: Sampling, priced: Policy | None, fit: Fit | None, now: bool, called: bool
) -> ExerciseReport:
    # Without a fit there are no values on the waypoints, and `european` leaves those out.
    problem, rng = discretised(deal, level, european=priced == UNFITTED, natural=True), stream(deal.seed, OUTPUTS, 2)
    policy, head_start = priced, max(HEAD_START * problem.horizon, 1e-3)
    on_splines = fit and fit.fitting.fits and fit.estimator.space.local
    if problem.perpetual:
        head_start = deal.lifetime
    elif on_splines and deal.model.positive and not pinned_settings(deal):
        # A price needs values only where paths go, but a boundary may lie well beyond. A spline is cheap to fit again.
        head_start, estimator = 2 * problem.horizon, choose(deal, problem.resolution, _REGION_EFFORT)
        starts = problem.sampled.scatter(
            rng.uniform(-_REACH, _REACH, (deal.model.drivers, estimator.paths, 1)), head_start
        )
        precise = replace(sampling, dtype=np.float64)
        fitter = LookAhead(discretised(deal, level), precise, estimator, 16, (deal.seed, OUTPUTS))
        policy = fitter.policy(problem.with_memory(starts))
    of_regions, of_paths = (Check.of(problem, each, sampling) if each else None for each in (policy, priced))
    found = regions(problem, of_regions, Walk(problem.starts(101, float), None, rng), head_start, now, called)
    dates = problem.resolution if problem.perpetual else problem.time_steps
    paths = min(max(_EXERCISE_VALUES // max(dates * deal.model.factors, 1), 4096), 1 << 16)
    walk = Walk(problem.starts(paths, sampling.dtype), None, rng)
    return exercise_report(problem, of_paths, walk, now, found, called)
