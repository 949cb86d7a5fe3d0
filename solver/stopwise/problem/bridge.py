"""What continuous barriers do to a path between two of its points.

Given its ends, a Brownian motion that starts a above a level and ends b above it, with the variance v on the way,
touches the level with the probability exp(-2 a b / v). That is exact for one lognormal spot. Elsewhere the variance is
frozen over the leg and the faces count as independent, which errs by the length of the leg (Gobet, 2000). Faces that
move almost as one would err by its root, so their hits are tied together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import erf, erfcx, ndtr

from stopwise.arrays import Array, Value
from stopwise.contracts.barriers import Barrier
from stopwise.contracts.expressions.analysis import moves_with_market
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Node
from stopwise.models.capabilities import Correlated
from stopwise.models.diffusion import LOG, Diffusion
from stopwise.models.protocol import Draw, Moved, Transition
from stopwise.problem.deal import Deal

_HIT, _MISSED = -1e6, 1e6
"""In place of a uniform: the child takes that outcome, and is weighted by its probability."""
_TINY = 1e-30
"""Keeps logarithms and ratios finite at 0, in float32 too."""
_FURTHEST = 2.0
"""Deviations of a leg. A path with further than this to go halfway does not hit."""
_APART, _TIED = 0.7, 0.85
"""Correlations of two faces: up to the first they count as independent, and from the second they are fully tied."""


class Tossed(Transition):
    """A transition, with uniforms that draw hits. Barriers that set the state share the last, so that they nest."""

    def __init__(self, inner: Transition, drivers: int, count: int, alone: bool) -> None:
        """`alone` is whether just one barrier is drawn."""
        self.inner, self.drivers, self.extra, self.own_children = inner, drivers, count, alone
        self.key = (inner.key, count, alone) if inner.key is not None else None

    def shocks(self, normals: Array) -> Array:
        tosses = normals[self.drivers :]
        uniforms = ndtr(tosses) if len(tosses) else np.full((self.extra, *normals.shape[1:]), 0.5, normals.dtype)
        return np.concatenate([self.inner.shocks(normals[: self.drivers]), uniforms])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        return self.inner.apply(factors, shocks[: -self.extra])

    def children(self, draw: Draw, drivers: int) -> tuple[Array, Array]:
        """Each child twice, once for each outcome, which leaves nothing to draw."""
        shocks, weights = self.inner.children(draw, drivers)
        twins = [np.concatenate([shocks, np.full((1, *weights.shape), each, shocks.dtype)]) for each in (_HIT, _MISSED)]
        return np.concatenate(twins, axis=2), np.tile(weights / 2, 2)


class Crossing(NamedTuple):
    paid: Value
    """To the decider, as of the leg's start."""
    survival: Value
    likelihood: Value
    memory: list[Array]
    forestalled: Value


class _Face(NamedTuple):
    """One face's margin at the two ends of a leg, and its gradient by the model's coordinates."""

    first: Value
    last: Value
    gradient: dict[int, Value]


