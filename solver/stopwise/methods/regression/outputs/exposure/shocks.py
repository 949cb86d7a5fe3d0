"""The normals of the exposure's paths: a lattice for what moves the market most, and chance for the rest."""

from bisect import bisect_left

import numpy as np
from scipy.special import ndtr

from stopwise.arrays import Array, Value, mix
from stopwise.market.clock import SAME_TIME
from stopwise.methods.regression.discrete import Problem
from stopwise.models.capabilities import ShortRate
from stopwise.models.diffusion import Diffusion
from stopwise.models.protocol import Model
from stopwise.problem.step import Leg
from stopwise.simulation.drifts import DriftMixture
from stopwise.simulation.quadrature import Frame, lattice_normals

_MOST_AT_ONCE, _ON_A_LATTICE = 256, 32
"""Of a path's normals: so many are drawn at once, and so many combinations of those come from the lattice."""
_BETWEEN_DATES = 0.1
"""The weight of where a path is between the exposure's dates, against that of where it is on them."""


class Shocks:
    """For paths that are independent in groups of `points`. With a mixture they drift, and are weighted back."""

    def __init__(
        self,
        problem: Problem,
        frame: Frame,
        mixture: DriftMixture | None,
        count: int,
        points: int,
        rng: np.random.Generator,
    ) -> None:
        self.frame, self.mixture, self.count, self.rng = frame, mixture, count, rng
        self.model, self.drivers, self.likelihood = problem.deal.model, problem.deal.model.drivers, np.ones(count)
        ends = [leg.instant.time for step in problem.steps for leg in step.legs if leg.transition]
        dates = [time for time in problem.deal.observed_times if time > SAME_TIME]
        ends = ends[: bisect_left(ends, max(dates, default=-1.0) + SAME_TIME)]
        leading = min(self.drivers, _MOST_AT_ONCE // len(ends)) if ends and points > 1 else 0
        table, choices = rng.standard_normal((len(ends), leading, count)), rng.random(count)
        if leading:
            shapes, variances = _shapes(np.array(ends), np.array(dates))
            ranked = np.argsort(-np.outer(variances, frame.shares[:leading]), axis=None, kind="stable")[:_ON_A_LATTICE]
            lattice = lattice_normals(len(ranked) + bool(mixture), count // points, points, rng)
            table.reshape(-1, count)[ranked] = lattice[-len(ranked) :]
            table, choices = mix(shapes, table), ndtr(lattice[0])
        self._table = iter(table)
        if mixture:
            self._component = mixture.shares.cumsum()[:-1].searchsorted(choices)
            self._log_densities = np.repeat(np.log(mixture.shares)[:, None], count, axis=1)

    def restart(self, paths: Array) -> None:
        """Weighs these paths as if they began now."""
        if self.mixture:
            self._log_densities[:, paths.ravel()], self.likelihood[paths] = np.log(self.mixture.shares)[:, None], 1.0

    def of(self, leg: Leg) -> tuple[Array, Value]:
        """The shocks of the next leg that moves, and by what factor they change each path's weight."""
        assert leg.transition
        leading = next(self._table, np.zeros((0, self.count)))
        rest = self.rng.standard_normal((self.drivers + leg.transition.extra - len(leading), self.count))
        normals, ratio = np.concatenate([leading, rest])[..., None], 1.0
        if self.drivers > 1:
            normals[: self.drivers] = self.frame.to_normals(normals[: self.drivers])
        if isinstance(self.model, ShortRate) and isinstance(self.model, Diffusion) and not self.mixture:
            drift = _to_the_bank_account(self.model, leg)
            ratio = np.exp(-drift @ normals[: self.drivers, :, 0] - drift @ drift / 2)
            normals[: self.drivers] += drift[:, None, None]
        if self.mixture:
            shifts, shifted = self.mixture.drifts.shifts(leg), normals[: self.drivers, :, 0]
            shifted += shifts.T.take(self._component, axis=1)
            self._log_densities += shifts @ shifted - np.vecdot(shifts, shifts)[:, None] / 2  # Girsanov's theorem
            likelihood = 1 / np.exp(self._log_densities).sum(0)
            ratio, self.likelihood = np.nan_to_num(likelihood / self.likelihood), likelihood
        return leg.transition.shocks(normals), ratio


def _to_the_bank_account(model: Model, leg: Leg) -> Array:
    """The mean of the leg's normals under the pricing measure.

    A step of random rates is drawn under the forward measure of its end, in which a quantile would depend on the dates.
    """
    assert isinstance(model, Diffusion)
    assert leg.transition
    start, end = (model.origin(time) for time in (leg.instant.time - leg.years, leg.instant.time))
    shocks = leg.transition.shocks(np.eye(model.drivers, model.drivers + 1, 1)[..., None])
    moved = leg.transition.apply(start[:, None, None], shocks).factors[..., 0]
    return np.linalg.lstsq(moved[:, 1:] - moved[:, :1], end - moved[:, 0], rcond=1e-8)[0]


def _shapes(ends: Array, dates: Array) -> tuple[Array, Array]:
    """The principal components [leg, shape] of W(t) / √t on those dates and at the legs' ends, and their variances."""
    loadings = [
        (ends <= times[:, None] + SAME_TIME) * np.sqrt(np.diff(ends, prepend=0) * weight / times[:, None] / len(times))
        for times, weight in ((dates, 1.0), (ends, _BETWEEN_DATES))
    ]
    variances, shapes = np.linalg.eigh(sum(each.T @ each for each in loadings))
    return shapes, variances
