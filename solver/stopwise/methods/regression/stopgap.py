"""A wide interval that needs no fit, for a deal whose method has been slow to give any.

Holding on to the end is one of the decider's rules, and perfect foresight is better than any. In a game, the first
meets an opponent with foresight, and the second one who never stops. Both take one pass along plain paths.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf, log

import numpy as np

from stopwise.arrays import PILOT, Array, flat, stream, upright
from stopwise.executor import Task
from stopwise.methods.job import Job
from stopwise.methods.protocol import event_operations
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver.intervals import Bound, Bracket
from stopwise.methods.regression.driver.refinement import to_price
from stopwise.methods.regression.driver.setup import Setup, Today
from stopwise.methods.regression.pilot.stakes import most_at_stake
from stopwise.methods.regression.report import Findings, valuation
from stopwise.numerics.richardson import leverage
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling, Walk
from stopwise.spec import InvalidRequest

_PATHS = 512
"""On each date, about so many cost as much as Python's own work does."""
_OVERTIME = 3.0
"""A stopgap may start until this many times `max_seconds`, since one slow task may have taken all of those."""


def stopgap(job: Job) -> Valuation | None:
    """None if the deal has no last date or no model, if nothing bounds what it pays, or if time runs out."""
    deal = job.deal
    if deal.style == "perpetual" or deal.on_own_paths or deal.script.inventory or deal.horizon <= 0:
        return None
    levels = range(2 if deal.errs_between_dates or deal.model.longest_step else 1)
    tasks: list[Task] = [partial(_survey, deal), *(partial(_pathwise, deal, level) for level in levels)]
    results = job.run("certifying", tasks, _OVERTIME)
    if len(results) < len(tasks) or any(each is None for each in results):
        return None
    (today, stake, cause), *samples = results
    if stake in (0, inf):  # as for a ratio of two counts. The paths' own range stands in, if they have one
        if deal.windows or not np.ptp(samples):
            return None
        stake = float(np.abs(samples).max())
    confidence = deal.solver.confidence
    unseen = stake * -log((1 - confidence) / 2) / _PATHS  # by the rule of three, for outcomes that no path met
    brackets = [
        Bracket(Bound.of(least, confidence, allowance=unseen), Bound.of(most, confidence, allowance=unseen))
        for least, most in samples
    ]
    coarse, fine = brackets[0], brackets[-1]
    change = max(abs(fine.lower.value - coarse.lower.value), abs(fine.upper.value - coarse.upper.value))
    holding = fine.widened(leverage(0.5) * change)  # time steps err at worst by the root of their length
    if deal.windows:  # foresight on dates is no bound on a right to stop between them
        holding = holding.spanning(-stake if deal.is_game else holding.low, stake)
    price, setup = to_price(holding, deal, today), Setup(today, Sampling.plain(deal.model.drivers))
    found = valuation(job, setup, price, Findings(valuation_paths=_PATHS))
    return replace(found, european=None, limit=f"max_seconds ran out before any rule was fitted and checked. {cause}")


def _survey(deal: Deal) -> tuple[Today, float, str] | None:
    """What is known today, the most that the contract pays in all, and what makes it slow."""
    with suppress(InvalidRequest):
        problem, script = discretised(deal, 0), deal.script
        sizes = {
            "time steps": problem.time_steps,
            "dates to fit a value on": len(problem.steps) - 1,
            "state variables": len(script.opening),
            "operations in its events": event_operations(deal),
        }
        cause = "The work grows with a path's " + ", ".join(
            f"{size:,} {what}" for what, size in sizes.items() if size > 1
        )
        return Today.of(problem), most_at_stake(problem), cause
    return None


def _pathwise(deal: Deal, level: int) -> Array | None:
    """[lower or upper, path], of the value of not exercising today."""
    with suppress(InvalidRequest):  # the method that is pricing the deal says what is wrong with it
        problem = discretised(deal, level)
        walk = Walk(problem.starts(_PATHS, np.float64), None, stream(deal.seed, PILOT, 3, level))
        paid, least, most = np.zeros(_PATHS), np.full(_PATHS, inf), np.full(_PATHS, -inf)
        for node, step in enumerate(problem.steps, 1):
            stride = walk.advance(step)
            paid, walk.deflator = paid + stride.flows, walk.deflator * stride.alive
            scope, alive = problem.scope(node, walk.state), upright(walk.deflator)
            payoff, ceiling = flat(problem.payoff(node, scope, alive)), flat(problem.ceiling(node, walk.state, alive))
            if problem.is_last(node):
                going_on = np.minimum(flat(problem.last_continuation(scope, alive)), ceiling)
                payoff = ceiling = problem.decision.value(payoff, going_on)
            on_exercise, on_call = (
                paid + np.where(walk.deflator != 0, walk.deflator * each, 0) for each in (payoff, ceiling)
            )
            least, most = np.minimum(least, on_call), np.maximum(most, on_exercise)
        bounds = np.array([least, most])
        return bounds if np.isfinite(bounds).all() else None
    return None
