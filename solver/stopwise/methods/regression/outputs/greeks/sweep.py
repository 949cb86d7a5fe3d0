"""Greeks by one reverse sweep along plain paths, where the contract or the model takes many moves between decisions.

Likelihood ratios grow noisy as moves grow short, and pathwise derivatives do not. Each path keeps its stopping time.
The sweep carries λ, the derivative of the path's cash by its log spots, back through the formulas and the moves.
Jumps enter through their conditions, as `tape` finds them. Second derivatives are E[λ x score] over the first moves.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import OUTPUTS, Array, Value, by_point, flat, late_import, mix, stream
from stopwise.contracts.events import Action
from stopwise.contracts.expressions.extremes import LOWS
from stopwise.contracts.expressions.gradient import Gradient, has_slope
from stopwise.contracts.expressions.tree import Node
from stopwise.executor import Task
from stopwise.methods.regression.outputs.greeks.adjoints import Adjoints, Period, diffusion
from stopwise.methods.regression.outputs.greeks.estimator import LEAST_REPLICATES, Fitted, GreekEstimator, Replicates
from stopwise.methods.regression.outputs.greeks.legs import LEAST_MOVES, legs_of
from stopwise.methods.regression.outputs.greeks.tape import Date, OnTheBarrier, ShiftedScope, Tape, TooManySegments
from stopwise.models.capabilities import Dividends
from stopwise.outputs.greeks import Sensitivity
from stopwise.simulation.lattice_paths import path_normals

_BAND = 0.5
"""In standard deviations. Box kernels of this half-width and of half of it are extrapolated to no width."""
_NEXT_TERM, _KERNEL_DOUBT = 4.0, (0.1, 0.5)
"""What the extrapolation leaves is to it about as it is to the Greek. So many times that counts, within limits."""
_TASKS_PER_PROBE = 4
"""The extrapolation is far less noisy than the Greeks, so a few of the paths will do to measure it."""
_WINDOW = 0.1
"""Under a local volatility, the share of the life over which second derivatives may be averaged."""
_TAPE_VALUES, _MOST_PAIRS = 20_000_000, 1024
_DATE_VALUES = 1 << 18
"""With more spots on one date, the passes over them leave the cache."""
_FEW_ROWS = 6
_GROUPS = 8
"""Replicates in a task."""
_LEAST_TASKS = 2 * ceil(LEAST_REPLICATES / _GROUPS / 2)
_DIVIDEND_STEP = 1e-3
_kernels = late_import("stopwise.methods.regression.outputs.greeks.sweep_kernel")

Seeds = dict[int, list[tuple[Node, Array]]]
"""By the number of a scope's first action: inequalities, each with the weights of its left side less its right."""


class _Step(NamedTuple):
    """What the reverse sweep needs of a move. Arrays are [asset, path, 1]."""

    start: Array
    correlated: Array
    by_spot: Value
    by_normal: Value


class _Extreme(NamedTuple):
    """The adjoints of some spots' extremes, where they are not 0. Each belongs to the date that set the extreme."""

    places: Array
    spots: Array
    adjoints: Array

    @staticmethod
    def of(spots: Array, adjoint: Array) -> "_Extreme":
        places = np.flatnonzero(adjoint)
        return _Extreme(places, spots.take(places), adjoint.take(places))

    def pass_on(self, spots: Array, adjoint: Array) -> bool:
        """Adds them to the adjoint of a date with these spots. Says if there were any."""
        own = spots.take(self.places) == self.spots
        adjoint.flat[self.places[own]] += self.adjoints[own]
        return bool(own.any())


