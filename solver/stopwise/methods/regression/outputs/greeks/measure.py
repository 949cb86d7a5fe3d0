"""Samples the Greeks in rounds, until their errors meet their aims or more work is not worth it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream
from stopwise.executor import Task
from stopwise.market.clock import MOMENT
from stopwise.methods.job import Job
from stopwise.methods.regression.bounds.following import holding_on
from stopwise.methods.regression.discrete import SUBSTEPS
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.driver.setup import Today
from stopwise.methods.regression.fit.policy import UNFITTED
from stopwise.methods.regression.outputs.greeks import errors
from stopwise.methods.regression.outputs.greeks.bumps import flows_jump
from stopwise.methods.regression.outputs.greeks.choice import fast_estimator
from stopwise.methods.regression.outputs.greeks.differences import Differences, of_ending_today
from stopwise.methods.regression.outputs.greeks.errors import Measured
from stopwise.methods.regression.outputs.greeks.estimator import Fitted, GreekEstimator, Replicates
from stopwise.methods.regression.time_grid import extrapolated_levels
from stopwise.models.capabilities import ForwardRates
from stopwise.outputs import greeks
from stopwise.outputs.greeks import AIMS, DEFAULT_TOLERANCE, Sensitivity
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Walk
from stopwise.spec.result import Greeks

OVERTIME = 1.5
"""Outputs may run until this many times `max_seconds`, since the price may have taken all of it."""
_AIMS = {
    **AIMS,
    "delta": 0.0012,
    "vega": 0.003,
}
_SECONDS_PER_ASSET, _MOST_ASSETS_PAID_FOR, _SECONDS_ACROSS_JUMPS = 0.05, 20, 1.0
"""Those aims are pursued for about so long, or for as long as the price took."""
_NEEDS, _NEEDS_ACROSS_JUMPS = {"delta": 0.0027, "vega": 0.008}, {"delta": 0.0145, "vega": 0.029}
"""What a hedge needs, on up to five assets. More share the value, so each one's part can be known less well."""
_PATIENCE, _PATIENCE_FOR_PLAIN_PATHS = 6.0, 15.0
"""Those needs are pursued for so many times as long."""
_MOST_ROUNDS, _MOST_NARROWINGS, _MOST_GROWTH = 24, 10, 8.0
_CHEAP_SECONDS, _CHEAP_ROUNDS = 0.6, 6
"""The default tolerance is pursued where it takes no longer than this, or than so many of the smallest rounds."""
_DEAR_SECONDS = 1.0
"""Differences whose smallest round takes longer get no more time for aims finer than the default tolerance."""
_ROUNDING_SHARE = 0.3
"""Paths are taken again in float64 if float32's rounding takes more than this share of an aim."""
_MARGIN = 1.08
"""A round takes this many times the samples that seem needed, since errors are themselves estimates."""
_MOST_BUCKET_SECONDS = 30.0
"""Vega buckets whose differences would cost more are found only if they are asked for by name."""
_RARE, _SCHEME_ROOM = 0.02, 0.01
"""As shares of the price: an error at which plain paths are too few, and what other time steps may change."""
_SELDOM = 0.04
"""On the true boundary, a fifth of the paths go on at a grid's first date. With this few, today is well inside it."""


def measure(job: Job, today: Today, runs: list[PrimalDual], holding: Bracket | None, now: bool) -> Greeks | None:
    """`now` is whether either side stops today. There are no runs, and no `holding`, if nothing comes after today."""
    deal, wanted = job.deal, greeks.wanted(job.deal)
    if not wanted:
        return greeks.assemble(deal, {})
    with np.errstate(all="ignore"):
        ended, called = None, bool(holding and today.ceiling < holding.high)
        if not holding or called or deal.decision.exercises(today.payoff, holding.low):
            # With what going on is worth out of the question, only the amounts of today are left.
            going_on = None if not holding else np.inf if called else -np.inf
            if not (results := job.run("outputs", [partial(of_ending_today, deal, wanted, going_on)], OVERTIME)):
                return None
            ended = Measured.of(wanted, results)
        going_on_first = 1.0
        if holding and deal.may_exercise(0, 3 * MOMENT):
            if not (shares := job.run("outputs", [partial(_share_going_on, Fitted.of(runs[-1]))], OVERTIME)):
                return None
            going_on_first = shares[0]
        if ended and (not holding or _surely_exercised(deal, today, holding, going_on_first)):
            return greeks.assemble(deal, ended.estimates())
        assert holding
        if not (found := _Rounds(job, today, runs, holding, wanted, 1 - going_on_first).run(once=bool(ended))):
            return None
        if ended:  # the price cannot tell which side of the boundary today is on
            found = replace(found, value=ended.value if now else found.value).doubting((found.value - ended.value) / 2)
        return greeks.assemble(deal, found.estimates())


