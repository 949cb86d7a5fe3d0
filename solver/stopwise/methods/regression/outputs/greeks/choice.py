"""Chooses the estimator of a deal's Greeks."""

from dataclasses import fields

import numpy as np

from stopwise.contracts.expressions.gradient import has_slope, is_differentiable
from stopwise.contracts.script import Event, Script
from stopwise.methods.regression.outputs.greeks.adjoints import law
from stopwise.methods.regression.outputs.greeks.estimator import Fitted, GreekEstimator
from stopwise.methods.regression.outputs.greeks.scores import Scores
from stopwise.methods.regression.outputs.greeks.sweep import Sweep
from stopwise.methods.regression.outputs.greeks.tape import sloped_state
from stopwise.models.log_diffusion import LogDiffusion
from stopwise.problem.deal import Deal
from stopwise.problem.decision import Stopping

_UNDERSTOOD = {"payoff", "vocabulary", "scale", "sign", "opening", "events", "running", "warnings"}
_UNDERSTOOD |= {"times", "assign", "pay", "stop_if", "paid_at"}
"""The fields of a script and of an event that the two fast estimators read. Any other in use means differences."""
_LEAST_EIGENVALUE, _LEAST_FOR_SCORES = 1e-6, 0.02
"""The least eigenvalues of the correlation matrix for a sweep and for scores, which multiply by its inverse."""
_MOST_SCORED_ASSETS = 10
"""Each asset's score carries the noise of all the others, and its pathwise derivative does not. Beyond so many, the
sweep is the sharper for its time, unless the value has one factor, jumps, or lies in rare payoffs."""
_LEAST_DEVIATION = 1e-5
"""Below this deviation of a move's log return, the rounding of the spots shows in the scores."""


def fast_estimator(fitted: Fitted) -> GreekEstimator | None:
    """One whose cost does not grow with the number of inputs. None leaves the deal to finite differences."""
    deal, model = fitted.deal, fitted.deal.model
    if not isinstance(model, LogDiffusion) or not _is_plain(deal):
        return None
    problem, least = fitted.problem, np.linalg.eigvalsh(model.correlation)[0]
    legs = (leg for step in problem.steps for leg in step.plain_legs)
    moves = [(leg.instant.time - leg.years, leg.instant.time) for leg in legs if leg.years]
    if least < _LEAST_EIGENVALUE or not problem.steps[0].transitions:
        return None
    if any(law(model, move, model.start[:, None])[1].min() < _LEAST_DEVIATION for move in moves):
        return None
    # Today's own flows and fixings have second derivatives that no move's score can see.
    today = [*(event for event, _ in problem.nodes[0].events), Event([], pay=deal.script.running)]
    today = today if problem.nodes[0].decision else today[:-1]
    formulas = [formula for event in today for formula in (event.pay, *(each for _, each in event.assign)) if formula]
    if any(has_slope(formula.root, ()) for formula in formulas):
        return None
    few_inputs = model.lognormal and model.assets == 1
    if few_inputs and len(fitted.sampling.rare_drifts):  # differences keep the price's importance sampling
        return None
    one_move_each = all(step.moves <= 1 for step in problem.steps)
    lags = any(event.paid_at for event in deal.script.events)
    scores = Scores(fitted) if model.lognormal and one_move_each and not lags and least >= _LEAST_FOR_SCORES else None
    # The sweep's kernel takes a jump's size to be smooth across it, and beside a narrow band's other edge it is not.
    sweep = Sweep(fitted, len(moves)) if not (few_inputs or fitted.narrow) and _is_differentiable(deal.script) else None
    smooth = not fitted.jump and not len(fitted.sampling.rare_drifts)
    pathwise = model.assets > _MOST_SCORED_ASSETS and len(fitted.policy.features) > 1 and smooth
    return sweep or scores if pathwise else scores or sweep


def _is_plain(deal: Deal) -> bool:
    """Whether the market reaches the contract's value through the spots and the discounting alone."""
    script = deal.script
    parts: list[Script | Event] = [script, *script.events]
    others = (getattr(part, each.name) for part in parts for each in fields(part) if each.name not in _UNDERSTOOD)
    reads_rates = any(part.op in ("discount", "swap") for formula in script.formulas() for part in formula.root.walk())
    return type(deal.decision) is Stopping and deal.style != "perpetual" and not reads_rates and not any(others)


def _is_differentiable(script: Script) -> bool:
    rows = sloped_state(script)
    stops_on_a_number = any(event.stop_if and has_slope(event.stop_if.root, rows) for event in script.events)
    return not stops_on_a_number and all(is_differentiable(formula.root, rows) for formula in script.formulas())
