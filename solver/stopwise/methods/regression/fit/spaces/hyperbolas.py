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
def functions(directions: Array, inputs: Array, emphasis: Array) -> Array:
    """[unit or input, point] in float64, each point times its emphasis [1, point]."""
    values = np.empty((len(directions) + len(inputs), inputs.shape[1]))
    for start in range(0, inputs.shape[1], WIDTH):
        factor = load(emphasis, 0, start)
        for unit in range(len(directions)):
            argument = _along(directions[unit], inputs, start)
            store(values, unit, start, factor * sqrt(1 + argument * argument))
        for row in range(len(inputs)):
            store(values, len(directions) + row, start, factor * load(inputs, row, start))
    return values
