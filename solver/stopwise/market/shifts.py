"""Risk factors, and the one definition of a shift: for Greeks, for ladders and for solving."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import sqrt
from typing import Any, Literal, TypeVar, cast

from stopwise.arrays import Array
from stopwise.market.cubes import CubeQuotes, TradeCube
from stopwise.market.fields import Path, updated
from stopwise.market.schedules import LONGEST_ROLL
from stopwise.spec import Curve, ParCurve, SwaptionQuote, invalid
from stopwise.spec.cubes import SwaptionCube
from stopwise.spec.errors import pointer_to
from stopwise.spec.times import Time

Greek = Literal[
    "delta", "vega", "rho", "theta", "correlation", "curve", "forward_curve", "vega_buckets", "forward_deltas"
]
Inputs = TypeVar("Inputs")
_BUCKETS: dict[Greek, Greek] = {"rho": "curve", "vega": "vega_buckets"}


@dataclass(frozen=True)
class RiskFactor:
    """An input that a price is sensitive to: a number, or a whole curve or surface, which then moves in parallel."""

    greek: Greek
    """The name of the first derivative by it."""
    label: str
    level: float
    """Today's value; of a curve, at its first pillar."""
    path: Path
    """From the request to the field."""
    index: int | None = None
    """Which of `count` assets or factors; None moves the whole field."""
    count: int = 1
    node: Path = ()
    """From a curve or surface to the one value that moves."""
    pillar: Time | None = None
    """The time of the value that moves, as the request gave it."""
    since: Time | None = None
    """The pillar before it, up to which the curve stays as it is."""
    pair: tuple[int, int] | None = None
    """For a correlation, its two assets. Both of its entries in the matrix move."""
    squared: bool = False
    """Whether the field holds the factor's square, as a variance does a volatility's."""
    signed: bool = False
    """Whether it is a volatility that may be below 0, as a loading on a factor may."""
    is_state: bool = False
    """Whether it only sets today's state, so that later values, as functions of the state, stay the same."""
    curve: Curve | ParCurve | None = field(default=None, compare=False, repr=False)
    values_at: Path = ("values",)
    """From the field to the list that has one entry for each of the curve's pillars."""

    def buckets(self) -> list["RiskFactor"]:
        """One factor for each pillar of a rate or volatility curve. A flat one is its own single bucket."""
        bucket = replace(self, greek=_BUCKETS.get(self.greek, self.greek), curve=None)
        if self.curve is None:
            return [bucket]
        times: Sequence[Time] = self.curve.times
        nodes: list[Path] = [(*self.values_at, place) for place in range(len(times))]
        earlier = [None, *times]
        if isinstance(self.curve, ParCurve):
            nodes = [("swaps", tenor) for tenor in self.curve.swaps]
            earlier = [None, *(years - LONGEST_ROLL for years in self.curve.times)]
        pillars = zip(nodes, times, self.curve.values, earlier, strict=False)
        return [
            replace(
                bucket,
                label=f"{self.label} at {time}",
                level=level,
                node=node,
                pillar=time,
                since=since,
            )
            for node, time, level, since in pillars
        ]


TIME = RiskFactor("theta", "time", 0.0, (), is_state=True)
"""Shifting it changes no field: a method starts the market that many years later."""


def risk_factors(greek: Greek, name: str, value: Any, count: int = 1, **traits: bool) -> Iterator[RiskFactor]:
    """One for each of `count` assets or factors, from a model's field that has one value for all, or one for each."""
    several = count > 1 or isinstance(value, list)
    for index, each in enumerate(value if isinstance(value, list) else [value] * count):
        level = next(_numbers(each))
        yield RiskFactor(
            greek,
            f"{name}[{index}]" if several else name,
            sqrt(level) if traits.get("squared") else level,
            ("model", name),
            index if several else None,
            count,
            squared=traits.get("squared", False),
            is_state=traits.get("is_state", greek == "delta"),
            curve=each if isinstance(each, Curve | ParCurve) else None,
        )


