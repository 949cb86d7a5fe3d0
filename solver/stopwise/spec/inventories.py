"""The limits of an inventory: a stock that the holder changes by a volume on each date."""

from typing import Annotated

from pydantic import Field

from stopwise.spec.base import (
    MAX_DATES,
    Amount,
    AsNumber,
    AsObject,
    AsText,
    Number,
    PositiveAmount,
    Spec,
    by_shape,
    json_shape,
)
from stopwise.spec.times import Times

MAX_EXPRESSION_LENGTH = 10_000
MAX_RATCHETS = 100

Expression = Annotated[str, Field(min_length=1, max_length=MAX_EXPRESSION_LENGTH)]
Volume = Annotated[Amount, Field(ge=0)]
UnitPrice = Annotated[
    Annotated[Amount, AsNumber] | Annotated[Expression, AsText], by_shape(json_shape, "a number or an expression")
]
AT_THE_END = "It is paid on the last date: a number, or an expression such as `max(S - 34, 0)`."


class Steps(Spec):
    """Each value holds from its time until the next; the first holds before its time too."""

    times: Times = Field(description="Rising: years or ISO dates.")
    values: list[Volume] = Field(min_length=1, max_length=MAX_DATES, description="One for each time.")


_ONE_OR_STEPS = by_shape(json_shape, "a number or {times, values}")
DatedVolume = Annotated[Annotated[Volume, AsNumber] | Annotated[Steps, AsObject], _ONE_OR_STEPS]
Capacity = Annotated[Annotated[PositiveAmount, AsNumber] | Annotated[Steps, AsObject], _ONE_OR_STEPS]
Loss = Annotated[Number, Field(ge=0, lt=1)]


class Limits(Spec):
    """From `min` to `max`, both included."""

    min: Amount | None = Field(default=None, description="By default there is no lower limit.")
    max: Amount | None = Field(default=None, description="By default there is no upper limit.")


class VolumeLimits(Spec):
    """The volume of one date."""

    min: Amount = Field(default=0.0, description="The least.")
    max: Amount = Field(description="The most.")


class FinalLimits(Limits):
    """Where a sum of volumes must end. A limit with a penalty may be passed, at that price."""

    shortfall_penalty: UnitPrice | None = Field(default=None, description="For each unit below `min`. " + AT_THE_END)
    excess_penalty: UnitPrice | None = Field(default=None, description="For each unit above `max`. " + AT_THE_END)


FinalStock = Annotated[
    Annotated[Amount, AsNumber] | Annotated[FinalLimits, AsObject], by_shape(json_shape, "a number or {min, max}")
]


class Ratchet(Spec):
    """The rates that hold from this stock up to the next ratchet's. At the stock itself, the larger of each."""

    stock: Amount = Field(description="Before the date's volume.")
    injection: DatedVolume = Field(description="The most that may be added on a date.")
    withdrawal: DatedVolume = Field(description="The most that may be taken out on a date.")


Ratchets = Annotated[list[Ratchet], Field(max_length=MAX_RATCHETS)]


class Inventory(Spec):
    """On each exercise date the holder adds a volume to a stock, and is paid `payoff` for each unit of it."""

    volume: VolumeLimits = Field(description="On each date. A negative volume lowers the stock.")
    ratchets: Ratchets = Field(default=[], description="Other limits on the volume, at higher stocks.")
    initial: Amount = Field(default=0.0, description="Today's stock, before any volume of today.")
    stock: Limits = Field(default=Limits(), description="After each date.")
    final: FinalStock = Field(
        default=FinalLimits(), description="The stock after the last date. By default it is free."
    )
    withdrawal_payoff: Expression | None = Field(
        default=None, description="Paid for each unit by which the stock falls; by default minus `payoff`."
    )
