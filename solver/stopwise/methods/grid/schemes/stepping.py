"""Takes values back in time between two dates: V' = (A - rate) V + source, between obstacles where one may exercise."""

from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel
from stopwise.methods.grid.schemes.alternating import Scheme, alternating_step, factorise_axes, swapped
from stopwise.methods.grid.schemes.crossings import with_ghosts
from stopwise.methods.grid.schemes.generator import Generator
from stopwise.methods.grid.schemes.stencil import Stencil
from stopwise.methods.grid.schemes.tridiagonal import (
    FREE,
    GAMMA,
    ON_LOWER,
    SAME_LENGTH,
    free_steps,
    second_stage,
    solve_between,
)

_EMPTY, _NO_STAGES, _NO_CONTACT = np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 0), np.int8)


class Obstacles(NamedTuple):
    """Between which the values stay: [stage, market node, line], with two stages for each step or one for all."""

    lower: Array
    upper: Array
    crossing: bool = False
    """Whether they may meet between two nodes."""

    @staticmethod
    def none(shape: tuple[int, ...]) -> "Obstacles":
        return Obstacles(np.full(shape, -np.inf), np.full(shape, np.inf))


class Pins(NamedTuple):
    """A boundary condition along every axis. Arrays are [market node, line].

    Where `pinned` is 1, the value is `paid`, plus a weighted sum of other nodes' values, plus the `foreseen` share of
    what the obstacles would add to that.
    """

    pinned: Array
    paid: Array
    """By stage, as obstacles are."""
    foreseen: Array
    nodes: Array = np.empty((0, 0), int)
    weights: Array = _EMPTY
    """Both are [node and line, term], or empty."""
    layers: int = 0
    """The nodes of that sum may be bounded by others in turn, this many deep."""


NO_PINS = Pins(_EMPTY, _NO_STAGES, _EMPTY)


class Solution(NamedTuple):
    """Arrays are [market node, line]. The last two are carried from step to step while one may exercise."""

    values: Array
    contact: Array | None = None
    force: Array | None = None
    """What the obstacles add to V' to keep the values between them."""


def stage_shares(generator: Generator) -> tuple[float, float]:
    """How far through a step each of its two stages lies."""
    if isinstance(generator, Stencil):
        return 0.0, 1.0
    return 1.0 if generator.theta else GAMMA, 1.0


def diffuse(generator: Generator, values: Array, years: float, steps: int, lengths: Array | None = None) -> Array:
    """With no obstacle and no discounting. May overwrite the values.

    Alternating directions take steps of these `lengths`, if given. The other schemes damp any kink in equal steps.
    """
    if isinstance(generator, Stencil):
        return generator.march(values, years)
    if not generator.separable:
        scheme, free = generator.scheme(values.shape[1]), _NO_STAGES
        lengths = np.full(steps, years / steps) if lengths is None else lengths
        return _steps(scheme, values, lengths, np.zeros(steps), free, free, free, False, _NO_CONTACT, _EMPTY, NO_PINS)
    if not generator.mixed:
        return _axis_by_axis(generator, values, years, steps)
    for _ in range(steps):  # the faint correlation by the trapezoidal rule
        values = _axis_by_axis(generator, values + years / steps / 2 * generator.mixed_part(values), years / steps, 1)
        values += years / steps / 2 * generator.mixed_part(values)
    return values


def _axis_by_axis(generator: Generator, values: Array, years: float, steps: int) -> Array:
    if len(generator.shape) == 1:
        free_steps(generator.bands_by_step[0], values, years, steps)
        return values
    shape, outer = values.shape, 1
    for nodes, bands in zip(generator.shape, generator.bands_by_step, strict=True):
        lines = swapped(values, outer, nodes) if outer > 1 else values.reshape(nodes, -1)
        free_steps(bands, lines, years, steps)
        values, outer = swapped(lines, nodes, outer) if outer > 1 else lines, outer * nodes
    return values.reshape(shape)


