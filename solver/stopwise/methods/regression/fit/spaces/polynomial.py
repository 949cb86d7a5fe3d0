"""Polynomials, in products of Chebyshev polynomials on the sample's cube so that they are well conditioned."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement, product
from math import comb

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.fit.spaces.design import Dense
from stopwise.methods.regression.fit.spaces.protocol import Basis, Cube, Function, Sample, Space
from stopwise.spec import PolynomialBasis

_CHUNK_VALUES = 1 << 16
_TAME_DEGREE = 3
"""A hedge's children fall beyond the sample, where higher powers swing wildly, and the next fit would follow them."""


@dataclass(frozen=True)
class Chebyshev(Basis):
    low: Array
    per_width: Array
    powers: Array
    """[function, feature]."""
    clamped: bool = False
    """Whether the functions are constant, along each feature, beyond the cube."""

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.powers)

    def design(self, features: Array) -> Dense:
        inputs = (features - self.low) * (2 * self.per_width) - 1
        inputs = inputs.clip(-1, 1) if self.clamped else inputs
        values = np.ones((self.size, features.shape[1]))
        for feature, powers in zip(inputs, self.powers.T, strict=True):
            values *= np.polynomial.chebyshev.chebvander(feature, powers.max()).T[powers]
        return Dense(values)

    def function(self, coefficients: Array) -> Function:
        return partial(self._evaluate, coefficients)

    def suprema(self, cube: Cube) -> Array:
        return np.ones(self.size)

    def _evaluate(self, coefficients: Array, features: Array) -> Array:
        chunks = np.array_split(features, 1 + features.shape[1] * self.size // _CHUNK_VALUES, axis=1)
        return np.concatenate([coefficients @ self.design(chunk).values for chunk in chunks], dtype=features.dtype)


@dataclass(frozen=True)
class Polynomials(Space):
    features: int
    degree: int
    tensor: bool

    @property
    def size(self) -> int:  # type: ignore[override]
        return (self.degree + 1) ** self.features if self.tensor else comb(self.features + self.degree, self.degree)

    @property
    def nanoseconds(self) -> float:  # type: ignore[override]
        return self.features * (3 * self.degree + self.size)

    def basis(self, sample: Sample, previous: Basis | None, rng: np.random.Generator) -> Basis:
        cube, hedged = Cube.around(sample.features), sample.weights is not None and sample.onward is None
        return Chebyshev(cube.low.astype(float), cube.per_width(), self._powers, hedged and self.degree > _TAME_DEGREE)

    def spec(self, bound: float | None) -> PolynomialBasis:
        return PolynomialBasis(degree=self.degree, tensor=self.tensor, bound=bound)

    @cached_property
    def _powers(self) -> Array:
        if self.tensor:
            return np.array(list(product(range(self.degree + 1), repeat=self.features)))
        # Each monomial is a choice of `degree` factors among the features and 1.
        choices = combinations_with_replacement(range(self.features + 1), self.degree)
        return np.array([np.bincount(np.array(choice, int), minlength=self.features + 1)[1:] for choice in choices])
