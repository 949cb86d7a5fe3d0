"""What work costs, in nominal seconds of one core. Plans use these, never the clock, so that results repeat.

The numbers here are fitted to profiles. A poor one can cost time, but never changes what an interval covers.
"""

from dataclasses import dataclass
from math import ceil

from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.models.capabilities import FiniteStates

TASK_SECONDS = 0.15
"""Tasks aim at this length, so that cancelling, progress and fairness never wait long."""
MOST_TASKS = 64
_WORTH_SHARING = 0.008
"""Nominal seconds. Handing a shorter round to two workers costs more than it saves."""
_LEAST_TASK_SECONDS, _LEAST_TASK_OVERHEADS, _BUSY_WORKERS = 0.03, 12, 8
"""A round is cut into enough tasks to keep several workers busy, none so small that it is mostly overhead."""
PATHS_PER_REPLICATE = 32
FEWEST_POINTS = 8
_PER_FACE = 3.0
"""Nanoseconds for one child's chance to miss one face of a continuous barrier."""
_PER_NORMAL, _PER_LEG, _PER_LONE_FACE = 1.5, 30.0, 30.0
"""Nanoseconds on a path that shares nothing with others: for a normal, for a leg's events, and for such a face."""
_PER_DATE = 2.5e-4
"""Python's own seconds for taking any number of paths past one date."""
_SMOOTH, _KINKED, _ROUGH = 2.0, 1.0, 0.7
"""The order of a lattice rule: in effect on one or two normals, on a few with kinks, and on many or across jumps."""
_FEW_NORMALS = 24


def task_count(seconds: float, overhead: float) -> int:
    """How many tasks to cut a round of so many seconds into. An even number keeps two workers equally busy."""
    if seconds < max(overhead, _WORTH_SHARING):
        return 1
    shortest = max(_LEAST_TASK_OVERHEADS * overhead, _LEAST_TASK_SECONDS)
    wanted = max(seconds / TASK_SECONDS, min(seconds / shortest, _BUSY_WORKERS))
    return min(2 * ceil(wanted / 2), MOST_TASKS)


def root_points(points: int) -> int:
    """Today's one state gets more children than a later one, in each replicate."""
    return min(8 * points, 1 << 13)


@dataclass(frozen=True)
class Costs:
    dates: int
    """The dates that a path is expected to pass."""
    child: float
    dimension: int
    """The most normals in one step."""
    root_share: float
    """The cost of the first step against that of an average one."""
    convergence: float
    """The children's noise falls as their number to minus this power."""
    longest: int
    """The dates that the longest path of a task passes."""

    @staticmethod
    def of(problem: Problem, estimator: Estimator) -> "Costs":
        deal, legs = problem.deal, [max(step.moves, 1) for step in problem.steps]
        mean_legs = sum(legs) / len(legs)
        dates = int(deal.lifetime / problem.horizon) + 1 if problem.perpetual else len(legs) - 1
        return Costs(
            dates=dates,
            child=_child_nanoseconds(problem, estimator, mean_legs) * 1e-9,
            dimension=max(legs) * deal.model.drivers,
            root_share=legs[0] / mean_legs,
            convergence=_convergence(problem, estimator),
            longest=dates * (6 if problem.perpetual else 1),
        )

    def training_points(self, effort: int) -> int:
        """Children for each training path: enough that their noise does not limit the fit."""
        if self.dimension <= 1:
            return 8 << max(effort - 3, 0)
        if self.convergence == _SMOOTH:
            return 16 << effort // 3
        # In very many dimensions children are dear, and their noise falls no faster than the paths average it away.
        return 32 if self.dimension > 200 else 32 << (effort + 2) // 3

    @property
    def most_points(self) -> int:
        """As many children as keep one replicate's tables within memory."""
        return max(4, min(1024, 1 << ((1 << 19) // max(self.dimension, 1)).bit_length() - 1))

    def fit_date(self, estimator: Estimator, points: int) -> float:
        per_path = (estimator.hedge * 1.3 * points + 3) * self.child + estimator.space.fitting_nanoseconds() * 1e-9
        return 3 * _PER_DATE + estimator.paths * per_path + estimator.space.size**3 * 1e-10

    def replicate(self, points: int, paths: int = PATHS_PER_REPLICATE) -> float:
        root_child = self.root_share * (0.7 * self.child + 3e-9 * self.dimension / max(self.root_share, 1))
        return root_points(points) * root_child + paths * self.dates * 0.8 * ((0.75 * points + 10) * self.child + 6e-8)

    @property
    def overhead(self) -> float:
        """Of one certifying task, however few its paths."""
        return 1e-3 + _PER_DATE * self.longest


def path_seconds(problem: Problem) -> float:
    """To draw one path's own normals, and take it to the end."""
    legs = [leg for step in problem.steps for leg in step.legs]
    moves = problem.time_steps * (_move_nanoseconds(problem) + _PER_NORMAL * problem.deal.model.drivers)
    return 1e-9 * (moves + sum(_PER_LEG + _PER_LONE_FACE * (leg.bridge.faces if leg.bridge else 0) for leg in legs))


def _move_nanoseconds(problem: Problem) -> float:
    return 0.2 + 0.4 * problem.deal.model.factors + problem.sampled.nanoseconds + 2 * bool(problem.deal.script.events)


def _child_nanoseconds(problem: Problem, estimator: Estimator, legs: float) -> float:
    """To move one child through a step of so many legs, and to value it."""
    model, market = problem.deal.model, legs * _move_nanoseconds(problem)
    by_row = {"ranked": 0.02 * model.assets, "expected_extremes": 0.4 + 0.15 * model.assets}
    features = sum((node.size or 1) * (0.5 + by_row.get(node.op, 0)) for node in estimator.features.nodes)
    nanoseconds = 3.5 + market + 0.3 * problem.payoff_terms + features + estimator.space.nanoseconds
    if bridges := [leg.bridge for step in problem.steps for leg in step.legs if leg.bridge]:
        nanoseconds += _PER_FACE * sum(bridge.faces for bridge in bridges) / len(problem.steps)
        nanoseconds *= 2 if any(bridge.twins for bridge in bridges) else 1
    if isinstance(model, FiniteStates):  # every state is a child, however few are asked for
        nanoseconds *= max(model.states / FEWEST_POINTS, 1)
    return nanoseconds


def _convergence(problem: Problem, estimator: Estimator) -> float:
    deal, moves = problem.deal, max(step.moves for step in problem.steps)
    if deal.model.drivers * moves > _FEW_NORMALS and len(estimator.features) > 1:
        return _ROUGH
    if deal.script.has_jumps:
        return _ROUGH if deal.model.drivers * moves > 1 else _KINKED
    one_factor = deal.model.assets <= 1 and deal.model.drivers <= 2 and not deal.script.opening
    return _SMOOTH if one_factor or len(estimator.features) == 1 else _KINKED
