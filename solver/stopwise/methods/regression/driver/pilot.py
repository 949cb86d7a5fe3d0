"""The pilot run, before any fit: which directions matter, where its value lies, and how large it is."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from stopwise.arrays import PILOT, Array, flat, stream
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.features import leads
from stopwise.methods.regression.sampling.paths import DriftMixture
from stopwise.methods.regression.sampling.quadrature import Frame
from stopwise.models.capabilities import (
    FiniteStates,
)

_RADII = np.array([0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 12, 14, 17])
"""Drifts that are tried along each direction, in standard deviations over the horizon."""
_RARE = 2.0
"""Payoffs that peak this far out, or further, are rare."""
_NEGLIGIBLE = 1e-4
"""A peak below this share of the highest is left to chance."""
_RARE_SHARE, _SPARE_SHARE, _TAIL_SHARE, _GUARD_SHARE = 0.6, 0.15, 0.8, 0.2
"""The shares of paths that are tilted: to rare payoffs that matter, to those that hardly do, to train a spline's tails,
and to check them."""
_PILOT_PATHS = 128
_OUTSHONE = 0.02
"""A drift is dropped if it shows less than this share of what plain paths already do."""
_FIRST_LINES = 24
_PROBES = 24
_NUDGE = 1e-3


@dataclass(frozen=True)
class Pilot:
    frame: Frame
    rare_drifts: Array
    training: DriftMixture | None
    valuation: DriftMixture | None
    central: float
    """Roughly the size of the price: half of what foresight would earn on plain paths."""
    dispersion: float
    """The size of what shocks add to it, weighted by their likelihood."""
    extreme: bool
    """Whether the states that matter would leave the range of float32."""


def pilot_run(problem: Problem, estimator: Estimator) -> Pilot:
    frame, lines = _frame(problem)
    found = _search(problem, estimator, frame, lines[:_FIRST_LINES])
    # Following every line costs assets², and is needed only to list the rare payoffs once some have shown.
    return _search(problem, estimator, frame, lines) if len(lines) > _FIRST_LINES and len(found.rare_drifts) else found


def _search(problem: Problem, estimator: Estimator, frame: Frame, lines: Array) -> Pilot:
    model, horizon, directions = problem.deal.model, problem.horizon, np.vstack([lines, -lines])
    drifts = (directions[:, None] * _RADII[:, None]).reshape(len(directions) * len(_RADII), model.drivers)
    plain_paths = _PILOT_PATHS if model.drivers else 0
    payoffs, state = drifted_payoffs(problem, np.vstack([np.zeros(model.drivers), drifts]), plain_paths)
    values, spots = np.nan_to_num(payoffs[1:].max(0), neginf=0), np.abs(state[: model.assets, : len(drifts) + 1, 0])
    values, noisy = np.split(values, [len(drifts) + 1])
    log_range = np.abs(np.log(np.where(spots > 0, spots, 1))).max(0, initial=0)
    scores = np.abs(values[1:] - values[0]).reshape(-1, len(_RADII)) * np.exp(-np.square(_RADII) / 2)
    # Some value comes from noise itself, as when a variance must stay up, and no constant drift shows it.
    seen = float(np.abs(noisy - noisy.mean()).mean()) if plain_paths else 0.0
    padded, dispersion = np.pad(scores, ((0, 0), (1, 1))), max(float(scores.max(initial=0)), seen)
    peaks = (
        (scores > padded[:, :-2]) & (scores >= padded[:, 2:]) & (scores > _NEGLIGIBLE * dispersion) & (_RADII >= _RARE)
    )
    if dispersion and _RADII[scores.max(0).argmax()] < _RARE:
        # Most of the value is in plain sight. A slower way to the same payoffs is no rare event; only larger ones are.
        peaks &= scores > 0.5 * scores.max(0)
    peaks &= scores > _OUTSHONE * seen
    drifts_apply = not problem.perpetual and not isinstance(model, FiniteStates)
    rare = drifts[peaks.ravel()] if drifts_apply else drifts[:0]
    training = valuation = DriftMixture.of(
        rare, _RARE_SHARE if scores[peaks].sum() > 0.2 * seen else _SPARE_SHARE, horizon
    )
    if len(estimator.features) == 1 and len(directions) and drifts_apply:
        if estimator.space.local:
            # A spline knows only where it has been trained, and in one dimension the tails are cheap to visit.
            reach = np.arange(2.0, max(np.linalg.norm(rare, axis=1).max(initial=0) + 3, 4.1), 2)
            training = DriftMixture.of(np.outer([*reach, *-reach], directions[0]), _TAIL_SHARE, horizon)
        valuation = valuation or DriftMixture.of(np.outer([_RARE, -_RARE], directions[0]), _GUARD_SHARE, horizon)
    reached = np.append(True, np.tile(_RADII, len(directions)) <= np.linalg.norm(rare, axis=1).max(initial=0) + 6)
    extreme = bool(log_range[reached].max() > 25)
    central = abs(float(noisy.mean() / 2 if plain_paths else values[0]))
    return Pilot(frame, rare, training, valuation, central, dispersion, extreme)


def _frame(problem: Problem) -> tuple[Frame, Array]:
    """The frame for children, and the unit vectors [line, normal] worth searching along, the likeliest first."""
    drivers = problem.deal.model.drivers
    if drivers <= 1:
        return Frame.even(drivers), np.eye(drivers)
    lead_slopes, factor_slopes = _slopes(problem)
    sensitivity = sum((each @ each.T / np.square(each).sum() for each in lead_slopes), 1e-9 * np.eye(drivers))
    sensitivity /= np.trace(sensitivity)
    values, vectors = np.linalg.eigh(sensitivity)
    leading, shares, mirror = vectors[:, -1], sensitivity.diagonal(), None
    if values[-1] > max(0.4, 1.3 * shares.max()):
        mirror = leading + np.copysign(np.eye(drivers)[0], leading[0])
        mirror /= np.linalg.norm(mirror)
        reflection = np.eye(drivers) - 2 * np.outer(mirror, mirror)
        shares = (reflection @ sensitivity @ reflection).diagonal()
    # A few probes can overlook a normal that matters elsewhere, so none is taken for nothing.
    evenness = 0.15 if values[-1] > 0.4 else 0.7 if drivers <= 12 else 1.0
    shares = (1 - evenness) * shares + evenness / drivers
    order = np.argsort(-shares, kind="stable")
    # The assets that the payoff feels most come first, in turn with those that move most and so could surprise it.
    felt = np.vecdot(factor_slopes @ sensitivity, factor_slopes)
    moving = np.resize(np.diag(problem.deal.model.log_moments(problem.horizon)[1]), len(felt))
    rank = np.minimum(*(np.argsort(np.argsort(-each, kind="stable")) for each in (felt, moving)))
    directions = np.vstack([leading, factor_slopes.sum(0), factor_slopes[np.argsort(rank, kind="stable")]])
    lengths = np.linalg.norm(directions, axis=1)
    directions = directions[lengths > 0] / lengths[lengths > 0, None]
    repeated = np.triu(np.abs(directions @ directions.T) > 0.98, 1).any(0)
    return Frame(shares[order], order, mirror), directions[~repeated]


def _slopes(problem: Problem) -> tuple[list[Array], Array]:
    """In one jump to a middle date, the gradients in the normals: of each lead at some probes, and of each factor."""
    model, drivers = problem.deal.model, problem.deal.model.drivers
    time = problem.nodes[len(problem.nodes) // 2].time or problem.horizon
    probes = stream(0, PILOT).standard_normal((drivers, _PROBES if drivers <= 100 else 6, 1))
    probes[:, 0] = 0
    normals = probes + _NUDGE * np.eye(drivers, drivers + 1, 1)[:, None]
    transition = model.transition(0, time, np.inf)
    factors = transition.apply(model.start[:, None, None], transition.shocks(normals)).factors
    scope = Scope(model, time, factors, problem.deal.script.opening)
    values = [
        np.nan_to_num(scope(lead) + np.zeros(factors.shape[1:]), posinf=0, neginf=0) for lead in leads(problem.deal)
    ]
    slopes = [(value[:, 1:] - value[:, :1]).T for value in values]
    of_factors = np.nan_to_num(factors[:, 0, 1:] - factors[:, 0, :1])
    of_factors /= np.maximum(np.linalg.norm(of_factors, axis=1, keepdims=True), 1e-300)
    return [each / np.abs(each).max() for each in slopes if each.any()] or [of_factors.T + 1e-9], of_factors


def drifted_payoffs(problem: Problem, drifts: Array, plain: int = 0) -> tuple[Array, Array]:
    """Follows paths of constant drift and no noise, and then so many plain ones.

    Returns what exercise on each node would bring in all, with a last row for never exercising; and the last state.
    """
    count, rng = len(drifts) + plain, stream(0, PILOT)
    state, paid, deflator, totals = problem.starts(count, float), np.zeros(count), np.ones(count), []

    def normals(years: float) -> Array:
        drifting = drifts.T * sqrt(years / problem.horizon)
        return np.concatenate([drifting, rng.standard_normal((len(drifting), plain))], axis=1)[..., None]

    for node in range(len(problem.nodes)):
        if node:
            step = problem.step(node - 1)
            shocks = (leg.transition.shocks(normals(leg.years)) for leg in step.legs if leg.transition)
            move = step.advance(state, shocks, strict=False)
            state, paid = move.state, paid + deflator * flat(move.flows)
            deflator = deflator * flat(move.deflator * move.survival)
        payoff = flat(problem.payoff(node, problem.scope(node, state, strict=False)))
        totals.append(paid + deflator * payoff)
    return np.nan_to_num([*totals, paid], nan=-np.inf, posinf=-np.inf, neginf=-np.inf), state
