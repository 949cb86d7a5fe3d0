"""Takes values back in time between two dates: V' = (A - rate) V + source, between obstacles where one may exercise."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.grid.crossings import crossing_steps
from stopwise.methods.grid.generator import Generator
from stopwise.methods.grid.tridiagonal import GAMMA, factorise, free_steps, obstacle_steps, solve_between, substitute


class Obstacles(NamedTuple):
    """Between which the values stay: [stage, market node, line], with two stages for each step or one for all."""

    lower: Array
    upper: Array
    crossing: bool = False
    """Whether they may meet between two nodes."""

    @staticmethod
    def none(like: Array) -> "Obstacles":
        return Obstacles(np.full((1, *like.shape), -np.inf), np.full((1, *like.shape), np.inf))


class Solution(NamedTuple):
    """Arrays are [market node, line]. The last two are carried from step to step while one may exercise."""

    values: Array
    contact: Array | None = None
    force: Array | None = None
    """What the obstacles add to V' to keep the values between them."""


def stage_shares(generator: Generator) -> tuple[float, float]:
    """How far through a step each of its two stages lies."""
    return GAMMA if len(generator.shape) == 1 and generator.separable else 1.0, 1.0


def diffuse(generator: Generator, values: Array, years: float, steps: int) -> Array:
    """Equal steps with no obstacle and no discounting. May overwrite the values."""
    if not generator.separable:
        scheme = _AlternatingDirections(generator, values)
        for _ in range(steps):
            values = scheme.step(Solution(values), years / steps, 0.0, None).values
        return values
    if not generator.mixed:
        return _axis_by_axis(generator, values, years, steps)
    for _ in range(steps):  # the faint correlation by the trapezoidal rule
        values = _axis_by_axis(generator, values + years / steps / 2 * generator.mixed_part(values), years / steps, 1)
        values += years / steps / 2 * generator.mixed_part(values)
    return values


def _axis_by_axis(generator: Generator, values: Array, years: float, steps: int) -> Array:
    for axis, bands in enumerate(generator.bands):
        lines = generator.to_lines(axis, values)
        free_steps(bands, lines, years, steps)
        values = generator.from_lines(axis, lines)
    return values


def diffuse_between(
    generator: Generator,
    start: Solution,
    years: Array,
    rates: Array,
    obstacles: Obstacles,
    sources: Array | None = None,
    pinned: Array | None = None,
) -> Solution:
    """Steps of these lengths, each with its rate and its source [market node, line]. May overwrite the start.

    At the `pinned` nodes the obstacles are equal, and are a boundary condition along every axis.
    """
    values, nodes = start.values, generator.shape[0]
    contact = np.zeros(values.shape, np.int8) if start.contact is None else start.contact
    lower, upper = (each.reshape(len(each), nodes, -1) for each in obstacles[:2])
    if stage_shares(generator)[0] < 1:
        bands = generator.bands_for(0, values, every_line=True)
        added = np.empty((0, 0, 0)) if sources is None else sources
        steps = crossing_steps if obstacles.crossing else obstacle_steps
        return Solution(steps(bands, values, years, rates, lower, upper, contact, added), contact)
    scheme = _AlternatingDirections(generator, values, pinned)
    solution = Solution(values, contact, np.zeros(values.shape) if start.force is None else start.force)
    for step, (length, rate) in enumerate(zip(years.tolist(), rates.tolist(), strict=True)):
        stage = (2 * step + 1) % len(lower)
        solution = scheme.step(
            solution, length, rate, Obstacles(lower[stage], upper[stage]), None if sources is None else sources[step]
        )
    return solution


class _AlternatingDirections:
    """Hundsdorfer and Verwer's scheme: implicit along each axis in turn, and explicit in correlations and jumps.

    With P the product of the axes' I - θ Δ A_k, and F the whole generator,

        Y = V + P⁻¹ Δ F(V),        V_next = Y + P⁻¹ (V + Δ (F(V) + F(Y)) / 2 - Y).

    An obstacle's force enters F as it stood a stage before (Ikonen and Toivanen), and is found again, exactly, in the
    solve along the first axis. So a payoff's jump or ridge across that axis costs no order.
    """

    def __init__(self, generator: Generator, values: Array, pinned: Array | None = None) -> None:
        self.generator, self.pinned, self._length = generator, pinned, 0.0
        # In 't Hout and Mishra's least θ for stability on three axes. On two, the one that is L-stable on one will do.
        self.theta = max(GAMMA, (2 * generator.correlation + 1) / (4 + 2 * sqrt(3)) * (len(generator.shape) > 2))
        self.bands = [generator.bands_for(axis, values, pinned is not None) for axis in range(len(generator.shape))]
        self.lu = [np.zeros_like(bands) for bands in self.bands]

    def step(
        self, start: Solution, length: float, rate: float, obstacles: Obstacles | None, source: Array | None = None
    ) -> Solution:
        generator, values = self.generator, start.values
        if length != self._length:
            for axis, (bands, lu) in list(enumerate(zip(self.bands, self.lu, strict=True)))[bool(obstacles) :]:
                fixed = np.zeros(bands.shape[1:]) if self.pinned is None else generator.to_lines(axis, self.pinned)
                factorise(bands, self.theta * length, 0.0, fixed.astype(np.int8, order="C"), lu)
            self._length = length
        slope = generator(values, rate) if source is None else generator(values, rate) + source
        first = self._corrected(start, length * slope, rate, obstacles, factorised=False)
        shortfall = values + length / 2 * (slope + generator(first.values, rate)) - first.values
        if source is not None:
            shortfall += length / 2 * source
        return self._corrected(first, shortfall, rate, obstacles, factorised=True)

    def _corrected(
        self, base: Solution, change: Array, rate: float, obstacles: Obstacles | None, factorised: bool
    ) -> Solution:
        """The base, plus P⁻¹ of the change."""
        if not obstacles:
            return Solution(base.values + self._solved(change, 0))
        assert base.contact is not None
        assert base.force is not None
        bands, length, shape = self.generator.bands_for(0, change, every_line=True), self._length, change.shape
        if self.lu[0].shape != bands.shape:
            self.lu[0] = np.zeros_like(bands)
        push = length * base.force
        pushed = change + push
        if self.pinned is not None:
            np.subtract(obstacles.lower.reshape(shape), base.values, out=pushed, where=self.pinned)
        rhs = self._solved(pushed, 1) - push
        values, rhs, contact = (each.reshape(bands.shape[1:]) for each in (base.values, rhs, base.contact))
        lower, upper, force = obstacles.lower - values, obstacles.upper - values, np.empty_like(rhs)
        weight, lu = self.theta * length, self.lu[0]
        change = solve_between(bands, weight, rate, rhs, lower, upper, values, contact, lu, force, factorised)
        return Solution((values + change).reshape(shape), base.contact, force.reshape(shape) / length)

    def _solved(self, change: Array, first_axis: int) -> Array:
        for axis in reversed(range(first_axis, len(self.lu))):
            lines = self.generator.to_lines(axis, change)
            substitute(self.lu[axis], lines)
            change = self.generator.from_lines(axis, lines)
        return change
