"""What comes back. Amounts are in today's currency units, and times in years from now."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from stopwise.spec.base import GROWING
from stopwise.spec.display import headline, result_html, result_text
from stopwise.spec.solve import Solution
from stopwise.spec.solver import IntervalKind, Solver, interval_kind
from stopwise.spec.theory import PROVENANCE, Provenance, Report, Theory


class Estimate(Report):
    """A number that is known to within an error."""

    value: float
    std_error: float = Field(description="In the units of the value. It stands for all of the error, bias included.")


class Interval(Report):
    """Holds what `covers` names, in the sense that `kind` gives."""

    low: float
    high: float
    kind: Annotated[IntervalKind, GROWING] = Field(
        default="confidence",
        description="`confidence`: a confidence interval, from simulation. `bound`: it follows from the measured "
        "residual of the exercise boundary. `estimate`: the error as finer and finer grids show it, which is no proof.",
    )
    confidence: float = Field(description="Of a confidence interval. It says nothing of a bound or an estimate.")
    covers: Literal["price", "policy_value"] = Field(
        description="`price`: the true value under the model. `policy_value`: the value of the fitted exercise rule, "
        "which is all that the caller's own paths can show."
    )

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2


class ErrorBudget(Report):
    """What each source adds to the interval's half-width."""

    sampling: float = Field(description="Monte Carlo error and rounding.")
    duality_gap: float = Field(description="Half the distance between the lower and the upper bound.")
    discretisation: float = Field(description="What remains of exercise-grid and time-step bias after extrapolation.")


class Bucket(Estimate):
    """The sensitivity to one pillar of a curve or a surface."""

    time: float | None = Field(default=None, description="The pillar, in years. Null for an input that is one number.")
    asset: int | None = Field(default=None, description="Whose volatility it is: the asset or factor, from 0.")
    tenor: float | None = Field(default=None, description="Of a swaption cube's node, in years.")
    strike_offset: float | None = Field(default=None, description="Likewise.")


class Greeks(Report):
    """Sensitivities, per unit of the input: a vega of 38 is 0.38 for one point of volatility.

    A `std_error` stands for all of the error, bias included. Those that were not asked for are empty or null.
    """

    delta: list[Estimate] = Field(default=[], description="By asset. Empty under models with no spot to move.")
    gamma: list[Estimate] = Field(default=[], description="By asset.")
    vega: list[Estimate] = Field(
        default=[], description="By asset, or by factor under `hull_white`. Under `heston`, to √v0."
    )
    rho: Estimate | None = Field(default=None, description="To a parallel shift of the zero curve.")
    theta: Estimate | None = Field(
        default=None, description="Per year that passes. Null where time moves only in whole steps."
    )
    cross_gamma: list[list[Estimate]] = Field(
        default=[], description="As [asset][asset], on 2 to 10 assets. Its diagonal is `gamma`."
    )
    correlation: list[list[Estimate]] = Field(
        default=[], description="As [asset][asset], on 2 to 10 assets. Both entries of a pair move together."
    )
    curve: list[Bucket] = Field(default=[], description="To each pillar of the zero curve. They add up to `rho`.")
    forward_curve: list[Bucket] = Field(
        default=[], description="To each pillar of `forward_rate`, which `rho` and `curve` hold still."
    )
    vega_buckets: list[Bucket] = Field(
        default=[], description="To each pillar of a volatility curve, or expiry of a surface: by asset, then by time."
    )
    forward_deltas: list[Bucket] = Field(
        default=[], description="To each forward of a `forward_curve` or a `market_model`."
    )


class Band(Report):
    """A range in which the policy exercises. A null end is open."""

    low: float | None
    high: float | None


class ExerciseDate(Report):
    """The fitted policy on one decision date."""

    time: float
    probability: float = Field(description="That exercise happens on this date, under the pricing measure.")
    region: list[Band] = Field(description="Where the policy exercises, in terms of `variable`.")


class ExerciseReport(Report):
    """How the fitted policy exercises."""

    exercise_now: bool = Field(description="Whether exercising today is allowed and best.")
    probability: float = Field(description="That the contract is ever exercised.")
    expected_life: float | None = Field(
        description="Years until exercise, knock-out or the last flow; null if a perpetual contract may never end."
    )
    variable: str = Field(description="What the regions are measured in.")
    dates: list[ExerciseDate]
    issuer: "ExerciseReport | None" = Field(
        default=None, description="Where both sides may stop: the same for the issuer. The rest is then the holder's."
    )


class Volume(Estimate):
    """The expected volume of one date."""

    time: float


class InventoryReport(Report):
    """How the holder of a swing option, a store or several rights acts, under the pricing measure."""

    intrinsic: float | None = Field(
        description="The value if the spots followed today's forwards. Null under a model that has none, "
        "and for a script with events."
    )
    extrinsic: float | None = Field(description="The price less the intrinsic value.")
    volume_today: float | None = Field(description="The best volume today. Null if today is not one of the dates.")
    volumes: list[Volume] = Field(description="By date. Injections are positive; under `rights` an exercise is 1.")
    forward_deltas: list[Bucket] = Field(
        description="Under `forward_curve`: to each forward, which is the discounted volume to hedge. "
        "Empty for a script with events, `running` or a jump in its payoff: ask for its Greeks."
    )
    levels: int = Field(description="How many levels of the stock were valued.")
    exact_levels: bool = Field(description="If not, the interval allows for the error of having fewer.")


