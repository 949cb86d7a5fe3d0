"""What work costs, in nominal seconds of one core. Plans use these, never the clock, so that results repeat.

The numbers here are fitted to profiles. A poor one can cost time, but never changes what an interval covers.
"""

from dataclasses import dataclass

from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.sampling.quadrature import Frame
from stopwise.models.capabilities import FiniteStates

TASK_SECONDS = 0.25
"""Tasks aim at this length, so that cancelling, progress and fairness never wait long."""
PATHS_PER_REPLICATE = 32
_FEWEST_POINTS = 8
_PER_FACE = 3.0
"""Nanoseconds for one child's chance to miss one face of a continuous barrier."""
_PER_DATE = 2.5e-4
"""Python's own seconds for taking any number of paths past one date."""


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
    def of(problem: Problem, estimator: Estimator, frame: Frame) -> "Costs":
        deal = problem.deal
        legs = [max(step.moves, 1) for step in problem.steps]
        mean_legs = sum(legs) / len(legs)
        market = (
            0.2 + deal.model.factors * 0.4 + problem.sampled.nanoseconds + 2 * bool(deal.script.events)
        ) * mean_legs
        ranks = sum(node.size for node in estimator.features.nodes if node.op == "ranked")
        features = 0.5 * (1 + len(estimator.features)) + 0.04 * ranks * deal.model.assets
        nanoseconds = 3 + market + 0.3 * problem.payoff_terms + features + estimator.space.nanoseconds
        if bridges := [leg.bridge for step in problem.steps for leg in step.legs if leg.bridge]:
            nanoseconds += _PER_FACE * sum(bridge.faces for bridge in bridges) / len(legs)
            nanoseconds *= 2 if any(bridge.twins for bridge in bridges) else 1
        if isinstance(deal.model, FiniteStates):  # every state is a child, however few are asked for
            nanoseconds *= max(deal.model.states / _FEWEST_POINTS, 1)
        dates = int(deal.lifetime / problem.horizon) + 1 if problem.perpetual else len(legs) - 1
        # A rule spans a stretch's end alone, and its bridge counts as about one leg more.
        ruled = sum(max(sum(min(each.moves, 2) for each in step.transitions), 1) for step in problem.steps) / len(legs)
        effective = ruled**0.5 / max(float(frame.shares @ frame.shares), 1e-3) if deal.model.drivers else 1
        convergence = min(0.55 + 1.8 / effective, 2.0)
        normals, longest = max(legs) * deal.model.drivers, dates * (6 if problem.perpetual else 1)
        return Costs(dates, nanoseconds * 1e-9, normals, legs[0] / mean_legs, convergence, longest)

    def training_points(self, effort: int) -> int:
        """Children for each training path: enough that their noise does not limit the fit."""
        if self.dimension <= 1:
            return 8 << max(effort - 3, 0)
        if self.convergence > 1.95 and self.dimension >= 8:
            return 16
        # In very many dimensions children are dear, and their noise falls no faster than the paths average it away.
        points = 16 << (effort + (self.dimension > 2) + 1) // 3
        return min(points, 32) if self.dimension > 200 else points

    @property
    def most_points(self) -> int:
        """As many children as keep one replicate's tables within memory."""
        return max(4, min(1024, 1 << ((1 << 19) // max(self.dimension, 1)).bit_length() - 1))

    def fit_date(self, estimator: Estimator, points: int) -> float:
        per_path = (estimator.hedge * 1.3 * points + 3) * self.child + estimator.space.fitting_nanoseconds() * 1e-9
        return 3 * _PER_DATE + estimator.paths * per_path + estimator.space.size**3 * 1e-10

    def replicate(self, points: int, paths: int = PATHS_PER_REPLICATE) -> float:
        root = root_points(points) * self.root_share * (self.child + 25e-9 * self.dimension / max(self.root_share, 1))
        return root + paths * self.dates * 0.8 * ((1.2 * points + 6) * self.child + 4e-8)

    @property
    def overhead(self) -> float:
        """Of one certifying task, however few its paths."""
        return 1e-3 + _PER_DATE * self.longest
