"""Which directions of the model's normals the contract is most sensitive to."""

import numpy as np

from stopwise.arrays import PILOT, Array, stream
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.features import leads
from stopwise.simulation.quadrature import Frame

_PROBES = 24
_NUDGE = 1e-3


def frame_and_lines(problem: Problem) -> tuple[Frame, Array]:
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
    # At the first probe like assets tie, so that all of them would seem to move a maximum together.
    slopes = [(value[1:, 1:] - value[1:, :1]).T for value in values]
    of_factors = np.nan_to_num(factors[:, 0, 1:] - factors[:, 0, :1])
    of_factors /= np.maximum(np.linalg.norm(of_factors, axis=1, keepdims=True), 1e-300)
    return [each / np.abs(each).max() for each in slopes if each.any()] or [of_factors.T + 1e-9], of_factors
