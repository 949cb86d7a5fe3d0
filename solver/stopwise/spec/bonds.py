"""Bonds with calls and puts, and convertible bonds."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from stopwise.spec.base import Integer, Number, PositiveAmount, Rate, Spec
from stopwise.spec.models import RateCurve
from stopwise.spec.times import DateRange, DayCount, Periods, Schedule, Time

MAX_PROVISIONS = 500
CALLS = "The issuer's rights to repay early."
PUTS = "The holder's rights to be repaid early."

Multiple = Annotated[Number, Field(gt=0, le=20)]


class Redemption(Spec):
    """A call or a put: on `dates`, or at any time from `start` to `end`."""

    price: Multiple = Field(description="Clean, as a share of the notional: 1.02 is 102%. Accrued interest is added.")
    dates: Schedule | None = Field(default=None, description="When the bond may be repaid.")
    start: Time | None = Field(default=None, description="When a window opens.")
    end: Time | None = Field(default=None, description="When it closes.")


class NoticedRedemption(Redemption):
    """A call or a put: on `dates`, or at any time from `start` to `end`, perhaps after notice."""

    notice_days: Integer = Field(
        default=0, ge=0, le=3660, description="The choice is made this many calendar days before the repayment."
    )


class SoftCall(Redemption):
    """A convertible's call: on `dates`, or at any time from `start` to `end`."""

    trigger: Multiple | None = Field(
        default=None, description="It is open only while the shares are worth this multiple of the notional, or more."
    )


class Bond(Spec):
    """What all bonds have."""

    type: str
    notional: PositiveAmount = Field(default=100.0, description="In currency units.")
    coupon_rate: Rate = Field(description="Simple rate per year, paid at the end of each period.")
    schedule: Periods = Field(description="Period boundaries, up to the maturity. A schedule's `start` is the first.")
    day_count: DayCount | None = Field(default=None, description="Of the coupons; by default the request's.")
    calls: Sequence[Redemption] = []
    puts: Sequence[Redemption] = []


class CallableBond(Bond):
    """A fixed-coupon bond with calls and puts. On one date, the coupon is paid before anyone decides."""

    type: Literal["callable_bond"] = "callable_bond"
    calls: list[NoticedRedemption] = Field(default=[], max_length=MAX_PROVISIONS, description=CALLS)
    puts: list[NoticedRedemption] = Field(default=[], max_length=MAX_PROVISIONS, description=PUTS)


class ConvertibleBond(Bond):
    """A bond that its holder may exchange for shares, also when it is called, giving up the accrued interest."""

    type: Literal["convertible_bond"] = "convertible_bond"
    calls: list[SoftCall] = Field(default=[], max_length=MAX_PROVISIONS, description=CALLS)
    puts: list[Redemption] = Field(default=[], max_length=MAX_PROVISIONS, description=PUTS)
    conversion_ratio: PositiveAmount = Field(description="Shares for one bond.")
    conversion: DateRange | None = Field(default=None, description="When one may convert; by default at any time.")
    hazard_rate: RateCurve = Field(
        default=0.0, description="Defaults per year: a number or a curve. At default the stock falls to 0."
    )
    recovery: Annotated[Number, Field(ge=0, le=1)] = Field(
        default=0.0, description="The share of the notional that is paid at default."
    )
