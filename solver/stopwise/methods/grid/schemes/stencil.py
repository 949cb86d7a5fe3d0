"""Explicit steps on the axes of `ratios.py`, by differences that never reach across a ridge.

Those axes cut each cell into simplices along its main diagonal (Kuhn's triangulation), and every ridge lies on faces
of them. The differences are those of linear finite elements on the simplices, with lumped masses. So they are stable
under any correlation, and a kink on a face costs them no order. A step is as short as a squared cell, so putting the
values back on their obstacle after each costs none either.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from math import comb, prod

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.kernels import kernel
from stopwise.lanes import WIDTH, filled, load, maximum, minimum, store
from stopwise.methods.grid.schemes.generator import Generator, spread
from stopwise.methods.grid.schemes.tridiagonal import ON_LOWER, ON_UPPER
from stopwise.methods.grid.space.frame import Frame
from stopwise.models.diffusion import Coefficients, Diffusion

Term = tuple[Array, Array]
"""The offset to a neighbour along each axis; and that neighbour's weight, which broadcasts over the nodes."""

_STAGES = 3
"""With more stages, the error of time outgrows that of space, and falls less evenly."""
_COURANT = 0.9
"""The share of the longest stable step that is taken. The rest damps the fastest oscillations."""
_BLOCK = 4 * WIDTH
"""So many nodes of every slab are stepped together, so that their weights stay in the cache."""
_UNCORRELATED = 1e-9
_UNBOUNDED = np.empty((0, 0))


