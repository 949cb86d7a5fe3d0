"""Times, schedules and curves."""

from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, Tag

from stopwise.spec.base import (
    MAX_DATES,
    MAX_YEARS,
    ONE_OR_LIST,
    PER_ASSET,
    Amount,
    AsList,
    AsNumber,
    AsText,
    Flag,
    Integer,
    Number,
    Spec,
    by_shape,
    json_shape,
)
from stopwise.spec.tenors import TenorTime, is_tenor

MAX_RANGES = 2_000


def _iso_date(value: Any) -> Any:
    """Refuses the Unix timestamps that pydantic would read as dates."""
    if isinstance(value, str):
        try:
            return date.fromisoformat(value)
        except ValueError:
            pass
    if not isinstance(value, date):
        raise ValueError("Input should be an ISO date, such as 2027-06-18")
    return value


class Role(Enum):
    """Marks a field that holds times, so that the result shows its year fractions and warns of what is past."""

    TIMES = "all of them count, past or not"
    UPCOMING = "past ones are dropped"
    EVENTS = "past ones are run over the fixings, or else dropped"
    PERIODS = "boundaries of periods, so a schedule's start is the first"
    PILLARS = "those of a curve"
    DIVIDENDS = "today's is already paid"


Date = Annotated[date, BeforeValidator(_iso_date)]
Years = Annotated[Number, Field(ge=-MAX_YEARS, le=MAX_YEARS)]
Time = Annotated[
    Annotated[Years, AsNumber] | Annotated[Date, AsText] | Annotated[TenorTime, Tag("<length>")],
    by_shape(lambda value: "<length>" if is_tenor(value) else json_shape(value), "years from now or an ISO date"),
    Role.TIMES,
]
Expiry = Annotated[Time, Role.UPCOMING]
Times = Annotated[list[Time], Field(min_length=1, max_length=MAX_DATES, fail_fast=True)]
DayCount = Literal["ACT/365F", "ACT/360", "ACT/ACT", "30/360", "30E/360"]
Roll = Literal["none", "following", "modified_following", "preceding", "modified_preceding"]


class EvenSchedule(Spec):
    """`count` equal steps after `start`."""

    end: Time = Field(description="The last time: years from now, or an ISO date.")
    count: Integer = Field(ge=1, le=MAX_DATES, description="Number of times.")
    start: Time = Field(default=0.0, description="Where the steps begin; not itself one of the times.")


class TenorSchedule(Spec):
    """The dates one tenor apart between `start` and `end`, and `end`, each rolled to a business day."""

    start: Time | None = Field(default=None, description="By default today; not itself one of the dates.")
    end: Time = Field(description="The last date.")
    every: str = Field(
        pattern=r"^[1-9][0-9]{0,3}[DWMYdwmy]$",
        description="Tenor, such as `1D`, `2W`, `3M` or `1Y`. With a calendar, `D` counts business days.",
    )
    calendar: str | None = Field(
        default=None,
        max_length=100,
        description="`weekends`, a market or system (`NYSE`, `FED`) or a country (`GB`); join several with `+`.",
    )
    roll: Roll | None = Field(
        default=None, description="Where a holiday moves to. With a calendar the default is `modified_following`."
    )
    direction: Literal["forward", "backward"] | None = Field(
        default=None, description="Count `forward` from `start`, or `backward` from `end`: the default with no `start`."
    )
    end_of_month: Flag | None = Field(
        default=None, description="Whether the dates between are month ends. By default they are if both ends are."
    )
    stub: Literal["short", "long"] = Field(
        default="short", description="A broken period stands alone if `short`, and joins the next to it if `long`."
    )

    @property
    def backward(self) -> bool:
        return self.direction == "backward" if self.direction else self.start is None

    @property
    def convention(self) -> Roll:
        return self.roll or ("modified_following" if self.calendar else "none")


def _schedule_shape(value: Any) -> str:
    if json_shape(value) != "<object>":
        return json_shape(value)
    by_tenor = "every" in value if isinstance(value, dict) else isinstance(value, TenorSchedule)
    return "<tenor>" if by_tenor else "<even>"


Schedule = Annotated[
    Annotated[Times, AsList] | Annotated[EvenSchedule, Tag("<even>")] | Annotated[TenorSchedule, Tag("<tenor>")],
    by_shape(_schedule_shape, "a list of times, {end, count} or {start, end, every}"),
    Role.UPCOMING,
]
WholeSchedule = Annotated[Schedule, Role.TIMES]
EventSchedule = Annotated[Schedule, Role.EVENTS]
Periods = Annotated[Schedule, Role.PERIODS]


class DateRange(Spec):
    """From `start` to `end`, both included."""

    start: Time = Field(description="The first time: years from now, or an ISO date.")
    end: Time = Field(description="The last time.")


Close = Annotated[Annotated[Amount, AsNumber] | Annotated[list[Amount], PER_ASSET, AsList], ONE_OR_LIST]
DateRanges = Annotated[list[DateRange], Field(max_length=MAX_RANGES, fail_fast=True)]


class Fixings(Spec):
    """Past closes. The contract's events are run over them, from its opening state."""

    dates: Annotated[Times, Role.TIMES] = Field(description="Up to today, in any order: years or ISO dates.")
    values: list[Close] = Field(
        min_length=1, max_length=MAX_DATES, fail_fast=True, description="In currency units, as [date] or [date][asset]."
    )


class Curve(Spec):
    """Zero rates or volatilities at pillars. The last forward rate or variance goes on for ever."""

    times: Annotated[Times, Role.PILLARS] = Field(description="Pillars, rising and after now: years or ISO dates.")
    values: list[Annotated[Number, Field(ge=-5, le=10)]] = Field(
        min_length=1, max_length=MAX_DATES, description="One per pillar, per year; 0.05 is 5%."
    )
