"""From estimates to an interval, and how narrow it has to be."""

from dataclasses import dataclass, replace
from math import hypot, sqrt

import numpy as np
from scipy.linalg import norm
from scipy.special import stdtrit

from stopwise.arrays import Array
from stopwise.spec import Estimate

_SKEW_UNDERSTATED = 1.5
"""A small sample shows less skew than its law has, and least when it has missed the tail."""
_WELL_BELOW = 2.0
"""In half-widths. Closer than this, a sample that has missed a tail could pass a chance result off as exact."""


@dataclass(frozen=True)
class Bound:
    """One end's estimate, and how far below and above it the truth may lie."""

    value: float
    std_error: float = 0.0
    below: float = 0.0
    above: float = 0.0

    @staticmethod
    def of(samples: Array, confidence: float = 0.95, least_deviation: float = 0.0, allowance: float = 0.0) -> "Bound":
        """Student's interval, lengthened on the side of the samples' skew by the first Edgeworth term.

        Rare large terms, when they do show, are what skews a sample; those that have not shown lie on the same side.
        """
        count, centred = len(samples), samples - samples.mean()
        deviation = float(norm(centred, check_finite=False)) / sqrt(count - 1)  # it scales, so no square underflows
        quantile = float(stdtrit(count - 1, (1 + confidence) / 2))
        skew = float(np.mean((centred / deviation) ** 3)) if deviation else 0.0
        lean = _SKEW_UNDERSTATED * (2 * quantile**2 + 1) * skew / (6 * sqrt(count))
        error = max(deviation, least_deviation) / sqrt(count)
        below, above = (error * (quantile + max(side, 0)) + allowance for side in (-lean, lean))
        return Bound(float(samples.mean()), error, below, above)

    @property
    def estimate(self) -> Estimate:
        return Estimate(value=self.value + 0.0, std_error=self.std_error)  # the sum turns -0.0 into 0.0

    def __add__(self, other: "Bound") -> "Bound":
        """Of independent estimates."""
        errors = map(hypot, (self.std_error, self.below, self.above), (other.std_error, other.below, other.above))
        return Bound(self.value + other.value, *errors)

    def __mul__(self, factor: float) -> "Bound":
        below, above = (self.below, self.above) if factor >= 0 else (self.above, self.below)
        return Bound(factor * self.value, abs(factor) * self.std_error, abs(factor) * below, abs(factor) * above)

    def at_least(self, floor: float) -> "Bound":
        low, value, high = (max(each, floor) for each in (self.value - self.below, self.value, self.value + self.above))
        return Bound(value, self.std_error if high > floor else 0.0, value - low, high - value)


@dataclass(frozen=True)
class Bracket:
    """A lower and an upper bound. The true value is between them, give or take their errors."""

    lower: Bound
    upper: Bound
    discretisation: float = 0.0
    """How far each bound has been moved outward for the grid's bias."""
    lean: float = 0.0
    """The best estimate less the midpoint of the bounds."""

    @staticmethod
    def exactly(value: float) -> "Bracket":
        return Bracket(Bound(value), Bound(value))

    @property
    def low(self) -> float:
        return self.lower.value - self.lower.below

    @property
    def high(self) -> float:
        return self.upper.value + self.upper.above

    @property
    def centre(self) -> float:
        return min(max((self.lower.value + self.upper.value) / 2 + self.lean, self.lower.value), self.upper.value)

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    @property
    def sampling(self) -> float:
        return (self.lower.below + self.upper.above) / 2

    @property
    def half_gap(self) -> float:
        return max(self.half_width - self.sampling - self.discretisation, 0.0)

    def __add__(self, other: "Bracket") -> "Bracket":
        return Bracket(
            self.lower + other.lower,
            self.upper + other.upper,
            self.discretisation + other.discretisation,
            self.lean + other.lean,
        )

    def __mul__(self, factor: float) -> "Bracket":
        lower, upper = (self.lower, self.upper) if factor >= 0 else (self.upper, self.lower)
        return Bracket(lower * factor, upper * factor, abs(factor) * self.discretisation, factor * self.lean)

    def supersedes(self, earlier: "Bracket") -> bool:
        """If it is narrower, or if the two do not meet, which shows that the earlier samples missed something."""
        return self.half_width < earlier.half_width or self.low > earlier.high or self.high < earlier.low

    def widened(self, margin: float) -> "Bracket":
        lower = replace(self.lower, value=self.lower.value - margin)
        upper = replace(self.upper, value=self.upper.value + margin)
        return Bracket(lower, upper, self.discretisation + margin, self.lean)

    def known_to_be_at_least(self, floor: float) -> "Bracket":
        """An estimate below what is possible shows an error that large, so cutting it off must not narrow the top."""
        error = max(floor - self.centre, 0.0) + max(floor - self.high, 0.0)
        return self._at_least(floor, error)

    def or_else(self, certain: float) -> "Bracket":
        """The greater of this and a certain amount. It is that amount exactly only if this is well below it."""
        return self._at_least(certain, min(max(certain - self.centre, 0.0), _WELL_BELOW * self.half_width))

    def spanning(self, low: float, high: float) -> "Bracket":
        """With its ends moved out to these at least, and the same best estimate."""
        down, up = max(self.low - low, 0.0), max(high - self.high, 0.0)
        lower, upper = (
            replace(self.lower, value=self.lower.value - down),
            replace(self.upper, value=self.upper.value + up),
        )
        return Bracket(lower, upper, self.discretisation + (down + up) / 2, self.lean + (down - up) / 2)

    def _at_least(self, floor: float, further_above: float) -> "Bracket":
        lower, upper = (
            self.lower.at_least(floor),
            replace(self.upper, above=self.upper.above + further_above).at_least(floor),
        )
        lean = max(self.centre, floor) - (lower.value + upper.value) / 2
        return Bracket(lower, upper, min(self.discretisation, (upper.value - lower.value) / 2), lean)
