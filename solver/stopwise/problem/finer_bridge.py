"""A barrier's bridge in many short parts, against which the error of crossing a leg at once is measured."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from math import prod

import numpy as np

from stopwise.arrays import TINY, Array, Value
from stopwise.contracts.barriers import Barrier
from stopwise.models.inputs import square_root
from stopwise.models.log_diffusion import LogDiffusion
from stopwise.models.protocol import Moved
from stopwise.problem.bridge import Bridge, Ends
from stopwise.problem.deal import Deal
from stopwise.problem.step import Step

PARTS = 16
"""Of a leg. They leave between a fifteenth and a third of what they remove from the error."""
_MOST_CORRELATED = 0.9
"""Above it two levels are nearly always near at once, and the measurement is too noisy."""


def errs_by_its_levels_alone(deal: Deal) -> bool:
    """Whether all that a time grid gets wrong is how one barrier's levels, on lognormal spots, are hit together."""
    model, barriers = deal.model, deal.script.barriers
    if not (isinstance(model, LogDiffusion) and model.lognormal and model.drivers and len(barriers) == 1):
        return False
    plain = not (barriers[0].margins or barriers[0].pay or barriers[0].gate) and len(barriers[0].levels) > 1
    apart = np.triu(np.abs(model.correlation), 1).max() < _MOST_CORRELATED
    return plain and apart and deal.errs_between_dates and not (deal.windows or deal.pays_on_exit)


def with_finer_bridges(step: Step, rng: np.random.Generator) -> Step:
    """The same step, from the same shocks. The points within each leg come from `rng`."""

    def finer(bridge: Bridge) -> Bridge:
        return _FinerBridge(bridge.deal, bridge.barriers, bridge.start, bridge.end, bridge.window, bridge.counted, rng)

    return replace(step, legs=tuple(replace(leg, bridge=leg.bridge and finer(leg.bridge)) for leg in step.legs))


@dataclass(frozen=True)
class _FinerBridge(Bridge):
    rng: np.random.Generator = field(compare=False)

    def chance_to_miss(self, barrier: Barrier, ends: Ends, misses: list[Array], twinned: bool) -> Array:
        """The product over the parts, along a path drawn between the ends.

        Along that path, each level's own chance has the mean that the whole leg gives it. Those are control variates,
        and leave noise only where two levels are near. The result may then leave [0, 1], which a drawn hit cannot take.
        """
        last = ends.moved.factors
        last = last[..., : last.shape[-1] // 2] if twinned else last  # twins must share their path
        together: Value = 1.0
        own: Value = 1.0
        for here, there in pairwise(self._points(ends.factors, last)):
            part = Ends(self, here, Moved(there, 1.0), ends.memory, 1 / PARTS)
            passed = [(face, part.chance_to_miss(face)) for face in part.faces(barrier)]
            together *= prod(part.given_misses(*each, passed[:place]) for place, each in enumerate(passed))
            own *= np.array([alone for _, alone in passed])
        together, own = (np.tile(each, 1 + twinned) for each in (together, own))
        if not (twinned or barrier.stops):
            return np.asarray(together)
        whole = [ends.chance_to_miss(face) for face in ends.faces(barrier)]
        others = (reduce(np.multiply, whole[:place] + whole[place + 1 :]) for place in range(len(whole)))
        return np.asarray(together - sum((a - b) * rest for a, b, rest in zip(own, whole, others, strict=True)))

    def _points(self, first: Array, last: Array) -> list[Value]:
        """The spots between the parts: a Brownian bridge in their logarithms, with the leg's mean covariance."""
        root = square_root(np.array(self.uniform_covariance) * (self.end - self.start) / PARTS)
        walk = (root @ self.rng.standard_normal((PARTS, len(last), last[0].size))).cumsum(0).reshape(-1, *last.shape)
        logs = [np.log(np.maximum(each, TINY)) for each in (first, last)]
        slope = (logs[1] - logs[0] - walk[-1]) / PARTS
        return [first, *(np.exp(logs[0] + part * slope + each) for part, each in enumerate(walk, 1))]
