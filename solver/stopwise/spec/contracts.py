"""Contracts and their exercise rights."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from stopwise.spec.base import (
    MAX_ASSETS,
    MAX_DATES,
    ONE_OR_LIST,
    PER_ASSET,
    Amount,
    AsList,
    AsNumber,
    AsText,
    Flag,
    Integer,
    Number,
    PositiveAmount,
    Spec,
    Spots,
    by_shape,
    json_shape,
)
from stopwise.spec.bonds import CallableBond, ConvertibleBond, CouponRates
from stopwise.spec.inventories import (
    Capacity,
    DatedVolume,
    Expression,
    FinalLimits,
    FinalStock,
    Inventory,
    Loss,
    Ratchets,
    Volume,
    VolumeLimits,
)
from stopwise.spec.models import RateCurve
from stopwise.spec.rates import DAY_COUNT, FLOATING, SCHEDULE, FloatingLeg, SwapFloatingLeg
from stopwise.spec.times import (
    Date,
    DateRange,
    DateRanges,
    DayCount,
    EventSchedule,
    Expiry,
    Periods,
    Schedule,
    Time,
    WholeSchedule,
)

MAX_NAMES = 100
MAX_EVENTS = 2_000
MAX_BARRIERS = 40

Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
Scalar = Annotated[Annotated[Amount, AsNumber] | Annotated[Date, AsText], by_shape(json_shape, "a number or a date")]
Constant = Annotated[
    Annotated[Amount, AsNumber] | Annotated[Date, AsText] | Annotated[list[Scalar], PER_ASSET, AsList],
    by_shape(json_shape, "a number, a date or a list of them"),
]
Level = Annotated[Number, Field(ge=0, le=100)]
Levels = Annotated[
    Annotated[Level, AsNumber]
    | Annotated[list[Level], Field(min_length=1, max_length=MAX_DATES, fail_fast=True), AsList],
    ONE_OR_LIST,
]
Notionals = Annotated[
    Annotated[PositiveAmount, AsNumber]
    | Annotated[
        list[Annotated[Amount, Field(ge=0)]], Field(min_length=1, max_length=MAX_DATES, fail_fast=True), AsList
    ],
    ONE_OR_LIST,
]
Unsettled = Annotated[
    Annotated[Amount, AsNumber] | Annotated[list[Amount], Field(max_length=MAX_DATES, fail_fast=True), AsList],
    ONE_OR_LIST,
]
RIGHT_LETTERS = {"c": "call", "p": "put"}
Right = Annotated[
    Literal["call", "put"], BeforeValidator(lambda x: RIGHT_LETTERS.get(x.lower(), x) if isinstance(x, str) else x)
]

RIGHT = "A call pays the underlying less the strike; a put, the reverse."
STRIKE = "In currency units."
BLACKOUTS = "Ranges in which one may not exercise."
INITIAL = "The spots when the trade was struck: today's by default, and required once any of its dates is past."
STRIKE_DATE = "When the trade was struck. Without `initial_spot`, that day's close in `fixings` gives it."
UNSETTLED = (
    "In currency units: what was fixed before today and is still to be paid, or 0. It is required if there is such "
    "a date and no `fixings`. For several, give a list in order of payment."
)


class European(Spec):
    """Exercise at expiry only."""

    style: Literal["european"] = "european"
    expiry: Expiry = Field(description="Years from now, or an ISO date.")


class Bermudan(Spec):
    """Exercise on given dates; now only if 0 is among them."""

    style: Literal["bermudan"] = "bermudan"
    dates: Schedule = Field(description="Past dates are dropped, with a warning.")
    rights: Integer = Field(
        default=1, ge=1, le=MAX_DATES, description="How many times one may still exercise, at most once on a date."
    )
    blackouts: DateRanges = Field(default=[], description=BLACKOUTS)


class American(Spec):
    """Exercise at any instant from `start` to `expiry`, including just before a dividend."""

    style: Literal["american"] = "american"
    expiry: Expiry = Field(description="Years from now, or an ISO date.")
    start: Time = Field(default=0.0, description="When the window opens.")
    windows: Annotated[DateRanges, Field(min_length=1)] | None = Field(
        default=None, description="If given, one may exercise only within these ranges."
    )
    blackouts: DateRanges = Field(default=[], description=BLACKOUTS)


class Perpetual(Spec):
    """Exercise at 0, `every`, 2 x `every`, and so on for ever."""

    style: Literal["perpetual"] = "perpetual"
    every: Number = Field(ge=1e-4, le=100, description="Years between decisions.")


Exercise = Annotated[
    European | Bermudan | American | Perpetual, Field(discriminator="style", description="When one may exercise.")
]


class VanillaBarrier(Spec):
    """The option ends, or comes alive, when the spot reaches a level."""

    kind: Literal["up_and_out", "down_and_out", "up_and_in", "down_and_in"] = Field(
        description="Which way the spot must go, and what the hit does."
    )
    level: Amount = Field(description="In currency units. A spot on it has hit it.")
    rebate: Annotated[Amount, Field(ge=0)] = Field(
        default=0.0, description="Paid when the option knocks out, or at expiry if it has not knocked in."
    )
    dates: EventSchedule | None = Field(default=None, description="When it is watched; by default, continuously.")
    start: Time | None = Field(
        default=None, description="When a continuous watch began. By default, all the closes in `fixings` count."
    )


class Vanilla(Spec):
    """A call or put on one asset."""

    type: Literal["vanilla"] = "vanilla"
    right: Right = Field(description=RIGHT)
    strike: Amount = Field(description=STRIKE)
    barrier: VanillaBarrier | None = Field(default=None, description="If the option knocks out or in.")
    exercise: Exercise


class Basket(Spec):
    """A call or put on an aggregate of weights x spots."""

    type: Literal["basket"] = "basket"
    aggregate: Literal["max", "min", "sum", "mean", "geometric"] = Field(
        description="`geometric` is the product of the spots to the power of the weights."
    )
    weights: Annotated[list[Amount], PER_ASSET] | None = Field(
        default=None, description="One per asset: by default 1, or 1/n if `geometric`. A spread is a sum with 1, -1."
    )
    right: Right = Field(description=RIGHT)
    strike: Amount = Field(description=STRIKE)
    exercise: Exercise


class Asian(Spec):
    """A call or put on the mean of the fixings so far."""

    type: Literal["asian"] = "asian"
    right: Right = Field(description=RIGHT)
    strike: Amount = Field(description=STRIKE)
    fixings: WholeSchedule = Field(description="When the spot is added to the mean.")
    past_fixings: list[Amount] = Field(default=[], max_length=MAX_DATES, description="Spots already fixed.")
    exercise: Exercise


class Forward(Spec):
    """Pays the spot less the strike, even if that is negative."""

    type: Literal["forward"] = "forward"
    strike: Amount = Field(description=STRIKE)
    expiry: Expiry = Field(description="Years from now, or an ISO date.")


class Swap(Spec):
    """A fixed leg against a floating one. A period that ends today or earlier has been paid."""

    type: Literal["swap"] = "swap"
    side: Literal["payer", "receiver"] = Field(description="Of the fixed leg.")
    notional: Notionals = Field(description="In currency units: one number, or one for each fixed period.")
    fixed_rate: CouponRates = Field(description="Simple rate per year, paid at a period's end: one, or one for each.")
    schedule: Periods = Field(description=SCHEDULE)
    day_count: DayCount | None = Field(default=None, description=DAY_COUNT)
    floating: SwapFloatingLeg | None = Field(default=None, description=FLOATING)


class Swaption(Spec):
    """The right to enter the periods of a swap that start on or after the exercise date, plus notice."""

    type: Literal["swaption"] = "swaption"
    side: Literal["payer", "receiver"] = Field(description="Of the fixed leg.")
    notional: Notionals = Field(description="In currency units: one number, or one for each fixed period.")
    fixed_rate: CouponRates = Field(description="Simple rate per year, paid at a period's end: one, or one for each.")
    schedule: Periods = Field(description=SCHEDULE)
    day_count: DayCount | None = Field(default=None, description=DAY_COUNT)
    floating: FloatingLeg | None = Field(default=None, description=FLOATING)
    notice_days: Integer = Field(
        default=0, ge=0, le=3660, description="A period is entered only if it starts this many days later."
    )
    notice_calendar: Annotated[str, Field(max_length=100)] | None = Field(
        default=None, description="If given, `notice_days` counts the business days of this calendar."
    )
    exercise_fee: Notionals = Field(
        default=0.0,
        description="Paid on exercise, in currency units: one number, or one for each fixed period entered.",
    )
    settlement: Literal["physical", "cash", "par_yield"] = Field(
        default="physical",
        description="The swap itself; its value in `cash`; or cash with the annuity at the swap's own `par_yield`.",
    )
    exercise: Exercise


class Autocall(Spec):
    """With the worst level at or above the barrier, the note pays that date's coupon and the notional, and ends."""

    dates: EventSchedule = Field(description="When the worst level is observed.")
    barrier: Levels = Field(description="One level, or one for each date, past dates included.")


