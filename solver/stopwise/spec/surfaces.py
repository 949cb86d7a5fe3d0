"""Implied volatility surfaces."""

from typing import Annotated, Any

from pydantic import Field, Tag

from stopwise.spec.base import AsList, Flag, Number, PositiveAmount, Spec, by_shape
from stopwise.spec.times import Role, Time

MAX_EXPIRIES = 200
MAX_STRIKES = 1_000

_EXPIRIES = Field(min_length=1, max_length=MAX_EXPIRIES, fail_fast=True)
_STRIKES = Field(min_length=1, max_length=MAX_STRIKES, fail_fast=True)


def _nesting(value: Any) -> str | None:
    if not isinstance(value, list | tuple):
        return None
    return "<table>" if value and isinstance(value[0], list | tuple) else "<list>"


_Row = Annotated[list[PositiveAmount], _STRIKES]
Strikes = Annotated[
    Annotated[_Row, AsList] | Annotated[list[_Row], _EXPIRIES, Tag("<table>")],
    by_shape(_nesting, "a list of numbers, or one such list for each time"),
]
_Shares = Annotated[list[Annotated[PositiveAmount, Field(json_schema_extra={"x-share": True})]], _STRIKES]
"""Books and the page take these with a % sign."""
Moneyness = Annotated[
    Annotated[_Shares, AsList] | Annotated[list[_Shares], _EXPIRIES, Tag("<table>")],
    by_shape(_nesting, "a list of numbers, or one such list for each time"),
]
Quote = Annotated[Number, Field(gt=0, le=10)]


class Surface(Spec):
    """Black volatilities on the forward, by expiry and by one of `strikes`, `moneyness` and `forward_moneyness`."""

    times: Annotated[list[Time], _EXPIRIES, Role.PILLARS] = Field(
        description="Expiries, rising and after now: years or ISO dates."
    )
    strikes: Strikes | None = Field(default=None, description="In currency units: one list, or one for each time.")
    moneyness: Moneyness | None = Field(default=None, description="Strikes as shares of the spot; 0.9 is 90%.")
    forward_moneyness: Moneyness | None = Field(default=None, description="Strikes as shares of each expiry's forward.")
    values: Annotated[list[Annotated[list[Quote | None], _STRIKES]], _EXPIRIES] = Field(
        description="Per √year, as [time][strike]; 0.2 is 20%. A null is a hole."
    )
    spot: PositiveAmount | None = Field(
        default=None, description="The spot at which these were quoted; by default the model's."
    )
    fit: Flag = Field(default=False, description="Whether to smooth over arbitrage in the quotes, not refuse it.")
    rounding: Number = Field(
        default=1e-4, ge=0, le=1e-4, description="What the values are rounded to. Finer detail is not followed."
    )
