"""What a caller sends."""

from typing import Annotated, Any, Literal

from pydantic import Field, ModelWrapValidatorHandler, ValidationError, ValidationInfo, field_validator, model_validator

from stopwise.spec.base import Integer, Number, PositiveAmount, Spec
from stopwise.spec.contracts import ContractSpec
from stopwise.spec.errors import field_errors
from stopwise.spec.models import ModelSpec, RateCurve
from stopwise.spec.solve import Solve, first_guess, with_value
from stopwise.spec.solver import AskedSolver, Solver
from stopwise.spec.tenors import Dated
from stopwise.spec.times import Date, DayCount, Fixings, Schedule

MAX_EXPOSURE_DATES = 1_000
SpotShift = Annotated[Number, Field(gt=-1, le=10)]
VolatilityShift = Annotated[Number, Field(ge=-10, le=10)]
GreekName = Literal[
    "delta",
    "gamma",
    "vega",
    "rho",
    "theta",
    "cross_gamma",
    "correlation",
    "curve",
    "forward_curve",
    "vega_buckets",
    "forward_deltas",
]


class GreekSettings(Spec):
    """Which Greeks to find, and how accurately."""

    only: Annotated[list[GreekName], Field(min_length=1, max_length=20)] | None = Field(
        default=None, description="By default, all that apply to the model."
    )
    relative_tolerance: Annotated[Number, Field(gt=0, le=1)] | None = Field(
        default=None,
        description="The standard error to reach, as a share of each Greek, or of a quarter of the largest of its name "
        "if that is more. It holds for those listed in `only`, or else for delta, gamma, vega and rho.",
    )


class ExposureSettings(Spec):
    """When to value the contract in the future."""

    dates: Schedule = Field(description=f"Up to {MAX_EXPOSURE_DATES:,}. They need not be the contract's own.")
    quantile: Annotated[Number, Field(ge=0.001, le=0.999)] = Field(
        default=0.95, description="The chance that the value is at most the result's `quantile`; 0.95 is 95%."
    )


class Rung(Spec):
    """A step of a ladder. The market moves, and the contract stays as it is in the request's own."""

    spot_shift: SpotShift = Field(default=0.0, description="Relative move of every spot: -0.1 is a tenth lower.")
    volatility_shift: VolatilityShift = Field(default=0.0, description="Added to every volatility: 0.01 is one point.")


class Request(Dated):
    """A contract to price under a model."""

    model: ModelSpec = Field(description="How the market moves.")
    contract: ContractSpec = Field(description="What is paid, and when one may exercise.")
    discount_spread: RateCurve = Field(
        default=0.0, description="Added to the rate in discounting the contract's flows: a number or a curve."
    )
    fixings: Fixings | None = Field(default=None, description="Past closes, from which a live trade finds its state.")
    solver: AskedSolver = Field(default=Solver(), description="Accuracy and method.")
    outputs: list[Literal["greeks", "exercise", "exposure", "cash_flows"]] = Field(
        default=[], max_length=4, description="Extra results."
    )
    greeks: GreekSettings | None = Field(default=None, description="Goes with `greeks` in `outputs`.")
    exposure: ExposureSettings | None = Field(
        default=None, validate_default=True, description="Goes with `exposure` in `outputs`."
    )
    solve: Solve | None = Field(default=None, description="Finds the input that gives a price, and prices there.")
    rung: Rung | None = Field(
        default=None, description="Prices the trade in a shifted market, as a book's ladder does."
    )
    valuation_date: Date | None = Field(default=None, description="Today. Needed wherever a time is an ISO date.")
    day_count: DayCount = Field(default="ACT/365F", description="Turns dates into years.")

    @classmethod
    def _plain(cls, name: str, value: Any) -> Any:
        """The caller's own paths are millions of numbers, so they stay an array."""
        own_paths = name == "model" and isinstance(value, dict) and value.get("type") == "paths"
        return value if own_paths else super()._plain(name, value)

    @model_validator(mode="wrap")
    @classmethod
    def _guess_the_unknown(cls, data: Any, validate: ModelWrapValidatorHandler["Request"]) -> "Request":
        """The number that is solved for may be left out, even if it is required."""
        try:
            return validate(data)
        except ValidationError as error:
            details = error.errors()
            if (
                not isinstance(data, dict)
                or not data.get("solve")
                or any(each["loc"][:1] == ("solve",) for each in details)
            ):
                raise
            solve = Solve.model_validate(data["solve"])
            missing = field_errors((each for each in details if each["type"] == "missing"), data)
            if len(solve.keys) < 2 or all(each.pointer != solve.for_ for each in missing):
                raise
        guess = first_guess(solve.keys[-1], data.get("model"), data.get("contract"))
        return validate(with_value(data, solve.keys, guess))

    @field_validator("greeks")
    @classmethod
    def _greeks_are_asked_for(cls, settings: GreekSettings | None, info: ValidationInfo) -> GreekSettings | None:
        if settings and "greeks" not in info.data.get("outputs", ["greeks"]):
            raise ValueError('these settings need "greeks" in `outputs`')
        return settings

    @field_validator("exposure")
    @classmethod
    def _exposure_has_dates(cls, settings: ExposureSettings | None, info: ValidationInfo) -> ExposureSettings | None:
        if "outputs" in info.data and bool(settings) != ("exposure" in info.data["outputs"]):
            raise ValueError(
                'these settings need "exposure" in `outputs`' if settings else "the exposure needs `dates`"
            )
        return settings


class BoundsRequest(Spec):
    """The quantities in Egloff's Theorem 5.3 and Corollary 5.4."""

    vc_dimension: Integer = Field(ge=1, le=10**9, description="d, the dimension of the approximation space.")
    lookahead: Integer = Field(ge=0, le=10**6, description="w.")
    beta: PositiveAmount = Field(description="The larger of the payoff's bound and the space's, in currency units.")
    paths: Integer = Field(ge=1, le=10**30, description="n, the number of training paths.")
    epsilon: PositiveAmount | None = Field(default=None, description="Squared error to reach, for Corollary 5.4.")
    delta: Annotated[Number, Field(gt=0, lt=1)] | None = Field(
        default=None, description="Allowed chance of missing it; by default 0.05."
    )