@dataclass(frozen=True)
class Bridge:
    deal: Deal
    barriers: tuple[Barrier, ...]
    start: float
    end: float
    window: bool
    """Whether one may exercise at any moment of the leg, and so in the instant before a hit."""
    counted: bool
    """Whether every hit is drawn, so that paths can be counted. Otherwise a path outlives a knock-out in part."""

    @staticmethod
    def of(deal: Deal, start: float, end: float, window: bool, counted: bool) -> "Bridge | None":
        """For theta a leg may start before today, and what is watched today is then watched already."""
        barriers = tuple(each for each in deal.script.barriers if each.is_watched(max(start, 0.0), end))
        return Bridge(deal, barriers, start, end, window, counted) if barriers and end > start else None

    def tossed(self, transition: Transition) -> Transition:
        return Tossed(transition, self.deal.model.drivers, self._uniforms, self.twins) if self._uniforms else transition

    @property
    def twins(self) -> bool:
        """Whether just one barrier's hit is drawn, so that children can take both outcomes."""
        return sum(self.counted or not each.stops for each in self.barriers) == 1

    @property
    def faces(self) -> int:
        return sum(len(each.levels) + sum(margin.size or 1 for margin in each.margins) for each in self.barriers)

    @cached_property
    def _uniforms(self) -> int:
        stops = [each.stops for each in self.barriers]
        return self.counted * sum(stops) + (not all(stops))

    @cached_property
    def uniform_covariance(self) -> Sequence[Sequence[Value]]:
        """Per year, under a model in which it is the same everywhere."""
        assert isinstance(self.deal.model, Diffusion)
        return self.deal.model.coefficients(max(self.start, 0.0), self.end, []).covariance

    def across(self, factors: Array, moved: Moved, shocks: Array, memory: list[Array], alive: Value) -> Crossing:
        path, uniforms = Ends(self, factors, moved, memory), iter(shocks[len(shocks) - self._uniforms :])
        paid: Value = 0.0
        survival: Value = 1.0
        likelihood: Value = 1.0
        memory, forestalled = memory.copy(), False
        outlived = list[tuple[_Face, Array]]()
        for barrier in self.barriers:
            faces, misses, passed = list(path.faces(barrier)), [], outlived if barrier.stops else outlived.copy()
            shut = path.scope(self.start, factors)(barrier.gate) == 0 if barrier.gate else False
            for face in faces:
                alone = np.where(shut, 1, path.chance_to_miss(face)) if barrier.gate else path.chance_to_miss(face)
                misses.append(path.given_misses(face, alone, passed))
                passed.append((face, alone))
            missed = self.chance_to_miss(barrier, path, misses, self._twinned(shocks[-1]) if self._uniforms else False)
            amount, exercised = 0.0, False
            if barrier.pay or (barrier.stops and self.window):
                amount, exercised = path.amount(barrier, faces, misses, alive * (missed < 1))
                paid = paid + survival * (1 - missed) * amount
            if barrier.stops and not self.counted:
                survival = survival * missed
                continue
            hit = (uniform := next(uniforms) if barrier.stops else shocks[-1]) < 1 - missed
            if barrier.stops:
                survival, forestalled = survival * (~hit).astype(factors.dtype), forestalled | (hit & exercised)
            if self._twinned(uniform):
                likelihood = 2 * np.where(hit, 1 - missed, missed)
            for state, value in barrier.assign:
                memory[state.value] = np.where(hit, value, memory[state.value]).astype(factors.dtype)
        return Crossing(paid, survival, likelihood, memory, forestalled)

    def chance_to_miss(self, barrier: Barrier, ends: "Ends", misses: list[Array], twinned: bool) -> Array:
        """The whole barrier, from the chance to miss each face given that the earlier ones were missed."""
        return reduce(np.multiply, misses)

    @staticmethod
    def _twinned(uniforms: Array) -> bool:
        return bool(uniforms.size) and uniforms.flat[0] == _HIT


