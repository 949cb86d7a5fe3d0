"""Solves Q = ΠFQ on a sample, by repeated least squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.fit.perpetual.sample import Successors
from stopwise.methods.regression.fit.spaces.design import dense
from stopwise.methods.regression.fit.spaces.least_squares import solve
from stopwise.methods.regression.fit.spaces.protocol import Basis

_NEWTON_STEPS = 25
_MOST_REPEATS = 200
_SETTLED = 1e-11


@dataclass(frozen=True)
class Projection:
    """ΠF in the coordinates of a basis, given as matrices [function, point] on the states and their successors."""

    here: Any
    there: Any
    weights: Array
    successors: Successors
    basis: Basis | None = None
    """Whose penalty steadies the fit."""

    @cached_property
    def gram(self) -> Array:
        return self.gram_of(len(self.weights))

    def gram_of(self, count: int) -> Array:
        """Over the first so many states."""
        gram = dense((self.here[:, :count] * self.weights[:count]) @ self.here[:, :count].T)
        return gram + self.basis.penalty(gram) if self.basis else gram

    def moment(self, coefficients: Array) -> Array:
        """Φ W FQ, which the Gram matrix turns into the coefficients of ΠFQ."""
        return self.here @ (self.weights * self.successors.apply(coefficients @ self.there))

    def fixed_point(self, holding: Array | None = None) -> Array:
        """Each repeat contracts only by α. While the exercise set stays the same, though, ΠF is affine, and one linear
        solve gives the limit of all those repeats. Plain repeats finish wherever the exercise set does not settle.
        `holding` is a guess at the successors on which the policy holds on.
        """
        following, coefficients = self.successors, np.zeros(len(self.gram))
        holding = np.zeros(len(following.payoffs), bool) if holding is None else holding
        feedback, before = np.zeros_like(self.gram), np.zeros_like(holding)
        operator, weighted = following.operator.tocsc(), self.here * self.weights
        for _ in range(_NEWTON_STEPS):
            changed = np.flatnonzero(holding != before)  # after the first step they are few
            signed = operator[:, changed] * np.where(holding[changed], 1.0, -1.0)
            feedback += dense(weighted @ (signed @ self.there[:, changed].T))
            coefficients = self._solve(self.gram - feedback, self.here @ (self.weights * following.paid(holding)))
            holding, before = coefficients @ self.there > following.payoffs, holding
            if np.array_equal(holding, before):
                return coefficients
        for _ in range(_MOST_REPEATS):
            coefficients, previous = self._solve(self.gram, self.moment(coefficients)), coefficients
            if np.abs(coefficients - previous).max() <= _SETTLED * np.abs(coefficients).max():
                break
        return coefficients

    def _solve(self, matrix: Array, moment: Array) -> Array:
        return solve(matrix, moment[:, None], self.gram.diagonal())[:, 0]
