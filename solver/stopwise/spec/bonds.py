"""Bonds with calls and puts, and convertible bonds."""

from collections.abc import Sequence
from typing import Annotated, Final, Literal

from pydantic import ConfigDict, Field, WithJsonSchema, field_validator

from stopwise.spec.base import (
    MAX_DATES,
    ONE_OR_LIST,
    Amount,
    AsList,
    AsNumber,
    AsObject,
    AsText,
    Integer,
    Number,
    PositiveAmount,
    Rate,
    Spec,
    by_shape,
    json_shape,
)
from stopwise.spec.inventories import Expression
from stopwise.spec.models import RateCurve
from stopwise.spec.times import (
    DateRange,
    DayCount,
    EventSchedule,
    Periods,
    Schedule,
    TenorSchedule,
    Time,
    WholeSchedule,
)

MAX_PROVISIONS = 500
MAX_COUNTED = 60
CALLS = "The issuer's rights to repay early."
PUTS = "The holder's rights to be repaid early."

Multiple = Annotated[Number, Field(gt=0, le=20)]
ICMA: Final = "ACT/ACT ICMA"
_PER_PERIOD = Field(min_length=1, max_length=MAX_DATES, fail_fast=True)
CouponRates = Annotated[Annotated[Rate, AsNumber] | Annotated[list[Rate], _PER_PERIOD, AsList], ONE_OR_LIST]
Coupon = Annotated[
    Annotated[Rate, AsNumber]
    | Annotated[list[Rate], _PER_PERIOD, AsList]
    | Annotated[Expression, WithJsonSchema({"type": "string", "format": "expression"}), AsText],
    by_shape(json_shape, "a number, a list of numbers, or an expression"),
]
Outstanding = Annotated[
    Annotated[PositiveAmount, AsNumber] | Annotated[list[PositiveAmount], _PER_PERIOD, AsList], ONE_OR_LIST
]


class Redemption(Spec):
    """A call or a put: on `dates`, or at any time from `start` to `end`."""

    price: Multiple = Field(description="Clean, as a share of the notional left: 1.02 is 102%. Accrued is added.")
    dates: Schedule | None = Field(default=None, description="When the bond may be repaid.")
    start: Time | None = Field(default=None, description="When a window opens.")
    end: Time | None = Field(default=None, description="When it closes.")
    accretion_yield: Annotated[Number, Field(ge=0, le=1)] | None = Field(
        default=None, description="With it, `price` is a share of the `redemption`, discounted at this yield."
    )


class NoticedRedemption(Redemption):
    """A call or a put: on `dates`, or at any time from `start` to `end`, perhaps after notice."""

    notice_days: Integer = Field(
        default=0, ge=0, le=3660, description="The choice is made this many calendar days before the repayment."
    )


class CountedTrigger(Spec):
    """The trigger holds if at least `days` of the last `of` closes, that date's included, were at the level."""

    level: Multiple = Field(description="What the shares must be worth, as a multiple of the notional.")
    days: Integer = Field(ge=1, le=MAX_COUNTED, description="Such as the 20 of 20 out of 30.")
    of: Integer = Field(ge=1, le=MAX_COUNTED, description="Such as the 30.")
    dates: EventSchedule | None = Field(
        default=None, description="The closes; by default weekdays. With no `fixings`, past ones count as below."
    )


Trigger = Annotated[
    Annotated[Multiple, AsNumber] | Annotated[CountedTrigger, AsObject],
    by_shape(json_shape, "a number or {level, days, of}"),
]


class SoftCall(NoticedRedemption):
    """A convertible's call: on `dates`, or from `start` to `end`. During its notice the holder may convert."""

    trigger: Trigger | None = Field(
        default=None,
        description="It is open only while the shares are worth this multiple of the notional, or more; "
        "or have been on enough closes.",
    )