class Ends:
    """The two ends of a leg, in the model's coordinates."""

    def __init__(self, bridge: Bridge, factors: Array, moved: Moved, memory: list[Array], share: float = 1.0) -> None:
        """With a `share` below 1, the ends are of only that part of the leg."""
        model, self.years = bridge.deal.model, share * (bridge.end - bridge.start)
        assert isinstance(model, Diffusion)
        self.bridge, self.model, self.moved, self.memory, self.factors = bridge, model, moved, memory, factors
        self.logs, self.middle = [scale == LOG for scale in model.scales], (bridge.start + bridge.end) / 2
        self.first, self.last = (
            [np.log(row + _TINY) if log else row for row, log in zip(end, self.logs, strict=True)]
            for end in (factors, moved.factors)
        )

    def scope(self, time: float, factors: Array) -> Scope:
        return Scope(self.model, time, factors, self.memory)

    def faces(self, barrier: Barrier) -> Iterator[_Face]:
        for asset, level, side in barrier.levels:
            at = float(np.log(max(level, _TINY**2))) if self.logs[asset] else level
            yield _Face(side * (self.first[asset] - at), side * (self.last[asset] - at), {asset: side})
        for margin in barrier.margins:
            yield from self._curved(margin)

    def chance_to_miss(self, face: _Face) -> Array:
        variance = np.asarray(np.maximum(self._variance_on_the_way(face), 0) + _TINY, self.factors.dtype)
        first, last = np.maximum(face.first, 0), np.maximum(face.last, 0)
        missed = 1 - np.exp(-2 * first / variance * last)
        if self.model.jumps:  # a jump parts the two ends, and from each the path is free for about half of the leg
            missed = np.where(self.moved.jumped, erf(first / variance**0.5) * erf(last / variance**0.5), missed)
        return np.asarray(missed, self.factors.dtype)

    def given_misses(self, face: _Face, alone: Array, others: list[tuple[_Face, Array]]) -> Array:
        """The chance to miss the face, given that those others were missed. Each comes with its own chance.

        A tie moves a pair from independent towards nested, as a Gaussian copula does at its median (Sheppard).
        """
        missed = alone
        for other, its in others:
            correlation = self._correlation(face, other)
            if (np.max(correlation) if np.ndim(correlation) else correlation) > _APART:
                tie = 2 / np.pi * np.arcsin(correlation) * np.clip((correlation - _APART) / (_TIED - _APART), 0, 1)
                nested = np.minimum(alone / (its + _TINY), 1)
                missed = np.maximum(missed, alone + np.asarray(tie, alone.dtype) * (nested - alone))
        return missed

    def amount(self, barrier: Barrier, faces: list[_Face], misses: list[Array], alive: Value) -> tuple[Value, Value]:
        """What a hit pays the decider as of the leg's start, and whether that is by exercise in the instant before.

        It is the mean over the faces, by their chances.
        """
        total: Value = 0.0
        forestalled: Value = False
        for face, missed in zip(faces, misses, strict=True):
            share, variance = self._share_before_the_hit(face)
            worth, exercised = self._worth(barrier, face, share, alive * (missed < 1))
            convexity = 1 + np.log(self.moved.discount, dtype=share.dtype) ** 2 * variance / 2
            total = total + (1 - missed) * self.moved.discount**share * convexity * worth
            forestalled = forestalled | (exercised & (missed < 1)) if self.bridge.counted else False
        return total / (sum(1 - missed for missed in misses) + _TINY), forestalled

    def _share_before_the_hit(self, face: _Face) -> tuple[Array, Array]:
        """The mean and the variance of the share of the leg that passes before the first hit, given that there is one.

        The mean m is a / √v times Mills's ratio at (a + |b|) / √v, which tends to the straight line's a / (a + |b|).
        The variance tends to m (1 - m) v / (a + |b|)². That limit is the one that shorter legs do not lessen.
        """
        width = np.sqrt(2 * np.asarray(np.maximum(self._variance_on_the_way(face), 0) + _TINY, self.factors.dtype))
        distance = (np.abs(face.first) + np.abs(face.last)) / width
        mills = np.pi**0.5 * erfcx(distance)
        mean = np.asarray(np.maximum(face.first, 0) / width * mills, self.factors.dtype)
        return mean, np.asarray(mean * (1 - mean) * (1 - distance * mills), self.factors.dtype)

    def _worth(self, barrier: Barrier, face: _Face, share: Array, alive: Value) -> tuple[Value, Value]:
        deal, forestalls = self.bridge.deal, barrier.stops and self.bridge.window
        reads_market = forestalls or (barrier.pay and moves_with_market(barrier.pay.root))
        scope = self.scope(self.middle, self._at_the_hit(face, share) if reads_market else self.factors)
        paid = deal.script.sign * scope.checked(barrier.pay, alive) if barrier.pay else 0.0
        if not forestalls:
            return paid, False
        payoff = deal.payoff(scope, alive)
        best = np.maximum(payoff, np.minimum(deal.ceiling(scope, alive), paid) if deal.is_game else paid)
        best = np.where(self._jumped_past(face), paid, best) if self.model.jumps else best  # no one sees a jump coming
        return np.asarray(best, share.dtype), (best == payoff) & (best != paid)

    def _jumped_past(self, face: _Face) -> Value:
        """As many paths land past the face and come back as land short of it and cross, so the leg's end will do."""
        return (self.moved.jumped != 0) & (face.last <= 0)

    def _at_the_hit(self, face: _Face, share: Array) -> Array:
        """The straight path's point, moved onto the face along the regression of each coordinate on the margin."""
        covariances = [self._covariance_with(face, row) for row in range(self.model.factors)]
        variance = sum(slope * covariances[row] for row, slope in face.gradient.items())
        excess = (face.first + share * (face.last - face.first)) * (variance > 0) / (variance + _TINY)
        ends = zip(self.first, self.last, covariances, strict=True)
        point = self._factors([first + share * (last - first) - excess * each for first, last, each in ends])
        return np.where(self._jumped_past(face), self.moved.factors, point) if self.model.jumps else point

    def _curved(self, margin: Node) -> Iterator[_Face]:
        """By its plane, halfway along the leg and halfway to the face.

        Margin over slope is then the distance to second order. With the slope on the path itself, a spot that starts
        beside the face would leave an error that falls only as the root of the step.
        """
        shape = (margin.size or 1, *self.moved.factors.shape[1:])

        def rows(time: float, factors: Array) -> Array:
            return np.broadcast_to(self.scope(time, factors)(margin), shape)

        def slopes(coordinates: list[Array]) -> Iterator[Array]:
            point = self._factors(coordinates)
            nudge = float(np.finfo(point.dtype).eps) ** (1 / 3)
            for row, log in enumerate(self.logs):
                step = nudge * (1.0 if log else max(abs(float(self.model.start[row])), 0.01))
                up, down = point.copy(), point.copy()
                up[row], down[row] = (point[row] + way * step * (point[row] if log else 1) for way in (1, -1))
                yield np.nan_to_num(rows(self.middle, up) - rows(self.middle, down)) / (2 * step)

        on_the_path = list(slopes(self._centre))
        ends = zip(rows(self.bridge.start, self.factors), rows(self.bridge.end, self.moved.factors), strict=True)
        for place, (first, last) in enumerate(ends):
            rough = _Face(first, last, {row: slope[place] for row, slope in enumerate(on_the_path)})
            yield _Face(first, last, {row: slope[place] for row, slope in enumerate(slopes(self._halfway_to(rough)))})

    def _halfway_to(self, face: _Face) -> list[Array]:
        """From the middle of the straight path, as a path that hits goes."""
        variance = self._covariance_of(face, face)
        reach = np.clip((face.first + face.last) / 4, 0, _FURTHEST * np.sqrt(np.abs(variance))) / (variance + _TINY)
        return [centre - reach * self._covariance_with(face, row) for row, centre in enumerate(self._centre)]

    def _variance_on_the_way(self, face: _Face) -> Value:
        """Of the margin. Where it changes with one spot, it is taken halfway to the face."""
        if self.model.uniform or self.model.jumps or self.model.assets != 1:
            return self._covariance_of(face, face)
        covariance, slopes = self._covariance_at(self._halfway_to(face)), face.gradient.items()
        return self.years * sum(
            one * other * covariance[row][column] for row, one in slopes for column, other in slopes
        )

    def _correlation(self, face: _Face, other: _Face) -> Value:
        if len(face.gradient) == len(other.gradient) == 1 and isinstance(self.model, Correlated):
            ((row, slope),), ((column, its),) = face.gradient.items(), other.gradient.items()
            return np.sign(slope * its) * self.model.correlation[row, column]
        variances = self._covariance_of(face, face) * self._covariance_of(other, other)
        return np.clip(self._covariance_of(face, other) / (np.sqrt(np.abs(variances)) + _TINY), -1, 1)

    def _covariance_of(self, face: _Face, other: _Face) -> Value:
        return sum(slope * self._covariance_with(face, row) for row, slope in other.gradient.items())

    def _covariance_with(self, face: _Face, row: int) -> Value:
        """Of the margin's move over the leg, and that coordinate's."""
        return self.years * sum(slope * self._covariance[row][other] for other, slope in face.gradient.items())

    @cached_property
    def _centre(self) -> list[Array]:
        return [(first + last) / 2 for first, last in zip(self.first, self.last, strict=True)]

    @cached_property
    def _covariance(self) -> Sequence[Sequence[Value]]:
        return self.bridge.uniform_covariance if self.model.uniform else self._covariance_at(self._centre)

    def _covariance_at(self, point: list[Array]) -> Sequence[Sequence[Value]]:
        origin = self.model.origin(self.middle) + np.zeros(self.model.factors)
        coordinates = [*map(np.subtract, point, origin.tolist())]
        return self.model.coefficients(max(self.bridge.start, 0.0), self.bridge.end, coordinates).covariance

    def _factors(self, coordinates: list[Array]) -> Array:
        rows = [np.exp(row) if log else row for row, log in zip(coordinates, self.logs, strict=True)]
        return np.array(np.broadcast_arrays(*rows), self.factors.dtype)
