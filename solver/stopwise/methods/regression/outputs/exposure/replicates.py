"""Draws independent replicates of the exposure. Results have the date as their first axis, and the replicate second."""

from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream
from stopwise.methods.regression.discrete import Problem, discretised
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.outputs.exposure.paths import LEAST, Holding, Paths, Probes, Seen
from stopwise.methods.regression.outputs.exposure.quantiles import Quantiles, Ranks
from stopwise.methods.regression.outputs.exposure.shocks import Shocks
from stopwise.methods.regression.outputs.exposure.sign import sign_of_value
from stopwise.methods.regression.sampling.children import Children
from stopwise.outputs.exposure import exposure_report
from stopwise.problem.observed import Observed
from stopwise.simulation.paths import Sampling
from stopwise.spec.result import Exposure

POINTS, CHECKED_POINTS, CHILDREN = 1024, 32, 16
"""The least paths of a plain replicate, those of a checked one, and the children of each of those."""
_PATHS_PER_PAIR = 64
"""A plain replicate has a pair of probes for so many paths, shared out among the dates."""
_BLOCKS = 16
"""Blocks of children in each replicate."""
_STREAM = 7
_PLAIN, _CHECKED, _DRIFTED, _PROBES = range(4)


def probe_pairs(deal: Observed, points: int) -> int:
    """On each date, in a replicate of so many paths."""
    return max(points // (_PATHS_PER_PAIR * len(deal.times)), 1)


class Probed(NamedTuple):
    """What the probes found, by date."""

    fitted: Array
    """The quantile of the fitted values."""
    corrected: Array
    reach: Array
    """A fitted value within this of the quantile may cross it by the errors and the noise that they saw."""


@dataclass(frozen=True)
class Sampler:
    """All that a task needs to draw replicates."""

    deal: Observed
    level: int
    sampling: Sampling
    policy: Policy | None
    exercised: bool
    hidden: float = 0.0
    """What a corridor that neither the fit nor the children see may change a value by. It can break every tie."""

    @property
    def drifts(self) -> bool:
        """Whether the means take paths of their own: a quantile lies among ordinary paths, and a mean may not."""
        return bool(len(self.sampling.rare_drifts))

    def ranks(self, points: int) -> Ranks:
        assert self.deal.exposure
        return Ranks(self.deal.exposure.quantile, points)

    def plain(self, points: int, replicates: int, numbers: tuple[int, int]) -> tuple[Array, Array, Array]:
        """The means by sign; the sorted values near the quantile; and the fit's errors there, twice on each probe."""
        ranks, pairs = self.ranks(points), probe_pairs(self.deal, points)

        def probed(values: Array) -> Array:
            order = values.reshape(replicates, points).argsort(1)
            chosen: Array = order[:, ranks.nearest(pairs)] + points * np.arange(replicates)[:, None]
            return chosen.repeat(2, axis=0)  # in two groups, which share no children

        paths = self._paths(replicates, points, (_PLAIN, *numbers))
        seen = paths.follow(probed)
        windows = np.sort(seen.possible.reshape(-1, replicates, points))[..., ranks.window].copy()
        if self.drifts:
            seen = self._paths(replicates, points, (_DRIFTED, *numbers)).follow()
        errors = self._errors_on(paths.probes, numbers).reshape(-1, replicates, 2, pairs).swapaxes(2, 3)
        return _parts(seen, seen.values * seen.discounts, replicates), windows, errors

    def checked(self, probed: Probed, replicates: int, numbers: tuple[int, int]) -> tuple[Array, Array, Array, Array]:
        """The corrections to those means; what deciding by the children would change beyond them; the net share of the
        paths that are wrongly below each quantile; and today's value.

        That share counts what probes cannot see: decisions, and errors that carry a path across from far away.
        """
        paths = partial(self._paths, replicates, CHECKED_POINTS, (_CHECKED, *numbers), checked=True)
        fitted, improved = paths().follow(), paths(improved=True, doubt=self.hidden).follow()
        before = _parts(fitted, fitted.values * fitted.discounts + fitted.own_residuals, replicates)
        after = _parts(improved, improved.values * improved.discounts, replicates)
        quantile, corrected, reach = (each[:, None] for each in probed)
        decided = fitted.going != improved.going
        with_residuals = fitted.values + np.nan_to_num(fitted.residuals / fitted.discounts)
        truly_above = np.where(decided, improved.possible > quantile, with_residuals > corrected)
        unprobed = decided | (np.abs(fitted.possible - quantile) > reach)
        crossings = unprobed * np.subtract(truly_above, fitted.possible > quantile, dtype=float) * fitted.weights
        by_replicate = (each.reshape(-1, replicates, CHECKED_POINTS).mean(2) for each in (crossings, fitted.today))
        return _parts(fitted, fitted.residuals, replicates), after - before, next(by_replicate), next(by_replicate)

    def within_sign(self, fitted: Array, corrected: Array) -> Array:
        """A correction's noise must not take a quantile to a sign that the contract cannot have.

        Where the fit's own values are cut off at 0, they order nothing, and the quantile stays there.
        """
        sign = sign_of_value(self.deal)
        impossible = (sign * fitted >= 0) & (sign * corrected < 0)
        return np.where(impossible | (np.abs(fitted) <= LEAST), 0.0, corrected)

    def _errors_on(self, probes: list[Probes], numbers: tuple[int, int]) -> Array:
        replicates, count = probes[0].going.shape
        if not self.policy:
            return np.zeros((len(probes), replicates, count))
        return self._paths(replicates, len(probes) * count, (_PROBES, *numbers), checked=True).revalue(probes)

    def _paths(self, replicates: int, points: int, numbers: tuple[int, ...], **more: Any) -> Paths:
        problem, walked = (discretised(self.deal, self.level, natural=each) for each in (False, True))
        for_paths, for_children = stream(self.deal.seed, OUTPUTS, _STREAM, self.level, *numbers).spawn(2)
        sampling, kind, count = self.sampling, numbers[0], replicates * points
        children = Children(problem, sampling, replicates, _BLOCKS, CHILDREN, for_children)
        mixture = None if kind == _PLAIN else sampling.valuation
        shocks = Shocks(walked, sampling.frame, mixture, count, 1 if kind == _PROBES else points, for_paths)
        valuer = Holding(problem, children, points, self.policy, self.exercised, **more)
        return Paths(walked, valuer, walked.starts(count, np.float64), shocks)


def on_own_paths(problem: Problem, policy: Policy | None, starts: Array) -> Exposure:
    """A path's one child is its own next value, so the residuals turn the fit into the cash flows themselves."""
    deal, count, sampling = problem.deal, starts.shape[1], Sampling.plain(0)
    assert isinstance(deal, Observed)
    rng, sample = stream(deal.seed, OUTPUTS, _STREAM), Sampler(deal, 0, sampling, policy, exercised=True)
    valuer = Holding(problem, Children(problem, sampling, 1, 1, 1, rng), count, policy, exercised=True, checked=True)
    seen = Paths(problem, valuer, starts, Shocks(problem, sampling.frame, None, count, 1, rng)).follow()
    means, ranks = _parts(seen, seen.values * seen.discounts + seen.residuals, count), sample.ranks(count)
    order = seen.possible.argsort(1)[:, ranks.window]
    quantiles = Quantiles(ranks, np.take_along_axis(seen.possible, order, axis=1)[:, None])
    # Cash flows are too noisy to correct a quantile by. Near it, they bound the fit's error.
    errors = np.take_along_axis(seen.residuals / seen.discounts, order, axis=1)
    of_quantiles = np.hypot.reduce([quantiles.errors(quantiles.share_error), errors.mean(1), standard_errors(errors)])
    found = sample.within_sign(quantiles.values, quantiles.values)
    return exposure_report(deal, means.mean(1), standard_errors(means), found, of_quantiles)


def standard_errors(replicates: Array) -> Array:
    return np.asarray(replicates.std(1, ddof=1) / sqrt(replicates.shape[1]))


def _parts(seen: Seen, amounts: Array, replicates: int) -> Array:
    """Their means [date, replicate, sign] where the value is positive, and where it is negative."""
    by_sign = np.stack([amounts * (seen.possible > 0), amounts * (seen.possible < 0)], axis=2)
    return np.asarray(by_sign.reshape(len(amounts), replicates, -1, 2).mean(2))