class ExposureDate(Report):
    """The contract's value V to the holder, just after one date's flows and decisions, under the pricing measure."""

    time: float
    discounted_positive: Estimate = Field(description="E[discount x max(V, 0)], in today's currency.")
    discounted_negative: Estimate = Field(description="E[discount x min(V, 0)], which is at most 0.")
    quantile: float = Field(description="Of V, in that date's currency.")
    quantile_std_error: float | None = Field(default=None, description="It stands for all of the error, bias included.")


class Exposure(Report):
    """What the contract may be worth later. It is worth 0 once it has ended, apart from a swap and what is owed."""

    level: float = Field(description="The chance that the value is at most each date's `quantile`.")
    dates: list[ExposureDate]


class CashFlow(Report):
    """What the holder is paid on one date, or since the date before, under the pricing measure."""

    time: float
    amount: Estimate = Field(
        description="Expected, in that date's currency. With random rates, under its forward measure."
    )
    present_value: Estimate = Field(description="These add up to the price.")
    end_probability: Estimate = Field(description="That the contract ends then, in any way. These add up to 1.")


class Diagnostics(Report):
    """The work behind the interval, on the finest grid."""

    features: list[str] = Field(description="What the continuation value was regressed on.")
    lookahead: list[int] = Field(description="The w used at each decision date.")
    fits: int = Field(description="How many times the policy was fitted.")
    children: int = Field(description="One-step samples for each path and date.")
    replicates: int = Field(description="Independent estimates behind the standard errors.")
    valuation_paths: int = Field(description="Fresh paths, over all replicates.")
    grids: list[int] = Field(description="Time steps of each grid that entered the interval.")
    precision: Literal["float32", "float64"] = Field(description="Of the paths. Sums are always in float64.")


class SurfaceFit(Report):
    """How well the model reprices one asset's surface, at the quote that it misses by most."""

    worst_error: float = Field(description="The model's implied volatility less the quote; 0.0001 is a basis point.")
    time: float = Field(description="That quote's expiry, in years.")
    strike: float = Field(description="Its strike, in currency units.")
    worthless_quotes: int = Field(
        description="How many lie over 4.6 deviations from the money. They hardly steer the fit, and are not checked."
    )


class Result(Report):
    """A price, and an interval that holds the true one."""

    price: float = Field(description="The best estimate, inside the interval.")
    interval: Interval
    converged: bool = Field(description="Whether the tolerance was met. If not, the interval is still valid.")
    lower_bound: Estimate = Field(description="Estimates a number that is at most the price.")
    upper_bound: Estimate | None = Field(description="Likewise at least the price. Null on the caller's own paths.")
    error_budget: ErrorBudget
    european: Estimate | None = Field(
        description="The contract with only its last exercise date; null if perpetual, or with an inventory."
    )
    accrued: float | None = Field(
        default=None, description="A bond's accrued interest, part of `price`. Below 0 ex coupon."
    )
    clean_price: float | None = Field(default=None, description="A bond's price less its accrued interest.")
    yield_to_maturity: float | None = Field(
        default=None, description="Of a bond at `price`, compounded as often as its coupon is paid."
    )
    yield_to_worst: float | None = Field(
        default=None, description="The least of that and its yields to each call that has no trigger."
    )
    unsettled: float | None = Field(
        default=None,
        description="Under a payment lag: today's value of what is fixed and not yet paid, part of `price`.",
    )
    state: dict[str, float | list[float]] | None = Field(
        default=None,
        description="Before today's events: each variable, and `initial_spot` and `ended` where they apply.",
    )
    theory: Theory
    solution: Solution | None = Field(default=None, description="If the request has `solve`.")
    greeks: Greeks | None = Field(default=None, description="If `outputs` asks.")
    exercise: ExerciseReport | None = Field(default=None, description="If `outputs` asks.")
    exposure: Exposure | None = Field(default=None, description="If `outputs` asks.")
    cash_flows: list[CashFlow] | None = Field(default=None, description="If `outputs` asks.")
    inventory: InventoryReport | None = Field(default=None, description="If the holder picks volumes, or has `rights`.")
    surfaces: list[SurfaceFit] = Field(default=[], description="By asset, under `local_volatility`.")
    solver: Solver = Field(description="The settings used. Sent back as the request's `solver`, they give this price.")
    diagnostics: Diagnostics
    year_fractions: dict[str, list[float]] = Field(
        description="The years that each time or schedule of the request came to, by JSON pointer."
    )
    warnings: list[str]
    seconds: float = Field(description="Wall-clock time in the solver.")
    version: str = Field(description="Of Stopwise.")
    provenance: Provenance | None = Field(default=None, description=PROVENANCE)
    job_id: str | None = Field(default=None, description="Set by the service.")

    @model_validator(mode="before")
    @classmethod
    def _stored_without_a_kind(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("interval"), dict) and isinstance(data.get("solver"), dict):
            return data | {"interval": data["interval"] | {"kind": interval_kind(data)}}
        return data

    def __repr__(self) -> str:
        return f"<Result {headline(self)}>"

    def __str__(self) -> str:
        return result_text(self)

    def _repr_html_(self) -> str:
        return result_html(self)


Stage = Literal["fitting", "certifying", "outputs", "trades", "exposure"]


class Progress(Report):
    """How far a running job is."""

    stage: Annotated[Stage, GROWING]
    price: float | None = Field(default=None, description="The best estimate so far.")
    interval: Interval | None = Field(default=None, description="The narrowest interval so far.")
    tolerance: float | None = Field(default=None, description="The half-width being worked towards.")
    trial: float | None = Field(default=None, description="Under `solve`, the value that is being priced.")
    done: int | None = Field(
        default=None, description="Of a portfolio: how many trades are finished, or at `exposure` netting sets."
    )
    total: int | None = Field(default=None, description="And how many it has.")
    seconds: float = Field(description="Wall-clock time so far.")
