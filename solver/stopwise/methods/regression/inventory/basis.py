"""The functions that an inventory's values are fitted on: the features, hyperbolas, and a polynomial.

Each date fits the mean of the next one's fit, so over hundreds of dates it matters that this mean stays near the span.
The hyperbolas therefore lie along directions that change slowly from date to date. And the polynomial is in the prices'
logarithms, since under normal shocks the mean of a polynomial is another of the same degree.
"""

from dataclasses import dataclass
from math import comb, sqrt

import numpy as np

from stopwise.arrays import FITTING, TINY, Array, stream
from stopwise.methods.regression.fit.spaces.design import Dense
from stopwise.methods.regression.fit.spaces.protocol import Cube

_SOFTNESS = 1.5
"""A hyperbola bends over this many times the distance between its neighbours."""
_WIDTH, _WIDEST = 0.6, 2.5
"""In deviations: a bend along a random direction is this wide for each feature, up to the second figure."""
_REACH = 4.0
"""Deviations. Beyond them the polynomial stays level, and the other functions carry any growth."""
_FLAT = 1e-6
"""A combination of standardised features that has less variance than this is taken for a constant."""
_MOST_CROSSED = 2
"""Of the polynomial's variables, how many are multiplied by hyperbolas."""


@dataclass(frozen=True)
class Shape:
    """How many functions of each kind."""

    features: int
    aimed: tuple[int, ...]
    """Hyperbolas along each of the directions in which the targets change most."""
    scattered: int
    """How many hyperbolas lie along random directions."""
    degree: int

    @property
    def units(self) -> int:
        return sum(self.aimed) + self.scattered

    @property
    def crossed(self) -> int:
        """Products of every other hyperbola of the first direction with a variable. They let a bend turn and grow."""
        return (self.aimed[0] + 1) // 2 * min(self.features - 1, _MOST_CROSSED)

    @property
    def size(self) -> int:
        return self.units + self.features + comb(self.features + self.degree, self.degree) + self.crossed


@dataclass(frozen=True)
class LevelBasis:
    """Each matrix is an affine map, whose last column is its constant."""

    bends: Array
    """From the features to the hyperbolas' arguments, and then to the standardised features."""
    logs: Array
    """Which features enter the polynomial by their logarithms."""
    whitening: Array
    """From those to the polynomial's variables, which are uncorrelated."""
    shape: Shape

    @staticmethod
    def of(shape: Shape, features: Array, logs: Array, guides: list[Array]) -> "LevelBasis":
        """Each of the `guides` [point, any] gives a direction: the principal one among its columns' slopes."""
        standardising = _standardising(features)
        inputs = _affine(standardising, features)
        gram = inputs @ inputs.T + _FLAT * inputs.shape[1] * np.eye(len(inputs))
        slopes = (np.linalg.solve(gram, inputs @ each) for each in guides)
        leading = map(_principal, slopes)
        aimed = [_along(direction, inputs, count) for count, direction in zip(shape.aimed, leading, strict=False)]
        arguments = np.vstack([*aimed, _scattered(inputs, shape.scattered)])
        bends = np.vstack([arguments[:, :-1] @ standardising, standardising])
        bends[: len(arguments), -1] += arguments[:, -1]
        logs = logs & (features.min(1) > 0)
        return LevelBasis(bends, logs, _whitening(_logarithms(features, logs)), shape)

    @property
    def shrunk(self) -> Array:
        """A diagonal matrix that picks all the functions but the features and the constant."""
        places = np.arange(self.shape.size)
        return np.diag((places < self.shape.units) | (places > len(self.bends)))

    def design(self, features: Array) -> Dense:
        shape, rows = self.shape, np.empty((self.shape.size, features.shape[1]))
        affine, monomials, products = np.split(rows, [len(self.bends), shape.size - shape.crossed])
        hyperbolas = _affine(self.bends, features, affine)[: shape.units]
        np.square(hyperbolas, out=hyperbolas)
        hyperbolas += 1
        np.sqrt(hyperbolas, out=hyperbolas)
        variables = _affine(self.whitening, _logarithms(features, self.logs)).clip(-_REACH, _REACH) / 2
        _fill_monomials(monomials, variables)
        bent, others = hyperbolas[: shape.aimed[0] : 2], variables[1 : 1 + _MOST_CROSSED, None]
        np.multiply(others, bent, out=products.reshape(len(others), *bent.shape))
        return Dense(rows)


def _principal(slopes: Array) -> Array:
    """Of the columns. It points their way, so that it does not flip from date to date."""
    axis = np.linalg.eigh(slopes @ slopes.T)[1][:, -1]
    return np.asarray(np.copysign(1, axis @ slopes.sum(1)) * axis)


def _along(direction: Array, inputs: Array, count: int) -> Array:
    """Each level bends at a place of its own, so the bends are spread over the sample, and not searched for.

    Their knots are halfway between evenly spaced and equally likely, so that the tails get some too.
    """
    direction = direction / ((direction @ inputs).std() or np.inf)
    ordered = np.sort(direction @ inputs)
    spaced = (np.linspace(0, 1, len(ordered)) + (ordered - ordered[0]) / (np.ptp(ordered) or 1)) / 2
    edges = np.interp(np.linspace(0, 1, 2 * count + 1), spaced, ordered)
    knots, widths = edges[1::2], _SOFTNESS * np.diff(edges[::2]) + 1e-3
    return np.column_stack([np.outer(1 / widths, direction), -knots / widths])


def _scattered(inputs: Array, count: int) -> Array:
    """The same on every date."""
    rng = stream(0, FITTING)
    directions, knots = rng.standard_normal((count, len(inputs))), sqrt(12) * rng.uniform(-0.35, 0.35, count)
    directions /= np.maximum((directions @ inputs).std(1, keepdims=True), sqrt(_FLAT))
    return np.column_stack([directions, -knots]) / min(_WIDTH * len(inputs), _WIDEST)


def _standardising(features: Array) -> Array:
    varies = Cube.around(features).per_width()[:, 0] > 0
    scale = np.divide(1, features.std(1), out=np.zeros(len(features)), where=varies)
    return np.column_stack([np.diag(scale), -scale * features.mean(1)])


def _whitening(features: Array) -> Array:
    standardising = _standardising(features)
    inputs = _affine(standardising, features)
    variances, axes = np.linalg.eigh(inputs @ inputs.T / inputs.shape[1])
    return np.asarray(axes * np.where(variances > _FLAT, variances, np.inf) ** -0.5 @ axes.T @ standardising)


def _logarithms(features: Array, logs: Array) -> Array:
    return np.where(logs[:, None], np.log(np.maximum(features, TINY)), features)


def _affine(matrix: Array, features: Array, out: Array | None = None) -> Array:
    images: Array = np.matmul(matrix[:, :-1], features, out=out)
    images += matrix[:, -1:]
    return images


def _fill_monomials(rows: Array, variables: Array) -> None:
    """By rising degree. Those that begin with one variable are it times those of a degree less with no earlier one."""
    rows[0], starts, filled = 1, [0] * len(variables), 1
    while filled < len(rows):
        end = filled
        for place, variable in enumerate(variables):
            lower, starts[place] = rows[starts[place] : end], filled
            np.multiply(lower, variable, out=rows[filled : (filled := filled + len(lower))])
