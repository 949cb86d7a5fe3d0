"""Swaption volatilities by expiry, tenor and strike."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, Tag, model_validator

from stopwise.spec.base import AsList, AsObject, Flag, Number, Spec, by_shape, json_shape
from stopwise.spec.rates import (
    HIGH_VOLATILITY,
    SHIFT,
    BlackVolatility,
    Displacement,
    NormalVolatility,
    SwaptionQuotes,
    check_units,
)
from stopwise.spec.tenors import Tenor, is_tenor
from stopwise.spec.times import Role, Time

MAX_AXIS = 40
_AXIS = Field(min_length=1, max_length=MAX_AXIS, fail_fast=True)
_Length = Annotated[
    Annotated[Number, Field(gt=0, le=100), Tag("<number>")]
    | Annotated[str, Field(pattern=r"^[1-9][0-9]{0,2}[MYmy]$"), Tag("<text>")],
    by_shape(json_shape, "years, or a tenor such as 5Y"),
]


def _table(volatility: Any) -> Any:
    by_strike = Annotated[
        Annotated[volatility, Tag("<number>")] | Annotated[list[volatility], _AXIS, AsList],
        by_shape(json_shape, "a number, or a list with one for each strike"),
    ]
    return Annotated[list[Annotated[list[by_strike], _AXIS]], _AXIS]


class SwaptionCube(Spec):
    """Volatilities as [expiry][tenor][strike offset], or a matrix with no offsets. Linear between the nodes."""

    expiries: Annotated[list[Time], _AXIS, Role.PILLARS] = Field(description="Rising: years, tenors or ISO dates.")
    tenors: Annotated[list[_Length], _AXIS] = Field(description="The swaps' lengths, rising: years, or such as `5Y`.")
    strike_offsets: Annotated[list[Annotated[Number, Field(ge=-0.2, le=0.2)]], _AXIS] | None = Field(
        default=None, description="From the forward swap rate, rising; 0.01 is 100 basis points."
    )
    normal_volatility: _table(NormalVolatility) | None = Field(  # type: ignore[valid-type]
        default=None, description="In rate per √year; 0.01 is 100 basis points."
    )
    black_volatility: _table(BlackVolatility) | None = Field(  # type: ignore[valid-type]
        default=None, description="In place of `normal_volatility`: lognormal, per √year."
    )
    shift: Displacement = Field(default=0.0, description=SHIFT)
    high_volatility: Flag = Field(default=False, description=HIGH_VOLATILITY)

    @model_validator(mode="after")
    def _fits_its_axes(self) -> Self:
        if (self.normal_volatility is None) == (self.black_volatility is None):
            raise ValueError("Give either `normal_volatility` or `black_volatility`")
        for name, axis in (("tenors", self.lengths), ("strike_offsets", self.strike_offsets or [])):
            if any(later <= earlier for earlier, later in pairwise(axis)):
                raise ValueError(f"The `{name}` must rise")
        table, strikes = getattr(self, self.kind), len(self.strike_offsets) if self.strike_offsets else None
        nodes = [node for row in table for node in row]
        sizes = len(table), {len(row) for row in table}, {len(x) if isinstance(x, list) else None for x in nodes}
        if sizes != (len(self.expiries), {len(self.tenors)}, {strikes}):
            shape = f"[{len(self.expiries)} expiries][{len(self.tenors)} tenors]" + (
                f"[{strikes} offsets]" * bool(strikes)
            )
            raise ValueError(f"`{self.kind}` must be {shape}")
        check_units(
            self.kind, max(max(x) if isinstance(x, list) else x for x in nodes), self.shift, self.high_volatility
        )
        return self

    @property
    def kind(self) -> str:
        """The name of the field that holds the quotes."""
        return "black_volatility" if self.normal_volatility is None else "normal_volatility"

    @property
    def lengths(self) -> list[float]:
        """The tenors, in years."""
        return [float(Tenor.of(str(each)) if is_tenor(each) else each) for each in self.tenors]


Swaptions = Annotated[
    Annotated[SwaptionQuotes, AsList] | Annotated[SwaptionCube, AsObject],
    by_shape(json_shape, "a list of quotes, or a cube {expiries, tenors, normal_volatility}"),
]
