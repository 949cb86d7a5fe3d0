"""Dupire's forward equation, across a period in which the local volatility depends on the level alone.

For a martingale X from 1, let v(t, k) be the price of the out-of-the-money option at the strike exp(k), and
u = v exp(-k / 2). Then (2 / σ²) ∂u/∂t = ∂²u/∂k² - u / 4 + δ(k).

Numerov's scheme makes this fourth order in k. There are no time steps: the solution is the inverse of its Laplace
transform, on the contour of Trefethen, Weideman and Schmelzer (2006), "Talbot quadratures and rational approximations".
"""

from collections.abc import Callable

import numpy as np

from stopwise.arrays import Array

_HALF_NODES = 128
"""On each side of the money. The scheme's own error is then below half a basis point, four deviations out."""
_CONTOUR_POINTS = 18
"""The error falls as 3.89 to minus this power. Half of the points are conjugates of the rest."""
_STENCIL = np.arange(-2, 4)
"""Prices between nodes come from a polynomial through these neighbours."""


def _talbot(count: int) -> tuple[Array, Array]:
    """Points z and weights w, with f(t) = Re Σ w F(z / t) / t for a Laplace transform F."""
    angle = np.pi * (2 * np.arange(count // 2) + 1) / count
    points = count * (0.5017 * angle / np.tan(0.6407 * angle) - 0.6122 + 0.2645j * angle)
    tangent = 0.5017 / np.tan(0.6407 * angle) - 0.5017 * 0.6407 * angle / np.sin(0.6407 * angle) ** 2 + 0.2645j
    return points, -2j * np.exp(points) * tangent


_POINTS, _WEIGHTS = _talbot(_CONTOUR_POINTS)
_LAGRANGE = np.linalg.inv(np.vander(_STENCIL))
"""From the powers of a point to the weights of the stencil's nodes."""


class ForwardEquation:
    """On nodes k = core x sinh(ξ), for evenly spaced ξ, out to ±reach, where u is taken as 0."""

    def __init__(self, core: float, reach: float) -> None:
        self.core, self.spacing = core, np.arcsinh(reach / core) / _HALF_NODES
        edges = core * np.sinh(self.spacing * np.arange(-_HALF_NODES, _HALF_NODES + 1))
        self.nodes = edges[1:-1]
        self._forwards = 2 * np.sinh(self.nodes / 2)
        left, right = np.diff(edges)[:-1], np.diff(edges)[1:]
        # Each row is the equation integrated against a node's hat function, by a rule that is exact for quadratics.
        below = (left**2 + left * right - right**2) / (12 * left)
        above = (right**2 + left * right - left**2) / (12 * right)
        self.mass = np.stack([below, (left + right) / 2 - below - above, above])
        self.stiffness = np.stack([1 / left, -1 / left - 1 / right, 1 / right]) - self.mass / 4
        self.mass[0, 0] = self.mass[2, -1] = self.stiffness[0, 0] = self.stiffness[2, -1] = 0

    def advance(self, prices: Array, volatility: Array, years: float) -> tuple[Array, Callable[[Array], Array]]:
        """u after so many years; and its derivatives [node, direction] along given changes of ln σ at the nodes."""
        from stopwise.market.surface_kernels import factorised, solve, summed_solutions  # loads Numba

        inertia, frequencies, weights = 2 / np.square(volatility), _POINTS / years, _WEIGHTS / years
        lu = factorised(self.mass, self.stiffness, inertia, frequencies)
        # The source is stiffness x prices + δ, over the frequency.
        density = self.stiffness[1] * prices
        density[1:] += self.stiffness[0, 1:] * prices[:-1]
        density[:-1] += self.stiffness[2, :-1] * prices[1:]
        density[_HALF_NODES - 1] += 1
        solve(lu, growth := density[:, None] * (1 / frequencies))

        def derivatives(directions: Array) -> Array:
            return summed_solutions(lu, self.mass, growth * frequencies, 2 * inertia[:, None] * directions, weights)

        return prices + (growth @ weights).real, derivatives

    def reader(self, strikes: Array) -> tuple[Array, Array]:
        """A matrix and an offset that give u at these log strikes from u at the nodes."""
        (places, weights, offset), matrix = self.stencils(strikes), np.zeros((len(strikes), len(self.nodes)))
        matrix[np.arange(len(strikes))[:, None], places] = weights
        return matrix, offset

    def read(self, prices: Array, strikes: Array) -> Array:
        """u at these log strikes."""
        places, weights, offset = self.stencils(strikes)
        return np.asarray(np.vecdot(weights, prices[places]) + offset)

    def stencils(self, strikes: Array) -> tuple[Array, Array, Array]:
        """For each log strike, the nodes and their weights, and an offset."""
        place = np.arcsinh(strikes / self.core) / self.spacing + _HALF_NODES - 1
        place = np.minimum(np.maximum(place, -_STENCIL[0]), len(self.nodes) - 1 - _STENCIL[-1])
        nearest = place.astype(int)
        places, weights = nearest[:, None] + _STENCIL, np.vander(place - nearest, len(_STENCIL)) @ _LAGRANGE
        # u has a kink at the money, so it is the call or the put that is interpolated.
        intrinsic = np.maximum(np.where(strikes < 0, 1, -1)[:, None] * self._forwards[places], 0)
        return places, weights, np.vecdot(weights, intrinsic)
