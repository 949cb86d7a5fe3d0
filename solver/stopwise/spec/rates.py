"""Terms that swaptions and their market quotes share."""

from typing import Annotated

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


class SwaptionQuote(Spec):
    """The price of a European swaption, as Bachelier's volatility of its swap rate."""

    expiry: Time = Field(description="Years from now, or an ISO date; no later than the swap's start.")
    schedule: Periods = Field(description=SCHEDULE)
    normal_volatility: Annotated[Number, Field(gt=0, le=0.2)] = Field(
        description="In rate per √year; 0.01 is 100 basis points."
    )
    strike: Rate | None = Field(default=None, description="The fixed rate; by default at the money.")
    day_count: DayCount | None = Field(default=None, description=DAY_COUNT)
    floating: FloatingLeg | None = Field(default=None, description=FLOATING)
    high_volatility: Flag = Field(
        default=False, description="Says that a `normal_volatility` above 0.05, or 500 basis points, is meant."
    )

    @model_validator(mode="after")
    def _is_in_rate_units(self) -> "SwaptionQuote":
        if self.normal_volatility > LARGEST_USUAL_VOLATILITY and not self.high_volatility:
            raise ValueError(
                f"A `normal_volatility` of {self.normal_volatility:g} is {self.normal_volatility * 1e4:,.0f} basis "
                "points a year, which looks like a lognormal quote: the normal one is about that times the swap rate. "
                'If it is meant, add "high_volatility": true to the quote'
            )
        return self


SwaptionQuotes = Annotated[list[SwaptionQuote], Field(min_length=1, max_length=MAX_SWAPTION_QUOTES, fail_fast=True)]
