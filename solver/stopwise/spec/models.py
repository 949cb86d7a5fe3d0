"""Models of the market. Rates are continuously compounded, and 0.05 is 5%."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, Tag, WithJsonSchema

from stopwise.spec.base import (
    MAX_ASSETS,
    MAX_DATES,
    ONE_OR_LIST,
    PER_ASSET,
    Amount,
    AsList,
    AsNumber,
    AsObject,
    Correlation,
    Flag,
    Integer,
    Number,
    PositiveAmount,
    Rate,
    Spec,
    Spots,
    Volatility,
    by_shape,
    json_shape,
)
from stopwise.spec.cubes import Swaptions
from stopwise.spec.par_curves import ParCurve
from stopwise.spec.surfaces import Surface
from stopwise.spec.times import Curve, Schedule, Time, Times

MAX_STATES = 1_000
_ONE_OR_CURVE = by_shape(json_shape, "a number or a curve")
_ONE_CURVE_OR_LIST = by_shape(json_shape, "a number, a curve, or a list with one of these per asset")
MAX_FACTORS, MAX_FORWARDS = 10, 360
_PER_FACTOR = Field(min_length=1, max_length=MAX_FACTORS)
STEPS_HINT = 'For a volatility that changes with time, give {"times": [...], "values": [...]}'


def _curve_shape(value: Any) -> str:
    is_par = isinstance(value, ParCurve) or (isinstance(value, dict) and not {"index", "swaps"}.isdisjoint(value))
    return "<par>" if is_par else json_shape(value)


def _few_factors(values: Any) -> Any:
    if len(values) > MAX_FACTORS:
        raise ValueError(f"A list has one volatility for each factor, and at most {MAX_FACTORS}. {STEPS_HINT}")
    return values


RateCurve = Annotated[Annotated[Rate, AsNumber] | Annotated[Curve, AsObject], _ONE_OR_CURVE]
_AsPar = Annotated[ParCurve, Tag("<par>")]
YieldCurve = Annotated[
    Annotated[Rate, AsNumber] | Annotated[Curve, AsObject] | _AsPar,
    by_shape(_curve_shape, "a number, a curve, or par quotes {index, swaps}"),
]
"""Of interest rates, which the market quotes as swaps."""
VolatilityCurve = Annotated[Annotated[Volatility, AsNumber] | Annotated[Curve, AsObject], _ONE_OR_CURVE]
YieldCurves = Annotated[
    Annotated[Rate, AsNumber] | Annotated[Curve, AsObject] | _AsPar | Annotated[list[YieldCurve], PER_ASSET, AsList],
    by_shape(_curve_shape, "a number, a curve, or a list with one of these per asset"),
]
VolatilityCurves = Annotated[
    Annotated[Volatility, AsNumber] | Annotated[Curve, AsObject] | Annotated[list[VolatilityCurve], PER_ASSET, AsList],
    _ONE_CURVE_OR_LIST,
]
FactorVolatilities = Annotated[
    Annotated[Volatility, AsNumber]
    | Annotated[Curve, AsObject]
    | Annotated[list[VolatilityCurve], _PER_FACTOR, BeforeValidator(_few_factors), AsList],
    by_shape(json_shape, "a number, a curve, or a list with one of these per factor"),
]
Correlations = Annotated[
    Annotated[Correlation, AsNumber] | Annotated[list[Annotated[list[Correlation], PER_ASSET]], PER_ASSET, AsList],
    by_shape(json_shape, "a number or a matrix"),
]
Speed = Annotated[Number, Field(ge=0, le=1_000)]
Variance = Annotated[Number, Field(ge=0, le=25)]

RATE = "Risk-free zero rate per year, continuously compounded: a number or a curve; or par quotes."
YIELD = "Continuous dividend yield per year: a number or a curve."
FORWARD_RATE = "The zero curve that floating rates are projected on; by default `rate`. Their basis is not random."
SPOT = "Today's price, in currency units."


class Dividend(Spec):
    """A drop in the spot, by `amount` or by `fraction`, never below 0."""

    time: Time = Field(description="Ex-dividend time. The spot is already ex-dividend at time 0.")
    amount: Annotated[Amount, Field(ge=0)] | None = Field(default=None, description="Cash, in currency units.")
    fraction: Annotated[Number, Field(ge=0, le=1)] | None = Field(default=None, description="Share of the spot.")
    asset: Annotated[Integer, Field(ge=0, lt=MAX_ASSETS)] | None = Field(
        default=None, description="Index of the asset, from 0. By default, all."
    )


class Quanto(Spec):
    """An asset that is quoted in another currency than the one the contract pays in."""

    asset: Annotated[Integer, Field(ge=0, lt=MAX_ASSETS)] | None = Field(
        default=None, description="Index of the asset, from 0. By default, all."
    )
    rate: YieldCurve = Field(description="The zero rate of the asset's own currency: a number or a curve.")
    fx_volatility: Volatility = Field(description="Of the exchange rate, per √year.")
    correlation: Correlation = Field(
        description="Of the asset and the exchange rate, which is in the payoff's currency per unit of the asset's."
    )


Dividends = Annotated[list[Dividend], Field(max_length=MAX_DATES, description="Discrete dividends.")]
Quantos = Annotated[list[Quanto], Field(max_length=MAX_ASSETS, description="Assets in other currencies.")]
SPOTS = "Today's price, in currency units: one number, or one per asset."
YIELDS = "Continuous yield per year: for all, or one each."
CORRELATIONS = "One number for all pairs, or a matrix; may be singular."


class BlackScholes(Spec):
    """Correlated geometric Brownian motions."""

    type: Literal["black_scholes"] = "black_scholes"
    spot: Spots = Field(description=SPOTS)
    volatility: VolatilityCurves = Field(description="Implied volatility per √year: for all assets, or one each.")
    rate: YieldCurve = Field(description=RATE)
    dividend_yield: YieldCurves = Field(default=0.0, description=YIELDS)
    correlation: Correlations = Field(default=0.0, description=CORRELATIONS)
    dividends: Dividends = Field(default=[])
    quanto: Quantos = Field(default=[])


class LocalVolatility(Spec):
    """Dupire's model: each asset's volatility depends on the time and its own price, so as to reprice a surface."""

    type: Literal["local_volatility"] = "local_volatility"
    spot: Spots = Field(description=SPOTS)
    volatility: Annotated[
        Annotated[Surface, AsObject] | Annotated[list[Surface], PER_ASSET, AsList],
        by_shape(json_shape, "a surface {times, strikes, values}, or a list with one per asset"),
    ] = Field(description="An implied volatility surface: for all assets, or one each.")
    rate: YieldCurve = Field(description=RATE)
    dividend_yield: YieldCurves = Field(default=0.0, description=YIELDS)
    correlation: Correlations = Field(default=0.0, description=CORRELATIONS)
    dividends: Dividends = Field(default=[])
    quanto: Quantos = Field(default=[])


class Heston(Spec):
    """Stochastic variance: dv = kappa (theta - v) dt + vol_of_vol √v dW."""

    type: Literal["heston"] = "heston"
    spot: PositiveAmount = Field(description=SPOT)
    rate: YieldCurve = Field(description=RATE)
    dividend_yield: YieldCurve = Field(default=0.0, description=YIELD)
    v0: Variance = Field(description="Today's variance per year; 0.04 is a volatility of 20%.")
    kappa: Speed = Field(description="Speed of mean reversion, per year.")
    theta: Variance = Field(description="Long-run variance per year.")
    vol_of_vol: Volatility = Field(description="Volatility of the variance, per √year.")
    rho: Correlation = Field(description="Correlation of the spot and its variance.")
    dividends: Dividends = Field(default=[])
    quanto: Quantos = Field(default=[])


class Merton(Spec):
    """Black-Scholes with lognormal jumps."""

    type: Literal["merton"] = "merton"
    spot: PositiveAmount = Field(description=SPOT)
    rate: YieldCurve = Field(description=RATE)
    dividend_yield: YieldCurve = Field(default=0.0, description=YIELD)
    volatility: VolatilityCurve = Field(description="Volatility between jumps, per √year: a number or a curve.")
    jump_intensity: Speed = Field(description="Expected jumps per year.")
    jump_mean: Annotated[Number, Field(ge=-10, le=3)] = Field(description="Mean of the log jump.")
    jump_volatility: Annotated[Number, Field(ge=0, le=3)] = Field(description="Standard deviation of the log jump.")
    dividends: Dividends = Field(default=[])
    quanto: Quantos = Field(default=[])


class OrnsteinUhlenbeck(Spec):
    """Mean reversion: dS = reversion (mean - S) dt + volatility dW."""

    type: Literal["ornstein_uhlenbeck"] = "ornstein_uhlenbeck"
    spot: Amount = Field(description="Today's price, in currency units; may be negative unless `log`.")
    mean: Amount = Field(description="The level that the price reverts to, in currency units.")
    reversion: Speed = Field(description="Speed of mean reversion, per year.")
    volatility: Annotated[Amount, Field(ge=0)] = Field(description="Currency units per √year; relative if `log`.")
    rate: YieldCurve = Field(description=RATE)
    log: Flag = Field(default=False, description="Whether ln S follows the equation, around ln(mean).")


class Forwards(Spec):
    """Forward prices. Each holds from its time until the next; the first holds before its time too."""

    times: Times = Field(description="Rising: years or ISO dates, such as the first day of each month.")
    values: list[PositiveAmount] = Field(min_length=1, max_length=MAX_DATES, description="One for each time.")


class ForwardCurve(Spec):
    """A commodity: ln S = ln F(t) + ΣX - ½ Var ΣX, with Ornstein-Uhlenbeck factors X that start at 0."""

    type: Literal["forward_curve"] = "forward_curve"
    forwards: Forwards = Field(description="Today's curve F, in currency units, which the model fits exactly.")
    reversion: Annotated[Annotated[Speed, AsNumber] | Annotated[list[Speed], _PER_FACTOR, AsList], ONE_OR_LIST] = Field(
        description="Per year, for each factor; may be 0."
    )
    volatility: FactorVolatilities = Field(
        description="Per √year, for each factor; 0.8 is 80%. A curve gives seasons: each value holds up to its time."
    )
    correlation: Correlations = Field(default=0.0, description="Of the factors: one number or a matrix.")
    rate: YieldCurve = Field(description=RATE)


class HullWhite(Spec):
    """Gaussian short rates fitted to today's curve. Lists of two or more give G2++ and beyond."""

    type: Literal["hull_white"] = "hull_white"
    rate: YieldCurve = Field(description="Today's zero curve, continuously compounded, fitted exactly.")
    forward_rate: YieldCurve | None = Field(default=None, description=FORWARD_RATE)
    mean_reversion: Annotated[Annotated[Speed, AsNumber] | Annotated[list[Speed], _PER_FACTOR, AsList], ONE_OR_LIST] = (
        Field(description="Per year, for each factor; may be 0.")
    )
    volatility: FactorVolatilities | None = Field(
        default=None,
        description="In rate per √year; 0.01 is 100 basis points. A curve gives steps: each value holds up to its "
        "time, and the last goes on. A list has one number or curve for each factor.",
    )
    swaptions: Swaptions | None = Field(
        default=None,
        description="In place of `volatility`: quotes or a cube that its steps are found from. Vega is by quote.",
    )
    correlation: Correlations = Field(default=0.0, description="Of the factors: one number or a matrix.")