@dataclass(frozen=True)
class Sweep(GreekEstimator):
    fitted: Fitted
    moves: int
    band: float = _BAND

    decides_afresh = False

    def least_seconds(self, wanted: list[Sensitivity]) -> float:
        return _LEAST_TASKS * self._task_seconds

    def tasks(self, wanted: list[Sensitivity], seconds: float, number: int) -> list[Task]:
        count = 2 * max(round(seconds / self._task_seconds / 2), 1)
        return [partial(self._sample, wanted, number, task) for task in range(count)]

    def samples(self, wanted: list[Sensitivity], results: list[Any]) -> list[Replicates] | None:
        return results if all(results) else None

    def narrowed(self, names: list[str], factor: float) -> "Sweep":
        return replace(self, band=self.band / factor)

    @cached_property
    def _size(self) -> tuple[int, int]:
        """The numbers on one path's tape, and the paths in a replicate."""
        model = diffusion(self.fitted.deal)
        values = model.assets * (self.moves if model.lognormal else 2 * max(self.moves, LEAST_MOVES))
        most = min(_TAPE_VALUES // values, _DATE_VALUES // model.assets)
        pairs = min(max(most // (2 * _GROUPS), 2), _MOST_PAIRS)
        return values, 1 << pairs.bit_length()

    @property
    def _task_seconds(self) -> float:
        values, paths = self._size
        return _GROUPS * paths * values * 1.4e-8 + 3e-4 * self.moves

    def _sample(self, wanted: list[Sensitivity], *number: int) -> Replicates | None:
        rng = stream(self.fitted.deal.seed, OUTPUTS, 4, self.fitted.level, *number)
        try:
            batch = _Batch(self.fitted, self._size[1], self.band, rng)
        except OnTheBarrier:
            return None
        inner = np.abs(batch.run.jumps.at) < batch.run.band / 2
        correction = (2 * inner - 1) / (6 * batch.run.band)  # a third of the narrow kernel less the wide one
        found, stretch = batch.adjoints(inner / batch.run.band + correction, smooth=True)
        values = found.greeks(wanted)
        kernel: Value = np.nan if len(inner) else 0.0
        if len(inner) and number[-1] % _TASKS_PER_PROBE == 0:
            kernel = batch.adjoints(correction, smooth=False)[0].greeks(wanted)
            ratios = np.nan_to_num(np.abs(kernel.mean(1) / values.mean(1)))
            kernel *= np.clip(_NEXT_TERM * ratios, *_KERNEL_DOUBT)[:, None]
        doubts = np.array([_step_share(each, batch, stretch) for each in wanted])
        return Replicates(wanted, values, kernel + np.zeros_like(values), found.prices, doubts)


def _step_share(greek: Sensitivity, batch: "_Batch", stretch: float) -> float:
    """The share of a Greek that a local volatility's change over a move, or over the window, leaves in doubt."""
    deal = batch.fitted.deal
    if batch.model.lognormal or greek.name == "delta":
        return 0.0
    if greek.other or greek.name == "theta":
        return stretch / 2
    years = deal.horizon if greek.factor.pillar is None else deal.clock.time(greek.factor.pillar, "/model")
    return min(max(end - start for start, end in batch.moves) / years / 2, 1.0)


def _run(fitted: Fitted, dates: list[Date], band: float) -> Tape:
    try:
        return Tape(fitted, dates, band)
    except TooManySegments:
        pass  # out of the handler, so that the failed run's arrays are freed
    return _run(fitted, dates, band / 4)


class _Batch:
    """Antithetic paths, ordered by replicate, and the contract's run along them."""

    def __init__(self, fitted: Fitted, paths: int, band: float, rng: np.random.Generator) -> None:
        self.fitted, self.model, self.paths = fitted, diffusion(fitted.deal), paths
        self.legs = legs_of(fitted.deal, fitted.level)
        self.moves = [leg.move for leg in self.legs if leg.transition]
        self.precision = np.linalg.inv(self.model.correlation)
        self.steps: dict[int, _Step] = {}
        self.dividends: dict[int, Array] = {}
        """By leg: the derivative of the log spots after a dividend by those before it."""
        dates = list(self._simulate(rng))
        self.run = _run(fitted, dates, band)

    def _simulate(self, rng: np.random.Generator) -> Iterator[Date]:
        model, dtype = self.model, self.fitted.sampling.dtype
        spots = self.fitted.problem.starts(_GROUPS * self.paths, dtype)[: model.assets]
        normals = iter(path_normals(self.moves, model.assets, _GROUPS, self.paths // 2, rng, dtype))
        watched = defaultdict[int | None, list[Array]](list)
        for number, (move, transition, instant, node, group, side) in enumerate(self.legs):
            if transition:
                half = model.correlator(next(normals))
                correlated = np.concatenate([half, -half], axis=2).reshape(spots.shape)
                returns, *slopes = transition.sloped_returns(spots, correlated)
                self.steps[number] = _Step(spots, correlated, *slopes)
                spots = spots * np.exp(returns, out=returns)
            if instant.dividend and isinstance(model, Dividends):
                higher, spots = (model.ex_dividend(instant.time, spots * scale) for scale in (1 + _DIVIDEND_STEP, 1))
                self.dividends[number] = np.where(spots > 0, (higher / spots - 1) / _DIVIDEND_STEP, 0)
            if group is not None and side is None:
                watched[group].append(spots)
            seen = spots if side is None else reduce(np.minimum if side == LOWS else np.maximum, watched[group])
            yield Date(instant, node, seen, model.discount(0, move[1]))

    def adjoints(self, kernel: Array, smooth: bool) -> tuple[Adjoints, float]:
        """From the jumps with these weights, and if `smooth` from the formulas' own slopes too.

        With them comes how far the moves within the window stretch a change of the spots, typically.
        """
        run, found = self.run, Adjoints(self.fitted.deal, self.moves, _GROUPS)
        weights = kernel * run.jumps.size
        dates = np.array([each.date for each in run.conditions], int)[run.jumps.cause]
        bounds = np.searchsorted(dates, np.arange(len(self.legs) + 1))
        adjoint = np.zeros_like(run.dates[0].spots)
        memory = {row: np.zeros_like(adjoint[0]) for row in run.rows}
        hessian, variance, stretch = found.hessian, np.zeros(self.model.assets), 0.0
        window: list[tuple[_Step, Array]] = []
        by_extreme = defaultdict[int | None, list[_Extreme]](list)
        for number, leg in reversed(list(enumerate(self.legs))):
            jumps = slice(bounds[number], bounds[number + 1])
            here = adjoint if leg.side is None else np.zeros_like(adjoint)
            bends = self._pull_date(number, here, memory, found if smooth else None)
            bends |= self._pull_jumps(number, here, memory, jumps, weights[jumps])
            if leg.side is not None:
                by_extreme[leg.group].append(_Extreme.of(run.dates[number].spots, here))
            elif leg.group is not None:
                bends |= sum(each.pass_on(run.dates[number].spots, adjoint) for each in by_extreme[leg.group]) > 0
            if number in self.dividends:
                adjoint *= self.dividends[number]
            # The second derivative is a martingale until the first date on which anything depends on the spots.
            late = not self.model.lognormal and leg.move[1] > _WINDOW * self.fitted.deal.horizon
            if bends or late or number in self.dividends:
                window = []
            if step := self.steps.get(number):
                self._deposit(leg.move, step, adjoint, found)
                window.append((step, adjoint.copy() if np.ndim(step.by_spot) or not window else window[-1][1]))
                if np.ndim(step.by_spot):
                    adjoint *= 1 + step.by_spot
        found.gradient = self._by_replicate(adjoint).mean(2, dtype=float)
        for step, later in window:
            deviation = np.mean(step.by_normal, axis=(1, 2))
            centred = self._by_replicate(later - later.mean(1, keepdims=True))
            hessian += centred @ self._by_replicate(mix(self.precision, step.correlated)).swapaxes(1, 2) * deviation
            variance += deviation**2
            stretch += np.mean(np.square(step.by_spot))
        hessian = hessian / variance / self.paths
        found.hessian = (hessian + hessian.swapaxes(1, 2)) / 2
        return found, float(np.sqrt(stretch))

    def _pull_date(self, number: int, adjoint: Array, memory: dict[int, Array], found: Adjoints | None) -> bool:
        """Takes the adjoints back through a date, and with `found` adds its payments'. Says if it bends the value."""
        run, date = self.run, self.run.dates[number]
        events = [event for event, _ in date.instant.events]
        decides = date.node is not None and run.problem.is_decision(date.node)
        remembers = any(row in run.rows for event in events for row, _ in event.assign)
        if not (remembers or (found and (decides or any(event.pay for event in events)))):
            return decides
        gradient, bends = Gradient(date.spots, run.rows), decides or remembers
        gradient.state.update(memory)
        actions = run.actions(number, date.spots, run.states[number])[0]
        for action in actions if found else ():
            if action.weight is not None and found:
                paid = action.weight * action.scope.checked(action.formula)
                found.payments[date.instant.time, action.paid_at] += flat(paid).reshape(_GROUPS, -1).mean(1)
                bends |= has_slope(action.formula.root, run.rows)
        _pull(gradient, actions, found is not None, {})
        adjoint += gradient.spots * date.spots
        for row, each in memory.items():
            each[:] = gradient.state[row]
        return bends

    def _pull_jumps(self, number: int, adjoint: Array, memory: dict[int, Array], jumps: slice, weights: Array) -> bool:
        """Adds each jump's weight times the gradient of the b at which it lies."""
        if not len(weights):
            return False
        run, paths, causes = self.run, self.run.jumps.path[jumps], self.run.jumps.cause[jumps]
        spots = run.dates[number].spots[:, paths]
        gradient, seeds = Gradient(spots, run.rows), Seeds()
        for cause in np.unique(causes):
            _, action, node, row, scale = run.conditions[cause]
            weight = np.zeros((node.size or 1, len(paths), 1))
            weight[row, :, 0] = (causes == cause) * weights / scale
            seeds.setdefault(action, []).append((node, weight))
        _pull(gradient, run.actions(number, spots, run.states[number][:, paths])[0], False, seeds)
        np.add.at(adjoint.swapaxes(0, 1), paths, (gradient.spots * spots).swapaxes(0, 1))
        for row, each in memory.items():
            np.add.at(each, paths, gradient.state[row])
        return True

    def _deposit(self, move: Period, step: _Step, adjoint: Array, found: Adjoints) -> None:
        """Adds the derivatives by one move's mean, deviation and correlation, on the node nearest each path."""
        span, by_mean, correlated = found.spans[move], self._by_replicate(adjoint), self._by_replicate(step.correlated)
        if span.nodes == 1:
            sums = np.array([by_mean.sum(2), np.vecdot(by_mean, correlated)])[..., None]
        else:
            sums = np.zeros((2, _GROUPS, self.model.assets, span.nodes))
            logs = by_point(np.log(step.start))
            _kernels().onto_nodes(sums, logs, span.lowest, span.spacing, by_point(adjoint), by_point(step.correlated))
        found.add_move(move, *(sums / self.paths))
        if found.correlation is not None:
            second = _outer_sums(self._by_replicate(adjoint * step.by_normal), correlated) @ self.precision
            found.correlation += (second + second.swapaxes(1, 2)) / (2 * self.paths)

    def _by_replicate(self, values: Array) -> Array:
        """[replicate, asset, path]."""
        return values.reshape(len(values), _GROUPS, -1).swapaxes(0, 1)


def _pull(gradient: Gradient, actions: list[Action[ShiftedScope]], payments: bool, seeds: Seeds) -> None:
    """Goes back through a date's actions, one scope at a time. A scope's assignments all read the state before it."""
    for scope in reversed(dict.fromkeys(action.scope for action in actions)):
        own = [action for action in actions if action.scope is scope]
        assigned = [(action, gradient.state.pop(action.row, None)) for action in own if action.row is not None]
        paid = [(action, action.weight) for action in own if payments]
        for action, weight in [*assigned, *paid]:
            if weight is not None:
                gradient.add(scope, action.formula.root, weight)
        for node, weight in seeds.get(scope.action, ()):
            gradient.add(scope, node.args[0], weight if node.size else weight[0])
            gradient.add(scope, node.args[1], -weight if node.size else -weight[0])


def _outer_sums(left: Array, right: Array) -> Array:
    """[replicate, asset, asset], summed over the paths. A matrix product is slow on so few rows as a note has."""
    return np.vecdot(left[:, :, None], right[:, None]) if left.shape[1] <= _FEW_ROWS else left @ right.swapaxes(1, 2)