class PaymentLag(Spec):
    """Every amount is paid so many business days after it is fixed."""

    days: Integer = Field(ge=0, le=3660, description="Business days.")
    calendar: Annotated[str, Field(max_length=100)] = Field(default="weekends", description="As in a schedule.")


class CallableNote(Spec):
    """A worst-of note, autocallable or callable. Levels are shares of the initial spots: 0.7 is 70%."""

    type: Literal["callable_note"] = "callable_note"
    notional: PositiveAmount = Field(default=100.0, description="In currency units.")
    coupon: Level = Field(description="Share of the notional paid on each coupon date.")
    coupon_dates: EventSchedule = Field(description="The last one is the maturity.")
    coupon_barrier: Level = Field(default=0.0, description="A coupon is paid if the worst level is at least this.")
    memory: Flag = Field(default=False, description="Whether missed coupons are paid with the next one that is due.")
    knock_in_barrier: Level = Field(description="The note knocks in if the worst level is at or below this.")
    knock_in_dates: EventSchedule | None = Field(
        default=None, description="When that is watched; by default at maturity."
    )
    continuous_knock_in: Flag = Field(default=False, description="Whether it is watched at every moment instead.")
    strike_level: Annotated[Level, Field(gt=0)] = Field(
        default=1.0, description="Once knocked in, the note repays notional x min(1, worst level / this)."
    )
    call_price: Level = Field(default=1.0, description="Share of the notional paid when the issuer calls.")
    initial_spot: Spots | None = Field(default=None, description=INITIAL)
    strike_date: Time | None = Field(default=None, description=STRIKE_DATE)
    knocked_in: Flag = Field(default=False, description="Whether a live note has knocked in already.")
    missed_coupons: Integer = Field(default=0, ge=0, le=MAX_DATES, description="Coupons in a live note's memory.")
    autocall: Autocall | None = Field(default=None, description="If the note ends by itself at a high enough level.")
    payment_lag: PaymentLag | None = Field(default=None, description="If amounts are paid after they are fixed.")
    unsettled: Unsettled | None = Field(default=None, description=UNSETTLED)
    exercise: Exercise | None = Field(default=None, description="When the issuer may call, if at all.")


