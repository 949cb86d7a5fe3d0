"""Greeks by likelihood ratios on the children, where each step is one lognormal move.

For any functions V̂, the rule's value is V̂_0 plus the Bellman residuals E[V̂_(n+1) | X_n] - V̂_n(X_n), discounted and
summed until exercise. Hold V̂ and the rule fixed, and an input changes only the law of each move. So the derivative by
that law is the move's score, times V̂ on its children, plus the score times the small residuals that come after it.

Nothing of the contract or of the fit is differentiated. Digitals, barriers and the exercise decision need no
smoothing, and second derivatives are as unbiased as the first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise, takewhile
from math import ceil
from typing import Any

import numpy as np

from stopwise.arrays import OUTPUTS, Array, Value, flat, mix, stream, upright
from stopwise.executor import Task
from stopwise.methods.regression.costs import TASK_SECONDS
from stopwise.methods.regression.outputs.greeks.adjoints import Adjoints, diffusion, law
from stopwise.methods.regression.outputs.greeks.estimator import LEAST_REPLICATES, Fitted, GreekEstimator, Replicates
from stopwise.methods.regression.sampling.controlled import KNOT_WEIGHTS, KNOTS, ControlledRule
from stopwise.outputs.greeks import Sensitivity
from stopwise.simulation.lattice_paths import path_normals
from stopwise.simulation.quadrature import Frame

_FEW_PAIRS, _ROOT_PAIRS = 8, 512
"""Antithetic pairs of children: for a path, where V̂ varies along one direction alone, and for today."""
_BLOCKS, _LEAST_PATHS, _PAIRS_PER_REPLICATE = 8, 64, 2048
"""In one replicate. Where children are few, the noise is the paths' own, and a larger lattice of paths lessens it."""
_DOMINANT = 0.5
"""With less of the variance than this, the pilot run's main direction is mostly its own noise."""
_CROSSING = 2.0
"""In deviations: where a jump is taken to lie. At 0 or 1, the score of the mean or of the deviation would vanish."""
_CHUNK_VALUES = 1 << 17
_TAPE_VALUES = 1 << 23


