"""All that a contract asks of a market. A contract imports no model: any model supplies this."""

from collections.abc import Mapping
from typing import Protocol

from stopwise.arrays import Array, Value
from stopwise.market.curves import Accrual


class Observables(Protocol):
    """A state is [factor, ...], and its first `assets` factors are the spots."""

    @property
    def assets(self) -> int: ...

    @property
    def start(self) -> Array:
        """Today's state."""

    @property
    def positive(self) -> bool:
        """Whether the spots stay at or above 0."""

    @property
    def observables(self) -> Mapping[str, int]:
        """The other factors that expressions may read: the row of each, by its name."""

    @property
    def dividend_times(self) -> tuple[float, ...]:
        """When the spots drop, which can take them past a barrier."""

    @property
    def known_rates(self) -> Accrual | None:
        """The zero curve, where rates are not random."""

    def dividends_on(self, time: float) -> tuple[tuple[int | None, float, float], ...]:
        """At one of those times: the asset, the fraction and the amount of each."""

    def spots(self, state: Array) -> Array: ...

    def bond(self, time: float, maturity: Value, state: Array) -> Value:
        """The value at `time` of 1 paid at `maturity`."""

    def deferred(self, time: float, paid_at: float, state: Array) -> Value:
        """The value at `time` of 1 that the contract pays at `paid_at`: a bond's, with the contract's spread."""

    def discount(self, start: float, end: float) -> float:
        """Of the contract's flows, on today's curve."""