def diffuse_between(
    generator: Generator,
    start: Solution,
    years: Array,
    rates: Array,
    obstacles: Obstacles,
    sources: Array | None = None,
    pins: Pins = NO_PINS,
) -> Solution:
    """Steps of these lengths, each with its rate and its source [market node, line]. May overwrite the start."""
    values, contact, force = start
    if isinstance(generator, Stencil):
        return Solution(*generator.march_between(values, years, rates, obstacles.lower, obstacles.upper, sources))
    contact = np.zeros(values.shape, np.int8) if contact is None else contact
    force = np.zeros(values.shape) if force is None else force
    scheme = generator.scheme(values.shape[1], True, pins is not NO_PINS)
    sources = _NO_STAGES if sources is None else sources
    return Solution(_steps(scheme, values, years, rates, sources, *obstacles, contact, force, pins), contact, force)


@inlined
def _pin(pins: Pins, stage: int, start: Array, end: Array, share: float, lower: Array, upper: Array) -> None:
    """Sets both obstacles to the boundary's values. The other nodes stand this share of the way from start to end."""
    pinned, paid, foreseen = pins.pinned.ravel(), pins.paid[stage % len(pins.paid)].ravel(), pins.foreseen.ravel()
    before, after, low, high = start.ravel(), end.ravel(), lower.ravel(), upper.ravel()
    for k in range(len(pinned)):
        if pinned[k]:
            value = paid[k]
            for term in range(pins.nodes.shape[1]):
                node = pins.nodes[k, term]
                value += pins.weights[k, term] * (before[node] + share * (after[node] - before[node]))
            low[k] = high[k] = value + foreseen[k] * (max(low[k], min(high[k], value)) - value)


@kernel
def _steps(
    scheme: Scheme,
    values: Array,
    years: Array,
    rates: Array,
    sources: Array,
    lower: Array,
    upper: Array,
    crossing: bool,
    contact: Array,
    force: Array,
    pins: Pins,
) -> Array:
    """By alternating directions, or on one axis as `free_steps` does. Updates the contact and the force."""
    pinned, touches, pushes, empty = pins.pinned.ravel(), contact.ravel(), force.ravel(), np.empty((0, 0))
    if len(pinned):
        boundary, flat = lower[0].copy(), values.ravel()
        _pin(pins, 0, values, values, 1.0, boundary, upper[0].copy())
        for k, value in enumerate(boundary.ravel()):
            if pinned[k]:
                flat[k], touches[k] = value, ON_LOWER
    for step, length in enumerate(years):
        same = step > 0 and abs(length - years[step - 1]) < SAME_LENGTH * length
        if scheme.theta and not same:
            factorise_axes(scheme, length, min(len(lower), 1), pins.pinned)
        start, source, rate = values, sources[step] if len(sources) else empty, rates[step]
        alike = same and len(scheme.bands[0]) == 1 and abs(rate - rates[step - 1]) * length < SAME_LENGTH
        opening = pushes.copy() if pins.layers else pushes[:0]
        for _ in range(1 + pins.layers):  # each pass settles one more layer
            guess, rhs = values, empty if scheme.theta else start.copy()
            for k in range(len(opening)):
                pushes[k] = opening[k]
            for stage in range(2 * step + (scheme.theta > 0), 2 * step + 2):
                low, high = (lower[stage % len(lower)], upper[stage % len(lower)]) if len(lower) else (empty, empty)
                late = stage % 2 == 1
                if len(pinned):
                    low, high = low.copy(), high.copy()
                    _pin(pins, stage, start, guess, 1.0 if late else GAMMA, low, high)
                if scheme.theta:
                    values = alternating_step(
                        scheme, start, length, rate, source, low, high, contact, force, pins.pinned
                    )
                    continue
                if late:
                    second_stage(rhs, values)
                bands, weight, given = scheme.bands[0][step % len(scheme.bands[0])], GAMMA * length, rhs.copy()
                for i in range(len(source)):
                    for j in range(source.shape[1]):
                        given[i, j] += weight * source[i, j]
                bands = with_ghosts(bands, weight, given, low, high) if crossing else bands
                sizes, lu, kept = values if late else start, scheme.lu[0], (late or alike) and not crossing
                values = solve_between(bands, weight, rate, given, low, high, sizes, contact, lu, force, kept)
    for k in range(len(pinned)):  # earlier, they may be free
        if pinned[k]:
            touches[k], pushes[k] = FREE, 0.0
    return values
