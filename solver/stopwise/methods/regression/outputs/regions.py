"""Where the fitted policy exercises, along one line through the state space."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stopwise.arrays import Array, flat
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.outputs.advantage import Check
from stopwise.outputs.exercise import agreeing, bands, between, crossing, knock_outs, last_true, stretches, tie
from stopwise.problem.step import Leg, Step
from stopwise.simulation.paths import Walk
from stopwise.spec.result import Band

_POINTS = 801
_FAR = 3.0
"""Barriers are looked for this many times further out than the line goes over the contract's whole life."""
_PROBES, _BLOCKS, _SIGNIFICANT = 9, 6, 4.0
"""So many points of each stretch are checked, each with so many blocks of children, at so many standard errors."""
_CLOSED = 1e6
"""The loss that stands for a closed right, in multiples of the contract's scale, so that slopes stay finite."""


@dataclass(frozen=True)
class Regions:
    variable: str
    bands: dict[int, list[Band]]
    """By node."""
    opposing: dict[int, list[Band]]
    """Where the opponent stops, in a game."""


def regions(
    problem: Problem, check: Check | None, walk: Walk, head_start: float, now: bool, called: bool = False
) -> Regions:
    """Along whichever of the model's lines meets the most regions, as far out as the fit was trained.

    Training paths were as spread out today as after `head_start` years. The contract's own state is the median of
    `walk`'s paths on each date. `now` is whether to exercise today. If nothing comes later, `check` is None.
    """
    model, sign, found = problem.deal.model, problem.deal.script.sign, dict[str, Regions]()
    reach = np.linspace(-1, 1, _POINTS) * (3.5 if check is None or len(check.policy.features) == 1 else 3.0)
    for node in range(1 if problem.perpetual else len(problem.nodes)):
        if node and len(walk.state) > model.factors:
            walk.advance(problem.step(node - 1))
        memory = np.median(walk.state[model.factors :], axis=1, keepdims=True)
        time = problem.nodes[node].time
        lines = model.lines(time, time + head_start, reach)
        further = model.lines(time, max(problem.horizon, head_start), _FAR * reach[[0, -1]])
        for name, line in lines.items():
            # Beyond the line's ends there is no fit, but there may be a barrier.
            axis, factors = (
                np.concatenate([far[..., :1], near, far[..., -1:]], axis=-1)
                for near, far in zip(line, further[name], strict=True)
            )
            state = np.concatenate([factors[..., None], memory + np.zeros((1, len(axis), 1))])
            along = found.setdefault(name, Regions(name, {}, {}))
            for side, by_node, today in ((sign, along.bands, now), (-sign, along.opposing, called)):
                if problem.may_stop(node, side):
                    by_node[node] = _bands(problem, check, node, axis, state, today, opposing=side != sign)
    return max(found.values(), key=lambda line: sum(map(bool, (*line.bands.values(), *line.opposing.values()))))


def _bands(
    problem: Problem, check: Check | None, node: int, axis: Array, state: Array, now: bool, opposing: bool
) -> list[Band]:
    """The first and last points lie far beyond the others, and take after their neighbours unless the contract ends."""
    alive = _survives(problem, node, state)
    stops = _calls if opposing else _exercises
    exercises, advantage = (
        np.pad(each, 1, "edge") for each in stops(problem, check, node, state[:, 1:-1], alive[1:-1], now)
    )
    exercises &= alive

    def edge(index: int) -> float:
        if alive[index - 1] == alive[index]:
            return between(axis, index, crossing(advantage, index))
        return between(axis, index, last_true(partial(_survives, problem, node), state[:, index - 1 : index + 1]))

    return bands(exercises, edge)