class _OnEachDate(Spec):
    dates: Schedule = Field(description="On each, the holder picks a volume. Past dates are dropped, with a warning.")

    @property
    def exercise(self) -> Bermudan:
        return Bermudan.model_construct(dates=self.dates)


class Swing(_OnEachDate):
    """On each date the holder takes a volume, and gets volume x (S - strike) for a call, even if that is negative."""

    type: Literal["swing"] = "swing"
    right: Right = Field(description="A call buys at the strike, and a put sells.")
    strike: Amount = Field(description="In currency units, for each unit of volume.")
    daily: VolumeLimits = Field(description="The volume of each date.")
    total: FinalLimits = Field(default=FinalLimits(), description="The sum of all volumes. By default it is free.")
    taken: Amount = Field(default=0.0, description="What a live contract has taken so far. It counts in the total.")


class Storage(_OnEachDate):
    """On each date the holder buys at the spot to inject, or withdraws to sell."""

    type: Literal["storage"] = "storage"
    capacity: Capacity = Field(description="The most that the store holds, after each date's volume.")
    min_stock: DatedVolume = Field(default=0.0, description="The least that it holds then.")
    initial: Volume = Field(default=0.0, description="Today's stock, before any volume of today.")
    final: FinalStock = Field(description="The stock after the last date: a number, or limits.")
    injection: DatedVolume = Field(description="The most that may be added on a date.")
    withdrawal: DatedVolume = Field(description="The most that may be taken out on a date.")
    ratchets: Ratchets = Field(default=[], description="Other rates, at higher stocks.")
    ratchet_shape: Literal["step", "linear"] = Field(
        default="step", description="If `linear`, rates follow straight lines from an empty store through the ratchets."
    )
    injection_loss: Loss = Field(default=0.0, description="To raise the stock by 1, the holder buys 1 / (1 - loss).")
    withdrawal_loss: Loss = Field(default=0.0, description="For 1 taken from the stock, the holder sells 1 - loss.")
    injection_cost: Amount = Field(default=0.0, description="In currency units, for each unit.")
    withdrawal_cost: Amount = Field(default=0.0, description="In currency units, for each unit.")


