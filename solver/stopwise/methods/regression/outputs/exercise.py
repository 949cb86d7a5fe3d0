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
from stopwise.outputs.exercise import UNENDED, perpetual_dates
from stopwise.simulation.paths import Walk
from stopwise.spec.result import Band, ExerciseDate, ExerciseReport


def exercise_report(
    problem: Problem, check: Check | None, walk: Walk, now: bool, regions: Regions, called: bool = False
) -> ExerciseReport:
    """Counts the paths of `walk`, which must be drawn without importance sampling."""
    times = [node.time for node in problem.nodes]
    if problem.perpetual:
        times = [problem.horizon * node for node in range(perpetual_dates(problem.deal) + 1)]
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
            expected_life=None if problem.perpetual and not now and len(walk.ids) > UNENDED * walk.drawn else life,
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
