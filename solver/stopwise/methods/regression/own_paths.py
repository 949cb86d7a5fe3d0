"""Prices on the caller's own paths: fits on some and values on the rest. With no children there is no upper bound."""

from dataclasses import dataclass

import numpy as np

from stopwise.arrays import TRAINING, Array, stream
from stopwise.methods.regression.bounds.following import follow
from stopwise.methods.regression.checks import holdout, training_paths
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.driver.intervals import Bound, Bracket
from stopwise.methods.regression.driver.refinement import to_price
from stopwise.methods.regression.driver.setup import Setup
from stopwise.methods.regression.fit.estimator import Estimator, choose
from stopwise.methods.regression.fit.lookahead import Fitting, LookAhead
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.outputs.advantage import Check
from stopwise.methods.regression.outputs.exercise import exercise_report
from stopwise.methods.regression.outputs.exposure.replicates import on_own_paths
from stopwise.methods.regression.outputs.regions import regions
from stopwise.methods.regression.report import Findings
from stopwise.models.capabilities import GivenPaths
from stopwise.problem.deal import Deal
from stopwise.problem.observed import observed
from stopwise.simulation.paths import Sampling, Walk
from stopwise.spec.result import Exposure

_EFFORT = 1


@dataclass(frozen=True)
class PolicyValue:
    setup: Setup
    price: Bracket
    findings: Findings


def value_own_paths(deal: Deal) -> PolicyValue:
    """The whole job as one task, since the paths are large and the work on them is short."""
    model, problem, rng = deal.model, Problem.of(deal), stream(deal.solver.seed, TRAINING)
    assert isinstance(model, GivenPaths)
    setup = Setup.of(problem)
    if setup.today.settled is not None:
        paths, now = np.arange(model.count), setup.today.payoff > setup.today.settled
        findings = Findings(exposure=_exposure(deal, paths, paths, now))
        return PolicyValue(setup, to_price(Bracket.exactly(setup.today.settled), deal, setup.today), findings)
    estimator = choose(deal, problem.resolution, _EFFORT, training_paths(deal))
    # Files are often sorted, or made in antithetic halves, so the split is at random.
    shuffled, held_out = rng.permutation(model.count), round(model.count * holdout(deal))
    training = np.sort(shuffled[held_out:][: estimator.paths])
    valuation = np.sort(shuffled[:held_out] if held_out else shuffled)
    fitting, policy = _fit(problem, estimator, training)

    def walk() -> Walk:
        return Walk(_starts(problem, valuation), None, rng)

    bound = Bound.of(_cash_flows(problem, policy, walk()), deal.solver.confidence)
    last_only, european, exercise = Problem.of(deal, european=True), None, None
    if last_only.steps:
        european = Bound.of(_cash_flows(last_only, policy.on_last_date(problem, last_only), walk())).estimate
    if "exercise" in deal.outputs:
        now = setup.today.payoff >= bound.value
        check = Check.of(problem, policy, setup.sampling)
        exercise = exercise_report(problem, check, walk(), now, regions(problem, check, walk(), 0.0, now))
    findings = Findings(
        european=european,
        estimator=estimator,
        fitting=fitting,
        fits=1,
        valuation_paths=len(valuation),
        grids=(problem.time_steps,),
        exercise=exercise,
        exposure=_exposure(deal, training, valuation, setup.today.payoff > bound.value),
    )
    return PolicyValue(setup, to_price(Bracket(bound, bound), deal, setup.today), findings)


def _starts(problem: Problem, paths: Array) -> Array:
    assert isinstance(problem.deal.model, GivenPaths)
    return problem.with_memory(problem.deal.model.starts(paths))


def _fit(problem: Problem, estimator: Estimator, training: Array) -> tuple[Fitting, Policy]:
    fitter = LookAhead(problem, Sampling.plain(0), estimator, 0, (problem.deal.seed,))
    fitting = fitter.advance(fitter.begin(_starts(problem, training)), len(problem.steps), {})
    return fitting, Policy(estimator.features, fitting.continuations)


def _exposure(deal: Deal, training: Array, valuation: Array, now: bool) -> Exposure | None:
    if not deal.exposure:
        return None
    problem = Problem.of(observed(deal))
    estimator = choose(deal, max(problem.resolution, 1), _EFFORT, len(training))
    policy = (
        _fit(problem, estimator, training[: estimator.paths])[1] if problem.steps else Policy(estimator.features, {})
    )
    return on_own_paths(problem, None if now else policy, _starts(problem, valuation))


def _cash_flows(problem: Problem, policy: Policy, walk: Walk) -> Array:
    totals = np.zeros(walk.drawn)
    for passage in follow(problem, policy, walk):
        totals[passage.ids] += passage.paid
    return totals
