"""A grid's coordinates: the model's own, measured from today, and where it helps rotated, or moving."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.methods.grid.space.following import MovingLevels
from stopwise.models.capabilities import Dividends
from stopwise.models.diffusion import Coefficients, Diffusion
from stopwise.problem.deal import Deal

_CARRIED, _CARRIED_AT_REST = 4.0, 0.05
"""Where the mean moves by more deviations than this, fixed nodes could not resolve the law, so they move with it.
The second applies while a variance can rest at 0. Without it some Heston Europeans take a hundred times as long."""
_CERTAIN = 1e-9
"""A coordinate with a smaller deviation does not move at random."""
_CERTAIN_WIDTH = 1e-3
"""A certain coordinate still gets this deviation, as a share of its factor, so that the grid has slopes to give."""
_MOST_LOG = 300.0
"""The furthest that a log axis reaches, so that a product of two spots stays within floating point."""
_WIPED_OUT = 1e-3
"""Dividends that leave less than this share of a spot are taken to leave this, in setting a grid's extent."""
_LIFETIMES = 3
"""A perpetual contract's grid spans the paths of this many times 1 / rate years."""
_BASIS = {2: [[1, -1], [0.5, 0.5]], 3: [[1, -1, 0], [0.5, 0.5, -1], [1 / 3, 1 / 3, 1 / 3]]}


