"""When the fitted policy exercises."""

from itertools import takewhile
from math import exp

import numpy as np
from scipy.special import exprel

from stopwise.arrays import Array
from stopwise.market.curves import ZERO
from stopwise.methods.regression.bounds.following import follow
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.outputs.advantage import Check
from stopwise.methods.regression.outputs.regions import Regions
from stopwise.methods.regression.sampling.paths import Walk
from stopwise.spec.result import Band, ExerciseDate, ExerciseReport

_PERPETUAL_LIFETIMES = 10
_PERPETUAL_DATES = 2000
"""A perpetual contract is followed for ten times 1 / rate years, or this many dates if that is sooner."""


def exercise_report(
    problem: Problem, check: Check | None, walk: Walk, now: bool, regions: Regions, called: bool = False
) -> ExerciseReport:
    """Counts the paths of `walk`, which must be drawn without importance sampling."""
    times = [node.time for node in problem.nodes]
    if problem.perpetual:
        dates = min(int(_PERPETUAL_LIFETIMES * problem.deal.lifetime / problem.horizon) + 1, _PERPETUAL_DATES)
        times = [problem.horizon * node for node in range(dates + 1)]
    chances, life, leaving = np.zeros((2, len(times))), 0.0, problem.deal.script.exit
    chances[:, 0], time, hazard = (now, called), 0.0, leaving.hazard if leaving else ZERO
    if check and not now and not called:
        for passage in takewhile(
            lambda each: each.node < len(times), follow(problem, check.policy, walk, check.exercises)
        ):
            # A random exit ends no path, and lowers the weight of all alike.
            lived = passage.years * exp(-hazard(time)) * exprel(-hazard.between(time, time + passage.years))
            life, time = life + lived * len(passage.ids) / walk.drawn, time + passage.years
            chances[:, passage.node] += exp(-hazard(time)) / walk.drawn * np.array([passage.exercised, passage.called])

    def of_side(side: int, chances: Array, bands: dict[int, list[Band]]) -> ExerciseReport:
        return ExerciseReport(
            exercise_now=bool(chances[0]),
            probability=min(float(chances.sum()), 1.0),
            expected_life=None if problem.perpetual and not now and len(walk.ids) > walk.drawn / 1000 else life,
            variable=regions.variable,
            dates=[
                ExerciseDate(time=time, probability=chances[node], region=bands[0 if problem.perpetual else node])
                for node, time in enumerate(times)
                if problem.may_stop(node, side)
            ],
        )

    sign = problem.deal.script.sign
    issuer = of_side(-sign, chances[1], regions.opposing) if problem.deal.is_game else None
    return of_side(sign, chances[0], regions.bands).model_copy(update={"issuer": issuer})
