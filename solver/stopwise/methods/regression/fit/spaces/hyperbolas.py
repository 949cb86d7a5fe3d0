"""Kernels for a ridge basis. Directions are [unit, input], and the last input is the constant 1."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel
from stopwise.lanes import WIDTH, filled, load, sqrt, store


@inlined
def _along(direction: Array, inputs: Array, start: int):  # type: ignore[no-untyped-def]
    total = filled(direction[-1])
    for row in range(len(direction) - 1):
        total += direction[row] * load(inputs, row, start)
    return total


@kernel
def evaluate(centre: Array, scale: Array, directions: Array, coefficients: Array, features: Array) -> Array:
    """The sum of the units and then of the inputs, with these coefficients, at each point."""
    values, inputs = np.empty((1, features.shape[1]), features.dtype), np.empty((len(features), WIDTH), features.dtype)
    for start in range(0, features.shape[1], WIDTH):
        total = filled(coefficients[-1])
        for row in range(len(features)):
            standardised = (load(features, row, start) - centre[row, 0]) * scale[row, 0]
            store(inputs, row, 0, standardised)
            total += coefficients[len(directions) + row] * standardised
        for unit in range(len(directions)):
            argument = _along(directions[unit], inputs, 0)
            total += coefficients[unit] * sqrt(1 + argument * argument)
        store(values, 0, start, total)
    return values[0]


@kernel
def functions(directions: Array, inputs: Array, loadings: Array) -> Array:
    """[unit or input, row of a regression], in float64.

    A row is a sum over a few points, given as inputs [term, input, row] and loadings [term, row].
    """
    units, (terms, width, count) = len(directions), inputs.shape
    values, sums = np.empty((units + width, count)), np.empty((units + width, WIDTH), inputs.dtype)
    for start in range(0, count, WIDTH):
        sums[:] = 0
        for term in range(terms):
            point, loading = inputs[term], load(loadings, term, start)
            for unit in range(units):
                argument = _along(directions[unit], point, start)
                store(sums, unit, 0, load(sums, unit, 0) + loading * sqrt(1 + argument * argument))
            for row in range(width):
                store(sums, units + row, 0, load(sums, units + row, 0) + loading * load(point, row, start))
        for row in range(len(sums)):
            store(values, row, start, load(sums, row, 0))
    return values


@kernel
def differentiate(directions: Array, coefficients: Array, inputs: Array, loadings: Array, jacobian: Array) -> None:
    """Fills in the derivative of those rows' fitted values by each entry of the directions."""
    terms, width, count = inputs.shape
    sums = np.empty((width, WIDTH), inputs.dtype)
    for start in range(0, count, WIDTH):
        for unit in range(len(directions)):
            sums[:] = 0
            for term in range(terms):
                point = inputs[term]
                argument = _along(directions[unit], point, start)
                slope = coefficients[unit] * load(loadings, term, start) * argument / sqrt(1 + argument * argument)
                for row in range(width):
                    store(sums, row, 0, load(sums, row, 0) + slope * load(point, row, start))
            for row in range(width):
                store(jacobian, unit * width + row, start, load(sums, row, 0))
