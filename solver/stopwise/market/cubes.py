"""Reads a trade's co-terminal swaptions off a cube, and takes their vegas back to its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, sqrt
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual
from stopwise.market.european_swaptions import EuropeanSwaption, ForwardSwap
from stopwise.market.swaps import Legs, SwapLeg
from stopwise.market.swaption_calibration import QuotedExpiry
from stopwise.spec import Estimate
from stopwise.spec.cubes import SwaptionCube
from stopwise.spec.result import Bucket

POINTER = "/model/swaptions"
_FURTHEST = 4.0
"""In deviations. A strike further out is calibrated here, since its own option has next to no time value."""


class TradeCube(SwaptionCube):
    """A cube with the swaptions that one trade is calibrated to. No request holds one.

    They are read afresh on each curve, so rho holds the cube still. A trade has far fewer of them than nodes, so
    vega is found by moving each, and then shared among the nodes that it is read from.
    """

    coterminals: Any
    """`ForwardSwap`s, by rising expiry."""
    moves: list[float]
    """Added to the volatility that each reads."""

    @staticmethod
    def of(cube: SwaptionCube, coterminals: Sequence[ForwardSwap]) -> "TradeCube":
        return TradeCube.model_construct(**dict(cube), coterminals=tuple(coterminals), moves=[0.0] * len(coterminals))

    def read(self, rate: Accrual, forward_rate: Accrual | None, clock: Clock, pointer: str = POINTER) -> "CubeQuotes":
        unquoted = [EuropeanSwaption.on(each, rate, forward_rate, pointer) for each in self.coterminals]
        axes = expiry_times(self, clock, pointer), self.lengths, self.strike_offsets or [0.0]
        points = [
            (x.expiry, swap.length, x.strike - x.forward) for x, swap in zip(unquoted, self.coterminals, strict=True)
        ]
        weights = [_weights(axis, at) for axis, at in zip(axes, np.transpose(points), strict=True)]
        table = np.reshape(getattr(self, self.kind), [*map(len, axes)])
        volatilities = np.vecdot(weights[2], np.einsum("ce,ct,ets->cs", *weights[:2], table)) + self.moves
        quoted = [self._quoted(*each) for each in zip(unquoted, volatilities.tolist(), strict=True)]
        return CubeQuotes(axes, weights, volatilities.tolist(), quoted, bool(self.strike_offsets))

    def _quoted(self, swaption: EuropeanSwaption, volatility: float) -> EuropeanSwaption:
        reach, level = _FURTHEST * volatility * sqrt(swaption.expiry), swaption.forward + self.shift
        low, high = (-reach, reach) if self.kind == "normal_volatility" else level * np.expm1([-reach, reach])
        strike = min(max(swaption.strike, swaption.forward + low), swaption.forward + high)
        return swaption.struck(strike).quoted(self.kind, volatility, self.shift)


@dataclass(frozen=True)
class CubeQuotes:
    """What a trade's co-terminals read off a cube."""

    axes: tuple[list[float], ...]
    weights: list[Array]
    """For each axis, as [co-terminal, node]."""
    volatilities: list[float]
    """In the cube's own units."""
    swaptions: list[EuropeanSwaption]
    by_strike: bool

    def by_node(self, vegas: Sequence[Estimate]) -> list[Bucket]:
        """In the cube's own order, from one for each co-terminal. Their errors are biases, so they add in full."""
        figures = [[each.value, each.std_error] for each in vegas]
        shared = np.einsum("cf,ce,ct,cs->etsf", figures, *self.weights).reshape(-1, 2).tolist()
        return [
            Bucket(
                value=value + 0.0,
                std_error=error,
                time=expiry,
                asset=0,
                tenor=tenor,
                strike_offset=offset if self.by_strike else None,
            )
            for (expiry, tenor, offset), (value, error) in zip(product(*self.axes), shared, strict=True)
        ]


def annual_swap(expiry: float, length: float) -> ForwardSwap:
    """At the money, in equal periods of a year or less."""
    times = np.linspace(expiry, expiry + length, ceil(length - SAME_TIME) + 1).tolist()
    legs = Legs.alike(SwapLeg(times, times, np.diff(times).tolist()))
    return ForwardSwap.of_entries(legs, [1.0] * (len(times) - 1), None, [(expiry, 0)])[0]


def at_the_money(
    cube: SwaptionCube, rate: Accrual, forward_rate: Accrual | None, clock: Clock, pointer: str
) -> list[QuotedExpiry]:
    """A quote for each of the cube's expiries and tenors."""
    times = expiry_times(cube, clock, pointer)
    swaps = [annual_swap(time, length) for time in times for length in cube.lengths]
    read = iter(TradeCube.of(cube, swaps).read(rate, forward_rate, clock, pointer).swaptions)
    nodes = (
        [f"{pointer}/{cube.kind}/{row}/{column}" for column in range(len(cube.tenors))] for row in range(len(times))
    )
    rows = ([replace(next(read), pointer=node, field=node) for node in row] for row in nodes)
    return [*map(QuotedExpiry, cube.expiries, times, rows)]


def expiry_times(cube: SwaptionCube, clock: Clock, pointer: str) -> list[float]:
    return clock.rising(cube.expiries, pointer + "/expiries", "Expiries must rise, and lie after today")


def _weights(axis: list[float], points: Array) -> Array:
    """[point, node]: linear between the nodes, and flat beyond."""
    places = np.interp(points, axis, np.arange(len(axis)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(axis))), 0)
