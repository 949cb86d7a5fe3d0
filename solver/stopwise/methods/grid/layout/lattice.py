"""One grid of a deal: its nodes, the generator on them, and what the contract's state is at each."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from math import prod
from typing import Any, TypeVar

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.layout.layout import Layout
from stopwise.methods.grid.layout.timetable import Timetable
from stopwise.methods.grid.schemes.generator import Generator, bands_of, spread
from stopwise.methods.grid.schemes.jumps import jump_matrix
from stopwise.methods.grid.schemes.stencil import Stencil
from stopwise.methods.grid.space.frame import Frame
from stopwise.methods.grid.space.interpolation import MOST_TERMS, Lookup, LookupInParts
from stopwise.methods.grid.space.state import Memory
from stopwise.models.diffusion import Diffusion
from stopwise.problem.deal import Deal

_MOST_KEPT, _LEAST_KEPT = 100_000, 8
"""A lattice keeps tables of so many nodes in all, and at least so many tables."""
_LARGE = 150_000
"""A larger grid with state or with axes of ratios keeps only two tables, each of up to 100 bytes a node."""
_GENERATOR_TABLES = 6
"""A generator takes about as much memory as this many tables."""
Kept = TypeVar("Kept")


class Lattice:
    """Nodes run through the market's axes, then the continuous state's, then the combinations of the rest.

    The deal is the layout's own, or the same contract in a shifted market. It shares what it can with a lattice that
    it is `like`, which has the same level.
    """

    def __init__(self, layout: Layout, deal: Deal, level: int, like: "Lattice | None" = None) -> None:
        assert isinstance(deal.model, Diffusion)
        self.layout, self.frame, self.deal, self.model = layout, layout.frame, deal, deal.model
        self.level, self.refinement = level, layout.regularity.ratio**level
        like = like if like and like.layout.axes is layout.axes and like.refinement == self.refinement else None
        self._axes: list[Array] = like._axes if like else layout.nodes(level)
        self.nodes, self.state_nodes = self._axes[: self.model.factors], self._axes[self.model.factors :]
        self.shape = tuple(map(len, self.nodes))
        self.size = prod(self.shape)
        steady_frame = self.frame.moving is None or (self.model.steady_trend and not self.frame.followed)
        self.stepwise = self.model.steady and steady_frame
        """Whether one generator serves from each date to the next."""
        self._room: int = like._room if like else _room(layout, level)
        self._tables: dict[Hashable, Any] = {}
        self._generators: dict[Hashable, Generator] = {}
        self._by_coefficients: dict[Hashable, Generator] = {}
        self._bands_ahead = 0, np.empty(0)
        """Where coefficients change with every step: a first step, and the bands of the steps from it on."""
        # Each thing is shared only if all that it is made from is the same.
        if like and like.deal.script is deal.script and (like.model is self.model or not layout.reads_model):
            self._tables = like._tables
        if like and like.model is self.model:
            self._generators = like._generators
        if like and like.model.jumps == self.model.jumps:
            self._jumps, self._by_coefficients = like._jumps, like._by_coefficients
        if like and like.layout is layout:
            self.timetable = like.timetable

    @cached_property
    def timetable(self) -> Timetable:
        return Timetable.of(self.layout, self.refinement)

    def steps(self, date: int) -> int:
        """From this date to the next."""
        return self.timetable.steps[date]

    def kept(self, key: Hashable, make: Callable[..., Kept], *given: Any) -> Kept:
        """A table of the contract at the nodes: `make(*given)`, or the one already made for this key.

        Shifted markets share these unless the layout `reads_model`, so the key must hold whatever else can differ.
        """
        return _kept(self._tables, self._room, key, make, given)

    def state_shape(self, memory: Memory) -> tuple[int, ...]:
        lengths = (len(along) if has else 1 for along, has in zip(self.state_nodes, memory.assigned, strict=True))
        return *lengths, memory.combinations.shape[1]

    @cached_property
    def points(self) -> Array:
        """The market's nodes [axis, node]."""
        if len(self.nodes) == 1:
            return self.nodes[0][None]
        return np.reshape(np.meshgrid(*self.nodes, indexing="ij", copy=False), (len(self.nodes), -1))

    def variables(self, memory: Memory) -> Array:
        """The contract's state [variable, node of the state's axes]."""
        if not any(memory.assigned):
            return memory.combinations
        shape = self.state_shape(memory)
        values = memory.combinations[:, None].repeat(prod(shape[:-1]), axis=1).reshape(-1, *shape)
        for axis, state in enumerate(self.layout.states):
            if memory.assigned[axis]:
                values[state.row] = spread(self._state_values(axis, memory), axis, len(shape))
        return values.reshape(len(values), -1)

    def _state_values(self, axis: int, memory: Memory) -> Array:
        return self.layout.states[axis].values(self.state_nodes[axis] + (memory.offsets[axis] if memory.offsets else 0))

    def state(self, time: float, memory: Memory, points: Array | None = None) -> Array:
        """[factor or variable, node, 1], with the market at its nodes or at these points."""
        factors = self.frame.factors(self.model, time, self.points if points is None else points)
        if not len(values := self.variables(memory)):
            return factors[..., None]
        state = np.empty((len(factors) + len(values), factors.shape[1], values.shape[1]))
        state[: len(factors)], state[len(factors) :] = factors[..., None], values[:, None]
        return state.reshape(len(state), -1, 1)

    def lookup(self, state: Array, memory: Memory, market: Array | None = None) -> Lookup:
        """Finds the state's variables among the nodes, from these nodes of the market or else from its first."""
        shape, variables = self.state_shape(memory), state[self.model.factors :, :, 0]
        nodes = memory.index(variables) + (0 if market is None else market * prod(shape))
        lookup = Lookup(nodes[:, None], np.ones((len(nodes), 1)))
        for axis, each in enumerate(self.layout.states):
            if memory.assigned[axis]:
                values = np.ascontiguousarray(variables[each.row])
                lookup = lookup.along(self._state_values(axis, memory), values, prod(shape[axis + 1 :]))
        return lookup

    def interpolation(self, time: float, state: Array, memory: Memory, windows: Sequence[slice] = ()) -> Lookup:
        """At any states: by cubics, or on all the nodes of a window along each of the market's axes."""
        lookup, stride = self.lookup(state, memory), self.size * prod(self.state_shape(memory))
        factors = state[: self.model.factors, :, 0]
        points = self._within(factors) if self.frame.ratios else self.frame.locate(self.model, time, factors)
        for axis, nodes in enumerate(self.nodes):
            stride //= len(nodes)
            # In the spot and not its logarithm, which is exact for a value that is linear in it, down to 0.
            along, at = (np.exp(nodes), np.exp(points[axis])) if self.frame.is_log(axis) else (nodes, points[axis])
            if windows:
                lookup = lookup._replace(nodes=lookup.nodes + windows[axis].start * stride)
                lookup = lookup.along(along[windows[axis]], at, stride, windows[axis].stop - windows[axis].start)
            else:
                lookup = lookup.along(along, at, stride)
        return lookup

    def _within(self, spots: Array) -> Array:
        """On axes of ratios. A spot that falls beyond the grid is raised to its edge, so that the others stay put."""
        start, furthest = self.model.start[:, None], max(max(-each[0], each[-1]) for each in self.nodes[1:])
        least = start * ((spots / start).max(0) * np.exp(-furthest) + 1e-100)
        points = self.frame.locate(self.model, 0.0, np.maximum(spots, least))
        return np.array([along.clip(nodes[0], nodes[-1]) for along, nodes in zip(points, self.nodes, strict=True)])

    def cubics(self, time: float, state: Array, memory: Memory) -> Lookup | LookupInParts:
        """`interpolation`, in little memory however many the states are."""
        points, terms = state.shape[1], 4 ** (len(self.nodes) + sum(memory.assigned))
        if points * terms <= MOST_TERMS:
            return self.interpolation(time, state, memory)
        return LookupInParts(lambda part: self.interpolation(time, state[:, part], memory), points, terms)

    def generator(self, start: float, end: float) -> Generator:
        """The mean between two times."""
        if not self.stepwise:
            return self.generator_in(self.frame, start, end)
        turns = self.model.turns
        piece = bisect_right(turns, start + SAME_TIME)
        if piece == len(turns) or end <= turns[piece] + SAME_TIME:  # it is the same all through this piece
            start = turns[piece - 1] if piece else 0.0
            end = turns[piece] if piece < len(turns) else start + 1
        return _kept(
            self._generators, self._room // _GENERATOR_TABLES, (start, end), self.generator_in, (self.frame, start, end)
        )

    def generators(self, first: int, last: int) -> Iterator[tuple[int, int, Generator]]:
        """For these steps of the timetable, which cross no date: each generator, after the steps that it serves."""
        times = self.timetable.times
        if self.stepwise:
            yield first, last, self.generator(times.item(last), times.item(first))
        elif len(self.shape) == 1 and self.frame.moving is None:
            bands = self._bands_by_step(first, last)
            yield first, last, Generator(self.shape, [bands[0]], {}, 0.0, None, bands)
        else:
            for step in range(first, last):
                yield step, step + 1, self.generator(times.item(step + 1), times.item(step))

    def _bands_by_step(self, first: int, last: int) -> Array:
        """[step, band, node, 1]. Later steps' are found in the same call, which costs hardly more."""
        opening, bands = self._bands_ahead
        if first < opening or last > opening + len(bands):
            times = self.timetable.times[first : max(last, first + _MOST_KEPT // self.size) + 1]
            given = self.model.coefficients_by_step(times, self.nodes[0] + self.frame.start[0])
            by_node = bands_of(self.nodes[0], self.frame.is_log(0), given)
            opening, bands = self._bands_ahead = first, np.ascontiguousarray(by_node.transpose(2, 0, 1))[..., None]
        return bands[first - opening : last - opening]

    def generator_in(self, frame: Frame, start: float, end: float) -> Generator:
        if frame.ratios:
            return Stencil.between(frame, self.model, self.nodes, start, end)
        nodes = [spread(along, axis, len(self.nodes)) for axis, along in enumerate(self.nodes)]
        given = frame.coefficients(self.model, start, end, nodes)
        if not self.stepwise:
            return Generator.of(frame, self.nodes, given, self._jumps)
        # A shift of one pillar leaves most pieces as they were.
        parts = (*given.drift, *chain(*given.covariance), *given.rates)
        key = tuple(part.tobytes() if isinstance(part, np.ndarray) else part for part in parts)
        return _kept(
            self._by_coefficients,
            self._room // _GENERATOR_TABLES,
            key,
            Generator.of,
            (frame, self.nodes, given, self._jumps),
        )

    @cached_property
    def _jumps(self) -> Array | None:
        return jump_matrix(self.nodes[0], *map(float, self.model.jumps)) if self.model.jumps else None


def _room(layout: Layout, level: int) -> int:
    nodes = layout.most_nodes(level)
    return 2 if (layout.states or layout.frame.ratios) and nodes > _LARGE else max(int(_MOST_KEPT / nodes), _LEAST_KEPT)


def _kept(
    store: dict[Hashable, Any], room: int, key: Hashable, make: Callable[..., Kept], given: tuple[Any, ...]
) -> Kept:
    if (found := store.get(key)) is None:
        if len(store) >= room:
            store.clear()
        found = store[key] = make(*given)
    return found