def _fitted_grids(job: Job, runs: list[PrimalDual], holding: Bracket) -> list[PrimalDual]:
    """A fit on each grid that the Greeks need, which the price may have done without. Empty if time runs out.

    They are extrapolated from three grids even where the price's bias was measured instead.
    """
    deal, priced = job.deal, runs[-1]
    runs = [] if priced.policy == UNFITTED else runs
    first = runs[0].level if runs else extrapolated_levels(deal).start
    more = [PrimalDual(deal, first + each, priced.setup) for each in range(len(runs), 3 if deal.grid_order else 1)]
    for run in more:  # their policies matter, and not their intervals
        while tasks := run.next_round(2 * max(holding.half_width, deal.tolerance(holding.centre))):
            run.absorb(results := job.run("outputs", tasks, OVERTIME))
            if len(results) < len(tasks):
                return []
    return [*runs, *more]


def _surely_exercised(deal: Deal, today: Today, holding: Bracket, going_on: float) -> bool:
    """Under continuous exercise, holding on for a moment is worth the payoff however deep in the region one is."""
    if today.payoff > today.ceiling or not deal.may_exercise(0, 3 * MOMENT):
        return today.payoff >= min(holding.high, today.ceiling) or today.ceiling <= holding.low
    return going_on < _SELDOM


def _share_going_on(fitted: Fitted, paths: int = 1024) -> float:
    if fitted.problem.is_last(1):
        return 1.0
    walk = Walk(fitted.problem.starts(paths, fitted.sampling.dtype), None, stream(fitted.deal.seed, OUTPUTS, 5))
    return len(walk.ids) / paths if next(holding_on(fitted.problem, fitted.policy, walk), None) else 0.0


