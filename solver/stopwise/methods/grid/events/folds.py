"""A date's effect on the values, as a short list of operations that one kernel applies."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.kernels import kernel
from stopwise.methods.grid.schemes.tridiagonal import GAMMA, SAME_LENGTH, factorise, free_step
from stopwise.methods.grid.space.interpolation import Lookup, add_kink_average, gather

ADD, MULTIPLY, FLOOR, CAP = range(4)
_NEUTRAL = 0, 1, -np.inf, np.inf
"""For each operation, the operand that changes nothing."""
_IN_PLACE = Lookup(np.empty((0, 0), int), np.empty((0, 0)))


class Fold(NamedTuple):
    """Reads the later values at some points, by `nodes` and `weights` unless they are empty, and then operates."""

    nodes: Array
    weights: Array
    operations: Array
    operands: Array
    """[operation, point]."""

    @staticmethod
    def of(lookup: Lookup | None, operations: Iterable[tuple[int, Value | None]], points: int) -> "Fold":
        kinds, needed = [], []
        for operation, operand in operations:
            if isinstance(operand, np.ndarray) or (operand is not None and operand != _NEUTRAL[operation]):
                kinds.append(operation)
                needed.append(operand)
        operands = np.empty((len(needed), points, 1))
        for row, operand in enumerate(needed):
            operands[row] = operand
        return Fold(*(lookup or _IN_PLACE), np.array(kinds, int), operands[..., 0])


class Folds(NamedTuple):
    """A date's: at the nodes, and at samples of the cells that a kink or a jump may cut."""

    at_nodes: Fold
    shape: Array
    """Of the market's axes; empty if nothing is random, so that no kink is averaged."""
    at_samples: Fold = Fold.of(None, (), 0)
    cells: Array = np.empty(0, int)
    shares: Array = np.empty(0)
    """For each sample, the node whose cell it lies in, and its weight there."""


@kernel
def across(folds: Folds, for_nodes: Array, for_samples: Array) -> Array:
    """From the values [node, 1] just after a date to those just before it.

    The nodes and the samples each read the later values, or else what the caller has looked up for them.
    """
    earlier = _folded(folds.at_nodes, for_nodes, folds.shape)
    if len(folds.cells):
        put_means(earlier, folds.cells, folds.shares, _folded(folds.at_samples, for_samples, folds.shape[:0]))
    return earlier


@kernel
def across_many(
    folds: Folds, paid: Array, bands: Array, values: Array, years: Array, steps: Array, discounts: Array
) -> Array:
    """On one axis, back through periods that have one generator and no obstacle, and the like dates that open them.

    If there are amounts `paid` [period, node], the dates add those in place of their folds.
    """
    lu, first, free = np.zeros(bands.shape), np.empty_like(values), np.zeros(bands.shape[1:], np.int8)
    length = np.inf
    for period in range(len(years)):
        if abs(length * steps[period] / years[period] - 1) > SAME_LENGTH:
            length = years[period] / steps[period]
            factorise(bands, GAMMA * length, 0.0, free, lu)
        for _ in range(steps[period]):
            free_step(lu, values, first)
        flat = values.ravel()
        for k in range(len(flat)):
            flat[k] *= discounts[period]
        if len(paid):
            for k in range(len(flat)):
                flat[k] += paid[period, k]
        else:
            later = values.reshape(values.size, 1)
            values = across(folds, later, later).reshape(values.shape)
    return values


@kernel
def _folded(fold: Fold, later: Array, shape: Array) -> Array:
    """From [node, 1] to [point, 1]. If the points are the nodes of a grid of this `shape`, kinks are averaged."""
    nodes, weights, operations, operands = fold
    earlier = gather(nodes, weights, later) if len(nodes) else later.copy()
    values = earlier.ravel()
    for row, operation in enumerate(operations):
        operand = operands[row]
        if operation == ADD:
            for k in range(len(values)):
                values[k] += operand[k]
        elif operation == MULTIPLY:
            for k in range(len(values)):
                values[k] *= operand[k]
        else:
            sign, gap = 1.0 if operation == FLOOR else -1.0, np.empty_like(values)
            for k in range(len(values)):
                gap[k] = sign * (operand[k] - values[k])
                values[k] = operand[k] if gap[k] > 0 else values[k]
            add_kink_average(values, gap, shape, sign)
    return earlier


@kernel
def put_means(values: Array, nodes: Array, weights: Array, samples: Array) -> None:
    """Overwrites the values [node, level] at the samples' nodes with the means of the samples [sample, level]."""
    for sample, node in enumerate(nodes):
        opens = sample == 0 or node != nodes[sample - 1]
        for level in range(values.shape[1]):
            values[node, level] = (0.0 if opens else values[node, level]) + weights[sample] * samples[sample, level]
