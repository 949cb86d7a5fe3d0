"""The features, and hyperbolas √(1 + (direction · x)²) along learned directions.

A hyperbola is a rounded kink that grows linearly, as option values do.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg.lapack import dposv

from stopwise.arrays import Array, by_point, late_import
from stopwise.methods.regression.fit.spaces.design import Dense
from stopwise.methods.regression.fit.spaces.protocol import Basis, Cube, Function, Sample, Space
from stopwise.spec import RidgeBasis

_SHRINKAGE = 1e-8
"""Keeps the weights small enough to sum in float32."""
_CANDIDATES = 6
"""New units are picked from this many times their number."""
_SCREENING_PATHS = 2048
_SHARPNESS = (-0.7, 1.0)
"""The range of a new unit's log slope. Soft units sharpen easily, while sharp ones stay stuck."""
_PATHS_PER_PARAMETER = 10
_COLD_STEPS = 3
"""How many times more steps a fit takes with no earlier directions to start from."""
_MOST_STEPS = 6
"""How many times more steps a date may take while they are worthwhile. Most dates stop after one."""
_DATE_NANOSECONDS = 1e9
"""A date's search for directions stops after this, since a task cannot be cut within a date. The next date goes on."""
_TRIALS, _EASING, _STIFFENING = 5, 3, 6
"""Marquardt's rule: the damping is divided after a move that lowers the error, and multiplied after one that fails."""
_STALLED = 0.02
"""A step that takes less than this share off the squared error is the last."""

_kernels = late_import("stopwise.methods.regression.fit.spaces.hyperbolas")


@dataclass(frozen=True)
class Hyperbolas(Basis):
    centre: Array
    scale: Array
    directions: Array
    """[unit, standardised feature or 1]."""
    damping: float = 1e-5

    @property
    def size(self) -> int:  # type: ignore[override]
        return sum(self.directions.shape)

    def inputs(self, features: Array) -> Array:
        inputs = np.empty((len(features) + 1, features.shape[1]), features.dtype)
        np.subtract(features, self.centre, out=inputs[:-1])
        inputs[:-1] *= self.scale
        inputs[-1] = 1
        return inputs

    def design(self, features: Array) -> Dense:
        return Dense(_functions(self.directions, self.inputs(features)))

    def function(self, coefficients: Array) -> Function:
        return partial(self._evaluate, coefficients.astype(self.centre.dtype))

    def suprema(self, cube: Cube) -> Array:
        inputs = np.abs(self.inputs(np.hstack([cube.low, cube.high]))).max(1)
        return np.concatenate([np.hypot(1, np.abs(self.directions) @ inputs), inputs])

    def penalty(self, gram: Array) -> Array:
        return _SHRINKAGE * gram[-1, -1] * np.eye(self.size)

    def directions_for(self, other: "Hyperbolas") -> Array:
        """The same units, in terms of another standardisation."""
        slopes = self.directions[:, :-1] * self.scale.T
        offsets = self.directions[:, -1:] + slopes @ (other.centre - self.centre)
        return np.hstack(
            [np.divide(slopes, other.scale.T, out=np.zeros_like(slopes), where=other.scale.T > 0), offsets]
        )

    def _evaluate(self, coefficients: Array, features: Array) -> Array:
        return _kernels().evaluate(
            self.centre,
            self.scale,
            self.directions,
            coefficients,
            by_point(features.astype(self.centre.dtype, copy=False)),
        )


def _functions(directions: Array, inputs: Array) -> Array:
    return _kernels().functions(directions, by_point(inputs)[None], np.ones((1, inputs.shape[1]), inputs.dtype))


@dataclass(frozen=True)
class Ridges(Space):
    features: int
    units: int
    steps: int
    """Levenberg-Marquardt steps at each date."""

    convex = False

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.units + self.features + 1

    @property
    def parameters(self) -> int:
        return self.units * (self.features + 1) + self.size

    @property
    def nanoseconds(self) -> float:  # type: ignore[override]
        return self.units * (0.17 + 0.012 * self.features) + 0.2 * self.features

    @property
    def paths_per_function(self) -> int:  # type: ignore[override]
        return _PATHS_PER_PARAMETER * self.parameters // self.size

    @property
    def _step_nanoseconds(self) -> float:
        """For each path."""
        return self.parameters**2 / 70 + self.parameters + 4 * self.size

    def fitting_nanoseconds(self) -> float:
        return (self.steps + 0.5) * self._step_nanoseconds

    def basis(self, sample: Sample, previous: Basis | None, rng: np.random.Generator) -> Basis:
        features = sample.features
        centre, scale = _standardisation(features)
        level = np.zeros((self.units, self.features + 1), features.dtype)
        start = Hyperbolas(centre, scale, level)
        inputs, directions, steps, damping = start.inputs(features), start.directions[:0], self.steps, 1e-5
        if isinstance(previous, Hyperbolas) and previous.directions.shape[1] == len(inputs):
            directions, damping = previous.directions_for(start)[: self.units], previous.damping
        else:
            steps *= _COLD_STEPS
        if not (size := sample.target.std()):
            return previous if isinstance(previous, Hyperbolas) and previous.size == self.size else start
        if len(directions) < self.units:
            directions = _add_units(directions, self.units, inputs, sample.target, rng)
        onward = sample.onward and replace(sample.onward, features=start.inputs(sample.onward.features))
        worthwhile = None if sample.worthwhile is None else sample.worthwhile / size**2
        standardised = Sample(inputs, sample.target / size, start.weights(sample), onward, worthwhile)
        steps *= 1 if worthwhile is None else _MOST_STEPS
        affordable = int(_DATE_NANOSECONDS / (self._step_nanoseconds * len(sample.target)))
        steps = min(steps, max(affordable, self.steps)) if onward is None else steps
        learned = _learn(directions, standardised, steps, damping)
        return Hyperbolas(start.centre, start.scale, *learned)

    def spec(self, bound: float | None) -> RidgeBasis:
        return RidgeBasis(units=self.units, bound=bound)


