"""Inputs that several models share: correlations."""

from dataclasses import dataclass

import numpy as np

from stopwise.arrays import Array, mix
from stopwise.spec import invalid

_ROUNDING = 1e-10


def correlation_matrix(correlation: float | list[list[float]], count: int) -> Array:
    pointer = "/model/correlation"
    if count == 1 and not isinstance(correlation, list):
        return np.array([[1.0]])
    if not isinstance(correlation, list):
        if 1 + (count - 1) * correlation < -_ROUNDING:
            raise invalid(pointer, f"{count} assets cannot all have a correlation below {-1 / (count - 1):.6g}")
        return np.where(np.eye(count, dtype=bool), 1.0, correlation)
    if len(correlation) != count or any(len(row) != count for row in correlation):
        raise invalid(pointer, f"The correlation matrix must be {count} by {count}")
    matrix = np.array(correlation)
    if np.abs(matrix - matrix.T).max() > _ROUNDING or np.abs(np.diag(matrix) - 1).max() > _ROUNDING:
        raise invalid(pointer, "The correlation matrix must be symmetric, with ones on its diagonal")
    if (least := np.linalg.eigvalsh(matrix)[0]) < -_ROUNDING * count:
        raise invalid(
            pointer, f"No assets can have this correlation matrix: it has the negative eigenvalue {least:.3g}"
        )
    return matrix


def square_root(covariance: Array) -> Array:
    """The symmetric root, which keeps each normal close to its own factor."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T


@dataclass(frozen=True)
class Correlator:
    """Turns as few independent normals as possible into correlated ones."""

    drivers: int
    loadings: Array | None = None
    own: float = 1.0
    common: float = 0.0

    @staticmethod
    def of(matrix: Array) -> "Correlator":
        count, pairwise = len(matrix), matrix[0, -1] if len(matrix) > 1 else 0.0
        if pairwise < 1 and np.all(matrix[np.triu_indices(count, 1)] == pairwise):
            # The root of an equicorrelation matrix costs O(assets) to apply, not O(assets²).
            own = float(np.sqrt(1 - pairwise))
            return Correlator(count, None, own, float(np.sqrt(max(1 + (count - 1) * pairwise, 0)) - own) / count)
        values, vectors = np.linalg.eigh(matrix)
        kept = np.flatnonzero(values > _ROUNDING)[::-1]
        return Correlator(
            len(kept), square_root(matrix) if len(kept) == count else (vectors * np.sqrt(abs(values)))[:, kept]
        )

    def __call__(self, normals: Array) -> Array:
        if self.loadings is not None:
            return mix(self.loadings, normals)
        return self.own * normals + self.common * normals.sum(0) if self.common else normals
