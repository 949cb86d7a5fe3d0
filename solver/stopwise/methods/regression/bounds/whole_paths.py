"""The value of a contract that leaves nothing to decide before its end, from whole paths on lattices, with no fit."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import ceil

import numpy as np

from stopwise.arrays import BIAS, CERTIFYING, Array, flat, mix, stream
from stopwise.contracts.barriers import Barrier
from stopwise.methods.regression.discrete import SUBSTEPS, Problem, discretised
from stopwise.methods.regression.fit.policy import UNFITTED
from stopwise.models.capabilities import TimeStepped
from stopwise.problem.bridge import Bridge, Ends
from stopwise.problem.deal import Deal
from stopwise.problem.step import Leg, Step
from stopwise.simulation.lattice_paths import path_normals
from stopwise.simulation.quadrature import ROW, pairwise_normals

HALVINGS = 2
"""From the coarser grid of a pair to the finer, whose steps are then as short as `SUBSTEPS` would make them."""
MOST_NORMALS, _MOST_PATHS = 1 << 22, 1 << 13
"""In one batch of replicates. With more paths, their state leaves the cache."""
_DIMENSION = 64
"""Of the lattice. A note's coupons and calls depend on the shape of each path, and not only on where it ends."""


def replicates(deal: Deal, level: int, paired: bool, dtype: type, points: int, count: int, number: int) -> Array:
    """[mean or range, replicate], of the value of not exercising today.

    If `paired`, it is of what the shorter steps of a pair add to that.
    """
    chosen, rng = problems(deal, level, paired), stream(deal.seed, BIAS if paired else CERTIFYING, level, number, 0)
    batch = max(min(MOST_NORMALS // normals_held(chosen[-1]), _MOST_PATHS) // points, 1)
    sizes = map(len, np.array_split(range(count), ceil(count / batch)))
    values = np.hstack([_on_the_same_paths(chosen, dtype, size, points, rng.spawn(1)[0]) for size in sizes])
    values = values[1] - values[0] if paired else values[0]
    return np.array([values.mean(1, dtype=float), np.ptp(values, axis=1)])


@lru_cache(maxsize=4)
def problems(deal: Deal, level: int, paired: bool) -> tuple[Problem, ...]:
    """Each is one step. A grid is paired with a coarser one, and a scheme with its substeps, which keep stretches."""
    if not paired or deal.grid_order:
        return tuple(discretised(deal, each, european=True) for each in [level - HALVINGS] * paired + [level])
    assert isinstance(deal.model, TimeStepped)
    cuts = (replace(deal, model=deal.model.cut_finer(each, SUBSTEPS)) for each in (1, SUBSTEPS))
    return tuple(Problem.of(each, level, european=True) for each in cuts)


def normals_held(problem: Problem) -> int:
    """By one path at once."""
    transitions = problem.steps[0].transitions
    return len(transitions) * problem.deal.model.drivers + max(each.extra for each in transitions)


def _on_the_same_paths(
    chosen: Sequence[Problem], dtype: type, count: int, points: int, rng: np.random.Generator
) -> Array:
    """[problem, replicate, point]. Each leg of the first problem is a run of the last one's."""
    finest = _moving(chosen[-1])
    moves = [(leg.instant.time - leg.years, leg.instant.time) for leg in finest]
    normals = path_normals(moves, chosen[-1].deal.model.drivers, count, points, rng, dtype, _DIMENSION)
    normals = normals.reshape(*normals.shape[:2], -1, 1)
    values = [_values(each, _summed(normals, finest, _moving(each)), deepcopy(rng)) for each in chosen]
    return np.reshape(values, (len(chosen), count, points))


def _moving(problem: Problem) -> list[Leg]:
    return [leg for leg in problem.steps[0].legs if leg.transition]


def _summed(normals: Array, fine: list[Leg], coarse: list[Leg]) -> Array:
    """The normals of the coarse legs, along the same Brownian motion."""
    if len(fine) == len(coarse):
        return normals
    middles, years = np.array([(leg.instant.time - leg.years / 2, leg.years) for leg in fine]).T
    within = np.searchsorted([leg.instant.time for leg in coarse], middles) == np.arange(len(coarse))[:, None]
    return mix(np.sqrt(within * years / (within @ years)[:, None]), normals)


def _values(problem: Problem, normals: Array, rng: np.random.Generator) -> Array:
    paths, dtype = normals.shape[2], normals.dtype.type
    step = _tossed_once(problem.steps[0], paths, rng)

    def shocks() -> Iterator[Array]:
        for transition, own in zip(step.transitions, normals, strict=True):
            count = transition.extra
            extras = pairwise_normals(count, (paths // ROW, ROW), rng, dtype) if count else own[:0]
            yield transition.shocks_along(own, extras.reshape(count, paths, 1))

    move = step.advance(problem.starts(paths, dtype), shocks())
    at_the_end = UNFITTED.value(problem, 1, move.state, move.survival)
    return np.asarray(flat(move.flows + move.deflator * move.survival * at_the_end) + np.zeros(paths, dtype))


def _tossed_once(step: Step, paths: int, rng: np.random.Generator) -> Step:
    """Where one barrier's hits are drawn, a path draws one uniform for all its legs. Two grids then mostly agree."""
    tosses, later = rng.random((paths, 1)), rng.spawn(1)[0]

    def once(bridge: Bridge | None) -> Bridge | None:
        if not (bridge and bridge.twins):
            return bridge
        return _TossedOnce(bridge.deal, bridge.barriers, bridge.start, bridge.end, False, False, tosses, later)

    return replace(step, legs=tuple(replace(leg, bridge=once(leg.bridge)) for leg in step.legs))


@dataclass(frozen=True)
class _TossedOnce(Bridge):
    """The barrier is hit on the leg where the chance to have missed it so far falls below the path's uniform."""

    tosses: Array = field(compare=False)
    """Each uniform over that chance, which is uniform again on the paths that have missed."""
    rng: np.random.Generator = field(compare=False)

    def chance_to_miss(self, barrier: Barrier, ends: Ends, misses: list[Array], twinned: bool) -> Array:
        missed = super().chance_to_miss(barrier, ends, misses, twinned)
        if barrier.stops:
            return missed
        hit = self.tosses >= missed
        np.divide(self.tosses, missed, out=self.tosses, where=~hit)
        self.tosses[hit] = self.rng.random(np.count_nonzero(hit))
        return np.asarray(~hit, missed.dtype)
