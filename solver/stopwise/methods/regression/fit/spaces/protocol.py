"""What an approximation space gives the algorithms."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.fit.spaces.design import Design
from stopwise.spec.solver import BasisSpec

Function = Callable[[Array], Array]
"""From features [feature, point] to values [point]. It must pickle."""


@dataclass(frozen=True)
class Sample:
    """What one regression is given."""

    features: Array
    target: Array
    weights: Array | None = None
    """How much each point matters to today's price. None fits exactly as the papers do."""
    onward: "Onward | None" = None
    """If set, the target is for a function less its own discounted mean one step on, as at a fixed point."""
    worthwhile: float | None = None
    """A search may go on for as long as each step takes this much off the mean squared error."""


@dataclass(frozen=True)
class Onward:
    """Each point's children: their features [feature, point x child] and weights [point, child]."""

    features: Array
    weights: Array


@dataclass(frozen=True)
class Cube:
    """The smallest box around a sample's features."""

    low: Array
    high: Array

    @staticmethod
    def around(features: Array) -> "Cube":
        return Cube(features.min(1, keepdims=True), features.max(1, keepdims=True))

    def contains(self, features: Array) -> Array:
        return np.logical_and.reduce((self.low <= features) & (features <= self.high))

    def per_width(self) -> Array:
        """1 / width along each feature; 0 along one that varies by no more than rounding."""
        width = self.high.astype(float) - self.low
        varies = width > 64 * np.finfo(self.low.dtype).eps * np.maximum(np.abs(self.low), np.abs(self.high))
        return np.divide(1, width, out=np.zeros_like(width), where=varies)


class Basis(ABC):
    """Finitely many functions of the features."""

    size: int

    @abstractmethod
    def design(self, features: Array) -> Design: ...

    @abstractmethod
    def function(self, coefficients: Array) -> Function: ...

    @abstractmethod
    def suprema(self, cube: Cube) -> Array | None:
        """Each function's largest absolute value on the cube; None if they are nonnegative and sum to 1."""

    def weights(self, sample: Sample) -> Array | None:
        """Each point's weight in the fit. The root of its full weight gives the sampled tails some say."""
        return None if sample.weights is None else np.sqrt(sample.weights / sample.weights.mean())

    def penalty(self, gram: Array) -> Array | float:
        """Added to a Gram matrix, to settle the coefficients that the sample leaves open."""
        return 0.0


class Space(ABC):
    """A way to choose a basis for a sample."""

    size: int
    """How many linear weights its bases have."""
    nanoseconds: float
    """Roughly what it costs to evaluate a function at one point. Plans use this in place of the clock."""
    paths_per_function: int = 32
    local: bool = False
    """Whether each function lives on a small patch, so that a fit needs no weights to be good everywhere."""
    convex: bool = True
    """Whether the functions are fixed before the targets are seen, as Egloff's H1 needs."""

    @abstractmethod
    def basis(self, sample: Sample, previous: Basis | None, rng: np.random.Generator) -> Basis:
        """A basis for the sample. `previous` served a neighbouring date, or an earlier fit."""

    @abstractmethod
    def spec(self, bound: float | None) -> BasisSpec:
        """The setting that pins this space."""

    def fitting_nanoseconds(self) -> float:
        """Roughly what a fit costs for each path."""
        return 8 * self.nanoseconds + self.size**2 / 20


class Frozen(Space):
    """A space that keeps the bases it is handed."""

    def __init__(self, space: Space) -> None:
        self.space, self.size, self.local, self.convex = space, space.size, space.local, space.convex

    def basis(self, sample: Sample, previous: Basis | None, rng: np.random.Generator) -> Basis:
        return previous or self.space.basis(sample, None, rng)

    def spec(self, bound: float | None) -> BasisSpec:
        return self.space.spec(bound)
