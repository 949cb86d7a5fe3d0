"""Gathers what a run of the regression found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stopwise.methods.job import Job
from stopwise.methods.regression.bounds.dual import Tally
from stopwise.methods.regression.checks import check_settings
from stopwise.methods.regression.costs import PATHS_PER_REPLICATE
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.replicates import pinned_settings
from stopwise.methods.regression.driver.setup import Setup
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.lookahead import Fitting
from stopwise.methods.regression.theory.of_a_run import egloff_bound, residual_bound
from stopwise.models.capabilities import (
    FiniteStates,
)
from stopwise.numerics.normal import critical_value
from stopwise.outputs.report import Valuation
from stopwise.spec import Estimate
from stopwise.spec.result import Diagnostics, ErrorBudget, ExerciseReport, Exposure, Greeks
from stopwise.spec.theory import Theory, VanRoyBound


@dataclass(frozen=True)
class Findings:
    """What a run found besides the price's interval. Most is missing where there was nothing to simulate."""

    european: Estimate | None = None
    """Of the decider's value of not exercising today."""
    estimator: Estimator | None = None
    fitting: Fitting = field(default_factory=lambda: Fitting(1, ()))
    tally: Tally | None = None
    van_roy: VanRoyBound | None = None
    fits: int = 0
    points: int = 0
    valuation_paths: int = 0
    grids: tuple[int, ...] = ()
    greeks: Greeks | None = None
    exercise: ExerciseReport | None = None
    exposure: Exposure | None = None


def valuation(job: Job, setup: Setup, bracket: Bracket, found: Findings) -> Valuation:
    deal, perpetual = job.deal, job.deal.style == "perpetual"
    wanted, own_paths = deal.tolerance(bracket.centre), deal.on_own_paths
    theory = Theory(
        residual=residual_bound(found.fitting, found.tally) if found.tally and not perpetual else None,
        egloff=egloff_bound(deal, found.estimator, found.fitting, wanted)
        if found.estimator and not perpetual
        else None,
        van_roy=found.van_roy,
    )
    replicates = len(found.tally.bounds) if found.tally else found.valuation_paths
    diagnostics = Diagnostics(
        features=found.estimator.features.names if found.estimator and found.fitting.fits else [],
        lookahead=_lookaheads(job, found),
        fits=found.fits,
        children=found.points,
        replicates=replicates,
        valuation_paths=found.valuation_paths or replicates * PATHS_PER_REPLICATE,
        grids=list(found.grids),
        precision="float32" if setup.sampling.dtype is np.float32 else "float64",
    )
    return Valuation(
        price=bracket,
        lower_bound=bracket.lower.estimate,
        upper_bound=None if own_paths else bracket.upper.estimate,
        error_budget=ErrorBudget(
            sampling=bracket.sampling, duality_gap=bracket.half_gap, discretisation=bracket.discretisation
        ),
        european=None if perpetual else _european(job, setup, bracket, found.european),
        theory=theory,
        greeks=found.greeks,
        exercise=found.exercise,
        exposure=found.exposure,
        settings=_settings(job, found),
        diagnostics=diagnostics,
        warnings=check_settings(deal),
        limit=limit_of(job),
    )


def _european(job: Job, setup: Setup, bracket: Bracket, holding: Estimate | None) -> Estimate | None:
    if len(job.deal.decisions) <= 1 or setup.today.settled is not None:
        # It is the price, whose interval holds more than the noise: what no sample shows, and the bias of time steps.
        error = bracket.half_width / critical_value(job.deal.solver.confidence)
        return Estimate(value=bracket.centre + 0.0, std_error=error)
    return holding and Estimate(
        value=job.deal.script.sign * (holding.value + setup.today.paid), std_error=holding.std_error
    )


def _lookaheads(job: Job, found: Findings) -> list[int]:
    """By decision date. Today's date and the last have no regression, and show 0."""
    chosen = {fit.date: fit.lookahead for fit in found.fitting.fits.values() if fit.date is not None}
    deal = job.deal
    count = max(chosen, default=0) + 2 if deal.grid_order else len(deal.decisions) - (deal.style == "perpetual")
    return [chosen.get(date, 0) for date in range(count)]


def _settings(job: Job, found: Findings) -> dict[str, Any]:
    deal, solver = job.deal, job.deal.solver
    used: dict[str, Any] = {}
    if found.estimator and found.fitting.fits:
        used |= {
            "paths": found.estimator.paths,
            "hedge": found.estimator.hedge,
            "regress_on": solver.regress_on or "all",
        }
        if not (
            isinstance(deal.model, FiniteStates) and solver.basis.type == "auto"
        ):  # a chain's indicators have no name of their own
            used["basis"] = found.estimator.space.spec(solver.basis.bound)
        if deal.style == "perpetual":
            used["iteration"] = solver.iteration or "least_squares"
        elif solver.lookahead == "auto" and deal.style != "american":
            used["lookahead"] = _lookaheads(job, found)
    return used


def limit_of(job: Job) -> str:
    if job.deal.on_own_paths:
        return "only more paths can narrow it"
    if job.out_of_time:
        return "max_seconds ran out"
    if pinned := pinned_settings(job.deal):
        return f"it is out of reach with these settings pinned: {', '.join(pinned)}"
    return "it is beyond the finest fit, grid and floating point that the solver has"