class Event(Spec):
    """One of `set`, `pay` or `stop_if`, on a schedule."""

    at: EventSchedule = Field(description="When the event runs: after that date's dividends, before its decision.")
    set: Annotated[dict[Name, Expression], Field(min_length=1, max_length=MAX_NAMES)] | None = Field(
        default=None, description="New values of the state, all evaluated before any is assigned."
    )
    pay: Expression | None = Field(default=None, description="An amount paid to the holder.")
    stop_if: Expression | None = Field(default=None, description="A condition that ends the contract.")
    paid_at: WholeSchedule | None = Field(
        default=None, description="For `pay`: when each amount fixed `at` is paid, one time for each."
    )


class Barrier(Spec):
    """A condition that is watched at every moment. At the hit it pays, and then sets the state or ends the contract."""

    when: Expression = Field(description="Inequalities on the market, joined by `or`, such as `min(S / S0) <= 0.6`.")
    during: DateRange | None = Field(default=None, description="By default, from today to the contract's last date.")
    pay: Expression | None = Field(default=None, description="Paid to the holder at the first hit.")
    set: Annotated[dict[Name, Expression], Field(min_length=1, max_length=MAX_NAMES)] | None = Field(
        default=None, description="New values of the state, each a number or a constant."
    )
    stop: Flag = Field(default=False, description="Whether the hit ends the contract.")


class Issuer(Spec):
    """The issuer's right to end the contract. If both sides act on one date, the holder's choice counts."""

    payoff: Expression = Field(description="What the issuer then pays to the holder.")
    exercise: Exercise


class Exit(Spec):
    """An end at a random time, independent of the market, such as a default or an employee's leaving."""

    intensity: RateCurve = Field(description="Exits per year: a number, or a curve of its means up to each pillar.")
    pay: Expression | None = Field(default=None, description="Paid to the holder at the exit; by default nothing.")


class Script(Spec):
    """Any contract, in expressions. The price is the value of all its flows to the holder."""

    type: Literal["script"] = "script"
    payoff: Expression | None = Field(default=None, description="Paid on exercise, which ends the contract.")
    by: Literal["holder", "issuer"] = Field(default="holder", description="Who decides: to maximise, or to minimise.")
    constants: dict[Name, Constant] = Field(
        default={},
        max_length=MAX_NAMES + MAX_ASSETS,
        description="Numbers, ISO dates, lists with one number per asset, or lists of dates.",
    )
    state: dict[Name, Amount] = Field(default={}, max_length=MAX_NAMES, description="Opening values of the state.")
    events: list[Event] = Field(default=[], max_length=MAX_EVENTS, description="On one date they run in this order.")
    barriers: list[Barrier] = Field(default=[], max_length=MAX_BARRIERS, description="Watched continuously.")
    running: Expression | None = Field(default=None, description="Paid on each decision date without exercise.")
    initial_spot: Spots | None = Field(default=None, description=INITIAL + " This is `S0`.")
    strike_date: Time | None = Field(default=None, description=STRIKE_DATE)
    unsettled: Unsettled | None = Field(default=None, description=UNSETTLED)
    inventory: Inventory | None = Field(
        default=None, description="If the holder picks a volume on each date. `payoff` is then for each unit."
    )
    exercise: Exercise | None = Field(default=None, description="When one may exercise, if there is a `payoff`.")
    issuer: Issuer | None = Field(default=None, description="If the issuer too may end the contract.")
    exit: Exit | None = Field(default=None, description="If it may end at random.")


ContractSpec = Annotated[
    Vanilla
    | Basket
    | Asian
    | Forward
    | Swap
    | Swaption
    | CallableNote
    | CallableBond
    | ConvertibleBond
    | Swing
    | Storage
    | Script,
    Field(discriminator="type"),
]
