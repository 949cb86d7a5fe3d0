"""When the fitted policy exercises."""

from itertools import takewhile

import numpy as np

from stopwise.methods.regression.bounds.following import follow
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.outputs.advantage import Check
from stopwise.methods.regression.outputs.regions import Regions
from stopwise.methods.regression.sampling.paths import Walk
from stopwise.spec.result import ExerciseDate, ExerciseReport

_PERPETUAL_LIFETIMES = 10
_PERPETUAL_DATES = 2000
"""A perpetual contract is followed for ten times 1 / rate years, or this many dates if that is sooner."""


def exercise_report(problem: Problem, check: Check | None, walk: Walk, now: bool, regions: Regions) -> ExerciseReport:
    """Counts the paths of `walk`, which must be drawn without importance sampling."""
    times = [node.time for node in problem.nodes]
    if problem.perpetual:
        dates = min(int(_PERPETUAL_LIFETIMES * problem.deal.lifetime / problem.horizon) + 1, _PERPETUAL_DATES)
        times = [problem.horizon * node for node in range(dates + 1)]
    chances, life = np.zeros(len(times)), 0.0
    chances[0] = now
    if check and not now:
        for passage in takewhile(
            lambda each: each.node < len(times), follow(problem, check.policy, walk, check.exercises)
        ):
            chances[passage.node] += passage.exercised / walk.drawn
            life += passage.years * len(passage.ids) / walk.drawn
    return ExerciseReport(
        exercise_now=now,
        probability=min(float(chances.sum()), 1.0),
        expected_life=None if problem.perpetual and not now and len(walk.ids) > walk.drawn / 1000 else life,
        variable=regions.variable,
        dates=[
            ExerciseDate(time=time, probability=chances[node], region=regions.bands[0 if problem.perpetual else node])
            for node, time in enumerate(times)
            if problem.is_decision(node)
        ],
    )