@dataclass(frozen=True)
class Scores(GreekEstimator):
    fitted: Fitted

    @property
    def pairs(self) -> int:
        """A lattice needs about eight pairs for each asset before it beats random points by much."""
        assets = self.fitted.deal.model.assets if len(self.fitted.policy.features) > 1 else 1
        return _FEW_PAIRS * (1 if assets == 1 else 2 if assets == 2 else 4 if assets <= 6 else 8)

    @property
    def paths(self) -> int:
        return max(_PAIRS_PER_REPLICATE // self.pairs, _LEAST_PATHS)

    def least_seconds(self, wanted: list[Sensitivity]) -> float:
        return LEAST_REPLICATES * self._replicate_seconds + 2 * self.fitted.costs.overhead

    def tasks(self, wanted: list[Sensitivity], seconds: float, number: int) -> list[Task]:
        costs, assets = self.fitted.costs, self.fitted.deal.model.assets
        replicates = max(ceil(seconds / self._replicate_seconds), LEAST_REPLICATES)
        longest = max(TASK_SECONDS / 2, 4 * costs.overhead) / self._replicate_seconds
        in_memory = _TAPE_VALUES / (
            assets * (self.paths * (costs.dates + 1) + 2 * _ROOT_PAIRS + 2 * _BLOCKS * self.pairs + assets)
        )
        count = 2 * ceil(replicates / max(min(longest, in_memory), 1) / 2)
        return [partial(self._sample, wanted, ceil(replicates / count), number, task) for task in range(count)]

    def samples(self, wanted: list[Sensitivity], results: list[Any]) -> list[Replicates]:
        return results

    @property
    def _replicate_seconds(self) -> float:
        costs, assets = self.fitted.costs, self.fitted.deal.model.assets
        children = self.paths * costs.dates * 0.7 * (2 * self.pairs + len(KNOTS) + 3)
        return (children + 2 * _ROOT_PAIRS) * (costs.child + 4e-9) + (
            _ROOT_PAIRS + self.paths * costs.dates
        ) * assets * 4e-8

    def _sample(self, wanted: list[Sensitivity], replicates: int, *number: int) -> Replicates:
        rng = stream(self.fitted.deal.seed, OUTPUTS, 3, self.fitted.level, *number)
        found = _Batch(self, replicates, rng).adjoints()
        grains = np.abs(_Batch(self, 1, rng).of_one_crossing().greeks(wanted)) if self.fitted.jump else 0.0
        return Replicates(wanted, values := found.greeks(wanted), np.zeros_like(values), found.prices, grains=grains)


class _Batch:
    """Replicates that are simulated together. Paths are ordered by replicate, then by block."""

    def __init__(self, plan: Scores, replicates: int, rng: np.random.Generator) -> None:
        fitted, self.pairs, self.paths = plan.fitted, plan.pairs, plan.paths
        self.fitted, self.problem, self.replicates, self.rng = fitted, fitted.problem, replicates, rng
        self.model, self.dtype = diffusion(fitted.deal), fitted.sampling.dtype
        times = pairwise(node.time for node in self.problem.nodes)
        self.moves = {node: move for node, move in enumerate(times) if self.problem.step(node).transitions}
        self.found = Adjoints(fitted.deal, [*self.moves.values()], replicates)
        self.precision = np.linalg.inv(self.model.correlation)
        self.frame = self._frame()

    def adjoints(self) -> Adjoints:
        root = ControlledRule.of(self.frame, self.replicates, 1, _ROOT_PAIRS, self.rng, self.dtype)
        each, starts = np.arange(self.replicates), self.problem.starts(self.replicates, self.dtype)
        surprises = self._on_children(0, starts, root.normals, each) - self.fitted.holding
        self._add(0, root.masses(surprises), root.normals)
        self.found.payments[0.0, None] += self._paid_first(0, starts)
        held = {0: self.fitted.holding + root.residual(surprises, each) - self.found.prices}
        tape = self._walk(held) if len(self.problem.steps) > 1 else []
        # Backward, `later` is each path's residuals after the move, and `worth` the value of all that follows it.
        later, worth = np.zeros(self.replicates * self.paths), dict[int, Array]()
        for node, coordinates, residuals in reversed(tape):
            later += residuals
            self._add_paths(node, coordinates, later.reshape(self.replicates, -1) / self.paths)
            worth[node] = later.reshape(self.replicates, -1).mean(1)
        after: Value = np.zeros(self.replicates)
        for node in reversed(self.moves):
            onward = held.get(node, 0.0) + worth.get(node, 0.0)
            self.found.payments[self.moves[node][1], None] += onward - after
            after = onward
        return self.found

    def of_one_crossing(self) -> Adjoints:
        """What one of today's children adds by crossing a jump. A lattice may put as many past it in each replicate."""
        point: Array = np.zeros((self.model.assets, 1, 1), self.dtype)
        point[0] = _CROSSING
        self._add(0, np.array([self.fitted.jump / (2 * _ROOT_PAIRS)]), self.frame.to_normals(point))
        return self.found

    def _walk(self, held: dict[int, Array]) -> list[tuple[int, Array, Array]]:
        """Follows the rule, and scores each path's children. `held` gets the value of going on from each node.

        For each move it returns the node it leaves, its coordinates, and the residuals that come before the next.
        """
        problem, policy, paths = self.problem, self.fitted.policy, self.replicates * self.paths
        children = ControlledRule.of(self.frame, self.replicates, _BLOCKS, self.pairs, self.rng, self.dtype)
        state, ids, discount = problem.starts(paths, self.dtype), np.arange(paths), 1.0
        tape, upcoming = list[tuple[int, Array, Array]](), self._coordinates()
        for node in range(1, len(problem.steps)):
            step, shocks = problem.step(node - 1), []
            if step.transitions:
                tape.append((node - 1, coordinates := next(upcoming), np.zeros(paths)))
                shocks = [step.transitions[0].shocks(self.frame.to_normals(coordinates[:, ids, None]))]
            move = step.advance(state, shocks)
            payoff, continuation = map(flat, policy.values(problem, node, move.state, move.survival))
            going = np.logical_not(problem.decision.exercises(payoff, continuation)) & (flat(move.survival) != 0)
            going = np.flatnonzero(going & np.ones(len(ids), bool))
            if not len(going):
                break
            # Residuals start from V̂, which exceeds q̂ on a path that goes on with no payoff where the fit is negative.
            continuation = (problem.decision.value(payoff, continuation) + np.zeros(len(ids)))[going]
            state, ids, discount = move.state.take(going, axis=1), ids[going], discount * move.discount
            if node in self.moves:
                # A path takes its replicate's blocks in turn, since a block errs alike on every date.
                blocks = ids // self.paths * _BLOCKS + (ids * _BLOCKS // self.paths + node) % _BLOCKS
                surprises = self._on_children(node, state, children.normals, blocks) - upright(continuation)
                residuals = children.residual(surprises, blocks)
                tape[-1][2][ids] = discount * residuals
                by_block = np.zeros((self.replicates * _BLOCKS, surprises.shape[1]))
                firsts = np.flatnonzero(np.diff(blocks, prepend=-1))
                by_block[blocks[firsts]] = np.add.reduceat(surprises, firsts)
                self._add(node, children.masses(by_block * (discount / self.paths)), children.normals)
                onward = continuation + residuals - self._paid_first(node, state)
                held[node] = discount / self.paths * np.bincount(ids // self.paths, onward, self.replicates)
        return tape

    def _coordinates(self) -> Iterator[Array]:
        """For each move. Neighbouring paths share the one along the main direction, so each is the other's control."""
        sharing = min(self.model.assets, 2)
        for main in path_normals(
            [*self.moves.values()], 1, self.replicates, self.paths // sharing, self.rng, self.dtype
        ):
            others = self.rng.standard_normal((self.model.assets - 1, self.replicates * self.paths), self.dtype)
            yield np.concatenate([main.reshape(1, -1).repeat(sharing, axis=1), others])

    def _add_paths(self, node: int, coordinates: Array, later: Array) -> None:
        """Scores the paths' own move by their later residuals [replicate, path].

        The score's mean given the shared coordinate goes with the residuals themselves, and the rest of it with their
        difference from the neighbour's.
        """
        coordinates = coordinates.reshape(-1, *later.shape)
        moments = np.vecdot(later, coordinates[0]), np.vecdot(later, np.square(coordinates[0]) - 1) / 2
        masses = KNOT_WEIGHTS * (np.outer(moments[0], KNOTS) + np.outer(moments[1], KNOTS**2 - 1))
        points = np.zeros((len(coordinates), *masses.shape), self.dtype)
        points[0] = KNOTS
        if self.model.assets > 1:
            neighbours = later.reshape(self.replicates, -1, 2)[..., ::-1].reshape(later.shape)
            masses, points = np.concatenate([masses, later - neighbours], 1), np.concatenate([points, coordinates], 2)
        self._add(node, masses, self.frame.to_normals(points))

    def _add(self, node: int, masses: Array, normals: Array) -> None:
        """Adds Σ mass x score over each replicate's points, for every parameter of the move that leaves this node.

        With correlated normals w, u = C⁻¹ w and deviations s, the scores are u_i / s_i for a mean,
        (u_i w_i - 1) / s_i for a deviation, and u_i u_j - C⁻¹_ij for a correlation.
        """
        found, masses = self.found, masses.reshape(self.replicates, -1)
        total, deviation = masses.sum(1)[:, None], self._deviations[node]
        correlated = self.model.correlator(normals.reshape(-1, *masses.shape))
        u = mix(self.precision, correlated).swapaxes(0, 1)
        weighted = u * masses[:, None].astype(self.dtype)
        by_mean = weighted.sum(2) / deviation
        by_deviation = (np.vecdot(weighted, correlated.swapaxes(0, 1)) - total) / deviation
        found.add_move(self.moves[node], by_mean[..., None], by_deviation[..., None])
        if node and found.correlation is None:
            return
        second = weighted @ u.swapaxes(1, 2) - total[..., None] * self.precision
        if found.correlation is not None:
            found.correlation += second
        if not node:  # moving today's log spots is moving the first mean
            found.gradient += by_mean
            found.hessian += second / np.outer(deviation, deviation)

    def _on_children(self, node: int, parents: Array, normals: Array, blocks: Array) -> Array:
        """The step's flows plus the discounted V̂ after it, as [parent, child]."""
        step = self.problem.step(node)
        values: Array = np.empty((len(blocks), normals.shape[2]), self.dtype)
        shocks = step.transitions[0].shocks(normals)
        size = max(_CHUNK_VALUES // (max(len(parents), 4) * normals.shape[2]), 1)
        for start in range(0, len(blocks), size):
            chunk = slice(start, start + size)
            move = step.advance(parents[:, chunk], [shocks.take(blocks[chunk], axis=1)])
            value = self.fitted.policy.value(self.problem, node + 1, move.state, move.survival)
            values[chunk] = move.flows + move.discount * move.survival * value
        return values

    def _paid_first(self, node: int, state: Array) -> Value:
        """What a step pays before its move, and so does not discount."""
        step = self.problem.step(node)
        first = replace(step, legs=tuple(takewhile(lambda leg: not leg.transition, step.legs)))
        return flat(first.advance(state, ()).flows)

    @cached_property
    def _deviations(self) -> dict[int, Array]:
        return {node: law(self.model, move, self.model.start[:, None])[1][:, 0] for node, move in self.moves.items()}

    def _frame(self) -> Frame:
        """Coordinates whose first lies along the slope of V̂ on the first date."""
        axes, frame = np.eye(self.model.assets), self.fitted.sampling.frame
        shares = frame.shares if frame.shares[0] > _DOMINANT else Frame.even(len(axes)).shares
        probes: Array = np.concatenate([axes, -axes], axis=1)[:, None].astype(self.dtype)
        up, down = np.split(self._on_children(0, self.problem.starts(1, self.dtype), probes, np.zeros(1, int))[0], 2)
        slope = (up - down) / (np.abs(up - down).max() or 1) + 1e-9 * axes[0]
        mirror = axes[0] + np.copysign(1, slope[0]) * slope / np.linalg.norm(slope)
        return Frame(shares, np.arange(len(axes)), mirror / np.linalg.norm(mirror))
