"""An inventory's volumes and Greeks, by following its fitted policy."""

from collections.abc import Callable
from functools import partial
from math import ceil, hypot, sqrt

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream, upright
from stopwise.methods.job import Job
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.setup import Setup
from stopwise.methods.regression.inventory.bounds import bounds
from stopwise.methods.regression.inventory.plan import PATHS_PER_REPLICATE, Effort
from stopwise.methods.regression.inventory.policy import LevelPolicy, Valuer
from stopwise.methods.regression.outputs.greeks import errors
from stopwise.methods.regression.outputs.greeks.bumps import Difference, Market, differences
from stopwise.methods.regression.outputs.greeks.differences import markets_of, narrower, problem_in, sample_of
from stopwise.methods.regression.outputs.greeks.errors import Measured
from stopwise.methods.regression.outputs.greeks.estimator import LEAST_REPLICATES, Replicates
from stopwise.methods.regression.outputs.greeks.measure import OVERTIME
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
from stopwise.simulation.paths import Sampling, Walk
from stopwise.spec import Estimate
from stopwise.spec.result import InventoryReport

_PATHS = 2048
_GREEK_SECONDS = 2.0
"""With no tolerance of their own, Greeks get more replicates while those nominally take less than this."""
_GROWTH, _MOST_NARROWINGS = 3, 6
_MARKETS = 4
"""Behind a first derivative: two bumps, on each side."""
_DOUBT = 0.5
"""The share of the duality gap's root that a Greek's error gets. Against the grid, errors stay within it."""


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
    job: Job, setup: Setup, effort: Effort, policy: LevelPolicy, price: Bracket, report: InventoryReport | None
) -> dict[Sensitivity, Estimate]:
    """Differences of the lower bound between shifted markets, on the same random numbers.

    A best policy stays best to first order, so it is not fitted again. This one falls short of the best by at most the
    duality gap, which is of second order in its mistakes, while a Greek is of first order. So each Greek's error gets
    a share of the root of that gap.
    """
    deal, found = job.deal, as_greeks(job.deal, report)
    if not any(each.value for each in found.values()):  # plain paths miss a rare payoff that differences drift to
        found = {}
    elif max(greeks.shortfalls(found, greeks.aims(deal), deal).values()) > 1:
        found = found if _MARKETS * len(found) * LEAST_REPLICATES * effort.replicate_seconds > _GREEK_SECONDS else {}
    doubt = _DOUBT * sqrt(price.half_gap / max(abs(price.centre), price.half_width, 1e-300))
    found = {each: _doubted(estimate, doubt) for each, estimate in found.items()}
    wanted, scales = [each for each in greeks.wanted(deal) if each not in found], dict[str, float]()
    value = partial(_value, deal, setup.sampling, effort, policy)
    with np.errstate(all="ignore"):
        for _ in range(_MOST_NARROWINGS):
            if not wanted or not (measured := _sampled(job, setup, effort, value, differences(deal, wanted, scales))):
                break
            unseen = errors.unseen(deal, measured, price.half_width, bool(setup.unseen.corridor))
            estimates = errors.doubting_the_unsettled(deal, measured).doubting(unseen).estimates()
            found |= {each: _doubted(estimate, doubt) for each, estimate in estimates.items()}
            biases = greeks.shortfalls(measured.estimates(measured.clear_smoothing), greeks.aims(deal), deal)
            blurred = [*{*errors.unsettled(deal, measured), *(name for name, share in biases.items() if share > 1)}]
            wanted, scales = [each for each in wanted if each.name in blurred], narrower(scales, blurred, errors.LEAP)
    return found


def _doubted(estimate: Estimate, share: float) -> Estimate:
    return Estimate(value=estimate.value, std_error=hypot(estimate.std_error, share * estimate.value))


def _sampled(
    job: Job, setup: Setup, effort: Effort, value: Callable[..., Array], chosen: list[Difference]
) -> Measured | None:
    """Adds replicates of the Greeks whose noise misses its aim, while they are cheap. None if time runs out first."""
    deal, wanted, samples, found = job.deal, [each.greek for each in chosen], list[Replicates](), None
    replicates, number, grain = LEAST_REPLICATES, 0, setup.jump / (PATHS_PER_REPLICATE * effort.points)
    while chosen:
        markets, size = list(markets_of(chosen)), min(replicates, 2 * effort.replicates_per_task)
        numbers = range(number, number := number + ceil(replicates / size))
        tasks = [partial(value, size, each, market) for each in numbers for market in markets]
        results = job.run("outputs", tasks, OVERTIME)
        for end in range(len(markets), len(results) + 1, len(markets)):
            values = dict(zip(markets, results[end - len(markets) : end], strict=True))
            samples.append(sample_of(chosen, values, setup.magnitude, grain))
        if (done := sum(sample.values.shape[1] for sample in samples)) < LEAST_REPLICATES // 2:
            break
        found, replicates = Measured.of(wanted, samples), (_GROWTH - 1) * done
        noise = greeks.shortfalls(found.estimates(found.noise), greeks.aims(deal), deal)
        chosen = [each for each in chosen if noise.get(each.greek.name, 0) > 1]
        cheap = replicates * len(markets_of(chosen)) * effort.replicate_seconds < _GREEK_SECONDS
        if len(results) < len(tasks) or not (cheap or greeks.tolerance(deal)):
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
