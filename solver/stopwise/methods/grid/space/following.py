"""A continuous barrier whose level moves with time. A grid that moves with it has a node on it throughout."""

from dataclasses import dataclass, field

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.analysis import is_affine
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.switching import switching_times
from stopwise.contracts.expressions.tree import Node
from stopwise.methods.grid.space.breakpoints import gaps
from stopwise.models.diffusion import Diffusion
from stopwise.problem.deal import Deal

_SAMPLES = 65
"""Times at which the levels are compared. Between them none turns, which interval arithmetic has shown."""
_PARALLEL = 1e-12
"""In deviations: a hundredth of the distance within which a node counts as on a barrier."""


@dataclass(frozen=True)
class MovingLevels:
    """The zeros of some gaps, each a straight line in the one spot, which stay equally far apart along its axis."""

    model: Diffusion
    gaps: list[Node]
    _known: dict[float, float] = field(default_factory=dict)

    @staticmethod
    def of(deal: Deal, model: Diffusion, years: float, deviation: float, fastest: float) -> "MovingLevels | None":
        """If all of the barriers move so, without turning, and at no more than this speed against the spot's trend."""
        conditions = [barrier.when for barrier in deal.script.barriers]
        if model.assets != 1 or not any(each.root.timed for each in conditions):
            return None
        found = [gap.node for each in conditions for gap in gaps(each.root, [])]
        straight = all(is_affine(gap, {"S"}) and not gap.size for gap in found)
        if not straight or any(0 < time < years for each in conditions for time in switching_times(each, 0.0, years)):
            return None
        levels, times = MovingLevels(model, found), np.linspace(0, years, _SAMPLES)
        moves = np.array([levels._places(gap, times[None]) - levels._places(gap, 0.0) for gap in found])
        speeds = np.diff(moves[0] - [model.trend(time)[0] for time in times.tolist()]) / times[1]
        parallel = np.ptp(moves, axis=0).max() <= _PARALLEL * deviation
        return levels if parallel and np.abs(speeds).max() <= fastest else None

    def move(self, time: float) -> float:
        """Since today, along the spot's axis."""
        if time not in self._known:
            self._known[time] = (self._places(self.gaps[0], time) - self._places(self.gaps[0], 0.0)).item()
        return self._known[time]

    def _places(self, gap: Node, time: Value) -> Array:
        """Along the spot's axis, by time. NaN where a level of a logarithmic axis is not above 0."""
        size = abs(self.model.start[0]) or 1.0
        at_zero, at_size = Scope(self.model, time, np.array([[[0.0], [size]]]))(gap) + 0 * time
        with np.errstate(all="ignore"):
            levels = size * at_zero / (at_zero - at_size)
            return np.asarray(np.log(levels) if self.model.scales[0] == "log" else levels)