class _Rounds:
    """Holds an estimator and its samples for each grid, the finest last."""

    def __init__(
        self,
        job: Job,
        today: Today,
        runs: list[PrimalDual],
        holding: Bracket,
        wanted: list[Sensitivity],
        stopping: float,
    ) -> None:
        """`stopping` is the share of the paths that stop on the first date of a window that is open today."""
        self.stopping = stopping
        self.job, self.deal, self.today, self.holding, self.wanted = job, job.deal, today, holding, wanted
        self.runs = runs
        self.estimators: list[GreekEstimator] = []
        self.samples: list[list[Replicates]] = []
        self.rounds = self.narrowings = 0
        self.seconds = 0.0
        self.sizes: dict[Sensitivity, float] = {}
        """How many of the smallest rounds each Greek's samples amount to."""
        self.step_bias = np.zeros(len(wanted))
        self.allowance = runs[-1].rounding if runs[-1].setup.sampling.dtype is np.float32 else 0.0
        """The price's for rounding, while the Greeks' paths are in float32 too."""

    def run(self, once: bool) -> Measured | None:
        if not self._begin([Fitted.of(run) for run in self.runs]):
            return None
        found = self._measured()
        rounding = self._rounding(found)
        if not greeks.tolerance(
            self.deal
        ):  # the default's few rounds leave too much noise for less than this to matter
            rounding = np.where(rounding > _ROUNDING_SHARE * found.noise, rounding, 0.0)
        if max(self._shortfalls(found, rounding, greeks.aims(self.deal)).values()) > _ROUNDING_SHARE:
            self.allowance = 0.0
            if not self._begin([Fitted.of(run).in_float64() for run in self.runs]):
                return found
            found = self._measured()
        while self.rounds < _MOST_ROUNDS and not self.job.out_of_time:
            unsettled = self._worth_settling(errors.unsettled(self.deal, found))
            if not ((unsettled and self._narrow(unsettled, errors.LEAP)) or (not once and self._improve(found))):
                break
            found = self._measured()
        return errors.doubting_the_unsettled(self.deal, found, not self.estimators[-1].pays_by_greek)

    def _worth_settling(self, names: list[str]) -> list[str]:
        """Narrowing a bandwidth that all Greeks share costs delta its samples, so lesser Greeks then stay in doubt."""
        spoils_delta = any(each.name == "delta" for each in self._named(names))
        return [] if spoils_delta and not {"delta", "gamma"} & set(names) else names

    def _begin(self, fitted: list[Fitted]) -> bool:
        fast = self.job.run("outputs", [partial(_fast_estimators, fitted)], OVERTIME)
        if fast and fast[0]:
            self._restart(fast[0])
            if self._sample(self.wanted, 0.0) and self._reprices():
                return True
        if not (runs := _fitted_grids(self.job, self.runs, self.holding)):
            return False
        self.runs = runs
        self._restart([Differences.of(run) for run in runs])
        self.allowance = 0.0
        # The buckets come apart, so that running out of time on them loses nothing else.
        apart = {"vega_buckets", *["forward_deltas"] * isinstance(self.deal.model, ForwardRates)}
        buckets = [each for each in self.wanted if each.name in apart]
        others = [each for each in self.wanted if each.name not in apart]
        if others and not self._sample(others, 0.0):
            return False
        named = self.deal.greeks and self.deal.greeks.only
        affordable = buckets and (named or self._least_seconds(buckets) < _MOST_BUCKET_SECONDS)
        with_buckets = bool(affordable and self._sample(buckets, 0.0))
        if others and self.deal.model.longest_step and not self.deal.grid_order:
            return self._measure_step_bias(others)
        return with_buckets or bool(others)

    def _measure_step_bias(self, wanted: list[Sensitivity]) -> bool:
        """By what substeps change, on the same paths. A Greek whose terms cancel, such as theta, can change much."""
        twins = [replace(Differences.of(self.runs[-1]), fit=None, substeps=each) for each in (1, SUBSTEPS)]
        if not (
            results := run_together(self.job, [each.tasks(wanted, each.least_seconds(wanted), 0) for each in twins])
        ):
            return False
        (whole,), (finer,) = (each.samples(wanted, own) for each, own in zip(twins, results, strict=True))
        change = Replicates(wanted, finer.values - whole.values, finer.values - whole.values)
        self.step_bias = Measured.of(self.wanted, [change]).smoothing * SUBSTEPS / (SUBSTEPS - 1)  # at first order
        return True

    def _restart(self, estimators: list[GreekEstimator]) -> None:
        self.estimators, self.samples = estimators, [[] for _ in estimators]
        self.sizes, self.seconds = dict.fromkeys(self.wanted, 0.0), 0.0

    def _reprices(self) -> bool:
        """Whether the fast estimator's own paths give the price. Without importance sampling, they may not."""
        miss, error = self._mispricing()
        rare = len(self.runs[-1].setup.sampling.rare_drifts) and error > _RARE * abs(self.holding.centre)
        return not rare and miss <= 6 * error

    def _mispricing(self) -> tuple[float, float]:
        """How far the mean on those paths lies beyond what the price's own errors allow, and its standard error."""
        best, prices = self.runs[-1].best, np.concatenate([sample.prices for sample in self.samples[-1]])
        if not (best and len(prices)):
            return 0.0, 0.0
        price = best.bracket.centre
        biased = 2 * self.holding.discretisation + _SCHEME_ROOM * abs(price) * bool(self.deal.model.longest_step)
        return abs(prices.mean() - price) - 3 * best.bracket.half_width - biased, prices.std() / np.sqrt(len(prices))

    def _least_seconds(self, wanted: list[Sensitivity]) -> float:
        return sum(each.least_seconds(wanted) for each in self.estimators)

    def _sample(self, wanted: list[Sensitivity], seconds: float) -> bool:
        """One round, which the grids share as their costs are. With no `seconds`, the least that gives an error."""
        least = self._least_seconds(wanted)
        multiple, self.rounds = max(seconds / least, 0.5) if seconds else 1.0, self.rounds + 1
        tasks = [each.tasks(wanted, multiple * each.least_seconds(wanted), self.rounds) for each in self.estimators]
        if not (results := run_together(self.job, tasks)):
            return False
        found = [each.samples(wanted, own) for each, own in zip(self.estimators, results, strict=True)]
        if not all(found):
            return False
        for samples, new in zip(self.samples, found, strict=True):
            samples += new or []
        self.seconds += multiple * least
        self.sizes |= {each: self.sizes[each] + multiple for each in wanted}
        return True

    def _measured(self) -> Measured:
        deal, finest, estimator = self.deal, self.runs[-1], self.estimators[-1]
        grids, order = [Measured.of(self.wanted, samples) for samples in self.samples], deal.grid_order
        found = (
            errors.extrapolated(grids[0], grids[1], grids[2], order, self.stopping) if grids[1:] and order else grids[0]
        )
        assert finest.best
        of_the_rule = errors.of_the_rule(deal, found, finest.best.bracket, self.today.payoff, estimator.decides_afresh)
        unseen = errors.unseen(deal, found, self.holding.half_width, bool(finest.setup.unseen.corridor))
        miss, error = self._mispricing()  # later rounds can show a miss that the first one's noise hid
        mispriced = errors.per_unit(deal, self.wanted, max(miss - 3 * error, 0.0))
        return reduce(Measured.doubting, (of_the_rule, unseen, mispriced, self.step_bias, self._rounding(found)), found)

    def _rounding(self, found: Measured) -> Array:
        if not self.allowance:
            return np.zeros(len(self.wanted))
        return errors.of_rounding(self.runs[-1].deal, found, self.allowance, self.runs[-1].costs.dates + 1)

    def _shortfalls(self, found: Measured, part: Array, aims: Mapping[str, float]) -> dict[str, float]:
        return greeks.shortfalls(found.estimates(part), aims, self.deal)

    def _improve(self, found: Measured) -> bool:
        """Runs the round that the errors call for, if any."""
        for aims, budget, if_in_reach in self._goals():
            total, noise = (self._shortfalls(found, part, aims) for part in (found.error, found.noise))
            missed = [name for name, share in total.items() if share > 1]
            # Narrowing drops the samples so far and raises the noise, so it needs a clear bias, and time to recover.
            smoothing = self._shortfalls(found, found.clear_smoothing, aims)
            blurred = [name for name in missed if smoothing[name] > 0.6]
            if blurred and self.seconds < budget / 2 and self._narrow(blurred, 2):
                return True
            lacking = {name: each for name in missed if (each := self._lacking(found, name, aims[name]))}
            if if_in_reach:
                lacking = {
                    name: each
                    for name, each in lacking.items()
                    if total[name] * total[name] - noise[name] * noise[name] < 1
                    and median_high(each.values()) * self._least_seconds([*each]) < budget - self.seconds
                }
            if not lacking:
                continue
            # Where each Greek has its own cost, a round stops at a name's median, and the noisier half go on alone.
            apart = self.estimators[-1].pays_by_greek
            chosen = [greek for each in lacking.values() for greek in each] if apart else self.wanted
            rounds = max((median_high if apart else max)(each.values()) for each in lacking.values())
            rounds = min(rounds, _MOST_GROWTH * min(self.sizes[each] for each in chosen))
            if budget - self.seconds > (least := self._least_seconds(chosen)) / 2:
                return self._sample(chosen, min(rounds * least, budget - self.seconds))
        return False

    def _lacking(self, found: Measured, name: str, aim: float) -> dict[Sensitivity, float]:
        """How many more of the smallest rounds each Greek of this name needs, if any.

        Noise is worth lessening until it fills the room that the bias leaves, or is half of the bias.
        """
        own = [each for each in found.estimates() if each.name == name]
        total, noise = (
            np.square(np.divide(greeks.relative_errors(self.deal, name, [part[each] for each in own]), aim))
            for part in (found.estimates(), found.estimates(found.noise))
        )
        needs = noise / np.maximum(1 - (total - noise), (total - noise) / 4) * (total > 1)
        return {
            each: (_MARGIN * need - 1) * self.sizes[each] for each, need in zip(own, needs, strict=True) if need > 1
        }

    def _goals(self) -> list["_Goal"]:
        deal, assets, jumps = self.deal, max(self.deal.model.assets, 1), flows_jump(self.deal)
        if greeks.tolerance(deal):
            return [_Goal(greeks.aims(deal), np.inf)]
        looser, least = max(assets / 5, 1) ** 0.85, self._least_seconds(self.wanted)
        needs = {name: looser * share for name, share in (_NEEDS_ACROSS_JUMPS if jumps else _NEEDS).items()}
        brief = max(_SECONDS_PER_ASSET * min(assets, _MOST_ASSETS_PAID_FOR), _SECONDS_ACROSS_JUMPS * jumps)
        brief = max(brief, min(sum(run.seconds for run in self.runs), _SECONDS_ACROSS_JUMPS))
        cheap_round = least if self.estimators[-1].pays_by_greek else min(least, _CHEAP_SECONDS)
        cheap = max(_CHEAP_SECONDS, _CHEAP_ROUNDS * cheap_round)
        default = _Goal(dict.fromkeys(AIMS, DEFAULT_TOLERANCE), cheap, if_in_reach=True)
        if self.estimators[-1].pays_by_greek:
            return [_Goal(AIMS, brief + 3 * min(least, _DEAR_SECONDS)), default._replace(seconds=brief + cheap)]
        patience = _PATIENCE if self.estimators[-1].decides_afresh else _PATIENCE_FOR_PLAIN_PATHS
        # Extrapolating from three grids multiplies both the noise and the work, which puts those needs out of reach.
        return [_Goal(_AIMS, brief), *[_Goal(needs, patience * brief)] * (not deal.grid_order), default]

    def _named(self, names: list[str]) -> list[Sensitivity]:
        return [each for each in self.wanted if each.name in names or not self.estimators[-1].pays_by_greek]

    def _narrow(self, names: list[str], factor: float) -> bool:
        """Measures these again with so many times less smoothing, and drops their earlier samples."""
        if self.narrowings == _MOST_NARROWINGS:
            return False
        chosen, before = self._named(names), [len(samples) for samples in self.samples]
        self.estimators = [each.narrowed(names, factor) for each in self.estimators]
        self.narrowings += 1
        if not self._sample(chosen, 0.0):
            return False
        dropped = set(chosen)
        self.sizes |= dict.fromkeys(chosen, 1.0)
        for samples, count in zip(self.samples, before, strict=True):
            for sample in samples[:count]:
                rows = [each in dropped for each in sample.of]
                sample.values[rows] = sample.biases[rows] = np.nan
        return True


class _Goal(NamedTuple):
    aims: Mapping[str, float]
    seconds: float
    """Nominal, for all rounds together."""
    if_in_reach: bool = False
    """Whether an aim that those seconds cannot meet gets none of them."""


def _fast_estimators(grids: list[Fitted]) -> list[GreekEstimator] | None:
    """Of one kind on all the grids, if there is one."""
    found = [fast_estimator(each) for each in grids]
    return [each for each in found if each] if found[0] and len({*map(type, found)}) == 1 else None


def run_together(job: Job, groups: list[list[Task]]) -> list[list[Any]] | None:
    """Each group's results, from one round; None if time runs out."""
    tasks = [task for group in groups for task in group]
    results = job.run("outputs", tasks, OVERTIME)
    in_order = iter(results)
    return [[*islice(in_order, len(group))] for group in groups] if len(results) == len(tasks) else None