def quotes_factor(quotes: list[SwaptionQuote] | SwaptionCube | CubeQuotes) -> RiskFactor:
    """The swaptions that a model is calibrated to. Each is a bucket, named by its expiry. A cube alone has none."""
    if isinstance(quotes, SwaptionCube):
        return RiskFactor("vega", "swaptions", next(_numbers(getattr(quotes, quotes.kind))), ("model", "swaptions"))
    if isinstance(quotes, CubeQuotes):
        curve = Curve(times=[each.expiry for each in quotes.swaptions], values=quotes.volatilities)
    else:
        curve = Curve(times=[each.expiry for each in quotes], values=[each.value for each in quotes])
    return RiskFactor("vega", "swaptions", curve.values[0], ("model", "swaptions"), curve=curve, values_at=())


def correlation_factor(matrix: Array, first: int, second: int) -> RiskFactor:
    label, level = f"correlation[{first}][{second}]", float(matrix[first, second])
    return RiskFactor("correlation", label, level, ("model", "correlation"), count=len(matrix), pair=(first, second))


def whole_fields(factors: Iterable[RiskFactor]) -> list[RiskFactor]:
    """The same inputs, with all the assets of each field moving together."""
    by_path = {factor.path: factor for factor in factors}
    return [replace(factor, index=None, node=(), label=str(path[-1])) for path, factor in by_path.items()]


@dataclass(frozen=True)
class Shift:
    """Adds `size` to a risk factor; or if `relative`, multiplies it by 1 + size."""

    factor: RiskFactor
    size: float
    relative: bool = False

    def __mul__(self, multiple: float) -> "Shift":
        return replace(self, size=multiple * self.size)

    def applied(self, inputs: Inputs) -> Inputs:
        """A model's inputs in the shifted market, not validated again."""
        if not self.factor.path:
            return inputs
        anchored = _anchored(inputs) if getattr(inputs, "type", None) == "local_volatility" else inputs
        return cast(Inputs, updated(anchored, self.factor.path[1:], self._moved_field))

    def _moved_field(self, value: Any) -> Any:
        factor = self.factor
        if factor.pair:
            assets = range(factor.count)
            matrix = value if isinstance(value, list) else [[1.0 if i == j else value for j in assets] for i in assets]
            return updated(updated(matrix, factor.pair, self._moved), factor.pair[::-1], self._moved)
        if isinstance(value, TradeCube) and factor.node:
            return updated(value, ("moves", *factor.node), lambda move: move + self.size)
        if factor.index is None:
            return updated(value, factor.node, self._moved)
        each = value if isinstance(value, list) else [value] * factor.count
        return updated(each, (factor.index, *factor.node), self._moved)

    def _moved(self, value: Any) -> Any:
        """Every number of a list, curve or surface."""
        if isinstance(value, list):
            return [self._moved(each) for each in value]
        if isinstance(value, float | int):
            return self._moved_number(sqrt(value)) ** 2 if self.factor.squared else self._moved_number(value)
        if isinstance(value, ParCurve):
            return value.model_copy(update={"swaps": {tenor: self._moved(rate) for tenor, rate in value.swaps.items()}})
        if isinstance(value, SwaptionQuote | SwaptionCube):
            return updated(value, (value.kind,), self._moved)
        return None if value is None else updated(value, ("values",), self._moved)

    def _moved_number(self, level: float) -> float:
        pointer = pointer_to(*self.factor.path)
        if self.relative and level <= 0:
            name = self.factor.label
            raise invalid(pointer, f"This shift moves the {name} by a share of itself, so it needs a positive {name}")
        moved = level * (1 + self.size) if self.relative else level + self.size
        if moved < 0 and self.factor.greek in ("vega", "vega_buckets") and not self.factor.signed:
            raise invalid(pointer, f"A shift of {self.size:g} takes the volatility {level:g} below 0")
        return moved


def _anchored(model: Any) -> Any:
    """The model with its surfaces held as quoted at today's spots. No arbitrage that a shift brings is refused.

    A shift of the spot then holds the local volatility fixed, as a function of the time and the price.
    """
    spots = model.spot if isinstance(model.spot, list) else [model.spot]
    surfaces = model.volatility if isinstance(model.volatility, list) else [model.volatility] * len(spots)
    held = [
        surface.model_copy(update={"spot": surface.spot or spot, "fit": True})
        for surface, spot in zip(surfaces, spots, strict=True)
    ]
    several = len(held) > 1 or isinstance(model.volatility, list)
    return model.model_copy(update={"volatility": held if several else held[0]})


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, float | int):
        yield value
    elif value is not None:
        for each in value if isinstance(value, list) else value.values:
            yield from _numbers(each)