@dataclass(frozen=True)
class Frame:
    """y = rotation (x - start) - offset(t), where x are the model's coordinates. Arrays are [axis, ...]."""

    model: Diffusion
    years: float
    logs: Array
    """Whether each factor's coordinate is its logarithm."""
    start: Array
    rotation: Array | None
    deviations: Array
    """Of each axis, over the years."""
    certain: Array
    moving: Array | None
    ratios: bool = False
    """Whether the axes are those of `ratios.py`, which are stepped explicitly."""
    followed: MovingLevels | None = None
    """The barriers that the spot's axis moves with, in place of its mean."""

    @staticmethod
    def of(deal: Deal, model: Diffusion, has_jumps: bool) -> "Frame":
        """A contract that `has_jumps` keeps the model's own axes where it can, so that nodes lie on its barriers."""
        years = deal.lifetime * (_LIFETIMES if deal.style == "perpetual" else 1)
        logs = np.array([scale == "log" for scale in model.scales])
        start = np.log(model.start, where=logs, out=model.start.copy())
        low, high = model.envelope(years, 1)
        deviations, rotation = (high - low) / 2, None
        carry = np.array([model.trend(time) for time in (*turns_within(model, 0.0, years), years)]).T
        if not has_jumps and model.uniform and len(logs) > 1 and deviations.max() < 1 and not deal.dividend_times:
            covariance = years * np.array(model.coefficients(0, years, ()).covariance)
            rotation = _decorrelating(covariance)
            variances = np.vecdot(rotation @ covariance, rotation)
            deviations, carry = np.sqrt(variances * (variances > 1e-12 * covariance.max())), rotation @ carry
        sizes = np.where(logs | (model.start == 0), 1.0, np.abs(model.start))
        certain = deviations < _CERTAIN * sizes
        free = [scale != "variance" and deal.style != "perpetual" for scale in model.scales]
        # While a variance rests at 0 the spot only drifts, and fixed nodes would smear the kinks that it carries along.
        rests = any(scale == "variance" and not end for scale, end in zip(model.scales, low, strict=True))
        most = _CARRIED_AT_REST if rests and not has_jumps and not deal.windows else _CARRIED
        moving = (np.abs(carry).max(1) > most * deviations + _CERTAIN) & free
        deviations = np.where(certain, _CERTAIN_WIDTH * sizes, deviations)
        frame = Frame(model, years, logs, start, rotation, deviations, certain, moving if moving.any() else None)
        followed = MovingLevels.of(deal, model, years, deviations[0], _CARRIED * deviations[0] / (years or 1))
        return replace(frame, moving=np.arange(len(logs)) == 0, followed=followed) if followed else frame

    @cached_property
    def _log_rows(self) -> list[int]:
        return list(self.logs.nonzero()[0].tolist())

    @cached_property
    def _spots(self) -> Array:
        return self.model.start[:, None]

    @cached_property
    def _inverse(self) -> Array:
        assert self.rotation is not None
        return np.linalg.inv(self.rotation)

    def is_log(self, axis: int) -> bool:
        """Whether one factor is proportional to the exponential of the axis."""
        return axis in self._log_rows and self.rotation is None

    @property
    def still(self) -> bool:
        """Whether each node has the same spots on every date."""
        return self.moving is None and not self.model.seasonal

    def offset(self, time: float) -> Array:
        if self.moving is None or not time:
            return np.zeros(len(self.start))
        return self.moving * (self.followed.move(time) if self.followed else self._rotated(self.model.trend(time)))

    def factors(self, model: Diffusion, time: float, points: Array) -> Array:
        """At points [axis, point], under the frame's model or a shifted one."""
        moves = points if self.moving is None else points + self.offset(time)[:, None]
        moves = moves if self.rotation is None else self._inverse @ moves
        moves = (moves.T + origin).T if isinstance(origin := model.origin(time), np.ndarray) else moves
        if len(self._log_rows) == len(moves):
            spots: Array = np.exp(moves, out=None if self.rotation is None else moves)  # a large grid's peak memory
            spots *= self._spots
            return spots
        factors = moves + self.start[:, None]
        for row in self._log_rows:
            factors[row] = self._spots[row] * np.exp(moves[row])
        return factors

    def travel(self, model: Diffusion, times: Array) -> Array:
        """[axis, time]: a point has the same factors at each time as the point plus this has today."""
        origins = model.origins(np.append(0.0, times))
        moved = self._rotated(origins[:, 1:] - origins[:, :1])
        return moved if self.moving is None else moved + np.array([*map(self.offset, times.tolist())]).T

    def locate(self, model: Diffusion, time: float, factors: Array) -> Array:
        """The inverse of `factors`."""
        moves = factors - self.start[:, None]
        for row in self._log_rows:
            moves[row] = np.log(factors[row] / self.model.start[row])
        moves = self._rotated((moves.T - origin).T if isinstance(origin := model.origin(time), np.ndarray) else moves)
        return moves if self.moving is None else moves - self.offset(time)[:, None]

    def coefficients(self, model: Diffusion, start: float, end: float, nodes: Sequence[Array]) -> Coefficients:
        """At the nodes of each axis, which broadcast against one another."""
        if not model.uniform:
            centre = self.start if self.moving is None else self.start + self.offset((start + end) / 2)
            nodes = nodes if self.rotation is None else _combined(self._inverse, nodes)
            nodes = [*map(np.add, nodes, centre.tolist())]
        given = model.coefficients(start, end, nodes)
        if (rotation := self.rotation) is not None:
            halfway = [_combined(rotation, row) for row in given.covariance]
            covariance = [_combined(rotation, column) for column in zip(*halfway, strict=True)]
            given = Coefficients(_combined(rotation, given.drift), covariance)
        if self.moving is not None:
            speeds = (self.offset(end) - self.offset(start)) / (end - start)
            given = given._replace(drift=[*map(np.subtract, given.drift, speeds)])
        return given

    def extent(self, deal: Deal, deviations: float) -> tuple[Array, Array]:
        """The ends of each axis that hold the paths to so many deviations."""
        least = self.deviations * (1 + self.certain * deviations)
        low, high = -least, least
        for start, end in pairwise((0.0, self.years / 3, self.years)):
            below, above = self.model.envelope(end, deviations)
            centre, reach = (below + above) / 2 - self.start, (above - below) / 2
            if self.rotation is not None:
                centre, reach = self.rotation @ centre, deviations * self.deviations * np.sqrt(end / self.years)
            # A forward that moves away and comes back is furthest out where it turns, and has spread no more by then.
            centres = centre - self.offset(end) + self._trends(start, end)
            low, high = np.minimum(low, centres.min(0) - reach), np.maximum(high, centres.max(0) + reach)
        most = np.where(self.logs, _MOST_LOG, np.inf)
        drop = self.dividend_drop(deal, low / 2 if self.rotation is None else 0 * low)
        return np.maximum(low, -most) + np.minimum(drop, 0), np.minimum(high, most) + np.maximum(drop, 0)

    def _trends(self, start: float, end: float) -> Array:
        """[time, axis]: how far the trend stands from where it does at the end, there and wherever it turns before."""
        if not (turns := turns_within(self.model, start, end)):
            return np.zeros((1, 1))
        trends = np.array([self._rotated(self.model.trend(time)) - self.offset(time) for time in (*turns, end)])
        return np.asarray(trends - trends[-1])

    def dividend_drop(self, deal: Deal, point: Array) -> Array:
        """How far all the dividends together would move the point."""
        if not deal.dividend_times or not isinstance(self.model, Dividends):
            return np.zeros(len(point))
        before = after = self.factors(self.model, 0.0, point[:, None])[..., None]
        for time in sorted(set(deal.dividend_times)):
            after = self.model.ex_dividend(time, after) if time <= deal.horizon else after
        return self._rotated(np.where(self.logs, np.log(np.maximum((after / before)[:, 0, 0], _WIPED_OUT)), 0.0))

    def _rotated(self, moves: Array) -> Array:
        return moves if self.rotation is None else self.rotation @ moves


def turns_within(model: Diffusion, start: float, end: float) -> list[float]:
    return [time for time in model.trend_turns if start < time < end]


def _combined(matrix: Array, parts: Sequence[Value]) -> list[Any]:
    """The matrix times a vector whose parts broadcast against one another."""
    return [sum(weight * part for weight, part in zip(row, parts, strict=True) if weight) for row in matrix.tolist()]


def _decorrelating(covariance: Array) -> Array:
    """Uncorrelated axes, by Gram-Schmidt. The first is ln(S[0] / S[1]), at whose levels a maximum or a spread kinks."""
    axes = np.array(_BASIS[len(covariance)])
    for row, axis in enumerate(axes):
        for earlier in axes[:row]:
            variance = earlier @ covariance @ earlier
            axis -= earlier * (earlier @ covariance @ axis / variance if variance > 1e-12 * covariance.max() else 0)
    return axes
