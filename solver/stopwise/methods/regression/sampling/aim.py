"""Makes a step's children reach the rare payoffs that lie within it."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy.fft import dct

from stopwise.arrays import Array
from stopwise.problem.step import Step
from stopwise.simulation.paths import Sampling
from stopwise.simulation.quadrature import Centres

_LEAST_VARIANCE = 1 / 16
"""Less than this would widen a coordinate by under 3%."""
_OUT_OF_REACH = 3.5
"""Widening fails a drift if it puts e^this times fewer points near it than moving points there would.

Widening keeps the lattice whole, so it is worth this much. One coordinate stays within it out to 17 deviations.
"""
_SMALL_SHIFT = 1.5
"""Unshifted children get this far often enough."""


@dataclass(frozen=True)
class Aim:
    """Children are drawn wider along a few coordinates. Where that would take many, half are moved to the drifts."""

    key: Hashable = None
    """Steps with the same key can share a rule."""
    variances: Array | None = None
    """To add to each coordinate's."""
    centres: Centres | None = None

    @staticmethod
    def of(step: Step, sampling: Sampling) -> "Aim":
        mixture = sampling.valuation
        if not (mixture and len(sampling.rare_drifts) and step.transitions):
            return Aim()
        rare = len(sampling.rare_drifts)  # any drifts after these only guard the tails of a fit
        shifts, shares = _coordinates(step, sampling)[:rare], mixture.shares[1 : 1 + rare]
        squares = np.square(shifts)
        lengths = squares.sum(1)
        # A drift that is spent on other steps has no say in this one.
        say = shares * lengths
        if not say.any():
            return Aim()
        variances = say @ squares / say.sum()
        rounded = 2 ** np.ceil(np.log2(variances + 1e-9) - 0.3)  # so that like steps share a rule
        variances = np.where(rounded < _LEAST_VARIANCE, 0.0, rounded)
        far = lengths > _SMALL_SHIFT**2
        if far.any():
            shares = shares[far] / shares[far].sum()
            log_density = -(np.log1p(variances).sum() + squares[far] @ (1 / (1 + variances))) / 2
            if np.any(np.log(shares) - log_density > _OUT_OF_REACH):
                return Aim(shifts[far].round(6).tobytes(), centres=Centres(shifts[far], shares))
        return Aim(variances.tobytes(), variances) if variances.any() else Aim()

    def applied(self, widths: Array) -> tuple[Array, Centres | None]:
        """A rule's widths and centres. A transition with its own children may ask for the first coordinates alone."""
        dimension = len(widths)
        if self.centres:
            return widths, self.centres._replace(shifts=self.centres.shifts[:, :dimension])
        if self.variances is None:
            return widths, None
        added = self.variances if dimension == len(self.variances) else self.variances.sum()
        return np.sqrt(np.square(widths) + added), None


def _coordinates(step: Step, sampling: Sampling) -> Array:
    """[drift, coordinate]: the rare drifts over the step, through the inverse of what turns a rule into normals."""
    assert sampling.valuation
    drifts, drivers = sampling.valuation.drifts, len(sampling.frame.order)
    shifts = np.zeros((len(drifts) - 1, len(step.transitions), step.model.drivers))
    for index, leg in enumerate(leg for leg in step.legs if leg.transition):
        shifts[:, index, :drivers] = drifts.shifts(leg)[1:]
    if len(step.transitions) > 1:
        shifts = dct(shifts, axis=1, norm="ortho")
    if drivers > 1:
        shifts[:, 0, :drivers] = sampling.frame.to_coordinates(shifts[:, 0, :drivers].T[..., None])[..., 0].T
    return shifts.reshape(len(shifts), -1)
