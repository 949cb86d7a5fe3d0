"""The span of the features themselves, which are then the caller's own functions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.fit.spaces.design import Dense
from stopwise.methods.regression.fit.spaces.protocol import Basis, Cube, Function, Sample, Space
from stopwise.spec import ExpressionsBasis


@dataclass(frozen=True)
class Span(Space, Basis):
    functions: tuple[str, ...]

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.functions)

    @property
    def nanoseconds(self) -> float:  # type: ignore[override]
        return 3.0 * self.size

    def basis(self, sample: Sample, previous: Basis | None, rng: np.random.Generator) -> Basis:
        return self

    def spec(self, bound: float | None) -> ExpressionsBasis:
        return ExpressionsBasis(functions=list(self.functions), bound=bound)

    def design(self, features: Array) -> Dense:
        return Dense(features.astype(float))

    def function(self, coefficients: Array) -> Function:
        return partial(np.matmul, coefficients)

    def suprema(self, cube: Cube) -> Array:
        return np.maximum(np.abs(cube.low), np.abs(cube.high))[:, 0]