class DividendProtection(Spec):
    """Makes up to the holder for the part of each of the model's `dividends` that is above a threshold."""

    by: Literal["ratio", "cash"] = Field(
        default="ratio", description="`ratio` raises the conversion ratio, and `cash` pays it on each of the shares."
    )
    threshold: Annotated[Amount, Field(ge=0)] = Field(default=0.0, description="In currency units, for one share.")


class RangeAccrual(Spec):
    """Each coupon is scaled by the share of its period's `dates` on which a condition holds."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    while_: Expression = Field(
        validation_alias="while", serialization_alias="while", description="Such as `swap_rate(10) <= 0.05`."
    )
    dates: WholeSchedule = Field(description="Past ones too. A period holds its end, and not its start.")
    met: Integer | None = Field(
        default=None, ge=0, description="On how many of the current period's past dates it held, if it has any."
    )


class Bond(Spec):
    """What all bonds have."""

    type: str
    notional: Outstanding = Field(
        default=100.0, description="In currency units: one number, or one for each period. A fall is repaid then."
    )
    coupon_rate: CouponRates = Field(description="Simple rate per year, paid at a period's end: one, or one for each.")
    redemption: Multiple = Field(default=1.0, description="What the maturity repays, as a share of the notional left.")
    schedule: Periods = Field(
        description="Period boundaries, from `start` to the maturity. Tenors count back from the maturity "
        "unless `direction` says otherwise, and a `calendar` moves only the payments."
    )
    day_count: Literal[DayCount, "ACT/ACT ICMA"] | None = Field(
        default=None, description="Of the coupons; by default the request's."
    )
    settlement_days: Integer = Field(
        default=0, ge=0, le=366, description="Business days from today to the day that the price is for."
    )
    ex_coupon_days: Integer = Field(
        default=0, ge=0, le=366, description="From this many calendar days before a coupon, the seller keeps it."
    )
    calls: Sequence[Redemption] = []
    puts: Sequence[Redemption] = []

    @field_validator("schedule")
    @classmethod
    def _counts_back(cls, schedule: Schedule) -> Schedule:
        """A bond's coupons fall on the anniversaries of its maturity, and its broken period comes first."""
        if isinstance(schedule, TenorSchedule) and not schedule.direction:
            return schedule.model_copy(update={"direction": "backward"})
        return schedule


class CallableBond(Bond):
    """A bond with calls and puts. On one date, the coupon is paid before anyone decides."""

    type: Literal["callable_bond"] = "callable_bond"
    coupon_rate: Coupon = Field(  # type: ignore[assignment]
        description="Simple rate per year: one, one for each period, or an expression that is fixed as each starts."
    )
    fixing: Rate | None = Field(
        default=None, description="What an expression gave the period under way. Required if there is one."
    )
    accrual: RangeAccrual | None = Field(default=None, description="Makes the coupons range accruals.")
    calls: list[NoticedRedemption] = Field(default=[], max_length=MAX_PROVISIONS, description=CALLS)
    puts: list[NoticedRedemption] = Field(default=[], max_length=MAX_PROVISIONS, description=PUTS)


class ConvertibleBond(Bond):
    """A bond that its holder may exchange for shares, also when it is called, giving up the accrued interest."""

    type: Literal["convertible_bond"] = "convertible_bond"
    notional: PositiveAmount = Field(default=100.0, description="In currency units.")
    calls: list[SoftCall] = Field(default=[], max_length=MAX_PROVISIONS, description=CALLS)
    puts: list[Redemption] = Field(default=[], max_length=MAX_PROVISIONS, description=PUTS)
    conversion_ratio: PositiveAmount = Field(description="Shares for one bond.")
    conversion: DateRange | None = Field(default=None, description="When one may convert; by default at any time.")
    dividend_protection: DividendProtection | None = Field(default=None, description="By default there is none.")
    hazard_rate: RateCurve = Field(
        default=0.0, description="Defaults per year: a number or a curve. At default the stock falls to 0."
    )
    recovery: Annotated[Number, Field(ge=0, le=1)] = Field(
        default=0.0, description="The share of the notional that is paid at default."
    )