@dataclass(frozen=True)
class Stencil(Generator):
    """A generator that has no bands, since nothing is solved. The first axis is the common move."""

    terms: tuple[Term, ...] = ()
    longest: float = np.inf
    """Euler's longest stable step, in years."""

    @staticmethod
    def between(frame: Frame, model: Diffusion, nodes: list[Array], start: float, end: float) -> "Stencil":
        """The mean between two times."""
        shape = tuple(map(len, nodes))
        given = frame.coefficients(model, start, end, np.ix_(*nodes))
        merged: dict[tuple[tuple[int, ...], bool], Value] = defaultdict(float)
        for offset, weights in _terms(nodes, given):
            key = tuple(offset.tolist()), _is_scale(weights, shape)
            merged[key] = merged[key] + weights
        terms = tuple((np.array(offset), np.asarray(weights)) for (offset, _), weights in merged.items())
        # By Gershgorin's theorem no eigenvalue is further than this from 0, and twice its inverse is the stable step.
        radius = sum(np.abs(weights).max() for _, weights in terms if _is_scale(weights, shape))
        radius += np.max(sum(np.abs(weights) for _, weights in terms if not _is_scale(weights, shape)))
        return Stencil(shape, [], {}, 1.0, None, terms=terms, longest=float(2 * _COURANT / radius))

    def stages(self, years: float) -> float:
        return 2 * years / self.longest / (_STAGES + 1)

    def of_chances(self, discounted: bool) -> "Stencil":
        """The transpose. No mass leaves by the ends, and the rate is known."""
        axes, terms = tuple(range(len(self.shape))), []
        for offset, weights in self.terms:
            terms.append((-offset, np.roll(weights.reshape(_padded(weights, self.shape)), offset, axes)))
        return replace(self, terms=tuple(terms))

    def __call__(self, values: Array, rate: float = 0.0) -> Array:
        steps = _Steps(self, values)
        return steps.take(-rate, 1.0, 0.0, _UNBOUNDED, _UNBOUNDED).reshape(values.shape)

    def march(
        self,
        values: Array,
        years: float,
        rate: float = 0.0,
        lower: Array | None = None,
        upper: Array | None = None,
        source: Array | None = None,
    ) -> Array:
        """Back by so many years. An obstacle is [1, node, line], or has a row for each end of that time.

        A step is Runge-Kutta-Legendre's, of first order: its s stages follow the recurrence of Legendre's polynomials,
        and reach s (s + 1) / 2 times as far as Euler's step could. Only the first step is shorter than the rest, so
        that the values move smoothly with the inputs, as Greeks need.
        """
        steps, done = _Steps(self, values), 0.0
        bounds = [
            each.reshape(len(each), self.shape[0], -1) if each is not None and np.isfinite(each).any() else None
            for each in (lower, upper)
        ]
        whole = self.longest * (reach := _STAGES * (_STAGES + 1) / 2)
        for left in range(int(years / whole), -1, -1):
            length = years - left * whole - done
            for stage in range(1, _STAGES + 1):
                weight, share = (2 * stage - 1) / stage, (done + length * stage * (stage + 1) / 2 / reach) / years
                span = weight * length / reach
                below, above = (_at(each, share) for each in bounds)
                steps.take(weight - span * rate, span, 1 - weight, below, above, source)
            done += length
        return steps.values.reshape(values.shape)

    def march_between(
        self, values: Array, years: Array, rates: Array, lower: Array, upper: Array, sources: Array | None
    ) -> tuple[Array, Array]:
        """Through spans of these lengths. Returns the values, and their contact with the obstacles."""
        for span, (length, rate) in enumerate(zip(years.tolist(), rates.tolist(), strict=True)):
            below, above = (each if len(each) == 1 else each[2 * span : 2 * span + 2] for each in (lower, upper))
            values = self.march(values, length, rate, below, above, None if sources is None else sources[span])
        return values, np.where(values <= lower[-1], np.int8(ON_LOWER), (values >= upper[-1]) * np.int8(ON_UPPER))

    @cached_property
    def _tables(self) -> dict[int, tuple[Array, Array, Array, Array]]:
        return {}

    def tables(self, lines: int) -> tuple[Array, Array, Array, Array]:
        """What `_step` reads. Weights that are alike in every slab, as under constant coefficients, are kept once."""
        if lines not in self._tables:
            (slabs, *rest), count = self.shape, len(self.terms)
            strides = [lines * prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
            scales, rows, parts = np.ones((count, slabs)), np.zeros((count, slabs), int), [np.ones((1, prod(rest)))]
            for term, (_, weights) in enumerate(self.terms):
                if _is_scale(weights, self.shape):
                    scales[term] = weights.ravel()
                else:
                    own = _padded(weights, self.shape)[0]
                    rows[term] = sum(map(len, parts)) + np.arange(own)
                    parts.append(np.broadcast_to(weights, (own, *rest)).reshape(own, -1))
            table = np.concatenate(parts) if lines == 1 else np.concatenate(parts).repeat(lines, axis=1)
            self._tables[lines] = np.array([offset @ strides for offset, _ in self.terms]), scales, rows, table
        return self._tables[lines]


class _Steps:
    """Two buffers that take turns. Their margins are 0, and are read only with a weight of 0."""

    def __init__(self, stencil: Stencil, values: Array) -> None:
        self._tables = stencil.tables(values.shape[1])
        self._margin = margin = -(-int(np.abs(self._tables[0]).max()) // WIDTH) * WIDTH + WIDTH
        self._buffers = [np.zeros((1, values.size + 2 * margin)) for _ in range(2)]
        self.values, self._next = (each[0, margin:-margin].reshape(stencil.shape[0], -1) for each in self._buffers)
        self.values[:] = values.reshape(self.values.shape)

    def take(
        self, kept: float, length: float, older: float, lower: Array, upper: Array, source: Array | None = None
    ) -> Array:
        if source is not None:
            self._next[:], older = older * self._next + length * source.reshape(self._next.shape), 1.0
        _step(*self._tables, self._buffers[0], self._margin, kept, length, older, lower, upper, self._next)
        self._buffers.reverse()
        self.values, self._next = self._next, self.values
        return self.values


@kernel
def _step(
    offsets: Array,
    scales: Array,
    rows: Array,
    table: Array,
    values: Array,
    margin: int,
    kept: float,
    length: float,
    older: float,
    lower: Array,
    upper: Array,
    found: Array,
) -> None:
    """found = kept V + length A V + older found, between the obstacles. A slab is one node of the first axis."""
    slabs, width = found.shape
    for piece in range(-(-width // _BLOCK) * slabs):
        first, slab = piece // slabs * _BLOCK, piece % slabs
        for start in range(first, min(first + _BLOCK, width), WIDTH):
            node, change = margin + slab * width + start, filled(0.0)
            for term in range(len(offsets)):
                neighbour = load(values, 0, node + offsets[term])
                if rows[term, slab]:
                    change += load(table, rows[term, slab], start) * neighbour
                else:
                    change += scales[term, slab] * neighbour
            value = kept * load(values, 0, node) + length * change + older * load(found, slab, start)
            value = minimum(value, load(upper, slab, start)) if len(upper) else value
            store(found, slab, start, maximum(value, load(lower, slab, start)) if len(lower) else value)


def _at(obstacle: Array | None, share: float) -> Array:
    """An obstacle at a share of the way from its first row to its last. Where it is infinite, it is so throughout."""
    if obstacle is None:
        return _UNBOUNDED
    first, last = obstacle[0], obstacle[-1]
    return first if len(obstacle) == 1 else np.where(first == last, first, first + share * (last - first))


def _padded(weights: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1,) * (len(shape) - weights.ndim) + weights.shape


def _is_scale(weights: Array, shape: tuple[int, ...]) -> bool:
    """Whether it varies along the first axis alone."""
    return weights.ndim == len(shape) and weights.size == len(weights)


def _terms(nodes: list[Array], given: Coefficients) -> Iterator[Term]:
    """At an axis's ends nothing diffuses along it, and a drift counts only if it leads inward."""
    axes, unit, slopes = len(nodes), np.eye(len(nodes), dtype=int), []
    for axis, along in enumerate(nodes):
        cells = np.diff(along)
        down, up = (spread(each, axis, axes) for each in (np.append(np.inf, cells), np.append(cells, np.inf)))
        slopes.append(slope := 1 / (down + up))
        drift, variance = given.drift[axis], given.covariance[axis][axis]
        inner = np.isfinite(down + up)
        below = (variance * slope - drift * slope * np.where(inner, up, 0) + np.maximum(-drift, 0) * ~inner) / down
        above = (variance * slope + drift * slope * np.where(inner, down, 0) + np.maximum(drift, 0) * ~inner) / up
        yield from ((-unit[axis], below), (unit[axis], above), (0 * unit[axis], -below - above))
    for i, j in combinations(range(axes), 2):
        covariance, variances = given.covariance[i][j], given.covariance[i][i] * given.covariance[j][j]
        if np.all(np.square(covariance) <= _UNCORRELATED**2 * variances):
            continue
        weights = covariance * slopes[i] * slopes[j]
        if not i:  # no ridge crosses the common move
            yield from ((a * unit[i] + b * unit[j], a * b * weights) for a, b in product((-1, 1), repeat=2))
            continue
        # A simplex is a path from a node along each axis in turn. Some other axes are taken between these two.
        others = [axis for axis in range(1, axes) if axis not in (i, j)]
        inner = weights * prod(slopes[axis] > 0 for axis in others)
        for between in (each for count in range(axes) for each in combinations(others, count)):
            share = 4 / ((axes - 1) * comb(axes - 2, len(between)))  # twice the share of the paths that do so
            signed = {1: share * inner, -1: -share * inner}
            for side, a, b in product((-1, 1), (0, 1), (0, 1)):
                yield side * (unit[list(between)].sum(0) + a * unit[i] + b * unit[j]), signed[(-1) ** (a + b)]