class MarketModel(Spec):
    """Simple forward rates between the dates of a schedule, each lognormal once it is displaced."""

    type: Literal["market_model"] = "market_model"
    rate: RateCurve = Field(description="Today's zero curve, continuously compounded, fitted exactly.")
    schedule: Schedule = Field(description="The forwards' dates. It must reach the last that the contract reads.")
    volatility: list[
        Annotated[list[Annotated[Number, Field(ge=-5, le=5)]], Field(min_length=1, max_length=MAX_FORWARDS)]
    ] = Field(
        min_length=1,
        max_length=MAX_FACTORS,
        description="As [factor][k]: the loading, on independent factors, of a forward that fixes k whole periods "
        "after the current one ends. The last goes on.",
    )
    displacement: Rate = Field(default=0.0, description="Added to each forward, which then stays above 0.")
    forward_shifts: Annotated[
        Annotated[Rate, AsNumber] | Annotated[list[Rate], Field(max_length=MAX_FORWARDS), AsList], ONE_OR_LIST
    ] = Field(default=0.0, description="Added to today's forwards: one number, or one for each period from today on.")


class MarkovChain(Spec):
    """A finite chain that moves once every `step` years."""

    type: Literal["markov_chain"] = "markov_chain"
    transition: list[
        Annotated[list[Annotated[Number, Field(ge=0, le=1)]], Field(max_length=MAX_STATES, fail_fast=True)]
    ] = Field(min_length=1, max_length=MAX_STATES, description="Probabilities [from][to]; each row sums to 1.")
    values: list[Amount] = Field(min_length=1, max_length=MAX_STATES, description="`S` in each state.")
    initial: Integer = Field(ge=0, lt=MAX_STATES, description="Index of today's state, from 0.")
    step: Number = Field(default=1.0, ge=1e-6, le=100, description="Years between moves.")
    rate: YieldCurve = Field(description=RATE)


