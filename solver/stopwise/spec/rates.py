"""Terms that swaptions and their market quotes share."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from stopwise.spec.base import Flag, Number, Rate, Spec
from stopwise.spec.times import DayCount, Periods, Time

MAX_SWAPTION_QUOTES = 500
LARGEST_USUAL_VOLATILITY = 0.05
"""Normal volatilities of the main currencies lie under 0.03 even in a crisis, and lognormal ones over 0.08."""
SCHEDULE = "Period boundaries of the fixed leg. Here a schedule's `start` is the first of them."
DAY_COUNT = "Of the fixed leg; by default the request's."
FLOATING = "By default it has the fixed leg's periods, and no spread."


class FloatingLeg(Spec):
    """Each period pays, at its end, the simple rate that is set at its start for its own length, plus a spread."""

    schedule: Periods | None = Field(default=None, description="Period boundaries; by default the fixed leg's.")
    day_count: DayCount | None = Field(
        default=None, description="Of the rate and the spread; by default the request's."
    )
    spread: Rate = Field(default=0.0, description="Per year; 0.001 is 10 basis points.")


class SwapFloatingLeg(FloatingLeg):
    """A floating leg that may have started."""

    fixing: Rate | None = Field(
        default=None, description="The simple rate of the period under way, less the spread. Required if there is one."
    )


NormalVolatility = Annotated[Number, Field(gt=0, le=0.2)]
BlackVolatility = Annotated[Number, Field(gt=0, le=5)]
Displacement = Annotated[Number, Field(ge=0, le=0.2)]
SHIFT = "With `black_volatility`: it is the swap rate plus this that is lognormal."
HIGH_VOLATILITY = "Says that a normal volatility above 0.05, or 500 basis points, is meant."
_KINDS = "normal_volatility", "black_volatility", "price"


def check_units(kind: str, largest: float, shift: float, high_volatility: bool) -> None:
    if shift and kind != "black_volatility":
        raise ValueError("`shift` goes with `black_volatility`")
    if kind == "normal_volatility" and largest > LARGEST_USUAL_VOLATILITY and not high_volatility:
        raise ValueError(
            f"A `normal_volatility` of {largest:g} is {largest * 1e4:,.0f} basis points a year, which looks like a "
            "lognormal quote: give that as `black_volatility`. "
            'If it is meant, add "high_volatility": true to the quote'
        )


class SwaptionQuote(Spec):
    """A European swaption, with one of `normal_volatility`, `black_volatility` and `price`."""

    expiry: Time = Field(description="Years from now, or an ISO date; no later than the swap's start.")
    schedule: Periods = Field(description=SCHEDULE)
    normal_volatility: NormalVolatility | None = Field(
        default=None, description="In rate per √year; 0.01 is 100 basis points."
    )
    black_volatility: BlackVolatility | None = Field(default=None, description="Lognormal, per √year; 0.2 is 20%.")
    shift: Displacement = Field(default=0.0, description=SHIFT)
    price: Annotated[Number, Field(gt=0, le=1)] | None = Field(
        default=None, description="Paid today, as a share of the notional; 0.02 is 2%."
    )
    side: Literal["payer", "receiver"] | None = Field(
        default=None, description="Of the fixed leg. A `price` with a `strike` needs it."
    )
    strike: Rate | None = Field(default=None, description="The fixed rate; by default at the money.")
    day_count: DayCount | None = Field(default=None, description=DAY_COUNT)
    floating: FloatingLeg | None = Field(default=None, description=FLOATING)
    high_volatility: Flag = Field(default=False, description=HIGH_VOLATILITY)

    @model_validator(mode="after")
    def _is_quoted_once(self) -> "SwaptionQuote":
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError("Give one of `normal_volatility`, `black_volatility` and `price`")
        if self.price and self.strike is not None and not self.side:
            raise ValueError("A `price` with a `strike` needs the `side` that it is for")
        check_units(self.kind, self.value, self.shift, self.high_volatility)
        return self

    @property
    def kind(self) -> str:
        """The name of the field that holds the quote."""
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def value(self) -> float:
        return float(getattr(self, self.kind))


SwaptionQuotes = Annotated[list[SwaptionQuote], Field(min_length=1, max_length=MAX_SWAPTION_QUOTES, fail_fast=True)]