def _exercises(
    problem: Problem, check: Check | None, node: int, state: Array, alive: Array, now: bool
) -> tuple[Array, Array]:
    """Where exercise is best, and by how much."""
    payoff, continuation = (each + np.zeros(len(alive)) for each in _values(problem, check, node, state))
    ceiling = flat(problem.ceiling(node, state))
    advantage = payoff - np.minimum(continuation, ceiling)
    exercises = (
        problem.decision.exercises(payoff, continuation) & (payoff - continuation > tie(problem.deal, payoff)) & alive
    )
    if check and check.applies(node) and (node or problem.perpetual):
        exercises = _confirmed(check, node, state, payoff, payoff - continuation, exercises, alive)
    exercises |= (payoff >= ceiling) & alive
    if not node and not problem.deal.on_own_paths:
        model = problem.deal.model
        exercises = agreeing(exercises, int(np.abs(state[: model.factors, :, 0].T - model.start).sum(1).argmin()), now)
    return exercises, advantage


def _calls(
    problem: Problem, check: Check | None, node: int, state: Array, alive: Array, now: bool
) -> tuple[Array, Array]:
    """Where the opponent's stopping is best, even if the decider then exercises, and by how much."""
    ceiling = flat(problem.ceiling(node, state)) + np.zeros(len(alive))
    advantage = np.maximum(_values(problem, check, node, state)[1] - ceiling, -_CLOSED * problem.deal.scale)
    return (advantage > tie(problem.deal, np.nan_to_num(ceiling, posinf=0))) & alive, advantage


def _values(problem: Problem, check: Check | None, node: int, state: Array) -> tuple[Array, Array]:
    """The payoff and the continuation value. Today has no fit, so children give its; the caller's paths have none."""
    if check and (node or problem.perpetual):
        payoff, continuation = check.policy.values(problem, node, state)
        return flat(payoff), flat(continuation)
    scope = problem.scope(0, state)
    if check is None:
        continuation = flat(problem.last_continuation(scope))
    else:
        continuation = (
            np.inf if problem.deal.on_own_paths else check.continuation(0, state, np.zeros(state.shape[1], int))
        )
    return flat(problem.payoff(0, scope)), continuation


def _survives(problem: Problem, node: int, state: Array) -> Array:
    """Where the events of the node's own date leave the contract alive to be exercised."""
    instant = problem.nodes[node]
    checked = (*instant.events, *knock_outs(problem.deal, instant.time))
    events = Leg(None, 0.0, replace(instant, dividend=False, events=checked))
    move = Step(problem.deal.model, 1, (events,)).advance(state, (), strict=False)
    return flat(move.survival) + np.zeros(state.shape[1]) > 0


def _confirmed(
    check: Check, node: int, state: Array, payoff: Array, advantage: Array, exercises: Array, alive: Array
) -> Array:
    """Drops the bands that children do not confirm, and fills the gaps beside a band that they do not confirm either.

    They confirm a band if somewhere in it they find a gain well above their own noise. They confirm a gap only if they
    also come close to the fit there, since a fit that is too high on the next date misleads them too.
    """
    spans, cleaned = stretches(exercises + 2 * alive), exercises.copy()
    if not exercises.any():
        return cleaned
    probes = np.array([np.linspace(start, end - 1, _PROBES).astype(int) for start, end in spans])
    blocks, points = np.broadcast_arrays(np.arange(_BLOCKS)[:, None, None], probes)
    gains = payoff[probes] - check.continuation(node, state[:, points.ravel()], blocks.ravel()).reshape(points.shape)
    gain, least = gains.mean(0), tie(check.problem.deal, payoff[probes])
    is_band = gain > _SIGNIFICANT * gains.std(0, ddof=1) / np.sqrt(_BLOCKS) + least
    is_gap = -gain > 2 * np.abs(gain - advantage[probes]) + least
    confirmed = np.where(exercises[probes], is_band, is_gap).any(1)
    doubtful = [span for span, sure in zip(spans, confirmed, strict=True) if not sure]
    for start, end in doubtful:
        cleaned[start:end] = False
    for start, end in doubtful:
        pays = (
            check.problem.decision.exercises(payoff[start:end], -np.inf) & (payoff[start:end] != 0) & alive[start:end]
        )
        beside = [cleaned[index] for index in (start - 1, end) if 0 <= index < len(cleaned) and alive[index]]
        cleaned[start:end] = pays.all() and bool(beside) and all(beside)
    return cleaned