def _path_array(values: Any) -> Any:
    import numpy as np

    # Beside one long text, NumPy would widen every number to text of that length.
    if isinstance(values, list) and not _all_numbers(values):
        raise ValueError("Input should be numbers, as [path][time] or [path][time][asset]")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(_ragged(values)) from None
    if array.dtype.kind not in "fiu" or array.ndim not in (2, 3) or not array.size:
        raise ValueError("Input should be numbers, as [path][time] or [path][time][asset]")
    if not np.isfinite(array).all():
        path, time = np.argwhere(~np.isfinite(array))[0][:2]
        raise ValueError(f"Path {path} is not finite at time index {time}")
    return array.astype(float, copy=False)


def _all_numbers(items: Any) -> bool:
    kinds = set(map(type, items))
    nested = (item for item in items if isinstance(item, list)) if list in kinds else ()
    return not kinds & {str, bool} and all(map(_all_numbers, nested))


def _ragged(paths: Any) -> str:
    lengths = [len(path) if isinstance(path, list | tuple) else 1 for path in paths]
    for index, length in enumerate(lengths):
        if length != lengths[0]:
            return f"The paths are ragged: path {index} has {length} values, and path 0 has {lengths[0]}"
    return "The paths are ragged: every time of every path needs the same number of assets"


_NUMBERS = {"type": "array", "items": {"type": "number"}}
PathArray = Annotated[
    Any,
    PlainValidator(_path_array),
    PlainSerializer(lambda array: array.tolist(), when_used="json"),
    WithJsonSchema({"type": "array", "items": {"anyOf": [_NUMBERS, {"type": "array", "items": _NUMBERS}]}}),
]


class Paths(Spec):
    """The caller's own simulation. The interval then covers the fitted policy's value, not the price."""

    type: Literal["paths"] = "paths"
    times: Times = Field(description="Rising, from 0. Every date of the contract must be among them.")
    values: PathArray = Field(description="Prices as [path][time] or [path][time][asset]; held as a NumPy array.")
    rate: YieldCurve = Field(description=RATE)

    @classmethod
    def _plain(cls, name: str, value: Any) -> Any:
        return value if name == "values" else super()._plain(name, value)


ModelSpec = Annotated[
    BlackScholes
    | LocalVolatility
    | Heston
    | Merton
    | OrnsteinUhlenbeck
    | ForwardCurve
    | HullWhite
    | MarketModel
    | MarkovChain
    | Paths,
    Field(discriminator="type"),
]
