"""What a model offers so that all of its Greeks come from one sweep, however many assets and pillars it has."""

from abc import abstractmethod

from stopwise.arrays import Array, Value
from stopwise.models.capabilities import Correlated, ProportionalSpots
from stopwise.models.protocol import Transition


class DiagonalTransition(Transition):
    """Each asset's move depends on its own spot and its own correlated normal alone. Arrays are [asset, path, 1]."""

    discount: float

    @abstractmethod
    def log_returns(self, spots: Array, correlated: Array) -> Array:
        """ln(new spot / spot), from standard normals that already have the model's correlation."""

    @abstractmethod
    def sloped_returns(self, spots: Array, correlated: Array) -> tuple[Array, Value, Value]:
        """Those log returns, with their derivatives by the log spots and by the normals."""


class LogDiffusion(Correlated, ProportionalSpots):
    """The factors are the spots, and the transitions are `DiagonalTransition`s, which no shift of a spot changes.

    Derivatives by its inputs need no code: they are differences of `log_returns` between shifted models, on a few
    points for each span of time.
    """

    lognormal: bool
    """Whether the log returns are exactly normal, with a law that does not depend on the spots."""
