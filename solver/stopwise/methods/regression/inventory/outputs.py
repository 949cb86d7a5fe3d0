"""An inventory's volumes and Greeks, by following its fitted policy."""

from functools import partial
from math import ceil, hypot, sqrt

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream, upright
from stopwise.methods.job import Job
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.inventory.bounds import bounds
from stopwise.methods.regression.inventory.plan import Effort
from stopwise.methods.regression.inventory.policy import LevelPolicy, Valuer
from stopwise.methods.regression.outputs.greeks.bumps import Market, differences
from stopwise.methods.regression.outputs.greeks.differences import markets_of, problem_in, sample_of
from stopwise.methods.regression.outputs.greeks.estimator import LEAST_REPLICATES
from stopwise.methods.regression.sampling.paths import Sampling, Walk
from stopwise.outputs import greeks
from stopwise.outputs.greeks import Sensitivity
from stopwise.outputs.inventory import (
    Estimates,
    as_greeks,
    forward_of_each_date,
    hedged_forwards,
    inventory_report,
    price_slopes,
)
from stopwise.problem.deal import Deal
from stopwise.problem.levels import levels_of
from stopwise.spec import Estimate
from stopwise.spec.result import InventoryReport

_PATHS = 2048
OVERTIME = 1.5
"""Outputs may run until this many times `max_seconds`, since the price may have taken all of it."""
_GREEK_SECONDS = 2.0
"""With no tolerance of their own, Greeks get more replicates while those nominally take less than this."""
_GROWTH = 3
_DOUBT = 0.5
"""That share. Against the grid, errors stay within it."""


def schedule(deal: Deal, level: int, policy: LevelPolicy) -> InventoryReport:
    problem, levels, forwards = discretised(deal, level, natural=True), levels_of(deal), len(hedged_forwards(deal))
    valuer, bucket = Valuer(problem, levels, policy), forward_of_each_date(deal)
    walk = Walk(problem.starts(_PATHS, np.float64), None, stream(deal.seed, OUTPUTS, 0))
    walk.deflator *= np.ravel(problem.opening.survival)
    held, today, volumes, exposures = np.zeros((_PATHS, 1), int), 0, [], np.zeros((forwards, _PATHS))
    for node, instant in enumerate(problem.nodes):
        offer, continuation = valuer.at(node, walk.state, upright(walk.deflator))
        if offer.moves:
            before = offer.moves.before[held]
            held = np.take_along_axis(offer.best(continuation).levels, held, axis=1)
            after, today = offer.moves.after[held], today if node else int(held[0, 0])
            volumes.append(_means((after - before).T * walk.deflator / deal.model.discount(0, instant.time)))
            if forwards:
                paid = levels.paid(price_slopes(deal, instant.time, walk.state), before, after)
                exposures[bucket[problem.dates[node]]] += walk.deflator * paid[:, 0]
        if not problem.is_last(node):
            alive = walk.advance(problem.step(node)).alive
            walk.deflator = walk.deflator * alive
    return inventory_report(deal, today, Estimates(*np.concatenate(volumes, axis=1)), _means(exposures))


def _means(samples: Array) -> Estimates:
    return Estimates(samples.mean(1), samples.std(1, ddof=1) / sqrt(samples.shape[1]))


def find_greeks(
    job: Job, sampling: Sampling, effort: Effort, policy: LevelPolicy, price: Bracket, report: InventoryReport | None
) -> dict[Sensitivity, Estimate]:
    """Differences of the lower bound between shifted markets, on the same random numbers.

    A best policy stays best to first order, so it is not fitted again. This one falls short of the best by at most the
    duality gap, which is of second order in its mistakes, while a Greek is of first order. So each Greek's error gets
    a share of the root of that gap.
    """
    deal, found = job.deal, as_greeks(job.deal, report)
    chosen = differences(deal, [each for each in greeks.wanted(deal) if each not in found], 1.0)
    markets, rounds, replicates = list(markets_of(chosen)), list[Array](), LEAST_REPLICATES
    doubt = _DOUBT * sqrt(price.half_gap / max(abs(price.centre), price.half_width, 1e-300))
    while markets:
        size = min(replicates, 2 * effort.replicates_per_task)
        numbers = range(len(rounds), len(rounds) + ceil(replicates / size))
        value = partial(_value, deal, sampling, effort, policy, size)
        results = job.run("outputs", [partial(value, number, each) for number in numbers for each in markets], OVERTIME)
        rounds += [
            np.array(results[end - len(markets) : end]) for end in range(len(markets), len(results) + 1, len(markets))
        ]
        if not rounds or (values := np.concatenate(rounds, axis=2)).shape[2] < LEAST_REPLICATES // 2:
            break
        sample = sample_of(chosen, dict(zip(markets, values, strict=True)))
        noisy = {}
        for each, mean, error, bias in zip(chosen, *_means(sample.values), sample.biases.mean(1), strict=True):
            if np.isfinite(mean):
                noisy[each.greek] = Estimate(value=float(mean) + 0.0, std_error=float(error))
                found[each.greek] = Estimate(value=float(mean) + 0.0, std_error=hypot(error, bias, doubt * mean))
        replicates = (_GROWTH - 1) * values.shape[2]
        cheap = replicates * len(markets) * effort.replicate_seconds < _GREEK_SECONDS
        missed = max(greeks.shortfalls(noisy, greeks.aims(deal)).values(), default=0) > 1
        if len(results) < len(numbers) * len(markets) or not (missed and (cheap or greeks.tolerance(deal))):
            break
    return found


def _value(
    deal: Deal, sampling: Sampling, effort: Effort, policy: LevelPolicy, replicates: int, number: int, market: Market
) -> Array:
    """To the holder, in the first of the two rows that differences take."""
    if not (problem := problem_in(deal, effort.level, market)):
        return np.full((2, replicates), np.nan)
    if (drivers := problem.deal.model.drivers) != len(sampling.frame.order):  # from no volatility to some
        sampling = Sampling.plain(drivers)
    rng = stream(deal.seed, OUTPUTS, 1, number)
    lower = bounds(Valuer(problem, levels_of(deal), policy), sampling, replicates, effort.points, rng)[:, 0]
    return np.array([deal.script.sign * lower, 0 * lower])
