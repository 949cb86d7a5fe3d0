"""Design matrices: the values of a basis's functions at a sample's points."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csc_array, issparse

from stopwise.arrays import Array

_SMALL = 50_000


class Design(Protocol):
    def gram(self, weights: Array | None) -> Array:
        """Σ weight φ φᵀ."""

    def project(self, targets: Array) -> Array:
        """Σ φ target: [function, target], from [target, point]."""

    def matrix(self) -> Any:
        """[function, point], as a NumPy or a sparse array."""


@dataclass(frozen=True)
class Dense:
    values: Array

    def gram(self, weights: Array | None) -> Array:
        scaled = self.values if weights is None else self.values * np.sqrt(weights)
        return scaled @ scaled.T

    def project(self, targets: Array) -> Array:
        return self.values @ targets.T

    def matrix(self) -> Array:
        return self.values


@dataclass(frozen=True)
class Sparse:
    """At each point only a few functions are not zero: their indices and values are [few, point]."""

    indices: Array
    values: Array
    size: int

    def gram(self, weights: Array | None) -> Array:
        weighted, gram = self.values if weights is None else self.values * weights, np.zeros(self.size**2)
        rows = max(1, (1 << 20) // max(self.values.size, 1))  # at a time, to bound the memory
        for start in range(0, len(self.values), rows):
            pairs = self.size * self.indices[start : start + rows, None] + self.indices
            gram += np.bincount(pairs.ravel(), (weighted[start : start + rows, None] * self.values).ravel(), len(gram))
        return gram.reshape(self.size, self.size)

    def project(self, targets: Array) -> Array:
        indices = self.indices.ravel()
        return np.array([np.bincount(indices, (self.values * target).ravel(), self.size) for target in targets]).T

    def matrix(self) -> csc_array:
        starts = np.arange(0, self.values.size + 1, len(self.values))
        return csc_array((self.values.T.ravel(), self.indices.T.ravel(), starts), (self.size, self.values.shape[1]))


def compact(design: Design) -> Design:
    """The design in its fastest form: a small sparse one is quicker written out."""
    if not isinstance(design, Sparse) or design.size * design.values.shape[1] > _SMALL:
        return design
    values = np.zeros((design.size, design.values.shape[1]))
    values[design.indices, np.arange(values.shape[1])] = design.values
    return Dense(values)


def dense(matrix: Any) -> Array:
    return matrix.toarray() if issparse(matrix) else matrix