def _standardisation(features: Array) -> tuple[Array, Array]:
    """Each feature's mean, and 1 / its deviation; 0 for one that varies by no more than rounding."""
    centre = features.sum(1, float, keepdims=True) / features.shape[1]
    centred = features - centre
    deviation = np.sqrt(np.vecdot(centred, centred)[:, None] / features.shape[1])
    varies = deviation > 16 * np.finfo(features.dtype).eps * np.abs(centre)
    return centre.astype(features.dtype), (varies / np.where(varies, deviation, 1)).astype(features.dtype)


def _add_units(directions: Array, units: int, inputs: Array, target: Array, rng: np.random.Generator) -> Array:
    """Picks units one by one, each the best for what the others leave, from many that bend at random points."""
    count, inputs, target = _CANDIDATES * units, inputs[:, :_SCREENING_PATHS], target[:_SCREENING_PATHS]
    slopes = rng.standard_normal((count, len(inputs) - 1))
    along = slopes @ inputs[:-1]
    sharpness = np.exp(rng.uniform(*_SHARPNESS, count)) / np.maximum(along.std(1), 0.1)
    bends = along[np.arange(count), rng.integers(len(target), size=count)]
    candidates = (np.column_stack([slopes, -bends]) * sharpness[:, None]).astype(directions.dtype)
    functions = _functions(np.concatenate([candidates, directions]), inputs)
    gram, moment, chosen = functions @ functions.T, functions @ target, []
    floor = 1e-6 * gram.diagonal() + 1e-12
    # Forward selection: each function that enters is projected out of the others and of the target.
    for index in reversed(range(count, len(gram))):
        gram, moment = _projected_out(gram, moment, index, floor[index])
    for _ in range(units - len(directions)):
        gains = np.square(moment) / (np.abs(gram.diagonal()) + floor)
        chosen.append(best := int(gains[:count].argmax()))
        gram, moment = _projected_out(gram, moment, best, floor[best])
    return np.concatenate([directions, candidates[chosen]])


def _projected_out(gram: Array, moment: Array, index: int, floor: float) -> tuple[Array, Array]:
    """One step of Gram-Schmidt, on the inner products. `floor` steadies a function that is nearly spanned already."""
    loadings = gram[index] / (abs(gram[index, index]) + floor / 100)
    return gram - np.outer(loadings, gram[index]), moment - loadings * moment[index]


def _learn(directions: Array, sample: Sample, steps: int, damping: float) -> tuple[Array, float]:
    """Levenberg-Marquardt on the directions, with the linear weights solved for exactly after each move.

    The sample's features are the standardised inputs.
    """
    count, weights, kernels = len(sample.target), sample.weights, _kernels()
    emphasis = np.ones(count) if weights is None else np.sqrt(weights / weights.mean())
    target, inputs, loadings = sample.target * emphasis, sample.features[None], emphasis[None]
    if onward := sample.onward:  # a row of the regression is a point less the mean of its children
        children = onward.features.reshape(-1, *onward.weights.shape).transpose(2, 0, 1)
        inputs, loadings = np.concatenate([inputs, children]), np.concatenate([loadings, -emphasis * onward.weights.T])
    inputs, loadings = (np.ascontiguousarray(each, directions.dtype) for each in (inputs, loadings))

    def project(trial: Array) -> tuple[Array, Array, Array]:
        """The functions along these directions, their least-squares weights, and the residual."""
        functions = kernels.functions(trial, inputs, loadings)
        coefficients = _damped(functions @ functions.T, functions @ target, _SHRINKAGE * count)
        return functions, coefficients, target - coefficients @ functions

    functions, coefficients, residual = project(directions)
    jacobian = np.empty((directions.size + len(functions), count), np.float32)
    for _ in range(steps):
        before = residual @ residual
        kernels.differentiate(directions, coefficients, inputs, loadings, jacobian)
        jacobian[directions.size :] = functions
        gram, gradient = (jacobian @ jacobian.T).astype(float), jacobian @ residual.astype(np.float32)
        for _ in range(_TRIALS):
            move = _damped(gram, gradient, damping * count)[: directions.size]
            trial = directions + move.reshape(directions.shape).astype(directions.dtype)
            *projection, left = project(trial)
            if left @ left < before:
                functions, coefficients = projection
                directions, residual = trial, left
                damping /= _EASING
                break
            damping *= _STIFFENING
        gain = before - residual @ residual
        if sample.worthwhile is not None and gain <= max(count * sample.worthwhile, _STALLED * before):
            break
    return directions, min(max(damping, 1e-7), 1e-3)


def _damped(gram: Array, gradient: Array, damping: float) -> Array:
    """Solves (gram + damping I) x = gradient; 0 where rounding has left the matrix indefinite."""
    damped = gram.copy()
    damped.flat[:: len(gram) + 1] += damping
    _, solution, failed = dposv(damped.T, gradient.astype(float), overwrite_a=True)
    return np.zeros(len(gram)) if failed else solution
