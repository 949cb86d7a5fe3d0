"""One grid of a deal: its nodes, the generator on them, and what the contract's state is at each."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil, prod

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.grid.frame import Frame
from stopwise.methods.grid.generator import Generator, jump_matrix, spread
from stopwise.methods.grid.interpolation import Lookup
from stopwise.methods.grid.layout import Layout
from stopwise.methods.grid.state import Memory
from stopwise.models.diffusion import Diffusion
from stopwise.problem.deal import Deal


class Lattice:
    """Nodes run through the market's axes, then the continuous state's, then the combinations of the rest.

    The deal is the layout's own, or the same contract in a shifted market.
    """

    def __init__(self, layout: Layout, deal: Deal, level: int) -> None:
        assert isinstance(deal.model, Diffusion)
        self.layout, self.frame, self.deal, self.model = layout, layout.frame, deal, deal.model
        self.level, self.refinement, nodes = level, layout.regularity.ratio**level, layout.nodes(level)
        self.nodes, self.state_nodes = nodes[: self.model.factors], nodes[self.model.factors :]
        self.shape = tuple(map(len, self.nodes))
        self.size = prod(self.shape)
        self.stepwise = self.model.steady and (self.frame.moving is None or self.model.steady_trend)
        """Whether one generator serves from each date to the next."""

    def steps(self, date: int) -> int:
        """From this date to the next."""
        return ceil(self.layout.steps[date] * self.refinement)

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
        values = np.tile(memory.combinations, prod(shape[:-1])).reshape(-1, *shape)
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
        return np.concatenate([factors.repeat(values.shape[1], axis=1), np.tile(values, factors.shape[1])])[..., None]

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
        points = self.frame.locate(self.model, time, state[: self.model.factors, :, 0])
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

    def generator(self, start: float, end: float) -> Generator:
        """The mean between two times."""
        return self._only_generator or self.generator_in(self.frame, start, end)

    def generator_in(self, frame: Frame, start: float, end: float) -> Generator:
        nodes = [spread(along, axis, len(self.nodes)) for axis, along in enumerate(self.nodes)]
        return Generator.of(frame, self.nodes, frame.coefficients(self.model, start, end, nodes), self._jumps)

    @cached_property
    def _only_generator(self) -> Generator | None:
        return self.generator_in(self.frame, 0.0, 1.0) if self.stepwise and not self.model.pillars else None

    @cached_property
    def _jumps(self) -> Array | None:
        return jump_matrix(self.nodes[0], self.model.jumps) if self.model.jumps else None
